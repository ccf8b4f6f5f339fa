"""What all stored formats share: a versioned manifest, checksums, and atomic writes."""

import errno
import glob
import hashlib
import json
import mmap
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mugdist import __version__
from mugdist.errors import (
    DamagedError,
    MugdistError,
    NewerFormatError,
    explain_os_error,
    naming_full_disk,
)

Json = dict[str, Any]

_STAGING_MARK = ".partial-"
_LEAST_BYTES_MAPPED = 2**22
_SIGNS = {
    "dataset.json": "dataset",
    "model.json": "model",
    "sweep.json": "sweep",
    "checkpoints": "run",
    "progress.json": "run",
    "model/model.json": "run",
}


class Record(BaseModel):
    """A frozen, validated piece of stored JSON."""

    model_config = ConfigDict(frozen=True)


class Manifest(Record):
    """The file `KIND.json`, which says what its folder holds."""

    KIND: ClassVar[str]
    FORMAT_VERSION: ClassVar[int]  # the version that is written; all earlier ones are read too
    # These turn the JSON of a version into that of the next. A version that only gained optional
    # content needs none.
    UPGRADES: ClassVar[Mapping[int, Callable[[Json], Json]]] = {}
    REMEDY: ClassVar[str] = "make its folder again"

    mugdist_version: str = __version__
    files: dict[str, str] = {}  # name -> SHA-256

    @property
    def digest(self) -> str:
        """Return one hash of the contents of all the listed files."""
        return hashlib.sha256("".join(sorted(self.files.values())).encode()).hexdigest()

    @classmethod
    def path(cls, folder: Path) -> Path:
        return folder / f"{cls.KIND}.json"

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = cls.path(folder)
        if not exists_now(path) and not folder.exists():
            raise MugdistError(f"{folder}: no such {cls.KIND}")
        if not path.is_file():
            kind = kind_of(folder)
            reason = f"it is a {kind}" if kind else f"it has no {path.name}"
            raise MugdistError(f"{folder}: not a {cls.KIND} ({reason})")
        try:
            content = json.loads(_read_replaceable(path).decode(errors="replace"))
        except json.JSONDecodeError as error:
            raise cls._damaged(f"{path}:{error.lineno}: damaged JSON ({error.msg})") from None
        if not isinstance(content, dict) or content.get("format") != f"mugdist-{cls.KIND}":
            raise cls._damaged(f"{path}: not the manifest of a mugdist {cls.KIND}")
        if content.get("format_version") not in range(1, cls.FORMAT_VERSION + 1):
            raise NewerFormatError(
                f"{path}: format version {content.get('format_version')!r}, but mugdist "
                f"{__version__} reads version {cls.FORMAT_VERSION}; upgrade mugdist"
            )
        try:
            for version in range(content["format_version"], cls.FORMAT_VERSION):
                content = cls.UPGRADES.get(version, dict)(content)
            return cls.model_validate(content)
        except (LookupError, TypeError, AttributeError) as error:  # from an upgrade
            raise cls._damaged(f"{path}: damaged manifest ({error!r})") from None
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise NewerFormatError(
                    f"{path}: mugdist {__version__} does not know {field}; upgrade mugdist"
                ) from None
            raise cls._damaged(f"{path}: damaged manifest ({field}: {first['msg']})") from None

    def write(self, folder: Path) -> None:
        """Replace the manifest in one step, so that a reader sees the old one or the new."""
        header = {"format": f"mugdist-{self.KIND}", "format_version": self.FORMAT_VERSION}
        text = json.dumps(header | self.model_dump(mode="json"), indent=1) + "\n"
        replace_file(self.path(folder), text.encode())

    def read_bytes(self, folder: Path, name: str) -> bytes:
        """Return the content of a listed file, after verifying its checksum."""
        content = self._existing(folder / name).read_bytes()
        self._check(folder, name, hashlib.sha256(content).hexdigest())
        return content

    def map_bytes(self, folder: Path, name: str) -> bytes | memoryview:
        """Like `read_bytes`, but map a large file, so that a node's processes share its pages."""
        with self._existing(folder / name).open("rb") as file:
            if os.fstat(file.fileno()).st_size < _LEAST_BYTES_MAPPED:
                return self.read_bytes(folder, name)
            self._check(folder, name, hashlib.file_digest(file, "sha256").hexdigest())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def copy_file(self, folder: Path, name: str, target: Path) -> None:
        """Copy a listed file into the folder `target`, and verify the copy's checksum."""
        copy = Path(shutil.copyfile(self._existing(folder / name), target / Path(name).name))
        self._check(folder, name, sync_and_checksum(copy)[copy.name])

    def verify(self, folder: Path) -> None:
        for name in self.files:
            self._check(folder, name, checksum(self._existing(folder / name)))

    def _check(self, folder: Path, name: str, found: str) -> None:
        if found != self.files.get(name):
            finding = f"corrupt (its checksum is not the one in {self.KIND}.json)"
            raise self._damaged(f"{folder / name}: {finding}")

    def _existing(self, path: Path) -> Path:
        if not (exists_now(path) and path.is_file()):
            raise self._damaged(f"{path}: missing, though {self.KIND}.json lists it")
        return path

    @classmethod
    def _damaged(cls, finding: str) -> DamagedError:
        return DamagedError(finding, f"restore the file, or {cls.REMEDY}")


