"""Telling what a corpus file holds: parsed sentences, dependency triples or raw text."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import SEPARATORS, Dialect
from mugdist.config.preparing import CorpusFormat, PrepareSettings
from mugdist.errors import MugdistError
from mugdist.files.archives import is_pipe
from mugdist.files.conllu import find_layout
from mugdist.files.contexts import is_context, read_contexts
from mugdist.files.dependencies import DEPENDENCIES, Counted, is_label, read_dependencies
from mugdist.files.documents import TEXT_NAMES, is_wikiextractor, text_fields
from mugdist.files.schema import SAMPLE_ROWS
from mugdist.files.text import first_lines
from mugdist.files.token_layouts import CONLLU

_LONGEST_LINE_OF_A_TABLE = 1000
_MOST_FIELDS_BETWEEN_SPACES = 6  # a line with more words is taken to be a sentence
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


def read_extracted(source: Source, dialect: Dialect) -> Iterator[Counted]:
    """Yield blocks of a file that holds arcs, and no sentences."""
    read = read_contexts if source.format == "contexts" else read_dependencies
    return read(source.path, dialect)


def _format_of(path: Path, lines: list[str]) -> CorpusFormat:
    from mugdist.files.cells import split_line

    lines = ([line for line in lines if not line.startswith("#")] or lines)[:SAMPLE_ROWS]
    sample = [line[:_LONGEST_LINE_OF_A_TABLE] for line in lines]

    def is_most(count: int) -> bool:
        return 2 * count >= len(sample)

    if is_most(sum(_is_token(line) for line in sample)) or _has_known_tokens(sample):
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
    is_a_table = False
    for separator in SEPARATORS.values():
        rows = [split_line(line, separator) for line in sample]
        names = [name.lower() for name in rows[0] if re.fullmatch(r"\w*", name)]
        if separator != " " and len(names) == len(rows[0]) > 1 and TEXT_NAMES & {*names}:
            raise _not_text(path, "a table, whose column of text must be saved by itself")
        most = _MOST_FIELDS_BETWEEN_SPACES if separator == " " else _LONGEST_LINE_OF_A_TABLE
        rows = [row for row in rows if 3 <= len(list(filter(None, row))) <= most]
        labels = Counter(at for row in rows for at, field in enumerate(row) if is_label(field))
        if is_most(max(labels.values(), default=0)):
            return "triples"
        if is_most(len(rows)) and any(map(DEPENDENCIES.is_header, rows)):
            return "triples"
        widths = Counter(len(row) for row in rows if not _is_prose(row))
        is_a_table |= max(widths.values(), default=0) > max(2, 0.9 * len(sample))
    if is_a_table:
        raise MugdistError(
            f"{path}: looks like a table, but no column holds known dependency labels; give "
            "--corpus-format triples, or --corpus-format text"
        )
    return "text"


def _not_text(path: Path, content: str) -> MugdistError:
    return MugdistError(f"{path}: holds {content}; to parse it as it is, give --corpus-format text")


def _is_prose(row: list[str]) -> bool:
    return row[-1].endswith((".", "!", "?")) or "".join(row).count(" ") > 1


def _is_token(line: str) -> bool:
    """Tell whether `line` is a token line of CoNLL-U, with any separator.

    CoNLL-U that has lost its tabs must be refused, and not parsed again as raw text.
    """
    from mugdist.files.cells import split_line

    for separator in SEPARATORS.values():
        fields = split_line(line, separator)
        if len(fields) >= 8 and re.fullmatch(r"\d+([-.]\d+)?", fields[0]):
            return re.fullmatch(r"\d+|_", fields[6]) is not None
    return False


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
