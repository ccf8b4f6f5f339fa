"""Thinning out the triples of frequent words, afresh in each epoch. This is not in the paper.

Each shard keeps a fixed number of triples. So all epochs have the same length, and the step number
determines the position in the data.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph, Settings, role_of
from mugdist.data.dataset import Dataset, Shard, Triples
from mugdist.numerics import hashing

# Caches the fraction of triples that is kept, since computing it reads a shard.
_KEPT_SHARES: dict[tuple[str, Graph, float], float] = {}


def keeping_chances(degree: NDArray[Any], threshold: float) -> NDArray[np.float64]:
    """Return each word's chance of being kept, float64[n_words].

    As in word2vec, it is sqrt(threshold / share), at most 1. `share` is the word's fraction of the
    sum of the graph's degrees.
    """
    if not threshold:
        return np.ones(len(degree))
    chances: NDArray[np.float64] = np.sqrt(threshold * degree.sum() / np.maximum(degree, 1))
    return np.minimum(chances, 1)


class Subsample:
    """The choice of the triples that an epoch keeps of one graph.

    A triple's chance is the product of its two words' chances. A threshold of 0 keeps all triples.
    """

    def __init__(self, dataset: Dataset, graph: Graph, threshold: float) -> None:
        self._shards, self._share = dataset.manifest.graphs[graph].shards, 1.0
        self._dataset, self._graph, self._threshold = dataset, graph, threshold
        if threshold:
            key = dataset.manifest.fingerprint, graph, threshold
            # Triples are dealt to shards at random, so the first shard is typical of all.
            if key not in _KEPT_SHARES:
                first = dataset.read(self._shards[0])
                _KEPT_SHARES[key] = float(_chances_of(first, self.chances).mean())
            self._share = _KEPT_SHARES[key]

    @property
    def examples(self) -> int:
        """Return the number of examples per epoch: each kept triple in both directions."""
        return 2 * sum(map(self.size, self._shards))

    def size(self, shard: Shard) -> int:
        return self._kept_of(shard.triples)

    def take(self, triples: Triples, key: np.uint64) -> Triples:
        """Return the triples of one shard that are kept, int32[kept, 3]."""
        if (size := self._kept_of(len(triples))) == len(triples):
            return triples
        return keep_triples(triples, self.chances, size, key)

    @cached_property
    def chances(self) -> NDArray[np.float64]:
        """Return each word's chance of being kept, [n_words]."""
        return keeping_chances(self._dataset.vocabulary.degree[self._graph], self._threshold)

    def _kept_of(self, triples: int) -> int:
        return max(1, round(self._share * triples))


def keep_triples(
    triples: Triples, chances: NDArray[np.float64], size: int, key: np.uint64
) -> Triples:
    """Return `size` of the triples, in their order. `chances` is that of each word.

    This is sequential Poisson sampling: it keeps those whose random draw, divided by their chance,
    is lowest.
    """
    lots = hashing.draws(key, np.arange(len(triples))) / _chances_of(triples, chances)
    return triples[np.sort(np.argpartition(lots, size - 1)[:size])]


def _chances_of(triples: Triples, chances: NDArray[np.float64]) -> NDArray[np.float64]:
    return chances[triples[:, 0]] * chances[triples[:, 2]]


def examples_per_epoch(dataset: Dataset, settings: Settings) -> dict[Graph, int]:
    """Return the examples per epoch, after subsampling, of each graph that the method trains on."""
    graphs = (graph for graph in dataset.manifest.graphs if role_of(graph) in settings.roles)
    return {g: Subsample(dataset, g, settings.of(g).subsample).examples for g in graphs}
