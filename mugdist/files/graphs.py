"""Opening a knowledge graph's file in the format that its name or its start shows."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.files.archives import is_parquet, is_pipe
from mugdist.files.edges import open_edges
from mugdist.files.foreign import refuse_graph
from mugdist.files.numbered import open_numbered
from mugdist.files.rdf import LocalNames, open_rdf, rdf_format
from mugdist.files.text import first_lines
from mugdist.files.triples import NAMES, GraphFile, NamedTriple, Split, spell


def open_graph(
    path: Path, dialect: Dialect, split: Split, names: LocalNames | None = None
) -> GraphFile:
    """Open the file. With --columns it is a table, whatever it looks like."""
    if not (dialect.columns or is_parquet(path)):
        start = [] if is_pipe(path) else [*first_lines(path, dialect).values()]
        if syntax := rdf_format(path, start):
            return open_rdf(path, syntax, dialect, names or LocalNames())
        if numbered := open_numbered(path, start, dialect):
            return numbered
        refuse_graph(path, start)
    return open_edges(path, dialect, split)


def true_triples(block: pa.Table) -> pa.Table:
    return block.filter(block["is_true"]) if "is_true" in block.column_names else block


def named_triples(block: pa.Table) -> Iterator[NamedTriple]:
    return zip(*(block[name].to_pylist() for name in NAMES), strict=True)


def read_triples(
    path: Path,
    dialect: Dialect = UNSTATED,
    keep_senses: bool = False,
    keep_case: bool = False,
    split: Split = "train",
    all_are_false: bool = False,
) -> Iterator[NamedTriple]:
    """Yield the triples that the file does not mark as false, or all of a file of false ones."""
    for block in open_graph(path, dialect, split).blocks:
        for triple in named_triples(block if all_are_false else true_triples(block)):
            yield spell(triple, keep_senses, keep_case)
