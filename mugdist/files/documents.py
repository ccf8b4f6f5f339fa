"""Taking raw text out of what holds it: JSON Lines, or WikiExtractor's `<doc>` elements."""

import html
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mugdist.config.dialect import Dialect
from mugdist.errors import bad_line, quoted, suggestion
from mugdist.files.text import first_lines, read_blocks, read_lines, read_text

TEXT_NAMES = {"text", "sentence", "content", "body"}  # of a field or a column

_WIKI_KEYS = {"id", "url", "title", "text"}
_TAG = re.compile(r"</?[a-z][a-z0-9]*(\s[^<>\n]*)?/?>")
_DOC_START = re.compile(r'\s*<doc id="[^"]*"[^\n]*>\s*')


def is_wikiextractor(lines: list[str]) -> bool:
    first = next((line for line in lines if not line.startswith("#")), "")
    return bool(_DOC_START.fullmatch(first))


def text_fields(line: str) -> list[str]:
    """Return the keys of the texts in a line of JSON, the likeliest to be the text first."""
    record = _record(line) or {}
    keys = [key for key, value in record.items() if isinstance(value, str)]
    return sorted(keys, key=lambda key: (key not in TEXT_NAMES, -len(record[key])))


def read_documents(path: Path, dialect: Dialect) -> Iterator[tuple[int, str]]:
    """Yield the text in pieces, each with the number of the line that it starts in."""
    if dialect.field is not None:
        return _from_json(path, dialect, dialect.field)
    if is_wikiextractor(first_lines(path, dialect)):
        return _without_tags(path, dialect)
    return read_text(path, dialect)


def _without_tags(path: Path, dialect: Dialect) -> Iterator[tuple[int, str]]:
    for first, lines in read_blocks(path, dialect):
        kept = ("" if _DOC_START.fullmatch(x) or x.strip() == "</doc>" else x for x in lines)
        yield first, _without_markup("\n".join(kept)) + "\n"


def _without_markup(text: str) -> str:
    """Undo WikiExtractor's escapes, and drop the tags that it keeps, such as links."""
    return _TAG.sub("", html.unescape(text))


def _from_json(path: Path, dialect: Dialect, field: str) -> Iterator[tuple[int, str]]:
    for line, content in read_lines(path, dialect):
        if (record := _record(content)) is None:
            raise bad_line(path, line, f"expected one JSON object a line, found {quoted(content)}")
        if field not in record:
            raise bad_line(path, line, f"no field {quoted(field)}; {suggestion(field, record)}")
        if not isinstance(text := record[field], str | None):
            raise bad_line(path, line, f"the field {quoted(field)} holds no text")
        text = _without_markup(text) if text and record.keys() >= _WIKI_KEYS else text
        # JSON can spell NUL and half of a surrogate pair, which no text file can hold.
        yield line, re.sub("[\0\ud800-\udfff]", " ", text or "") + "\n\n"


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
