"""Downloading what is missing. A file gets its name only once its checksum is right."""

import logging
import shutil
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

import pooch
import requests

from mugdist.config.preparing import DEFAULT_PARSER
from mugdist.data.parses import is_installed
from mugdist.disk.storage import checksum, staged_file, staged_folder
from mugdist.errors import MugdistError
from mugdist.fetch.catalogue import Download, is_address, read_catalogue

_SECONDS_OF_SILENCE = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0
_WORTH_RETRYING = (408, 429)  # and every 5xx
_log = logging.getLogger(__name__)

# Takes a file's name, and returns its progress display, with the members of tqdm that pooch uses.
Progress = Callable[[str], Any]


class Fetched(NamedTuple):
    new: list[str]
    kept: list[str]


class _UnreachableError(MugdistError):
    """A host cannot be reached, so its other files need not be tried."""


class _OtherContentError(Exception):
    """The downloaded content does not have the expected checksum."""


def fetch(
    folder: Path,
    mirror: str | None = None,
    checksums: Path | None = None,
    retries: int = 3,
    progress: Progress = lambda _: False,
) -> Fetched:
    """Download the missing files into `folder`, and return which were new and which were kept.

    A failure does not stop the other downloads. One error at the end lists all that failed.
    """
    if mirror and not is_address(mirror) and not Path(mirror).is_dir():
        raise MugdistError(f"{mirror}: a mirror is a folder, or an address like http://host/path")
    if mirror and is_address(mirror) and urlsplit(mirror).scheme not in ("http", "https", "file"):
        raise MugdistError(f"{mirror}: a mirror's address begins with http:// or https://")
    has_parser = is_installed(DEFAULT_PARSER) or (folder / DEFAULT_PARSER).is_dir()
    entries = [e for e in read_catalogue(mirror, checksums) if not (e.is_parser and has_parser)]
    folder.mkdir(parents=True, exist_ok=True)
    done, failures, unreachable = Fetched([], []), {}, dict[str, str]()
    for entry in entries:
        path, host = folder / entry.name, urlsplit(entry.url).netloc
        try:
            if path.exists():
                _require_intact(path, entry)
                done.kept.append(entry.name)
            elif host in unreachable:
                raise MugdistError(unreachable[host])
            else:
                _download(entry, path, retries, progress)
                done.new.append(entry.name)
            if entry.is_parser:
                _unpack_parser(path, folder / DEFAULT_PARSER)
        except MugdistError as error:
            failures[entry] = str(error)
            if isinstance(error, _UnreachableError):
                unreachable[host] = str(error)
    if failures:
        raise MugdistError(_explain(folder, failures, len(entries)))
    return done


def _require_intact(path: Path, entry: Download) -> None:
    if checksum(path) != entry.sha256:
        raise MugdistError(
            "other content is in its place, and was left alone: delete it, or to keep it, give "
            "its SHA-256 with --checksums"
        )


def _download(entry: Download, path: Path, retries: int, progress: Progress) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(retries + 1):
        try:
            with staged_file(path) as file:
                _transfer(entry, file, progress)
        except (requests.RequestException, _OtherContentError) as error:
            failure, may_pass = _diagnose(error, entry)
            if attempt == retries or not may_pass:
                raise failure from None
            _log.warning("%s: %s; trying again", entry.name, failure)
            time.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE))
        else:
            _log.info("fetched %s (%s bytes)", entry.name, f"{path.stat().st_size:,}")
            return


def _transfer(entry: Download, file: BinaryIO, progress: Progress) -> None:
    """Download or copy the entry into `file`, and verify its checksum.

    `pooch.retrieve` is not used, because only their owner can read the files that it writes.
    """
    if is_address(entry.url):
        options = {"chunk_size": 2**16, "timeout": _SECONDS_OF_SILENCE}
        pooch.HTTPDownloader(progress(entry.name), **options)(entry.url, file, None)
    elif Path(entry.url).is_file():
        file.write(Path(entry.url).read_bytes())
    else:
        raise MugdistError("the mirror lacks it")
    file.flush()
    if checksum(Path(file.name)) != entry.sha256:
        raise _OtherContentError


def _diagnose(error: Exception, entry: Download) -> tuple[MugdistError, bool]:
    """Return the error to show for a failed download, and whether another try may succeed."""
    host = urlsplit(entry.url).hostname
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return MugdistError(f"{host} answers {status}"), status >= 500 or status in _WORTH_RETRYING
    if isinstance(error, requests.exceptions.SSLError):
        return _UnreachableError(f"the certificate of {host} is not trusted"), False
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return _UnreachableError(f"{host} cannot be reached"), True
    if isinstance(error, requests.RequestException):
        return MugdistError(f"the download from {host} broke off"), True
    cause = "what came has another SHA-256; for another version on purpose, give --checksums"
    return MugdistError(cause), is_address(entry.url)


def _unpack_parser(wheel: Path, target: Path) -> None:
    """Extract the pipeline's data from its wheel into `target`. Nothing is installed."""
    try:
        with zipfile.ZipFile(wheel) as packed, staged_folder(target) as staging:
            packed.extractall(unpacked := staging / "wheel")
            [settings] = unpacked.glob(f"{DEFAULT_PARSER}/*/config.cfg")
            for path in list(settings.parent.iterdir()):
                path.rename(staging / path.name)
            shutil.rmtree(unpacked)
    except (zipfile.BadZipFile, ValueError):
        raise MugdistError("it is not the wheel of a spaCy pipeline") from None


def _explain(folder: Path, failures: dict[Download, str], total: int) -> str:
    lines = [f"{len(failures)} of {total} files are missing."]
    for cause in dict.fromkeys(failures.values()):
        lines.append(f"\nSince {cause}:")
        for entry in (entry for entry, own in failures.items() if own == cause):
            lines += [f"  {folder / entry.name}", f"    from {entry.url}"]
            lines += [f"    or {entry.published}"] * (entry.published != entry.url)
    advice = (
        "\nPut them there and run this again, which checks them. Or fetch on a machine that has "
        "the internet, and copy its folder or give that as --mirror."
    )
    return "\n".join([*lines, advice])
