"""Triton's cache: on each node's own disk, and checked before it is used.

Left alone it is in the home folder, where ranks that compile at once get errors from NFS.
"""

import functools
import hashlib
import itertools
import json
import os
import socket
import tempfile
from pathlib import Path
from typing import Any

import triton
from triton import knobs
from triton.runtime.cache import FileCacheManager, get_cache_manager

from mugdist import __version__
from mugdist.disk.scratch import temporary_caches, user_cache
from mugdist.disk.storage import checksum

NO_WGMMA = "DISABLE_MMA_V3"  # a variable that Triton's compiler reads
_CHECKSUM, _VALUE = ".sha256", "value.json"
_BYTES_OF_A_FEW_KERNELS = 2**23


def use_checked_cache() -> None:
    knobs.cache.dir = os.fspath(_choose_folder())
    knobs.cache.manager_class = CheckedCache


class CheckedCache(FileCacheManager):  # type: ignore[misc]
    """A damaged file counts as missing, so Triton compiles it again rather than load it."""

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        path: str = super().put(data, filename, binary)
        super().put(checksum(Path(path)), filename + _CHECKSUM, binary=False)
        return path

    def has_file(self, filename: str) -> bool:
        return _is_intact(Path(self.cache_dir, filename))

    def get_group(self, filename: str) -> dict[str, str] | None:
        if not self.has_file(f"__grp__{filename}"):
            return None
        paths = json.loads(Path(self.cache_dir, f"__grp__{filename}").read_bytes())["child_paths"]
        return paths if all(_is_intact(Path(path)) for path in paths.values()) else None


class StoredValue:
    """A piece of JSON in the cache, for one `identity` and these versions of the kernels."""

    def __init__(self, identity: object) -> None:
        text = repr((identity, triton.__version__, __version__, os.environ.get(NO_WGMMA)))
        self._cache = get_cache_manager(hashlib.sha256(text.encode()).hexdigest())

    def read(self) -> Any:
        path = self._cache.get_file(_VALUE)
        return json.loads(Path(path).read_bytes()) if path else None

    def write(self, value: object) -> None:
        self._cache.put(json.dumps(value), _VALUE, binary=False)


@functools.cache
def _choose_folder() -> Path:
    """The first folder that has room, and from which Triton may load the libraries it builds."""
    chosen = [Path(folder)] if (folder := os.environ.get("TRITON_CACHE_DIR")) else []
    last_resort = user_cache() / socket.gethostname()
    own = (place / "triton" for place in itertools.chain(temporary_caches(), [last_resort]))
    return next(filter(_is_usable, itertools.chain(chosen, own)), last_resort / "triton")


def _is_usable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_BYTES_OF_A_FEW_KERNELS))
        return not os.statvfs(folder).f_flag & os.ST_NOEXEC
    except OSError:
        return False


def _is_intact(path: Path) -> bool:
    try:
        return checksum(path).encode() == path.with_name(path.name + _CHECKSUM).read_bytes()
    except OSError:
        return False
