"""The formats that are not read, each with its name and a way forward."""

import re
from collections.abc import Iterable
from pathlib import Path

from mugdist.errors import MugdistError

_AS_CSV = "save it as CSV or plain text"
_AS_TABLE = "save its edges as a table, or as Turtle"
_AS_TURTLE = "convert it to Turtle, as `robot convert --input FILE --output FILE.ttl` does"
_BY_FIRST_BYTES = {
    b"\xba\x16\x4f\x2f": "fastText's binary model; give its .vec file instead",
    b"\xd0\xcf\x11\xe0": f"a workbook or document of Excel or Word; {_AS_CSV}",
    b"PK\x03\x04": "an archive in a pipe or in another archive; unpack it first",
    b"PAR1": "Parquet, which is read only as a table, from a file that is not packed or piped",
    b"ARROW1": "Arrow's or Feather's format; save it as Parquet",
    b"\x89HDF": f"HDF5; {_AS_CSV}",
    b"\x93NUMPY": f"a NumPy array; {_AS_CSV}",
    b"SQLite format 3": "an SQLite database; export the table as CSV",
    b"RDX3\n": f"R's saved data; {_AS_CSV}",
    b"X\n\0\0\0": f"R's saved data; {_AS_CSV}",
    b"%PDF-": "a PDF; take the text out first",
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    b"Rar!\x1a": "a RAR archive; unpack it first",
    **dict.fromkeys(
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        f"a pickle, such as a model of gensim, which is never loaded; {_AS_CSV}",
    ),
}
_BY_MEMBER = {
    r"\[Content_Types\]\.xml|META-INF/manifest\.xml": f"a workbook or document; {_AS_CSV}",
    r"[^/]*/data\.pkl": f"PyTorch's pickle, which is never loaded; {_AS_CSV}",
}
_GRAPHS_BY_START = {
    r"format-version:|\[Term\]$": f"an OBO ontology; {_AS_TURTLE}",
    r"(Prefix|Ontology)[(:]|<[?!a-zA-Z].*(owl#|<Ontology )": f"an OWL ontology; {_AS_TURTLE}",
    r"<[?!a-zA-Z].*<(graphml|gexf)": f"GraphML or GEXF; {_AS_TABLE}",
    r"<\?xml|<rdf:RDF": "XML; save the graph as Turtle or N-Triples",
    r"graph\s*\[|(strict )?(di)?graph\s[^\n]*\{$": f"GML or DOT; {_AS_TABLE}",
    r"\*[Vv]ertices \d|%%MatrixMarket": f"Pajek's or Matrix Market's format; {_AS_TABLE}",
    r'\[\s*(\{\s*"|\[?\s*"[^"]*",)|\{\s*\n': "JSON; save it as JSON Lines, an edge on each line",
}
_GAF_COLUMNS = "-,-,head,relation,tail" + ",-" * 12


def refuse_binary(path: Path, start: bytes) -> None:
    for mark, what in _BY_FIRST_BYTES.items():
        if start.startswith(mark):
            raise MugdistError(f"{path}: {what}")


def refuse_packed(path: Path, members: Iterable[str]) -> None:
    """Refuse a format that is an archive inside."""
    for pattern, what in _BY_MEMBER.items():
        if any(re.fullmatch(pattern, name) for name in members):
            raise MugdistError(f"{path}: {what}")


def refuse_graph(path: Path, first_lines: list[str]) -> None:
    start = "\n".join(line.strip()[:200] for line in first_lines[:30])
    if start.startswith("!gaf-version"):
        notes = sum(line.startswith("!") for line in first_lines)
        raise MugdistError(
            f"{path}: holds GO annotations in GAF; to read symbol, qualifier and term, give "
            f"--skip-lines {notes} --columns={_GAF_COLUMNS}. Qualifiers with NOT then become "
            "relations of their own"
        )
    for pattern, what in _GRAPHS_BY_START.items():
        if re.match(pattern, start, re.DOTALL | re.MULTILINE):
            raise MugdistError(f"{path}: holds {what}")