def refresh(*folders: Path) -> None:
    """Make this node see what other nodes have put in these folders, or on the way to them.

    NFS remembers for up to a minute that a name was missing. Opening the folder that holds the name
    makes it ask the server again.
    """
    resolved = [Path(os.path.realpath(folder)) for folder in folders]
    for folder in sorted({step for path in resolved for step in (path, *path.parents)}):
        with suppress(OSError), os.scandir(folder) as entries:
            next(entries, None)


def exists_now(path: Path) -> bool:
    """Tell whether `path` exists, even if another node created it only a moment ago."""
    if not path.exists():
        refresh(path)
    return path.exists()


def kind_of(folder: Path) -> str | None:
    """Return "dataset", "model", "sweep" or "run" for a folder that mugdist wrote, else None.

    Messages use this when the user gives the wrong kind of folder.
    """
    return next((kind for sign, kind in _SIGNS.items() if (folder / sign).exists()), None)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync_and_checksum(*paths: Path) -> dict[str, str]:
    """Flush finished files to disk, and return their entries for a manifest."""
    for path in paths:
        _sync(path)
    return {path.name: checksum(path) for path in paths}


def replace_file(path: Path, content: bytes) -> dict[str, str]:
    """Write the file atomically, and return its entry for a manifest: {name: SHA-256}."""
    with staged_file(path) as file:
        file.write(content)
    return {path.name: hashlib.sha256(content).hexdigest()}


@contextmanager
def staged_file(target: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which replaces `target` on success and is deleted on failure."""
    staging = staging_path(target)
    try:
        with naming_full_disk(target):
            with staging.open("wb") as file:
                yield file
            _sync(staging)
            staging.replace(target)
    finally:
        staging.unlink(missing_ok=True)


def require_vacant(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        holding = f" and is a {kind}" if (kind := kind_of(target)) else ""
        raise MugdistError(f"{target}: already exists{holding}; choose another --out")


def staging_path(target: Path) -> Path:
    """Return a hidden, unused path at which `target` can be built.

    It lies beside `target`, so that the final rename stays on one file system.
    """
    target = target.resolve()
    return target.with_name(f".{target.name}{_STAGING_MARK}{secrets.token_hex(4)}")


def publish(staging: Path, target: Path) -> None:
    """Rename the finished `staging` to `target`, and flush the change to disk."""
    target = target.resolve()
    _sync(staging)
    staging.rename(target)
    _sync(target.parent)


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a temporary folder, which becomes `target` on success and is deleted on failure."""
    require_vacant(target)
    staging = staging_path(target)
    try:
        staging.mkdir(parents=True)
    except OSError as error:
        raise explain_os_error(error, target, "cannot be created") from None
    try:
        with naming_full_disk(target):
            yield staging
            publish(staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    """Delete a folder. It is renamed first, so that a half-deleted one is never seen as valid."""
    doomed = staging_path(folder)
    folder.rename(doomed)
    shutil.rmtree(doomed, ignore_errors=True)


def remove_leftovers(folder: Path, name: str = "*") -> None:
    """Delete what a killed writer left in `folder`, for the targets that match the glob `name`."""
    for leftover in folder.glob(f".{name}{_STAGING_MARK}*"):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink(missing_ok=True)


def remove_leftovers_of(target: Path) -> None:
    remove_leftovers(target.resolve().parent, glob.escape(target.resolve().name))


def _read_replaceable(path: Path) -> bytes:
    """Read a file that another node may be replacing.

    On NFS that makes the read fail with a stale file handle, so it is tried once more.
    """
    try:
        return path.read_bytes()
    except OSError as error:
        if error.errno != errno.ESTALE:
            raise
    return path.read_bytes()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
