"""Telling the pairs that a model may have memorised from those that it had to infer."""

from collections.abc import Sequence

import numpy as np

from mugdist.data.clean import is_stated
from mugdist.data.dataset import Dataset
from mugdist.data.plurals import singulars
from mugdist.evaluate.pair_sets import Flags

# The three parts of a set, by their keys in the JSON.
TITLES = {"edge": "a training edge", "no_edge": "no edge", "outside": "a word outside the graph"}


def parts_by_graph(dataset: Dataset, pairs: Sequence[tuple[str, str]]) -> dict[str, Flags]:
    """Return which pairs are in each part. An edge of any relation and direction counts."""
    vocabulary, graphs = dataset.vocabulary, dataset.vocabulary.knowledge_graphs
    if not graphs:
        return {}
    is_trained = np.any([vocabulary.degree[graph] > 0 for graph in graphs], axis=0)

    def id_in_graph(word: str) -> int:
        """Return the id of the word, or else of its singular, or -1 if no graph trains either."""
        numbers = (vocabulary.ids.get(form) for form in (word, *singulars(word)))
        return next((n for n in numbers if n is not None and is_trained[n]), -1)

    ids = np.array([[id_in_graph(word) for word in pair] for pair in pairs], np.int32)
    is_inside = ids.min(axis=1) >= 0
    is_edge = is_inside.copy()
    is_edge[is_inside] = is_stated(dataset, ids[is_inside], graphs)
    return dict(zip(TITLES, (is_edge, is_inside & ~is_edge, ~is_inside), strict=True))
