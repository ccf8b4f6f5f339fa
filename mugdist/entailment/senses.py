"""WordNet's senses: what each is a kind of, and how likely each is beside other words."""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.entailment.facts import (
    COUNT,
    HAS_USAGE,
    HYPONYMS,
    IS_NAME,
    NAME,
    PART,
    PARTS_OF_SPEECH,
    PLACE,
    RANK,
    SYNSET,
    WORD,
    Facts,
)
from mugdist.model.layout import VECTOR, lengths
from mugdist.model.model import Model

Floats = NDArray[np.float64]
Rows = NDArray[np.int32]  # [n, 6]: rows of the table `senses`

_BAGS = ("glosses", "examples", "relatives", "ancestors")  # the words that describe a sense
_OF_A_SENSE = ("count", "rank", "is_first", "place", "is_name", "hyponyms", "is_leaf", "has_usage")
FEATURES = (
    *_OF_A_SENSE,
    *(f"own.{bag}" for bag in _BAGS),
    *(f"{measure}.{bag}" for measure in ("mean", "nearest") for bag in _BAGS),
)
_UNFITTED = {"count": 1.0}  # SemCor's counts, with add-one smoothing
_CACHED = 2**9  # words, each of which may take a megabyte


class Description(NamedTuple):
    """What tells the n senses of one word apart."""

    fixed: Floats  # [n, n_fixed]: the features that need no context
    means: NDArray[np.float32]  # [n, n_bags, dim]: each bag's direction
    words: NDArray[np.float32]  # [n_words, dim]: the unit vectors in all bags, each after a zero
    starts: list[int]  # [n * n_bags]: where each bag begins in `words`


