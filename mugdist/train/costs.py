"""Predicting what a step computes, reads and sends, from the settings and word frequencies."""

from typing import NamedTuple

import numpy as np

from mugdist.config.settings import Graph, Settings
from mugdist.data.subsample import keeping_chances
from mugdist.data.vocabulary import Vocabulary
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.layout import RowLayout
from mugdist.train.feed import negative_weights, share_of

_FLOAT_BYTES, _ID_BYTES = 4, 8
_OPERATIONS_PER_PART = 10  # per coordinate, forward and backward; AttE has four parts


class Costs(NamedTuple):
    """The expected costs of one full batch. The arrays are float64[ranks]."""

    operations: float  # floating-point operations, summed over all ranks
    table_bytes: float  # each distinct row, read and written once
    sent_bytes: np.ndarray  # to other ranks: counts, ids, rows and gradients
    asked_rows: np.ndarray  # distinct rows that each rank uses
    served_rows: np.ndarray  # rows that each rank looks up as their owner, also for itself
    relation_bytes: float  # sent by each rank in a ring all-reduce, averaged per step


def step_costs(vocabulary: Vocabulary, settings: Settings, graph: Graph, ranks: int) -> Costs:
    """Return the expected costs of one step on `graph`.

    Every head, tail and negative is treated as an independent draw.
    """
    own, dim, graphs = settings.of(graph), settings.dim, vocabulary.graphs_of(settings.method)
    kept = vocabulary.degree[graph] * keeping_chances(vocabulary, graph, own.subsample)
    as_positive, as_negative = (
        weights / weights.sum() for weights in (kept, negative_weights(vocabulary, settings, graph))
    )
    owners = np.arange(len(vocabulary)) % ranks

    def distinct_rows(examples: int) -> np.ndarray:
        """Return float64[ranks]: how many distinct rows of each owner these examples need."""
        draws = own.negatives_in(examples) + examples * (own.group - 1)  # with any random heads
        unused = (1 - as_positive) ** (2 * examples) * (1 - as_negative) ** draws
        return np.bincount(owners, 1 - unused, ranks)

    shares = [len(share_of(own, own.batch_size, rank, ranks)) for rank in range(ranks)]
    by_share = {examples: distinct_rows(examples) for examples in {*shares, own.batch_size}}
    asked = np.array([by_share[examples] for examples in shares])  # [asker, owner]
    fetched, served = (asked.sum(axis) - asked.diagonal() for axis in (1, 0))
    row_bytes, parts = (
        _FLOAT_BYTES * RowLayout.of(settings, graphs).width,
        len(ARCHITECTURES.find(settings.architecture).parts),
    )
    relation_bytes = _FLOAT_BYTES * 2 * len(vocabulary.relations_of(graphs)) * parts * dim
    # Each coordinate of each scored word takes three multiplications and three additions.
    scored = int(vocabulary.member[graph].sum()) if own.sampler == "all" else own.width
    per_example = dim * (6 * (scored + 1) + _OPERATIONS_PER_PART * parts)
    per_example *= 2 if own.corrupt == "both" else 1  # random heads about double the work
    return Costs(
        operations=own.batch_size * per_example,
        table_bytes=2 * row_bytes * by_share[own.batch_size].sum(),
        sent_bytes=(fetched + served) * row_bytes + (fetched + ranks - 1) * _ID_BYTES,
        asked_rows=asked.sum(axis=1),
        served_rows=asked.sum(axis=0),
        relation_bytes=2 * (ranks - 1) / ranks * relation_bytes / settings.relation_every,
    )
