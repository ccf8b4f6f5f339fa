"""A knowledge graph of numbers with files of names beside it, as OpenKE and LibKGE store one."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError, bad_line
from mugdist.files.archives import files_beside
from mugdist.files.cells import Cells, matches
from mugdist.files.schema import Expectation
from mugdist.files.tables import open_raw
from mugdist.files.text import first_lines
from mugdist.files.triples import NAMES, GraphFile

_COUNT = re.compile(r'\s*"?(\d{1,18})"?[\s,;]*')
_IDS = re.compile(r'\s*("?\d+"?[\s,;]+){2}"?\d+"?[\s,;]*')
_OF_OPENKE, _OF_LIBKGE = ("entity2id", "relation2id"), ("entity_ids", "relation_ids")


def files_of_names(path: Path) -> list[Path]:
    """Return the files beside `path` that may name its ids."""
    return [other for other in files_beside(path) if _stem(other) in (*_OF_OPENKE, *_OF_LIBKGE)]


def open_numbered(path: Path, start: list[str], dialect: Dialect) -> GraphFile | None:
    """Open a file of ids, or return None if its name and first lines are not those of one."""
    first, second, *_ = (*start, "", "")
    is_named_so = _stem(path).endswith("2id")
    if is_openke := bool(_COUNT.fullmatch(first) and (is_named_so or _IDS.fullmatch(second))):
        title, stems = "OpenKE", _OF_OPENKE
        order, entry = ("head", "tail", "relation"), ("name", "id")
    elif _IDS.fullmatch(first) and is_named_so:
        # Other tools use these names too, and not all of them in OpenKE's order.
        raise MugdistError(
            f"{path}: is named like OpenKE's files, but lacks their first line, the number of "
            "triples; add it and skip no lines, or to train on the bare ids give --columns "
            "head,tail,relation or --columns head,relation,tail"
        )
    elif _IDS.fullmatch(first) and ".del" in path.suffixes:
        title, stems, order, entry = "LibKGE", _OF_LIBKGE, NAMES, ("id", "name")
    else:
        return None
    beside = {_stem(other): other for other in reversed(files_of_names(path))}
    if not (is_openke or stems[0] in beside):
        return None
    words, relations = (_namer(beside.get(stem), entry, dialect) for stem in stems)
    blocks = (
        pa.table([words(ids, "head"), relations(ids, "relation"), words(ids, "tail")], NAMES)
        for ids in _read(path, order, dialect)
    )
    sources = " and ".join(beside[stem].name for stem in stems if stem in beside)
    title += f"'s ids of {', '.join(order)}" + f", named by {sources}" * bool(sources)
    return GraphFile(title, blocks, Counter())


def _namer(
    source: Path | None, entry: tuple[str, ...], dialect: Dialect
) -> Callable[[Cells, str], pa.Array]:
    """Return what names a column of ids. Without a file of names, an id is its own name."""
    if not source:
        return lambda block, key: _ids(block, key).cast(pa.string())
    parts = []
    for block in _read(source, entry, Dialect(encoding=dialect.encoding)):
        block.require_one_line(["name"])
        columns = _ids(block, "id"), block.columns["name"].cast("large_string"), block.lines
        parts.append(pa.table(columns, names=("id", "name", "line")))
    ids, names, lines = (c.combine_chunks() for c in pa.concat_tables(parts).sort_by("id").columns)
    is_renamed = (np.diff(ids) == 0) & np.asarray(pc.not_equal(names[1:], names[:-1]))
    Cells(source, np.asarray(lines[1:]), {}).refuse(is_renamed, "this id has another name above")

    def name(block: Cells, key: str) -> pa.Array:
        places = np.minimum(np.searchsorted(ids, wanted := _ids(block, key)), len(ids) - 1)
        is_unknown = np.asarray(pc.not_equal(ids.take(places), wanted))
        block.refuse(is_unknown, f"expected an id that {source.name} has", key)
        return names.take(places).cast(pa.string())

    return name


def _ids(block: Cells, key: str) -> pa.Array:
    block.refuse(~matches(block.columns[key], r"^\d{1,18}$"), "expected an id", key)
    return block.columns[key].cast(pa.int64())


def _read(path: Path, order: tuple[str, ...], dialect: Dialect) -> Iterator[Cells]:
    """Yield a table's columns. A first line that counts the others is checked."""
    line, first = next(iter(first_lines(path, dialect).items()), (0, ""))
    promise, count = _COUNT.fullmatch(first), 0
    how = replace(dialect, skip_lines=line) if promise else dialect
    table = open_raw(path, how, Expectation(len(order)))
    if len((row := table.sample[0]).fields) != len(order):
        raise bad_line(path, row.line, f"expected only {', '.join(order)}, found {row.shown()}")
    for block in table.read({name: at for at, name in enumerate(order)}):
        count += len(block.lines)
        yield block
    if promise and int(promise[1]) != count:
        raise MugdistError(f"{path}: has {count:,} rows, but its first line says {promise[1]}")


def _stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]
