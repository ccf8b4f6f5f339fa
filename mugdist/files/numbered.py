"""A knowledge graph of numbers with files of names beside it, as OpenKE and LibKGE store one."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.archives import files_beside
from mugdist.files.fields import COMMENT
from mugdist.files.statements import GraphFile, Statement, require_no_tab_or_newline
from mugdist.files.text import read_lines

_ID = r'"?(\d{1,18})"?'
_GAP = r"[\s,;]"
_COUNT = re.compile(rf"\s*{_ID}{_GAP}*")
_IDS = re.compile(rf"\s*{_ID}{_GAP}+{_ID}{_GAP}+{_ID}{_GAP}*")


class Layout(NamedTuple):
    name: str
    order: tuple[int, int, int]  # the places of the head, the relation and the tail in a line
    words: str  # the stems of the files of names
    relations: str
    entry: re.Pattern[str]  # a line of those


_OPENKE = Layout(
    "OpenKE's ids of head, tail, relation",
    (0, 2, 1),
    "entity2id",
    "relation2id",
    re.compile(rf"(?P<name>.+){_GAP}(?P<id>\d{{1,18}})"),
)
_LIBKGE = Layout(
    "LibKGE's ids of head, relation, tail",
    (0, 1, 2),
    "entity_ids",
    "relation_ids",
    re.compile(rf"(?P<id>\d{{1,18}}){_GAP}(?P<name>.+)"),
)


def numbered_layout(path: Path, first_lines: list[str], dialect: Dialect) -> Layout | None:
    """Return the layout of a file of ids, or None if the file is an ordinary table."""
    first, second, *_ = (*(line for line in first_lines if not COMMENT.match(line)), "", "")
    is_named_so = _stem(path).endswith("2id")
    if _COUNT.fullmatch(first) and (is_named_so or _IDS.fullmatch(second)):
        return _OPENKE
    if not _IDS.fullmatch(first):
        return None
    if is_named_so and dialect.skip_lines:
        raise MugdistError(f"{path}: OpenKE's first line is read too; leave out --skip-lines")
    if is_named_so:
        # Other tools use these names too, and not all of them in OpenKE's order.
        raise MugdistError(
            f"{path}: is named like OpenKE's files, but lacks their first line, the number of "
            "triples; add it, or to train on the bare ids give --columns head,tail,relation or "
            "--columns head,relation,tail"
        )
    return _LIBKGE if ".del" in path.suffixes and _beside(path, _LIBKGE.words) else None


def open_numbered(path: Path, layout: Layout, dialect: Dialect) -> GraphFile:
    words = _Names(path, layout.words, layout, dialect)
    relations = _Names(path, layout.relations, layout, dialect)

    def statements() -> Iterator[Statement]:
        for line, text in _counted_lines(path, dialect):
            if not (ids := _IDS.fullmatch(text)):
                raise bad_line(path, line, f"expected three ids, found {quoted(text)}")
            head, relation, tail = (int(ids[at + 1]) for at in layout.order)
            yield Statement(
                words.of(head, line), relations.of(relation, line), words.of(tail, line)
            )

    sources = " and ".join(each.source.name for each in (words, relations) if each.source)
    return GraphFile(layout.name + f", named by {sources}" * bool(sources), statements(), Counter())


class _Names:
    """The names in the file `stem` beside `triples`. Without such a file, an id is its own name."""

    def __init__(self, triples: Path, stem: str, layout: Layout, dialect: Dialect) -> None:
        self._triples = triples
        self._names: dict[int, str] = {}
        self.source = _beside(triples, stem)
        if self.source:
            self._read(self.source, layout, Dialect(encoding=dialect.encoding))

    def _read(self, path: Path, layout: Layout, dialect: Dialect) -> None:
        for line, text in _counted_lines(path, dialect):
            if not (entry := layout.entry.fullmatch(text.strip())):
                raise bad_line(path, line, f"expected a name and its id, found {quoted(text)}")
            [name] = require_no_tab_or_newline(path, line, [entry["name"].strip()])
            if self._names.setdefault(int(entry["id"]), name) != name:
                raise bad_line(path, line, f"the id {entry['id']} has another name above")

    def of(self, number: int, line: int) -> str:
        if not self.source:
            return str(number)
        if number not in self._names:
            raise bad_line(self._triples, line, f"{self.source.name} has no id {number}")
        return self._names[number]


def _counted_lines(path: Path, dialect: Dialect) -> Iterator[tuple[int, str]]:
    """Yield the lines after the one that counts them, if there is one, and check that count."""
    promised, count = None, 0
    for line, text in read_lines(path, dialect):
        if COMMENT.match(text):
            continue
        if not count and promised is None and (first := _COUNT.fullmatch(text)):
            promised = int(first[1])
            continue
        count += 1
        yield line, text
    if promised not in (None, count):
        raise MugdistError(f"{path}: has {count:,} rows, but its first line says {promised:,}")


def _beside(path: Path, stem: str) -> Path | None:
    return next((other for other in files_beside(path) if _stem(other) == stem), None)


def _stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]
