"""Folders that hold nothing of value: temporary ones, and the caches of compiled kernels."""

import json
import os
import shutil
import socket
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mugdist.disk.lock import describe_process, is_alive
from mugdist.errors import naming_full_disk

_PREFIX = "mug"  # short, since Ray puts sockets in one, and their paths are limited
_OWNER = ".mugdist-owner.json"
# A sweep points TMPDIR at scratch that it deletes, and keeps the user's own value here.
USERS_TMPDIR = "MUGDIST_USERS_TMPDIR"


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


def user_cache() -> Path:
    """Return the user's cache folder, which is usually on a file system that all nodes share."""
    # Unlike `Path.home`, this does not raise for a user without a name, as in a container.
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "mugdist")


def users_tmpdir() -> str:
    return os.environ.get(USERS_TMPDIR) or os.environ.get("TMPDIR") or "/tmp"


def temporary_caches() -> Iterator[Path]:
    """Yield cache folders that are private to this user and node, on its disk or in its memory.

    Cached code gets executed, so a folder that someone else could write to is skipped.
    """
    name = f"kernels-mugdist-{os.getuid()}-{socket.gethostname()}"
    for parent in dict.fromkeys((users_tmpdir(), "/tmp", "/dev/shm")):
        folder = Path(parent, name)
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
        except OSError:
            continue
        is_private = found.st_uid == os.getuid() and not found.st_mode & 0o077
        if is_private and stat.S_ISDIR(found.st_mode):
            yield folder
