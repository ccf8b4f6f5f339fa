"""The control of graph completion, which knows only how often each word is a relation's answer."""

import numpy as np

from mugdist.data.answers import Ints
from mugdist.data.dataset import Dataset
from mugdist.evaluate.held_out import Task
from mugdist.evaluate.measures import Floats
from mugdist.links.known import DatasetLinks
from mugdist.links.search import blocks, groups
from mugdist.model.model import Model

_ANSWERS_PER_BLOCK = 2**18


def popularity_ranks(model: Model, dataset: Dataset, task: Task) -> Floats:
    """Return each true tail's rank by its count on that side, filtered as the model's rank is."""
    links, known = DatasetLinks(dataset, model), task.known
    sides, ids = model.sides or links.sides(), links.model_ids
    names, ranks = dataset.vocabulary.relations_of([task.graph]), np.empty(len(task.examples))
    for asked, here in groups(task.examples[:, 1]):
        side = model.relation_ids[names[asked // 2]] + asked % 2
        own, everyone = sides.counts_of(side, ids[task.examples[here, 2]]), sides.of(side)[1]
        unseen = max(0, task.n_candidates - len(everyone))
        ahead = _ahead(np.sort(everyone), own, np.full(len(own), len(everyone)))
        ahead += (own == 0) * unseen / 2

        # The true answers, its own among them, are no rivals. Queries that repeat share theirs.
        starts, first, query = np.unique(known.starts[here], return_index=True, return_inverse=True)
        sizes = known.stops[here][first] - starts
        answers = np.concatenate([known.tails_of(at) for at in here[first]])
        keys = (np.arange(len(starts)) << 32).repeat(sizes)
        for block in blocks(len(keys), _ANSWERS_PER_BLOCK):
            keys[block] |= sides.counts_of(side, ids[answers[block]])
        keys.sort()
        ranks[here] = 1 + ahead - _ahead(keys, query << 32 | own, sizes.cumsum()[query])
    return ranks


def _ahead(ascending: np.ndarray, values: np.ndarray, stops: Ints) -> Floats:
    """Count the entries before each stop that exceed each value. An equal one counts half."""
    middles = np.mean([ascending.searchsorted(values), ascending.searchsorted(values, "right")], 0)
    found: Floats = stops - middles
    return found
