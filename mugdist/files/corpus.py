"""Telling what a corpus file holds: parsed sentences, dependency triples or raw text."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import Dialect
from mugdist.config.preparing import CorpusFormat, PrepareSettings
from mugdist.errors import MugdistError
from mugdist.files.archives import is_pipe
from mugdist.files.conllu import CONLLU, Parsed, find_layout
from mugdist.files.dependencies import (
    DEPENDENCIES,
    is_context,
    is_label,
    read_contexts,
    read_dependencies,
)
from mugdist.files.documents import TEXT_NAMES, is_wikiextractor, text_fields
from mugdist.files.schema import SAMPLE_ROWS
from mugdist.files.text import first_lines

_LONGEST_LINE_OF_A_TABLE = 1000
_MOST_FIELDS_BETWEEN_SPACES = 6  # a line with more words is taken to be a sentence
# A token of CoNLL-U with any separator. Without its tabs it is refused, and not parsed as raw text.
_TOKEN = re.compile(
    r'\s*"?\d+(?:[-.]\d+)?"? *([\t,;| ])'
    r'(?: *+(?:"[^"]*"|(?:(?!\1).)*+)\1){5} *"?(?:\d+|_)"? *\1'
)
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
    if is_pipe(path):
        if stated == "text":
            raise MugdistError(
                f"{path}: raw text is read twice, so it must be a file and not a pipe"
            )
        return Source(path, stated or "conllu", _TITLES[stated or "conllu"])
    if any(suffix.lower().startswith(".conll") for suffix in path.suffixes):
        stated = stated or "conllu"
    lines = first_lines(path, settings.corpus_dialect)
    found = stated or _format_of(path, lines)
    if found == "conllu":
        return Source(path, found, find_layout(lines).name)
    if settings.corpus_field is not None:
        return Source(path, found, f"raw text in the field {settings.corpus_field} of JSON Lines")
    is_wiki = found == "text" and is_wikiextractor(lines)
    return Source(path, found, "raw text from WikiExtractor" if is_wiki else _TITLES[found])


def read_extracted(source: Source, dialect: Dialect) -> Iterator[Parsed]:
    """Yield blocks of a file that holds arcs, and no sentences."""
    read = read_contexts if source.format == "contexts" else read_dependencies
    return read(source.path, dialect)


def _format_of(path: Path, lines: list[str]) -> CorpusFormat:
    lines = ([line for line in lines if not line.startswith("#")] or lines)[:SAMPLE_ROWS]
    sample = [line[:_LONGEST_LINE_OF_A_TABLE] for line in lines]

    def is_most(count: int) -> bool:
        return 2 * count >= len(sample)

    if is_most(sum(bool(_TOKEN.match(line)) for line in sample)) or _has_known_tokens(sample):
        return "conllu"
    if is_wikiextractor(sample):
        return "text"
    if is_most(sum(map(is_context, sample))):
        return "contexts"
    if fields := text_fields(lines[0]):
        option = f"--corpus-field {shlex.quote(fields[0])}"
        raise _not_text(path, f"JSON Lines, so name the field of the text, like {option}")
    if _has_unknown_tokens(sample):
        raise MugdistError(
            f"{path}: holds a parse with one token a line, but not in a layout that mugdist knows; "
            "save it as CoNLL-U, with tabs between the fields"
        )
    for pattern, content in _NOT_TEXT.items():
        if is_most(sum(bool(re.match(pattern, line.strip())) for line in sample)):
            raise _not_text(path, content)
    if _HEADER.fullmatch(sample[0]) and TEXT_NAMES & {*re.findall(r"\w+", sample[0].lower())}:
        raise _not_text(path, "a table, whose column of text must be saved by itself")
    rows = _table_rows(sample)
    labels = Counter(at for row in rows for at, field in enumerate(row) if is_label(field))
    if is_most(max(labels.values(), default=0)):
        return "triples"
    if is_most(len(rows)) and any(map(DEPENDENCIES.is_header, rows)):
        return "triples"
    widths = Counter(len(row) for row in rows if not _is_prose(row))
    if max(widths.values(), default=0) > max(2, 0.9 * len(sample)):
        raise MugdistError(
            f"{path}: looks like a table, but no column holds known dependency labels; give "
            "--corpus-format triples, or --corpus-format text"
        )
    return "text"


def _not_text(path: Path, content: str) -> MugdistError:
    return MugdistError(f"{path}: holds {content}; to parse it as it is, give --corpus-format text")


def _is_prose(row: list[str]) -> bool:
    return row[-1].endswith((".", "!", "?")) or "".join(row).count(" ") > 1


def _table_rows(sample: list[str]) -> list[list[str]]:
    """Return the lines that could be rows of triples, split as `read_dependencies` would."""
    from mugdist.files.tables import find_separator, split_sample  # it imports Arrow

    lines = [*enumerate(sample, 1)]
    separator = find_separator(lines, DEPENDENCIES.expectation)
    most = _MOST_FIELDS_BETWEEN_SPACES if separator == " " else _LONGEST_LINE_OF_A_TABLE
    rows = (row.fields for row in split_sample(lines, separator))
    return [row for row in rows if 3 <= sum(map(bool, row)) <= most]


def _has_known_tokens(sample: list[str]) -> bool:
    """Tell whether the lines are tokens in a layout other than CoNLL-U's."""
    if (layout := find_layout(sample)) is CONLLU:
        return False
    # A table of triples and counts may have the same shape, but only a parse has a root.
    return any(line.split("\t")[layout.head :][:1] == ["0"] for line in sample)


def _has_unknown_tokens(sample: list[str]) -> bool:
    """Tell whether most lines have a head's number before a label, and one of them is a root."""
    arcs = [
        (head, label.lower())
        for line in sample
        if len(fields := re.split(r"[\s,;|]+", line.strip().replace('"', ""))) > 4
        for head, label in itertools.pairwise(fields[1:])
        if head.isdecimal() and label[:1].isalpha()
    ]
    return 2 * len(arcs) >= len(sample) and ("0", "root") in arcs
