"""A list of words as three arrays, which can be mapped from disk, and finding words in it."""

import itertools
import operator
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mugdist.disk.storage import Manifest, sync_and_checksum
from mugdist.disk.tensors import save_tensors, view_tensors
from mugdist.files.text import normalise_word

TEXT_FILE = "words.txt"
INDEX_FILE = "index.safetensors"
WORDS_PER_BLOCK = 2**15
_MOST_REMEMBERED = 2**16
_END = ord("\n")
_ID_BITS = 32
_ID_MASK = 2**_ID_BITS - 1
# A command's argument may hold a lone surrogate. It must count as unknown, and not raise.
_UTF8 = "utf-8", "surrogatepass"

Ids = NDArray[np.int64]


class Words(Sequence[str]):
    """Words by id. They become Python objects only when asked for, a block at a time.

    `ids` and `find` give a word's id. A lower-case form that is not itself a word finds the first
    word that has this form.
    """

    def __init__(
        self, text: NDArray[np.uint8], starts: Ids, keys: NDArray[np.uint64] | None = None
    ) -> None:
        self.text = text  # UTF-8, with a line feed after each word
        self.starts = starts  # [n + 1]: where each word begins in `text`, and then its length
        self._keys = keys

    @classmethod
    def of(cls, words: Iterable[str]) -> Self:
        text, lengths = bytearray(), [np.zeros(1, np.int64)]
        for block in _encoded_blocks(words):
            text += b"\n".join(block) + b"\n"
            lengths.append(np.fromiter(map(len, block), np.int64, len(block)) + 1)
        return cls(np.frombuffer(text, np.uint8), np.concatenate(lengths).cumsum())

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.full(count, _END, np.uint8), np.arange(count + 1))

    @classmethod
    def from_buffers(cls, offsets: Ids, data: NDArray[np.uint8]) -> Self:
        """Take Arrow's layout, in which word i is `data[offsets[i]:offsets[i + 1]]`."""
        starts = np.arange(len(offsets), dtype=np.int64) - offsets[0]
        starts += offsets
        text = np.empty(starts[-1], np.uint8)
        for first in range(0, len(offsets) - 1, WORDS_PER_BLOCK):
            last = min(first + WORDS_PER_BLOCK, len(offsets) - 1)
            ends = offsets[first + 1 : last + 1] - offsets[first]
            block = data[offsets[first] : offsets[last]]
            text[starts[first] : starts[last]] = np.insert(block, ends, _END)
        return cls(text, starts)

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, mapped: bool = True) -> Self:
        """Open verified words. Unless they are `mapped`, they no longer depend on the folder."""
        content = manifest.map_bytes if mapped else manifest.read_bytes
        text = np.frombuffer(content(folder, TEXT_FILE), np.uint8)
        if INDEX_FILE not in manifest.files:  # a model may lack it
            return cls(text, np.append(0, np.flatnonzero(text == _END) + 1))
        index = view_tensors(content(folder, INDEX_FILE))
        return cls(text, index["starts"], index["keys"])

    def write(self, folder: Path) -> dict[str, str]:
        """Write the words and their index, and return the files' checksums."""
        with (folder / TEXT_FILE).open("wb") as file:
            for block in self.blocks():
                if np.count_nonzero(block.text == _END) != len(block):
                    raise ValueError("a word that holds a line feed cannot be stored")
                file.write(block.text.data)
        save_tensors(folder / INDEX_FILE, {"starts": self.starts, "keys": self.keys})
        return sync_and_checksum(folder / TEXT_FILE, folder / INDEX_FILE)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, index: int | np.integer) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | np.integer | slice) -> str | list[str]:
        if isinstance(index, slice):
            return list(self.take(np.arange(*index.indices(len(self)))))
        at = range(len(self))[index]
        return self.text[self.starts[at] : self.starts[at + 1] - 1].tobytes().decode(*_UTF8)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(block._decoded() for block in self.blocks())

    def __contains__(self, word: object) -> bool:
        """Tell whether it has the word in exactly this spelling."""
        return isinstance(word, str) and word in self.ids and self[self.ids[word]] == word

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Words):
            return isinstance(other, list) and len(self) == len(other) and list(self) == other
        return len(self) == len(other) and all(
            np.array_equal(mine.starts, theirs.starts) and np.array_equal(mine.text, theirs.text)
            for mine, theirs in zip(self.blocks(), other.blocks(), strict=True)
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} words: {self[:5]}>"

    def blocks(self, size: int = WORDS_PER_BLOCK) -> Iterator["Words"]:
        """Yield consecutive parts of at most `size` words."""
        for first in range(0, len(self), size):
            starts = self.starts[first : first + size + 1]
            yield Words(self.text[starts[0] : starts[-1]], starts - starts[0])

    def take(self, ids: ArrayLike) -> "Words":
        """Return the words with these ids, in this order."""
        ids = np.asarray(ids, np.int64)
        starts = np.zeros(len(ids) + 1, np.int64)
        np.cumsum(self.starts[1:][ids] - self.starts[:-1][ids], out=starts[1:])
        text = np.empty(starts[-1], np.uint8)
        for first in range(0, len(ids), WORDS_PER_BLOCK):
            new = starts[first : first + WORDS_PER_BLOCK + 1]
            shifts = self.starts[:-1][ids[first : first + WORDS_PER_BLOCK]] - new[:-1]
            sources = np.arange(new[0], new[-1]) + shifts.repeat(np.diff(new))
            text[new[0] : new[-1]] = self.text[sources]
        return Words(text, starts)

    def followed_by(self, others: "Words") -> "Words":
        """Return both lists as one. An index that is at hand is extended, and not built again."""
        starts, keys = np.append(self.starts[:-1], others.starts + self.starts[-1]), self._keys
        if keys is not None:
            added = others.keys + np.uint64(len(self))
            keys = np.insert(keys, keys.searchsorted(added), added)
        return Words(np.append(self.text, others.text), starts, keys)

    def where(self, is_kept: NDArray[np.bool_]) -> "Words":
        """Return the words for which `is_kept`, bool[n], is true."""
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    @cached_property
    def ids(self) -> Mapping[str, int]:
        """Return a view that maps a word to its id. `find` is faster for many words."""
        return _WordIds(self)

    def find(self, words: Iterable[str]) -> Ids:
        """Return the id of each word, or -1, int64[n]."""
        if isinstance(words, Words) and words == self:
            return np.arange(len(self))
        found = [self._find_block(block) for block in _encoded_blocks(words)]
        return np.concatenate([np.empty(0, np.int64), *found])

    def spelt_like(self, forms: Iterable[str]) -> Ids:
        """Return the sorted ids of all the words that have one of these lower-case forms."""
        found = (at for form in forms for at in self._hashed_like(form) if self._has_form(at, form))
        return np.unique(np.fromiter(found, np.int64))

    @property
    def keys(self) -> NDArray[np.uint64]:
        """Return the index, which is sorted: a spelling's CRC-32 times 2^32, plus its word's id.

        A word has one key for itself, and another for its lower-case form if that differs.
        """
        if self._keys is None:
            keys = [np.empty(0, np.uint64)]
            for number, block in enumerate(self.blocks()):
                ids = np.arange(len(block), dtype=np.uint64) + number * WORDS_PER_BLOCK
                own = _hashes(block._encoded())
                keys.append(own | ids)
                whole = block.text.tobytes().decode(*_UTF8)
                if normalise_word(whole) != whole.strip():
                    lower = _hashes(_encode(map(normalise_word, block)))
                    keys.append((lower | ids)[lower != own])
            self._keys = np.concatenate(keys)
            self._keys.sort()
        return self._keys

    def _find_block(self, spellings: list[bytes]) -> Ids:
        found, keys, hashes = np.full(len(spellings), -1), self.keys, _hashes(spellings)
        if not len(keys):
            return found
        order = hashes.argsort()  # a search in ascending order stays in the cache
        first = np.empty_like(hashes)
        first[order] = keys.take(keys.searchsorted(hashes[order]), mode="clip")
        places = np.flatnonzero(first ^ hashes <= _ID_MASK)
        found[places] = first[places] & _ID_MASK
        # The first key with the right hash is nearly always the word itself.
        wanted = map(spellings.__getitem__, places.tolist())
        differs = map(operator.ne, wanted, self.take(found[places])._encoded())
        for place in itertools.compress(places.tolist(), differs):
            found[place] = self._find_one(spellings[place].decode(*_UTF8))
        return found

    def _find_one(self, word: str) -> int:
        ids = self._hashed_like(word)
        found = [at for at in ids if self[at] == word]
        return next(iter(found or (at for at in ids if self._has_form(at, word))), -1)

    def _hashed_like(self, spelling: str) -> list[int]:
        """Return the ids under this spelling's hash, in ascending order."""
        least = zlib.crc32(spelling.encode(*_UTF8)) << _ID_BITS
        start = self.keys.searchsorted(np.uint64(least))
        stop = self.keys.searchsorted(np.uint64(least + _ID_MASK))
        return [key & _ID_MASK for key in self.keys[start:stop].tolist()]

    def _has_form(self, number: int, form: str) -> bool:
        return normalise_word(self[number]) == form

    def _encoded(self) -> list[bytes]:
        text = self.text.tobytes()
        if len(lines := text.split(b"\n")[:-1]) == len(self):
            return lines
        return [text[start : end - 1] for start, end in itertools.pairwise(self.starts.tolist())]

    def _decoded(self) -> list[str]:
        if len(lines := self.text.tobytes().decode(*_UTF8).split("\n")[:-1]) == len(self):
            return lines
        return [word.decode(*_UTF8) for word in self._encoded()]  # some hold a line feed


class _WordIds(Mapping[str, int]):
    """It remembers its latest answers, since benchmarks and rules ask for few words many times."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self._remembered: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._words)

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self._find(word) >= 0

    def __getitem__(self, word: str) -> int:
        if (number := self._find(word)) < 0:
            raise KeyError(word)
        return number

    def _find(self, word: str) -> int:
        if (number := self._remembered.get(word)) is None:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            number = self._remembered[word] = self._words._find_one(word)
        return number


def _encoded_blocks(words: Iterable[str]) -> Iterator[list[bytes]]:
    if isinstance(words, Words):
        yield from (block._encoded() for block in words.blocks())
        return
    remaining = iter(words)
    while block := _encode(itertools.islice(remaining, WORDS_PER_BLOCK)):
        yield block


def _encode(words: Iterable[str]) -> list[bytes]:
    return [word.encode("utf-8", "surrogatepass") for word in words]


def _hashes(spellings: list[bytes]) -> NDArray[np.uint64]:
    """Return each spelling's CRC-32 in the high half of a key, uint64[n]."""
    return np.fromiter(map(zlib.crc32, spellings), np.uint64, len(spellings)) << np.uint64(_ID_BITS)
