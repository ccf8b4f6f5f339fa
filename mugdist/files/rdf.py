"""A knowledge graph in N-Triples, N-Quads, Turtle or TriG, streamed through Oxigraph."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from mugdist.config.dialect import Dialect
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.text import read_text
from mugdist.files.triples import NAMES, GraphFile, NamedTriple

_BY_SUFFIX = {".nt": "N-Triples", ".nq": "N-Quads", ".ttl": "Turtle", ".trig": "TriG"}
_NODE = r"(<[^<>\s]*>|_:\S+)"
_BY_FIRST_LINE = {
    "Turtle": rf"@(prefix|base)\s|(?i:prefix\s+\S*:|base)\s+<|{_NODE}\s+(a\s|{_NODE}.*;$)",
    "N-Quads": rf"{_NODE}\s*{_NODE}\s*({_NODE}|\".*\"\S*)\s+{_NODE}\s*\.$",
    "N-Triples": rf"{_NODE}\s*{_NODE}.*\.\s*(#.*)?$",
}
_LONGEST_LINE_TO_MATCH = 2000
_TRIPLES_PER_BLOCK = 2**15


def rdf_format(path: Path, first_lines: list[str]) -> str | None:
    """Return the name of the file's RDF syntax, or None if it is not RDF."""
    if suffixes := [suffix for suffix in map(str.lower, path.suffixes) if suffix in _BY_SUFFIX]:
        return _BY_SUFFIX[suffixes[-1]]
    start = "".join(first_lines[:1]).strip()[:_LONGEST_LINE_TO_MATCH]
    return next((name for name, form in _BY_FIRST_LINE.items() if re.match(form, start)), None)


class LocalNames:
    """Shortens IRIs to their last parts, and refuses to merge two. One serves a whole graph."""

    def __init__(self) -> None:
        self._iris: dict[tuple[bool, str], str] = {}  # (is a relation, name) -> IRI

    def shorten(self, path: Path, iri: str, is_relation: bool) -> str:
        parts = re.split("[/#]" if "/" in iri or "#" in iri else ":", iri.rstrip("/#"))
        # A name in DBpedia or YAGO may hold a slash, as AC/DC does.
        name = unquote(iri.partition("/resource/")[2] or parts[-1] or iri)
        name = name if name.isprintable() else quote(name)
        if (other := self._iris.setdefault((is_relation, name), iri)) != iri:
            raise MugdistError(
                f"{path}: {quoted(other, 200)} and {quoted(iri, 200)} would both be called "
                f"{quoted(name)}; give --keep-iris"
            )
        return name


def open_rdf(path: Path, syntax: str, dialect: Dialect, names: LocalNames) -> GraphFile:
    import pyoxigraph as rdf

    left_out = Counter[str]()

    def name(iri: str, is_relation: bool = False) -> str:
        if not iri.isprintable() and re.search("[\t\n\r]", iri):
            raise MugdistError(f"{path}: the IRI {quoted(iri, 200)} holds a tab or a line break")
        return iri if dialect.keep_iris else names.shorten(path, iri, is_relation)

    def statements() -> Iterator[NamedTriple]:
        # TriG includes Turtle, and that includes N-Triples. So a wrong suffix does no harm.
        form = rdf.RdfFormat.N_QUADS if syntax == "N-Quads" else rdf.RdfFormat.TRIG
        stream: Any = _Text(path, dialect)
        is_empty = True
        try:
            for quad in rdf.parse(stream, form, lenient=True):
                head, tail = quad.subject, quad.object
                if isinstance(head, rdf.NamedNode) and isinstance(tail, rdf.NamedNode):
                    is_empty = False
                    relation = name(quad.predicate.value, is_relation=True)
                    yield name(head.value), relation, name(tail.value)
                else:
                    left_out["literals" if isinstance(tail, rdf.Literal) else "blank_nodes"] += 1
        except SyntaxError as error:
            line = (error.lineno or 1) + (dialect.skip_lines or 0)
            cause = re.sub(r"^Parser error [^:]*: ", "", error.msg)[:_LONGEST_LINE_TO_MATCH]
            raise bad_line(path, line, f"not valid {syntax}: {cause}") from None
        except MemoryError as error:  # Oxigraph's buffer for one term is limited
            raise MugdistError(f"{path}: not valid {syntax}: {error}") from None
        if is_empty:
            raise MugdistError(f"{path}: holds no triple that joins two IRIs")

    return GraphFile(syntax, in_blocks(statements()), left_out)


def in_blocks(triples: Iterator[NamedTriple]) -> Iterator[pa.Table]:
    while block := [*itertools.islice(triples, _TRIPLES_PER_BLOCK)]:
        yield pa.table([*map(list, zip(*block, strict=True))], names=NAMES)


class _Text:
    """The decoded file as a stream. By itself, Oxigraph reads only UTF-8."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._pieces, self._piece = read_text(path, dialect), io.StringIO()

    def read(self, size: int) -> str:
        while not (text := self._piece.read(size)) and (piece := next(self._pieces, None)):
            self._piece = io.StringIO(piece[1].replace("\n\ufeff", "\n"))
        return text
