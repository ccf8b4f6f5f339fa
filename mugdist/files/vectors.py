"""Word vectors in word2vec's text or binary format, or in GloVe's, which has no first line."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.archives import DAMAGE, open_bytes
from mugdist.files.text import normalise_word, read_lines

MOST_DIMENSIONS = 8192

_SIZES = re.compile(r"\s*(\d+)\s+(\d+)\s*")  # word2vec's first line: words, then dimensions
# The suffix does not tell the formats apart. Binary numbers soon hold a control character.
_BINARY = re.compile(rb"\d+ \d+\n.*?[\x00-\x08\x0e-\x1f]", re.DOTALL)
_TEXT = re.compile(rb"\d+ \d+\n[^ ]*( +-?\d+\.[-+\de]+){2}")  # but a word may hold one too
_LONGEST_WORD = 4096
# A word, its line or its number, and its numbers. Most words' numbers are never parsed.
_Entry = tuple[str, int, Sequence[str] | NDArray[np.float32]]


class WordVectors(NamedTuple):
    words: list[str]
    vectors: NDArray[np.float32]  # [n_words, dim]
    words_in_file: int

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(self.words).encode() + self.vectors.tobytes()).hexdigest()


def is_vector_file(path: Path) -> bool:
    """Tell whether the path names a file or an archive's member. A model is always a folder."""
    return path.is_file() or path.parent.is_file()


def read_dimension(path: Path) -> int:
    return len(next(_entries(path))[2])


def read_vectors(path: Path, is_wanted: Callable[[str], bool]) -> WordVectors:
    """Read the words that are wanted in lower case.

    Where several entries stand for one word, the first in exactly its spelling counts. These
    formats write a name's spaces as underscores, so either spelling may be the wanted one.
    """
    found: dict[str, NDArray[np.float32]] = {}
    exact, count = set[str](), 0
    for entry in _entries(path):
        count += 1
        own = normalise_word(written := entry[0], keep_case=True)
        for word in dict.fromkeys((own, own.replace("_", " ") if own == own.strip("_") else own)):
            is_better = word not in found or (word == written and word not in exact)
            if word and is_better and any(map(is_wanted, {word.lower(), normalise_word(word)})):
                found[word] = _parsed(path, entry)
                exact.update({word} & {written})
    vectors = np.array([*found.values()], np.float32).reshape(len(found), read_dimension(path))
    return WordVectors(list(found), vectors, count)


def _entries(path: Path) -> Iterator[_Entry]:
    try:
        with open_bytes(path) as stream:
            if _BINARY.match(start := stream.peek()) and not _TEXT.match(start):
                yield from _binary_entries(path, stream)
                return
    except DAMAGE as error:
        raise MugdistError(f"{path}: damaged or cut short ({error})") from None
    yield from _text_entries(path)


def _text_entries(path: Path) -> Iterator[_Entry]:
    promised, dim, count = None, 0, 0
    for line, text in read_lines(path):
        if not (fields := text.replace("\t", " ").strip(" ").split(" "))[0]:
            continue
        if not dim and (sizes := _SIZES.fullmatch(text)):
            promised, dim = int(sizes[1]), _checked_dimension(path, line, int(sizes[2]))
            continue
        fields = list(filter(None, fields)) if "" in fields else fields
        dim = dim or _checked_dimension(path, line, len(fields) - 1)
        if len(fields) == dim and text[0] == " " and _is_decimal(fields[0]):
            fields.insert(0, "")  # the word is a space, or empty
        # A few of GloVe's words have spaces, but none ends in a separate number.
        if len(fields) <= dim or (len(fields) > dim + 1 and _is_decimal(fields[-dim - 1])):
            raise bad_line(path, line, f"expected a word and {dim} numbers, found {quoted(text)}")
        count += 1
        yield " ".join(fields[:-dim]), line, fields[-dim:]
    if not count:
        raise MugdistError(f"{path}: holds no word vectors")
    if promised not in (None, count):
        raise MugdistError(f"{path}: has {count:,} words, but its first line says {promised:,}")


def _binary_entries(path: Path, stream: BinaryIO) -> Iterator[_Entry]:
    if not (sizes := _SIZES.fullmatch(stream.readline(100).decode("latin-1"))) or not int(sizes[1]):
        raise bad_line(path, 1, "expected the numbers of words and dimensions, as word2vec writes")
    size = 4 * _checked_dimension(path, 1, int(sizes[2]))
    for number in range(1, int(sizes[1]) + 1):
        word = bytearray()
        while (byte := stream.read(1)) not in (b" ", b"") and len(word) < _LONGEST_WORD:
            word += byte
        if byte != b" " or len(content := stream.read(size)) < size:
            raise MugdistError(f"{path}: damaged or cut short at word {number:,} of {sizes[1]}")
        # word2vec cuts long words by bytes, which can split a character.
        yield word.decode(errors="replace").lstrip("\r\n"), number, np.frombuffer(content, "<f4")


def _checked_dimension(path: Path, line: int, dim: int) -> int:
    if not 1 < dim <= MOST_DIMENSIONS:
        cause = f"expected a word and 2 to {MOST_DIMENSIONS:,} numbers, separated by spaces"
        raise bad_line(path, line, f"not word2vec's or GloVe's format: {cause}")
    return dim


def _is_decimal(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+\.\d+(e-?\d+)?", text))


def _parsed(path: Path, entry: _Entry) -> NDArray[np.float32]:
    _, line, numbers = entry
    try:
        with np.errstate(over="ignore"):
            vector = np.array(numbers, np.float32)
    except ValueError as error:
        raise bad_line(path, line, f"expected numbers after the word: {error}") from None
    if not np.isfinite(vector).all():
        raise bad_line(path, line, "the vector holds a number that is not finite")
    return vector
