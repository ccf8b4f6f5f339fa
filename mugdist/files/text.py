"""Decoding files into text and lines. Only this module knows about encodings and line ends."""

import codecs
import io
import logging
import re
import unicodedata
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import bad_line, explain_os_error, quoted
from mugdist.files.archives import DAMAGE, open_bytes
from mugdist.files.archives import require_file as require_file

MAX_LINE_CHARACTERS = 2**20
_BLOCK_CHARACTERS = 2**20

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_WITH_BYTE_ORDER_MARK = ("UTF-8-SIG", "UTF-16", "UTF-32")  # as chardet names them
_SAMPLE_BYTES = 1024
_BEYOND_ASCII = re.compile(b"[^\0-\x7f]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_DOTTED_I = "i\N{COMBINING DOT ABOVE}"  # what `lower` makes of Turkish İ
_log = logging.getLogger(__name__)

Phrase = tuple[str, ...]  # a noun, or an adjective and a noun


class Block(NamedTuple):
    first_line: int  # counted from 1
    lines: list[str]


def normalise_word(text: str, keep_case: bool = False) -> str:
    """Return the spelling under which a word is stored, whichever file it was read from."""
    word = text.strip() if keep_case else text.strip().lower().replace(_DOTTED_I, "i")
    return unicodedata.normalize("NFC", word)


def index_words(words: Iterable[str]) -> dict[str, int]:
    """Map each word to its position.

    If a word's lower-case form is not a word itself, it maps to the first word that has this form.
    """
    ids = {word: index for index, word in enumerate(words)}
    for word in [word for word in ids if not word.islower() or _DOTTED_I in word]:
        ids.setdefault(normalise_word(word), ids[word])
    return ids


def read_text(
    path: Path, dialect: Dialect = UNSTATED, warns: bool = True
) -> Generator[tuple[int, str], None, None]:
    """Yield the text about a megabyte at a time, with the number of the line that it starts in.

    A piece may end in the middle of a line.
    """
    line, to_skip = 1, dialect.skip_lines or 0
    try:
        with open_bytes(path) as stream:
            for encoding, is_new, text in _decoded(stream, dialect.encoding):
                if fault := _find_fault(text, encoding, is_stated=bool(dialect.encoding)):
                    remedy = f"save it as UTF-8, or give {dialect.prefix}encoding"
                    at = line + text.count("\n", 0, fault[0])
                    raise bad_line(path, at, f"{fault[1]}; {remedy}")
                if warns and is_new and encoding == "Windows-1252" and not dialect.encoding:
                    _warn_of_guess(path, line, text, dialect)
                *skipped, text = text.split("\n", to_skip)
                line, to_skip = line + len(skipped), to_skip - len(skipped)
                if text and not to_skip:
                    yield line, text
                    line += text.count("\n")
    except (*DAMAGE, UnicodeError) as error:
        if isinstance(error, OSError) and error.filename:
            raise explain_os_error(error) from None
        raise bad_line(path, line, f"damaged or cut short from here on ({error})") from None


def first_lines(path: Path, dialect: Dialect = UNSTATED) -> list[str]:
    """Return the lines of the first block that are not blank, to tell the file's format by."""
    with closing(read_text(path, dialect, warns=False)) as blocks:
        return list(filter(str.strip, next(blocks, (1, ""))[1].split("\n")))


def read_lines(path: Path, dialect: Dialect = UNSTATED) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number."""
    for block in read_blocks(path, dialect):
        for number, text in enumerate(block.lines, block.first_line):
            if text.strip():
                yield number, text


def read_blocks(path: Path, dialect: Dialect = UNSTATED) -> Iterator[Block]:
    """Yield all lines of a file, without their line ends, about a megabyte at a time."""
    line, unfinished = 1, ""
    for line, text in read_text(path, dialect):
        # Files joined with `cat` have byte order marks in the middle too.
        lines = (unfinished + text).removeprefix("\ufeff").replace("\n\ufeff", "\n").split("\n")
        if len(lines[0]) > MAX_LINE_CHARACTERS:  # only the first can be longer than a block
            raise bad_line(path, line, f"a line holds at most {MAX_LINE_CHARACTERS:,} characters")
        unfinished = lines.pop()
        if lines:
            yield Block(line, lines)
            line += len(lines)
    if unfinished:
        yield Block(line, [unfinished])


def _decoded(stream: io.BufferedIOBase, stated: str | None) -> Iterator[tuple[str, bool, str]]:
    """Yield each block's encoding, whether that was chosen at this block, and its text.

    chardet chooses at the first line that is not ASCII, however late in the file that comes.
    """
    encoding, decoder = "ASCII", None
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    while content := stream.read(_BLOCK_CHARACTERS):
        if is_new := not decoder and bool(stated or not content.isascii()):
            content += stream.read(_SAMPLE_BYTES)  # so that the sample is not cut short
            found = _detect(content)
            encoding = found if found in _WITH_BYTE_ORDER_MARK else stated or found
            # Bad bytes are decoded as surrogates, so that the error can name their line.
            decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        text = decoder.decode(content) if decoder else content.decode("ascii")
        yield encoding, is_new, line_ends.decode(text)
    yield encoding, False, line_ends.decode(decoder.decode(b"", True) if decoder else "", True)


def _detect(content: bytes) -> str:
    import chardet  # most files never need it

    first = match.start() if (match := _BEYOND_ASCII.search(content)) else 0
    start = max(content.rfind(b"\n", 0, first) + 1, first - _SAMPLE_BYTES)
    length = len(content[start : first + _SAMPLE_BYTES].partition(b"\n")[0])
    line = content[start : start + length // 4 * 4 + 4]  # in whole units of UTF-32
    return chardet.detect(line, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _find_fault(text: str, encoding: str, is_stated: bool) -> tuple[int, str] | None:
    """Return the position and cause of the first sign that the text was wrongly decoded."""
    if "\0" in text:
        return text.index("\0"), "holds a NUL byte, so it is not text, or is UTF-16"
    if text.isascii():
        return None
    if encoding == "Windows-1252" and not is_stated:
        as_utf8 = text.encode(encoding, "surrogateescape").decode("utf-8", "surrogateescape")
        if mixed := re.search("[^\0-\x7f\udc80-\udcff]", as_utf8):
            return mixed.start(), "UTF-8 here, but an earlier line is not"
    undecoded = _UNDECODED.search(text)
    return (undecoded.start(), f"not valid {encoding.replace('utf', 'UTF')}") if undecoded else None


def _warn_of_guess(path: Path, first_line: int, text: str, dialect: Dialect) -> None:
    lines = enumerate(text.split("\n"), first_line)
    line, sample = next((number, each) for number, each in lines if not each.isascii())
    _log.warning(
        "%s:%d: not UTF-8, so it is read as Windows-1252: %s; if that is wrong, give %sencoding",
        path,
        line,
        quoted(sample),
        dialect.prefix,
    )
