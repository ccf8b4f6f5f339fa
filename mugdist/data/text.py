"""Bytes to lines: the one place that knows about compression, encodings and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from mugdist.errors import MugdistError, bad_line, describe_os_error

MAX_LINE_CHARACTERS = 2**20
_BLOCK_CHARACTERS = 2**20

# By content, not by suffix: files get renamed.
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\xfd7zXZ\x00",): lzma.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
}

Phrase = tuple[str, ...]  # a noun, or an adjective and a noun


class Block(NamedTuple):
    first_line: int  # counted from 1
    lines: list[str]


def normalise_word(text: str) -> str:
    """The spelling under which a word is filed, wherever it was read."""
    return unicodedata.normalize("NFC", text.strip().lower())


def require_file(path: Path) -> None:
    if path.is_dir():
        raise MugdistError(f"{path}: a folder, where a file is expected")
    if not path.exists():
        raise MugdistError(f"{path}: no such file")


def read_blocks(path: Path) -> Iterator[Block]:
    """All lines of a file, without their ends, about a megabyte at a time."""
    require_file(path)
    line = 1
    try:
        with ExitStack() as stack:
            file = _open_text(path, stack)
            while text := file.read(_BLOCK_CHARACTERS):
                if not text.endswith("\n"):
                    text += file.readline(MAX_LINE_CHARACTERS + 1)
                yield (block := _checked_block(path, line, text))
                line += len(block.lines)
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        if isinstance(error, OSError) and error.filename:
            raise MugdistError(describe_os_error(error)) from None
        raise bad_line(path, line, f"damaged or cut short from here on ({error})") from None


def _open_text(path: Path, stack: ExitStack) -> io.TextIOWrapper:
    stream = stack.enter_context(path.open("rb"))
    start = stream.peek(8)
    if start.startswith(b"PK\x03\x04"):
        raise MugdistError(f"{path}: a zip archive or workbook; unpack it, or save it as text")
    for signatures, decompress in _DECOMPRESSORS.items():
        if start.startswith(signatures):
            stream = stack.enter_context(decompress(stream))
    is_utf16 = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Bad bytes pass as surrogates, so that `_checked_block` can name their line.
    text = io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8", "surrogateescape")
    return stack.enter_context(text)


def _checked_block(path: Path, first_line: int, text: str) -> Block:
    def refuse(position: int, cause: str) -> MugdistError:
        return bad_line(path, first_line + text.count("\n", 0, position), cause)

    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise refuse(error.start, "not valid UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise refuse(text.index("\0"), "holds a NUL byte, so this is not UTF-8 text")
    # Files joined with `cat` have byte order marks in the middle too.
    unmarked = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    lines = unmarked.removesuffix("\n").split("\n")
    if len(lines[-1]) > MAX_LINE_CHARACTERS:  # only the last can be longer than a block
        limit = f"a line holds at most {MAX_LINE_CHARACTERS:,} characters"
        raise refuse(len(text) - 1, f"{limit}; raw text must first be parsed into CoNLL-U")
    return Block(first_line, lines)
