"""Counting what a step computes, reads and sends, from the settings and word frequencies."""

from typing import NamedTuple

import numpy as np

from mugdist.config.settings import Graph, Settings
from mugdist.data.subsample import keeping_chances
from mugdist.data.vocabulary import Vocabulary
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.layout import RowLayout
from mugdist.train.batches import Share
from mugdist.train.negatives import (
    Chances,
    common_part,
    count_classes,
    in_batch_order,
    negative_weights,
)

_FLOAT_BYTES, _ID_BYTES = 4, 8
_OPERATIONS_PER_PART = 10  # per coordinate, forward and backward; AttE has four parts


class Costs(NamedTuple):
    """The expected costs of one full batch. The arrays are float64[ranks]."""

    operations: float  # floating-point operations, summed over all ranks
    table_bytes: float  # each distinct row, read and written once
    sent_bytes: np.ndarray  # to other ranks: counts, ids, rows and gradients
    own_rows: np.ndarray  # distinct rows of its own that each rank uses
    borrowed_rows: np.ndarray  # [asker, owner]: distinct rows that one rank asks of another
    relation_bytes: float  # sent by each rank in a ring all-reduce, averaged per step


def step_costs(vocabulary: Vocabulary, settings: Settings, graph: Graph, ranks: int) -> Costs:
    """Return the expected costs of one step on `graph`.

    Every head, tail and negative is treated as an independent draw.
    """
    own, dim, graphs = settings.of(graph), settings.dim, vocabulary.graphs_of(settings.method)
    kept = vocabulary.degree[graph] * keeping_chances(vocabulary.degree[graph], own.subsample)
    weights = negative_weights(vocabulary, settings, graph)
    as_positive, as_negative = kept / kept.sum(), weights / weights.sum()
    classes, owners = count_classes(weights, own), np.arange(len(vocabulary)) % ranks

    def distinct_rows(share: Share) -> np.ndarray:
        """Return float64[ranks]: how many distinct rows of each owner these examples need."""
        if not (n := share.stop - share.start):
            return np.zeros(ranks)
        batch = share.start / share.size, share.stop / share.size
        in_pools = chances_within(as_negative, classes, own.pool, *batch)
        unused = (1 - as_positive) ** (2 * n) * (1 - in_pools) ** own.negatives_in(n)
        unused *= (1 - as_negative) ** (n * (own.group - 1))  # as a random head
        return np.bincount(owners, 1 - unused, ranks)

    shares = [Share.of(own, own.batch_size, rank, ranks) for rank in range(ranks)]
    by_share = {each: distinct_rows(each) for each in {*shares, Share.of(own, own.batch_size)}}
    used = np.array([by_share[share] for share in shares])  # [asker, owner]
    borrowed = used - np.diag(used.diagonal())
    fetched, served = borrowed.sum(axis=1), borrowed.sum(axis=0)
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
        table_bytes=2 * row_bytes * by_share[Share.of(own, own.batch_size)].sum(),
        sent_bytes=(fetched + served) * row_bytes + (fetched + ranks - 1) * _ID_BYTES,
        own_rows=used.diagonal(),
        borrowed_rows=borrowed,
        relation_bytes=2 * (ranks - 1) / ranks * relation_bytes / settings.relation_every,
    )


def chances_within(chances: Chances, classes: int, pool: int, start: float, stop: float) -> Chances:
    """Return each word's chance in the pools from the fraction `start` of a batch to `stop`."""
    common, parts = common_part(chances, classes, pool), np.empty(classes)
    parts[in_batch_order(classes)] = np.diff(np.linspace(0, 1, classes + 1).clip(start, stop))
    own = (chances - common) * np.resize(parts * classes / (stop - start), len(chances))
    return own + common * ((1 - own.sum()) / common.sum()) if common.any() else own
