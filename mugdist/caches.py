"""The folders in which compiled kernels may be cached.

A cache only saves time, so a cache that fails never stops a run.
"""

import os
import socket
import stat
from collections.abc import Iterator
from pathlib import Path

# A sweep points TMPDIR at scratch that it deletes, and keeps the user's own value here.
USERS_TMPDIR = "MUGDIST_USERS_TMPDIR"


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
