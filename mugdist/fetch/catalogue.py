"""The files to fetch, and where from."""

import re
from importlib import resources
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import yaml

from mugdist.config.preparing import DEFAULT_PARSER
from mugdist.errors import bad_line, quoted, suggestion
from mugdist.files.text import read_lines

_CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{64})\s+\*?(?:\./)?(.+)")


class Download(NamedTuple):
    name: str  # its relative path, both in the folder and on a mirror
    sha256: str
    url: str  # a path if the mirror is a folder
    published: str  # the URL at which its authors publish it

    @property
    def is_parser(self) -> bool:
        return self.name.startswith(DEFAULT_PARSER)


def read_catalogue(mirror: str | None = None, checksums: Path | None = None) -> list[Download]:
    """Return the files to fetch, with addresses on `mirror` if one is given.

    `checksums` holds the output of `sha256sum`, for files that differ from the published ones.
    """
    listed = yaml.safe_load(resources.files(__package__).joinpath("catalogue.yaml").read_bytes())
    own = _read_checksums(checksums, list(listed)) if checksums else {}
    return [
        Download(
            name,
            own.get(name, file["sha256"]),
            _on(mirror, name) if mirror else file["url"],
            file["url"],
        )
        for name, file in listed.items()
    ]


def is_address(source: str) -> bool:
    return "://" in source


def _on(mirror: str, name: str) -> str:
    mirror = mirror.removeprefix("file://").rstrip("/")
    return f"{mirror}/{quote(name) if is_address(mirror) else name}"


def _read_checksums(path: Path, names: list[str]) -> dict[str, str]:
    found = {}
    for line, text in read_lines(path):
        if not (text := text.strip()).startswith("#"):
            if not (match := _CHECKSUM_LINE.fullmatch(text)):
                raise bad_line(
                    path, line, "expected a SHA-256 and a name, as sha256sum prints them"
                )
            digest, given = match[1].lower(), match[2].replace("\\", "/")
            # Take the longest name that the path ends with, so that a path like
            # `mirror/wn18rr/test.txt` is recognised wherever `sha256sum` was run.
            name = max((n for n in names if f"/{given}".endswith(f"/{n}")), key=len, default=None)
            if name is None:
                cause = f"no file {quoted(given)} is fetched; {suggestion(given, names)}"
                raise bad_line(path, line, cause)
            found[name] = digest
    return found
