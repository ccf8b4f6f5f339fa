"""How often each word has stood on each side of each relation, in the training triples.

Side 2r holds the tails of relation r and side 2r + 1 its heads. So a side has the answers of the
row of `Model.relations` with the same number.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.disk.storage import Manifest, sync_and_checksum
from mugdist.disk.tensors import save_tensors, view_tensors

SIDES_FILE = "sides.safetensors"
# A side is closed if at most this share of its next links is expected to bring a word new to it.
_MOST_NEW_WORDS = 0.02


@dataclass(frozen=True, eq=False)
class Sides:
    """A sparse matrix of counts, [n_sides, n_words], in compressed rows."""

    starts: Ids  # [n_sides + 1]
    words: NDArray[np.int32]  # ascending within each side
    counts: NDArray[np.int32]
    is_closed: NDArray[np.bool_]  # [n_sides]
    judged: Ids  # [1]: how many words there were when that was decided

    @classmethod
    def count(
        cls,
        blocks: Iterable[NDArray[np.integer]],
        shape: tuple[int, int],
        earlier: "Sides | None" = None,
    ) -> Self:
        """Count blocks of triples, [n, 3], on top of any `earlier` counts."""
        from scipy.sparse import csr_array  # answering does without SciPy

        total = csr_array(shape, dtype=np.int32)
        if earlier:
            total = csr_array((earlier.counts, earlier.words, earlier.starts), shape)
        for heads, relations, tails in (block.astype(np.int32).T for block in blocks):
            places = np.append(2 * relations, 2 * relations + 1), np.append(tails, heads)
            total = total + csr_array((np.ones(2 * len(heads), np.int32), places), shape)
        starts, words = total.indptr.astype(np.int64), total.indices.astype(np.int32, copy=False)
        if earlier:
            return cls(starts, words, total.data, earlier.is_closed, earlier.judged)
        is_closed = _are_closed(starts, words, total.data)
        return cls(starts, words, total.data, is_closed, np.array(shape[1:], np.int64))

    def of(self, side: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the side's words and their counts."""
        here = slice(self.starts[side], self.starts[side + 1])
        return self.words[here], self.counts[here]

    def counts_of(self, side: int, ids: NDArray[np.integer]) -> NDArray[np.int32]:
        words, counts = self.of(side)
        if not len(words):
            return np.zeros(len(ids), np.int32)
        places = words.searchsorted(ids.astype(np.int32)).clip(max=len(words) - 1)
        return np.where(words[places] == ids, counts[places], 0)

    def akin_to(self, side: int, words: int) -> NDArray[np.bool_]:
        """Tell which words stand on a side that shares a word with this one, bool[words].

        In a graph without types, those are of the side's kind. Too few triples rule out no word.
        """
        own, counts = self.of(side)
        if (
            1 / (counts.sum() + 1) > _MOST_NEW_WORDS
        ):  # with so few triples, no side is closed either
            return np.ones(words, bool)
        is_own, is_akin = np.zeros(words, bool), np.zeros(words, bool)
        is_own[own] = True
        shares_a_word = np.logical_or.reduceat(
            np.append(is_own[self.words], False), self.starts[:-1]
        )
        is_akin[self.words[shares_a_word.repeat(np.diff(self.starts))]] = True
        return is_akin

    def write(self, folder: Path) -> dict[str, str]:
        save_tensors(folder / SIDES_FILE, {f.name: getattr(self, f.name) for f in fields(self)})
        return sync_and_checksum(folder / SIDES_FILE)

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, mapped: bool = True) -> Self | None:
        if SIDES_FILE not in manifest.files:
            return None
        content = (manifest.map_bytes if mapped else manifest.read_bytes)(folder, SIDES_FILE)
        return cls(**view_tensors(content))


def _are_closed(
    starts: Ids, words: NDArray[np.int32], counts: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Tell for each side whether a word that is new to it is rare.

    As in Good-Turing's estimate, that is the share of its triples whose word it has had only once.
    A word that is on no other side does not count: without that triple, no model would know it.
    """
    sides_of_word = np.zeros(words.max(initial=0) + 1, np.int32)
    ranges = [*map(slice, starts[:-1], starts[1:])]
    for here in ranges:
        sides_of_word[words[here]] += 1
    new = [np.sum((counts[here] == 1) & (sides_of_word[words[here]] > 1)) for here in ranges]
    triples = [counts[here].sum() for here in ranges]
    return np.array(
        [(n + 1) / (t + 1) <= _MOST_NEW_WORDS for n, t in zip(new, triples, strict=True)]
    )