class Senses:
    def __init__(self, model: Model, facts: Facts, weights: Mapping[str, float]) -> None:
        self._model, self._facts = model, facts
        self._synsets = facts.arrays["synsets"]
        self._weights = np.array([(weights or _UNFITTED).get(name, 0.0) for name in FEATURES])
        self._description = functools.lru_cache(_CACHED)(self._describe)

    def of(self, words: Sequence[str], parts: Collection[int] = PARTS_OF_SPEECH) -> Rows:
        """Return the senses of all these forms of a word, in these parts of speech."""
        ids = self._model.ids
        found = [self._facts.rows("senses", ids.get(word, -1)) for word in words]
        rows: Rows = np.concatenate(found)
        return rows[[part in parts for part in self.parts(rows)]]

    def parts(self, senses: Rows) -> list[int]:
        parts: list[int] = self._synsets[senses[:, SYNSET], PART].tolist()
        return parts

    def links(self, senses: Rows, kinds: Rows) -> NDArray[np.bool_]:
        """Tell which sense is, or is a kind of, which of `kinds`, [n_senses, n_kinds]."""
        wanted = kinds[:, SYNSET].tolist()
        each = [
            [kind in self._facts.above(s) for kind in wanted] for s in senses[:, SYNSET].tolist()
        ]
        return np.array(each, bool).reshape(len(senses), len(kinds))

    def probabilities(self, senses: Rows, context: Sequence[str]) -> Floats:
        """Return how likely each of one word's senses is beside the words of `context`, [n]."""
        if len(senses) == 1:
            return np.ones(1)
        scores = self.features(senses, context) @ self._weights
        chances: Floats = np.exp(scores - np.logaddexp.reduce(scores))
        return chances

    def features(self, senses: Rows, context: Sequence[str]) -> Floats:
        """Return `FEATURES`, [n, n_features]. Those of the context are summed over its words."""
        fixed, means, words, starts = self._description(senses.tobytes())
        ids = self._model.ids
        others = self._unit([ids[word] for word in context if word in ids]).T  # [dim, n_context]
        nearest = np.maximum.reduceat(words @ others, starts).sum(axis=1).reshape(len(senses), -1)
        return np.hstack([fixed, means @ others.sum(axis=1), nearest])

    def is_defined_by(self, senses: Rows, words: Sequence[str]) -> NDArray[np.bool_]:
        """Tell whether each sense's definition has one of these words, [n]."""
        ids = {self._model.ids.get(word) for word in words}
        glosses = (self._tails("glosses", synset) for synset in senses[:, SYNSET].tolist())
        return np.array([not ids.isdisjoint(gloss) for gloss in glosses], bool)

    def is_named_after(self, senses: Rows, word: str) -> NDArray[np.bool_]:
        """Tell whether each sense has an ancestor like "fruit juice" for "juice", [n]."""

        def has_one(synset: int) -> bool:
            names = self._synsets[[*self._facts.above(synset) - {synset}], NAME].tolist()
            return any(self._model.words[name].endswith(f" {word}") for name in names if name >= 0)

        return np.array([*map(has_one, senses[:, SYNSET].tolist())], bool)

    def overlaps(self, senses: Rows, kinds: Rows) -> Floats:
        """Return the share of each kind's ancestors that each sense has, [n_senses, n_kinds]."""
        own, wanted = (
            [*map(self._facts.above, each[:, SYNSET].tolist())] for each in (senses, kinds)
        )
        return np.array([[len(mine & other) / len(other) for other in wanted] for mine in own])

    def title(self, sense: Rows) -> str:
        """Name one sense by its number and by what it is a kind of: "crane 5 (wading bird)"."""
        word, synset = int(sense[WORD]), int(sense[SYNSET])
        near = self._synsets[[*self._tails("hypernyms", synset), synset], NAME].tolist()
        hints = [f" ({self._model.words[each]})" for each in near if each not in (-1, word)]
        return f"{self._model.words[word]} {sense[RANK] + 1}{''.join(hints[:1])}"

    def _describe(self, content: bytes) -> Description:
        senses = np.frombuffer(content, np.int32).reshape(-1, IS_NAME + 1)
        bags = [[-1, *bag] for synset in senses[:, SYNSET].tolist() for bag in self._bags(synset)]
        starts = [0, *itertools.accumulate(map(len, bags[:-1]))]
        words = self._unit([max(word, 0) for bag in bags for word in bag])
        words[starts] = 0  # so that an empty bag has a cosine of 0
        sums = np.add.reduceat(words, starts).reshape(len(senses), len(_BAGS), -1)
        means, synsets = sums / lengths(sums)[..., None], self._synsets[senses[:, SYNSET]]
        fixed = [
            np.log1p(senses[:, COUNT]),
            np.log1p(senses[:, RANK]),
            senses[:, RANK] == 0,
            np.log1p(senses[:, PLACE]),
            senses[:, IS_NAME],
            np.log1p(synsets[:, HYPONYMS]),
            synsets[:, HYPONYMS] == 0,
            synsets[:, HAS_USAGE],
            np.vecdot(means, self._unit(senses[:, WORD].tolist())[:, None]),
        ]
        return Description(np.column_stack(fixed), means, words, starts)

    def _bags(self, synset: int) -> list[list[int]]:
        relatives = self._tails("relatives", synset)
        # Every example has the word itself, which tells nothing.
        examples = [word for word in self._tails("examples", synset) if word not in relatives]
        ancestors = self._synsets[sorted(self._facts.above(synset) - {synset}), NAME].tolist()
        return [
            self._tails("glosses", synset),
            examples,
            relatives,
            [w for w in ancestors if w >= 0],
        ]

    def _tails(self, table: str, synset: int) -> list[int]:
        tails: list[int] = self._facts.rows(table, synset)[:, 1].tolist()
        return tails

    def _unit(self, ids: list[int]) -> NDArray[np.float32]:
        return unit_vectors(self._model, ids).astype(np.float32)


def unit_vectors(model: Model, ids: list[int]) -> Floats:
    """Return these words' vectors at length 1, [n, dim]."""
    vectors = np.asarray(model.rows_at(ids))[:, VECTOR]
    units: Floats = vectors / lengths(vectors)[:, None]
    return units
