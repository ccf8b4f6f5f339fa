"""Raw text, plain or out of JSON Lines or WikiExtractor's `<doc>` elements, cut into passages.

Passages are the units of work that are shared among processes. The cuts depend on the text alone.
"""

import html
import re
import statistics
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line, quoted, suggestion
from mugdist.files.text import first_lines, json_object, read_lines, read_text, read_whole_lines

PASSAGE_CHARACTERS = 50_000  # about a second of parsing; also the limit on a word's length
SPAN_CHARACTERS = 5000  # the most text that the parser sees at once

_SENTENCE_END = r"""[.!?]["'”’)]?"""  # noqa: RUF001
_BREAKS = r"\n\s*\n", r"\n", rf"{_SENTENCE_END}\s|。", r"\s"
_CUTS = [re.compile(rf"(?s:.*)(?:{each})") for each in _BREAKS]  # each matches up to the last one
_WRAPPED_WIDTHS = range(50, 101)
_WIKI_KEYS = {"id", "url", "title", "text"}
_TAG = re.compile(r"</?[a-z][a-z0-9]*(\s[^<>\n]*)?/?>")
DOC_START = re.compile(r'\s*<doc id="[^"]*"[^\n]*>\s*$')  # of WikiExtractor


def read_passages(path: Path, dialect: Dialect = UNSTATED) -> Iterator[str]:
    """Yield the file's passages. Each line of one is a paragraph, or a part of a long paragraph."""
    is_empty = True
    for raw in _cut_into_passages(path, dialect):
        text = unicodedata.normalize("NFC", raw.replace("\ufeff", ""))
        paragraphs = re.split(r"\n\s*\n" if _is_wrapped(text) else "\n", text)
        spans = [span for each in paragraphs for span in _spans(" ".join(each.split()))]
        if spans:
            is_empty = False
            yield "\n".join(spans)
    if is_empty:
        raise MugdistError(f"{path}: the file is empty")


def _cut_into_passages(path: Path, dialect: Dialect) -> Iterator[str]:
    rest = ""
    for line, text in _read_documents(path, dialect):
        line, text, start = line - rest.count("\n"), rest + text, 0
        while len(text) - start > PASSAGE_CHARACTERS:
            if not (end := _best_cut(text, start, start + PASSAGE_CHARACTERS)):
                cause = f"over {PASSAGE_CHARACTERS:,} characters without a space; is this text?"
                raise bad_line(path, line + text.count("\n", 0, start), cause)
            yield text[start:end]
            start = end
        rest = text[start:]
    yield rest


def _spans(paragraph: str) -> Iterator[str]:
    start = 0
    while len(paragraph) - start > SPAN_CHARACTERS:
        limit = start + SPAN_CHARACTERS
        if not (end := _best_cut(paragraph, start, limit) or paragraph.find(" ", limit) + 1):
            break
        yield paragraph[start:end].strip()
        start = end
    if last := paragraph[start:].strip():
        yield last


def _best_cut(text: str, start: int, limit: int) -> int:
    """Return the best position at which to cut `text[start:limit]`, or 0 if there is none.

    That is after the last break of the strongest kind in `_BREAKS` that the second half has. If it
    has none, it is after the last white space.
    """
    searches = [(cut, (start + limit) // 2) for cut in _CUTS] + [(_CUTS[-1], start)]
    for cut, earliest in searches:
        if match := cut.match(text, earliest, limit):
            return match.end()
    return 0


def _is_wrapped(text: str) -> bool:
    """Tell whether the text is hard-wrapped, as in a book or an email.

    Its lines then end where they are full, and mostly not at the end of a sentence.
    """
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    if len(lines) < 2 or statistics.median_high(map(len, lines)) not in _WRAPPED_WIDTHS:
        return False
    too_long = sum(len(line) > _WRAPPED_WIDTHS[-1] for line in lines)
    ended = sum(bool(re.search(f"{_SENTENCE_END}$", line[-2:])) for line in lines)
    return too_long <= len(lines) // 20 and 2 * ended <= len(lines)


def _read_documents(path: Path, dialect: Dialect) -> Iterator[tuple[int, str]]:
    """Yield the text in pieces, each with the number of the line that it starts in."""
    if dialect.field is not None:
        yield from _from_json(path, dialect, dialect.field)
    elif DOC_START.match(next(iter(first_lines(path, dialect).values()), "")):
        for first, text in read_whole_lines(path, dialect):
            kept = ("" if DOC_START.match(line) else line for line in text.split("\n"))
            yield first, _without_markup("\n".join(kept)) + "\n"
    else:
        yield from read_text(path, dialect)


def _without_markup(text: str) -> str:
    """Undo WikiExtractor's escapes, and drop the tags that it keeps, such as links."""
    return _TAG.sub("", html.unescape(text))


def _from_json(path: Path, dialect: Dialect, field: str) -> Iterator[tuple[int, str]]:
    for line, content in read_lines(path, dialect):
        if (record := json_object(content)) is None:
            raise bad_line(path, line, f"expected one JSON object a line, found {quoted(content)}")
        if field not in record:
            raise bad_line(path, line, f"no field {quoted(field)}; {suggestion(field, record)}")
        if not isinstance(text := record[field], str | None):
            raise bad_line(path, line, f"the field {quoted(field)} holds no text")
        text = _without_markup(text) if text and record.keys() >= _WIKI_KEYS else text
        # JSON can spell NUL and half of a surrogate pair, which no text file can hold.
        yield line, re.sub("[\0\ud800-\udfff]", " ", text or "") + "\n\n"
