"""Which held-out triples are clean, because nothing that the model was given states them.

A model can answer a triple from memory if training joins its two words at all: by the same triple,
by its reverse, under another relation, or in another graph, since all graphs share the word table.
"""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX, Graph, Settings
from mugdist.data.dataset import Dataset, Triples

Pairs = NDArray[np.int32]  # [n, 2], the ids of two words
Flags = NDArray[np.bool_]  # [n]

_PAIRS_PER_SEARCH = 1024
_WORDS_PER_PAIR = 64  # each step of a search costs a pass over the words, which its pairs share


class Provenance(Protocol):
    """What the manifest of a model or a checkpoint records of its training."""

    settings: Settings
    dataset_fingerprint: str
    kg_fingerprint: str | None
    origin: str | None
    saw_other_data: bool


def saw_only(weights: Provenance, dataset: Dataset) -> bool:
    """Tell whether the weights were trained on nothing but this dataset's training triples.

    If not, no held-out triple is known to be clean.
    """
    if SYNTAX in weights.settings.roles or weights.origin:  # its origin may have seen the corpus
        is_same = weights.dataset_fingerprint == dataset.manifest.fingerprint
    else:
        is_same = weights.kg_fingerprint == dataset.manifest.kg_fingerprint
    return is_same and not weights.saw_other_data


def is_clean(dataset: Dataset, triples: Triples) -> Flags:
    """Tell for each triple whether it is neither a self-loop nor stated in any graph."""
    pairs = triples[:, ::2]
    clean: Flags = pairs[:, 0] != pairs[:, 1]
    return clean & ~is_stated(dataset, pairs, dataset.manifest.graphs)


def is_stated(dataset: Dataset, pairs: Pairs, graphs: Iterable[Graph]) -> Flags:
    """Tell for each pair whether the training triples of `graphs` join its words, either way.

    A chain of a relation that the dataset calls transitive joins them too.
    """
    keys, numbers = np.unique(_unordered_keys(pairs), return_inverse=True)
    is_joined, is_found = np.zeros(len(keys), bool), np.zeros(len(pairs), bool)
    for graph in graphs if len(pairs) else ():
        names = dataset.vocabulary.relations[graph]
        chains: dict[int, list[Pairs]] = {names.index(r): [] for r in dataset.transitive(graph)}
        for triples in map(dataset.read, dataset.manifest.graphs[graph].shards):
            own = np.sort(_unordered_keys(triples[:, ::2]))  # so that the search stays in the cache
            places = keys.searchsorted(own)
            is_joined[places[keys.take(places, mode="clip") == own]] = True
            for relation, edges in chains.items():
                edges.append(triples[triples[:, 1] == relation, ::2])
        is_found |= is_joined[numbers]
        for edges in chains.values():
            left = pairs[~is_found]
            both_ways = np.concatenate([left, left[:, ::-1]])
            is_reached = _is_reached(both_ways, np.concatenate(edges), dataset.manifest.words)
            is_found[~is_found] = is_reached.reshape(2, -1).any(axis=0)
    return is_found


def _is_reached(pairs: Pairs, edges: Pairs, words: int) -> Flags:
    """Tell for each pair whether a path of `edges` leads from its first word to its second."""
    from scipy.sparse import csr_array  # only a closed graph needs it

    step = csr_array((np.ones(len(edges), bool), edges.T), shape=(words, words))
    is_reached = np.zeros(len(pairs), bool)
    size = max(_PAIRS_PER_SEARCH, words // _WORDS_PER_PAIR)
    for start in range(0, len(pairs), size):
        # A breadth-first search, with one row for each pair that is still open.
        open_ = np.arange(start, min(start + size, len(pairs)))
        seen = frontier = step[pairs[open_, 0]]
        while frontier.nnz:
            is_reached[open_] = frontier[np.arange(len(open_)), pairs[open_, 1]]
            rows = np.flatnonzero(~is_reached[open_])
            open_, seen = open_[rows], seen[rows]
            frontier = (frontier[rows] @ step) > seen
            seen = seen + frontier
    return is_reached


def _unordered_keys(pairs: Pairs) -> NDArray[np.int64]:
    first, second = pairs.T
    keys: NDArray[np.int64] = np.minimum(first, second).astype(np.int64) << 32
    keys |= np.maximum(first, second)
    return keys
