"""What a dataset adds to a prediction: the answers that it has, and its graphs' words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.answers import KnownAnswers
from mugdist.data.dataset import Dataset
from mugdist.data.words import Ids
from mugdist.errors import MugdistError, quoted
from mugdist.model.arrays import places_by_id
from mugdist.model.model import Model


def members_in(dataset: Dataset, model: Model) -> dict[Graph, NDArray[np.bool_]]:
    """Return which of the model's words each of the dataset's graphs has, bool[n_words]."""
    vocabulary = dataset.vocabulary
    ids = vocabulary.words.find(model.words)
    return {graph: vocabulary.member[graph][ids] & (ids >= 0) for graph in dataset.manifest.graphs}


def known_tails(dataset: Dataset, model: Model, heads: Ids, ids: Sequence[int]) -> list[Ids]:
    """Return the tails that any split of the dataset has for each phrase and relation id.

    They are sorted ids of the model's words. Queries that repeat share one array.
    """
    vocabulary, words = dataset.vocabulary, model.words
    # A phrase of two words may be one word of the dataset.
    names = (" ".join(words[at] for at in phrase if at >= 0) for phrase in heads.tolist())
    queries = np.column_stack([vocabulary.words.find(names), np.array(ids, np.int64)])
    numbers = {g: {n: at for at, n in enumerate(each)} for g, each in vocabulary.relations.items()}
    asked: dict[Graph, list[int]] = defaultdict(list)
    for number, places in places_by_id(ids).items():
        graph, name = model.relation_names[number // 2]
        if name not in numbers.get(graph, ()):
            raise MugdistError(
                f"{dataset.folder}: has no relation {quoted(name)} in a graph {graph}; give the "
                "model's own dataset"
            )
        queries[places, 1] = 2 * numbers[graph][name] + number % 2
        asked[graph] += places
    found: dict[int, Ids] = {}
    for graph, places in asked.items():
        known = KnownAnswers.read(dataset, graph, queries[places])
        distinct, inverse = np.unique(known.tails, return_inverse=True)
        tails = words.find(vocabulary.words.take(distinct))[inverse]
        ranges = list(zip(known.starts.tolist(), known.stops.tolist(), strict=True))
        for start, stop in set(ranges):  # the model may number its words in another order
            tails[start:stop].sort()
        found.update(zip(places, (tails[start:stop] for start, stop in ranges), strict=True))
    return [found[at] for at in range(len(ids))]
