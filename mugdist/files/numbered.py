"""A knowledge graph of numbers with files of names beside it, as OpenKE and LibKGE store one."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.archives import files_beside
from mugdist.files.cells import COMMENT, Cells, as_flags, is_filled, split_lines
from mugdist.files.edges import require_one_line
from mugdist.files.text import read_whole_lines
from mugdist.files.triples import GraphFile

_ID = r'"?(?P<{}>\d{{1,18}})"?'
_GAP = r"[\s,;]"
_COUNT = re.compile(rf"\s*{_ID.format('count')}{_GAP}*")
_IDS = re.compile(rf"\s*{f'{_GAP}+'.join(map(_ID.format, 'abc'))}{_GAP}*")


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

    def blocks() -> Iterator[pa.Table]:
        for lines, ids in _matches(path, dialect, _IDS, "three ids"):
            head, relation, tail = (Cells(lines, [ids[at]]) for at in layout.order)
            names = words.of(head), relations.of(relation), words.of(tail)
            yield pa.table(names, names=("head", "relation", "tail"))

    sources = " and ".join(each.source.name for each in (words, relations) if each.source)
    return GraphFile(layout.name + f", named by {sources}" * bool(sources), blocks(), Counter())


class _Names:
    """The names in the file `stem` beside `triples`. Without such a file, an id is its own name."""

    def __init__(self, triples: Path, stem: str, layout: Layout, dialect: Dialect) -> None:
        self._triples, self.source = triples, _beside(triples, stem)
        if not self.source:
            return
        parts, groups = [], [*layout.entry.groupindex]
        how = Dialect(encoding=dialect.encoding)
        for lines, fields in _matches(self.source, how, layout.entry, "a name and its id"):
            names = pc.utf8_trim_whitespace(fields[groups.index("name")])
            require_one_line(self.source, lines, names)
            columns = fields[groups.index("id")].cast(pa.int64()), names.cast("large_string"), lines
            parts.append(pa.table(columns, names=("id", "name", "line")))
        table = pa.concat_tables(parts).sort_by("id").combine_chunks()
        self._ids, self._names = np.asarray(table["id"]), table["name"].chunk(0)
        is_renamed = as_flags(pc.not_equal(self._names[1:], self._names[:-1]))
        for at in np.flatnonzero((np.diff(self._ids) == 0) & is_renamed)[:1] + 1:
            cause = f"the id {self._ids[at]} has another name above"
            raise bad_line(self.source, table["line"][at].as_py(), cause)

    def of(self, cells: Cells) -> pa.Array:
        ids = cells.columns[0].cast(pa.int64())
        if not self.source:
            return ids.cast(pa.string())
        places = np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1)
        for at in np.flatnonzero(self._ids[places] != np.asarray(ids))[:1]:
            cause = f"{self.source.name} has no id {ids[at]}"
            raise bad_line(self._triples, cells.lines[at], cause)
        return self._names.take(places).cast(pa.string())


def _matches(path: Path, dialect: Dialect, form: re.Pattern[str], what: str) -> Iterator[Cells]:
    """Yield the groups of `form` in each line. A first line that counts the others is checked."""
    promised, count = None, 0
    for first, text in read_whole_lines(path, dialect):
        texts = pc.utf8_trim_whitespace(split_lines(text))
        is_data = is_filled(texts) & ~as_flags(
            pc.match_substring_regex(texts, f"^{COMMENT.pattern}")
        )
        lines, texts = first + np.flatnonzero(is_data), texts.filter(is_data)
        is_first = len(texts) and not count and promised is None
        if is_first and (counter := _COUNT.fullmatch(texts[0].as_py())):
            promised, lines, texts = int(counter[1]), lines[1:], texts[1:]
        groups = pc.extract_regex(texts, f"^{form.pattern}$")
        for at in np.flatnonzero(as_flags(groups.is_null()))[:1]:
            raise bad_line(path, lines[at], f"expected {what}, found {quoted(texts[at].as_py())}")
        count += len(lines)
        yield Cells(lines, groups.flatten())
    if promised not in (None, count):
        raise MugdistError(f"{path}: has {count:,} rows, but its first line says {promised:,}")
    if not count:
        raise MugdistError(f"{path}: the file is empty")


def _beside(path: Path, stem: str) -> Path | None:
    return next((other for other in files_beside(path) if _stem(other) == stem), None)


def _stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]
