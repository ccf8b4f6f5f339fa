"""Decoding files into text and lines. Only this module knows about encodings and line ends."""

import io
import json
import logging
import re
import unicodedata
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import bad_line, explain_os_error, quoted
from mugdist.files.archives import DAMAGE, open_bytes
from mugdist.files.foreign import refuse_binary

MAX_LINE_CHARACTERS = 2**20
COMMENT_MARKS = ("#", "```")  # the second is Markdown's fence
_BLOCK_CHARACTERS = 2**20

_BYTES_FOR_AN_ENCODING = 2**23
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_ACCENT_IN_UTF8 = re.compile("Ã[\xa0-\xbf]|â€")  # as Windows-1252 shows an accent or a quote
_LINE_BEYOND_ASCII = re.compile(r"^.*[^\0-\x7f].*", re.MULTILINE)
_DOTTED_I = "i\N{COMBINING DOT ABOVE}"  # what `lower` makes of Turkish İ
_log = logging.getLogger(__name__)

Phrase = tuple[str, ...]  # a noun, or an adjective and a noun


def normalise_word(text: str, keep_case: bool = False) -> str:
    """Return the spelling under which a word is stored, whichever file it was read from."""
    word = text.strip() if keep_case else text.strip().lower().replace(_DOTTED_I, "i")
    return unicodedata.normalize("NFC", word)


def read_text(
    path: Path, dialect: Dialect = UNSTATED, warns: bool = True
) -> Generator[tuple[int, str], None, None]:
    """Yield the text about a megabyte at a time, with the number of the line that it starts in.

    A piece may end in the middle of a line.
    """
    line, to_skip = 1, dialect.skip_lines or 0
    try:
        with open_bytes(path, _BYTES_FOR_AN_ENCODING) as stream:
            refuse_binary(path, start := stream.peek())
            encoding = dialect.encoding or _detect(start)
            is_guess = encoding == "Windows-1252" and not dialect.encoding
            # Bad bytes are decoded as surrogates, so that the error can name their line.
            file = io.TextIOWrapper(stream, encoding, "surrogateescape")
            while text := file.read(_BLOCK_CHARACTERS):
                if fault := _find_fault(text, encoding, is_guess):
                    remedy = f"save it as UTF-8, or give {dialect.prefix}encoding"
                    at = line + text.count("\n", 0, fault[0])
                    raise bad_line(path, at, f"{fault[1]}; {remedy}")
                if warns and is_guess and (odd := _LINE_BEYOND_ASCII.search(text)):
                    at = line + text.count("\n", 0, odd.start())
                    guess = f"not UTF-8, so it is read as Windows-1252: {quoted(odd[0])}"
                    remedy = f"if that is wrong, give {dialect.prefix}encoding"
                    _log.warning("%s:%d: %s; %s", path, at, guess, remedy)
                    warns = False
                *skipped, text = text.split("\n", to_skip)
                line, to_skip = line + len(skipped), to_skip - len(skipped)
                if text and not to_skip:
                    yield line, text
                    line += text.count("\n")
    except (*DAMAGE, UnicodeError) as error:
        if isinstance(error, OSError) and error.filename:
            raise explain_os_error(error) from None
        raise bad_line(path, line, f"damaged or cut short from here on ({error})") from None


def read_whole_lines(path: Path, dialect: Dialect = UNSTATED) -> Iterator[tuple[int, str]]:
    """Yield the pieces of `read_text`, cut at line ends. A piece lacks its last line end."""
    line, unfinished = 1, ""
    for line, text in read_text(path, dialect):
        # Files joined with `cat` have byte order marks in the middle too.
        text = (unfinished + text).removeprefix("\ufeff").replace("\n\ufeff", "\n")
        if len(text) > MAX_LINE_CHARACTERS and "\n" not in text[: MAX_LINE_CHARACTERS + 1]:
            raise bad_line(path, line, f"a line holds at most {MAX_LINE_CHARACTERS:,} characters")
        whole, line_end, unfinished = text.rpartition("\n")
        if line_end:
            yield line, whole
            line += whole.count("\n") + 1
    if unfinished:
        yield line, unfinished


def read_lines(path: Path, dialect: Dialect = UNSTATED) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number."""
    for first, text in read_whole_lines(path, dialect):
        yield from (line for line in enumerate(text.split("\n"), first) if line[1].strip())


def first_lines(path: Path, dialect: Dialect = UNSTATED) -> dict[int, str]:
    """Return the first block's lines by number, to tell the file's format by.

    Blank lines are left out, and so are comments, unless there is nothing else.
    """
    with closing(read_text(path, dialect, warns=False)) as blocks:
        first, text = next(blocks, (1, ""))
    numbered = enumerate(text.removeprefix("\ufeff").split("\n"), first)
    lines = {number: line for number, line in numbered if line.strip()}
    return {n: line for n, line in lines.items() if not line.startswith(COMMENT_MARKS)} or lines


def json_object(line: str, **options: Any) -> dict[str, Any] | None:
    try:
        record = json.loads(line, **options)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _detect(start: bytes) -> str:
    if start.isascii():  # chardet takes a third of a second to load
        return "utf-8"
    import chardet

    found = chardet.detect(start, max_bytes=len(start) + 1, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def _find_fault(text: str, encoding: str, is_guess: bool) -> tuple[int, str] | None:
    """Return the position and cause of the first sign that the text was wrongly decoded."""
    if "\0" in text:
        return text.index("\0"), "not text, or UTF-16 without a byte order mark"
    if is_guess and (accent := _ACCENT_IN_UTF8.search(text)):
        return accent.start(), "UTF-8 here, but another line is not"
    try:
        text.encode()  # the quickest search for a surrogate
    except UnicodeEncodeError as error:
        return error.start, f"not valid {encoding.replace('utf', 'UTF')}"
    return None
