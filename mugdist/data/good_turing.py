"""What a word's count on a side of a relation says about its next link there.

A model learns to give each word about as many links as it has had. But if nearly every word has one
parent, a missing link is far likelier to belong to a word that has none. Good-Turing's estimate
(Good 1953) reads that from the training triples alone. docs/prediction.md has the formula.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mugdist.data.sides import Sides

_COUNTS = 4  # a word with so many links or more gets no offset
_SMOOTHING = 0.1  # a model also gives some links to a word that has had none
_PRIOR_WORDS = 5  # these have no offset, so that a few words cannot make a large one


@dataclass(frozen=True, eq=False)
class GoodTuring:
    """The offsets that are added to the scores of one graph's links."""

    sides: Sides
    words: int  # of the graph, without those from `add`
    weight: float
    _tables: dict[int, NDArray[np.float32]] = field(default_factory=dict)

    def offsets(self, side: int, ids: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return what each of these words gains as an answer on this side, [n]."""
        if side not in self._tables:
            self._tables[side] = self._by_count(side)
        return self._tables[side].take(self.sides.counts_of(side, ids), mode="clip")

    def _by_count(self, side: int) -> NDArray[np.float32]:
        """Return the offset of each count from 0 to `_COUNTS`.

        A word from `add` came with only some of its edges, so it says nothing about the others.
        """
        (words, counts), k = self.sides.of(side), np.arange(_COUNTS)
        counts = counts[: words.searchsorted(self.sides.judged[0])]
        words_with = np.bincount(counts[counts <= _COUNTS], minlength=_COUNTS + 1)
        words_with[0] = self.words - len(counts)
        expected = (k + 1) * words_with[1:] / (k + _SMOOTHING)
        ratios = (expected + _PRIOR_WORDS) / (words_with[:-1] + _PRIOR_WORDS)
        return np.append(self.weight * np.log(ratios), 0).astype(np.float32)
