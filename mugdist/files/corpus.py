"""Telling what a corpus file holds: parsed sentences, dependency triples or raw text."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import Dialect
from mugdist.config.preparing import CorpusFormat, PrepareSettings
from mugdist.errors import MugdistError
from mugdist.files.archives import is_parquet, is_pipe
from mugdist.files.conllu import CONLLU, Parsed, find_layout
from mugdist.files.passages import DOC_START
from mugdist.files.schema import SAMPLE_ROWS
from mugdist.files.text import first_lines, json_object

_LONGEST_LINE_OF_A_TABLE = 1000
# A token of CoNLL-U with any separator. Without its tabs it is refused, and not parsed as raw text.
_TOKEN = re.compile(
    r'\s*"?\d+(?:[-.]\d+)?"? *([\t,;| ])'
    r'(?: *+(?:"[^"]*"|(?:(?!\1).)*+)\1){5} *"?(?:\d+|_)"? *\1'
)
_ARC = re.compile(r'[\s,;|"](\d+)[\s,;|"]+([a-z]+)')  # a head's number and a label
_TEXT_NAMES = {"text", "sentence", "content", "body"}  # of a field or a column
_HEADER = re.compile(r' *"?\w*"?(?: *[\t,;|] *"?\w*"?)+ *')
_NOT_TEXT = {  # how most lines of such a file begin -> what the error calls its content
    r"[\w:]+\(\S+, ?\S+\)$": "arcs like amod(dog, brown), which must be written dog amod brown",
    r'\[?\{\s*"|"\w+": |[\[\]{}],?$': "JSON, from which the text must be taken first",
    r"<[?/!]?\w": "XML or HTML, from which the text must be taken first",
}
_TITLES: dict[CorpusFormat, str] = {
    "conllu": CONLLU.name,
    "text": "raw text",
    "triples": "dependency triples",
    "contexts": "word2vecf's contexts",
}


class Source(NamedTuple):
    path: Path
    format: CorpusFormat
    title: str  # for the summary, like "CoreNLP's 7 columns"

    @property
    def is_extracted(self) -> bool:
        return self.format in ("triples", "contexts")


def identify(path: Path, settings: PrepareSettings) -> Source:
    """Return the file with its format, as the settings state it or its name or content shows."""
    stated = settings.corpus_format
    if settings.corpus_columns or settings.corpus_separator:
        stated = stated or "triples"
    if settings.corpus_field is not None:
        stated = "text"
    if stated in (None, "triples") and is_parquet(path):
        return Source(path, "triples", _TITLES["triples"])
    if is_pipe(path):
        if stated == "text":
            raise MugdistError(
                f"{path}: raw text is read twice, so it must be a file and not a pipe"
            )
        return Source(path, stated or "conllu", _TITLES[stated or "conllu"])
    if any(suffix.lower().startswith(".conll") for suffix in path.suffixes):
        stated = stated or "conllu"
    lines = [*first_lines(path, settings.corpus_dialect).values()][:SAMPLE_ROWS]
    found = stated or _format_of(path, lines)
    if found == "conllu":
        return Source(path, found, find_layout(lines).name)
    if settings.corpus_field is not None:
        return Source(path, found, f"raw text in the field {settings.corpus_field} of JSON Lines")
    is_wiki = found == "text" and lines and DOC_START.match(lines[0])
    return Source(path, found, "raw text from WikiExtractor" if is_wiki else _TITLES[found])


def read_extracted(source: Source, dialect: Dialect) -> Iterator[Parsed]:
    """Yield blocks of a file that holds arcs, and no sentences."""
    from mugdist.files.dependencies import read_contexts, read_dependencies  # it imports Arrow

    read = read_contexts if source.format == "contexts" else read_dependencies
    return read(source.path, dialect)


def _format_of(path: Path, lines: list[str]) -> CorpusFormat:
    sample = [line[:_LONGEST_LINE_OF_A_TABLE] for line in lines]

    def is_most(count: int) -> bool:
        return 2 * count >= len(sample)

    if is_most(sum(bool(_TOKEN.match(line)) for line in sample)) or _has_a_root(sample):
        return "conllu"
    if DOC_START.match(sample[0]):
        return "text"
    if texts := {k: v for k, v in (json_object(lines[0]) or {}).items() if isinstance(v, str)}:
        field = shlex.quote(max(texts, key=lambda key: (key in _TEXT_NAMES, len(texts[key]))))
        content = f"JSON Lines, so name the field of the text, like --corpus-field {field}"
        raise _not_text(path, content)
    for pattern, content in _NOT_TEXT.items():
        if is_most(sum(bool(re.match(pattern, line.strip())) for line in sample)):
            raise _not_text(path, content)
    if _HEADER.fullmatch(sample[0]) and _TEXT_NAMES & {*re.findall(r"\w+", sample[0].lower())}:
        raise _not_text(path, "a table, whose column of text must be saved by itself")
    from mugdist.files.dependencies import extracted_format  # it imports Arrow

    return extracted_format(path, sample) or "text"


def _not_text(path: Path, content: str) -> MugdistError:
    return MugdistError(f"{path}: holds {content}; to parse it as it is, give --corpus-format text")


def _has_a_root(sample: list[str]) -> bool:
    """Tell whether the lines are tokens. A table of triples may have their shape, but no root."""
    if (layout := find_layout(sample)) is not CONLLU:
        return any(line.split("\t")[layout.head :][:1] == ["0"] for line in sample)
    # An unknown layout goes to the reader of CoNLL-U too, which refuses it.
    arcs = [arc for line in sample for arc in _ARC.findall(line.lower())]
    return 2 * len(arcs) >= len(sample) and ("0", "root") in arcs
