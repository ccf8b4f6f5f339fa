"""Opening files through compression and archives. `graph.zip/train.txt` names a member."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from xopen import xopen

from mugdist.errors import MugdistError, first_few
from mugdist.files.foreign import refuse_packed

DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError)

_ZIP = b"PK\x03\x04"
_TAR_MARK = slice(257, 263)
_NOT_DATA = re.compile(r"(readme|licen[cs]e|copying)(\.|$)", re.IGNORECASE)
_MOST_NAMES_SHOWN = 5

_Members = dict[Path, Callable[[], Any]]  # each member, with the function that opens it


def require_file(path: Path) -> None:
    if path.is_dir():
        raise MugdistError(
            f"{path}: a folder, where a file is expected; name its files, like {path}/*"
        )
    if not path.exists() and path not in files_in(_archive_around(path) or path):
        raise MugdistError(f"{path}: no such file")


def files_in(path: Path) -> list[Path]:
    """Return the files in a folder or an archive, except hidden files, READMEs and licences.

    For any other path, return an empty list.
    """
    if path.is_dir():
        return sorted(file for file in path.iterdir() if not file.is_dir() and _is_data(file.name))
    with ExitStack() as stack:
        return sorted(_members(path, stack) or ())


def files_beside(path: Path) -> list[Path]:
    """Return the files in the same folder as `path`, which may be a folder of an archive."""
    holder = path.parent if path.exists() else _archive_around(path) or path.parent
    return [file for file in files_in(holder) if file.parent == path.parent]


def is_pipe(path: Path) -> bool:
    """Tell whether `path` is a pipe or a device, which can be read only once."""
    return path.exists() and not (path.is_file() or path.is_dir())


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def stored_in(path: Path) -> Path:
    """Return the file on disk that holds `path`: itself, or the archive that it is a member of."""
    return path if path.exists() else _archive_around(path) or path


@contextmanager
def open_bytes(path: Path, buffer: int = io.DEFAULT_BUFFER_SIZE) -> Iterator[io.BufferedReader]:
    """Open a file or an archive's member, decompressed.

    If `path` is an archive, open its only member. The stream's `peek` shows `buffer` bytes.
    """
    require_file(path)
    with ExitStack() as stack:
        archive = stored_in(path)
        members = _members(archive, stack)
        if members is not None and path == archive:
            path = _only(archive, members)
        try:
            stream = path.open("rb") if members is None else members[path]()
        except RuntimeError:  # zipfile raises this for a password, or an unsupported compression
            cause = "encrypted, or packed in a rare way; unpack it first"
            raise MugdistError(f"{path}: {cause}") from None
        yield _decompressed(stack.enter_context(stream), buffer)


def _archive_around(path: Path) -> Path | None:
    return next((parent for parent in path.parents if parent.is_file()), None)


def _is_data(name: str) -> bool:
    return not (name.startswith((".", "~")) or _NOT_DATA.match(name))


class _Plain(io.RawIOBase):
    """A stream with no name, whose every failure is an `OSError`."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except (OSError, MemoryError):
            raise
        except Exception as error:  # each decompressor has a class of its own for damage
            raise OSError(str(error)) from error


def _decompressed(stream: Any, buffer: int = io.DEFAULT_BUFFER_SIZE) -> io.BufferedReader:
    # Without a name, xopen goes by the content and not by the suffix. Files do get renamed.
    unpacked = xopen(io.BufferedReader(_Plain(stream)), "rb", threads=0)
    return io.BufferedReader(_Plain(unpacked), buffer)


def _members(path: Path, stack: ExitStack) -> _Members | None:
    """Return the data files of the archive `path`, or None if it is not an archive."""
    start, listed = b"", dict[str, Callable[[], Any]]()
    if path.is_file():
        with path.open("rb") as file, suppress(*DAMAGE):  # reading will report the damage
            start = _decompressed(file).read(_TAR_MARK.stop)
    try:
        if start.startswith(_ZIP):
            zipped = stack.enter_context(zipfile.ZipFile(path))
            listed = {n: partial(zipped.open, n) for n in zipped.namelist() if n[-1:] != "/"}
        elif start[_TAR_MARK] in (b"ustar\0", b"ustar ") and b"\0" in start:
            tar = stack.enter_context(tarfile.open(path))  # noqa: SIM115
            listed = {m.name: partial(tar.extractfile, m) for m in tar if m.isfile()}
        else:
            return None
    except DAMAGE as error:
        raise MugdistError(f"{path}: the archive is damaged or cut short ({error})") from None
    refuse_packed(path, listed)
    members = {path / name.lstrip("/"): opener for name, opener in listed.items()}
    return {member: opener for member, opener in members.items() if _is_data(member.name)}


def _only(archive: Path, members: _Members) -> Path:
    if not members:
        raise MugdistError(f"{archive}: the archive holds no data file")
    if len(members) > 1:
        names = [str(member.relative_to(archive)) for member in sorted(members)]
        shown = first_few(names, _MOST_NAMES_SHOWN)
        raise MugdistError(f"{archive}: holds {shown}; name one, like {archive / names[0]}")
    return next(iter(members))
