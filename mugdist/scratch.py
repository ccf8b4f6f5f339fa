"""Temporary folders that outlive a killed process only until the next one is made."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mugdist.errors import naming_full_disk
from mugdist.liveness import describe_process, is_alive

_PREFIX = "mug"  # short, since Ray puts sockets in one, and their paths are limited
_OWNER = ".mugdist-owner.json"


@contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[Path]:
    """Yield a folder that only this user can access, and delete it afterwards."""
    _remove_abandoned(Path(parent or tempfile.gettempdir()))
    with tempfile.TemporaryDirectory(None, _PREFIX, parent, ignore_cleanup_errors=True) as name:
        with naming_full_disk(Path(name)):
            Path(name, _OWNER).write_text(json.dumps(describe_process()))
        yield Path(name)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError, TypeError):
            is_own = folder.lstat().st_uid == os.getuid()
            if is_own and is_alive(dict(json.loads((folder / _OWNER).read_bytes()))) is False:
                shutil.rmtree(folder)
