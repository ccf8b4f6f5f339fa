"""The matrices of scores that are searched: of links, and of cosines."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mugdist.data.words import Ids
from mugdist.links.search import blocks
from mugdist.model.arrays import Array, join, library_of
from mugdist.model.layout import HEAD_BIAS, TAIL_BIAS, VECTOR, lengths
from mugdist.model.model import LinkEnds, Model
from mugdist.model.parts import Queries

# Importing torch takes about as long as a core needs for this many multiply-adds.
_WORK_FOR_A_GPU = 2**38
_ROWS_PER_BLOCK = 1024


def cost_of_a_link(model: Model) -> int:
    """Return the multiply-adds that a search spends on one link, or what takes as long."""
    return 2 * model.layout.dim + (64 if model.architecture.metric.product_weight else 1024)


def device_for(model: Model, links: int) -> str | None:
    """Return the GPU on which to score so many links, or None for NumPy."""
    if links * cost_of_a_link(model) < _WORK_FOR_A_GPU:
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


class LinkScorer:
    """`Model.link_scores` for all pairs, in float32.

    A word becomes its query under the relation beside its own vector. A link's two directions are
    then one product: [q(h), e[h]] . [e[t], q'(t)], where q' is the reciprocal's query.
    """

    def __init__(self, model: Model, side: int, heads: LinkEnds, device: str | None = None) -> None:
        """Score m heads under the row `side` of the model's relations."""
        self._model, self._side, self._device = model, side, device
        self._graph, self._metric = model.relation_names[side // 2][0], model.architecture.metric
        self._there, self._back = (self._placed(model.relations[at]) for at in (side, side ^ 1))
        parts = [
            self._as_queries(heads.ids[block], self._placed(heads.rows[block]))
            for block in blocks(max(1, len(heads.ids)), _ROWS_PER_BLOCK)
        ]
        self.queries: Array = library_of(parts[0]).concatenate(parts)

    def candidates(self, ids: Ids) -> Array:
        rows = self._placed(self._model.layout.seen_by(self._graph, self._model.rows[ids]))
        moved, own = self._ends(rows, self._back, self._model.offsets(self._side, ids))
        return join([rows[:, VECTOR], moved, library_of(own).ones_like(own), own])

    def scores(self, queries: Array, candidates: Array) -> Array:
        if self._metric.product_weight:
            return queries @ candidates.T
        dim, curvature = self._model.layout.dim, self._model.architecture.curvature
        total = queries[:, -2, None] + candidates[:, -1]
        for half, relation in ((slice(0, dim), self._there), (slice(dim, -2), self._back)):
            # A metric is symmetric, so the reciprocal's queries may stand in the words' place.
            left = Queries(queries[:, half], 0 * queries[:, -1:], curvature(relation))
            right = join([candidates[:, half], 0 * candidates[:, -2:]])
            total += self._metric.score_all(left, right) / 2
        return total

    def _as_queries(self, ids: Ids, rows: Array) -> Array:
        moved, own = self._ends(rows, self._there, self._model.offsets(self._side ^ 1, ids))
        weight = self._metric.product_weight
        vectors = join([moved, rows[:, VECTOR]]) * (weight / 2 if weight else 1)
        return join([vectors, own, library_of(own).ones_like(own)])

    def _ends(
        self, rows: Array, relation: Array, offsets: NDArray[np.float32]
    ) -> tuple[Array, Array]:
        """Return the words' queries, [n, dim], and what each adds to all its links, [n, 1]."""
        vectors = rows[:, VECTOR]
        moved = self._model.architecture.query(vectors, relation)
        own = rows[:, HEAD_BIAS] + rows[:, TAIL_BIAS]
        if self._metric.product_weight:
            own += self._metric.terms(moved, moved[:0], None)[1]
            own += self._metric.terms(vectors[:0], vectors, None)[2]
        return moved, (own / 2 + self._placed(offsets))[:, None]

    def _placed(self, array: Any) -> Array:
        numbers = np.asarray(array, np.float32)
        if self._device is None:
            return cast(Array, numbers)
        import torch

        return torch.tensor(numbers, device=self._device)


class CosineScorer:
    def __init__(self, model: Model, rows: Array) -> None:
        self._model = model
        self.queries = _units(np.asarray(rows)[:, VECTOR])

    def candidates(self, ids: Ids) -> Array:
        return _units(np.asarray(self._model.vectors)[ids])

    def scores(self, queries: Array, candidates: Array) -> Array:
        return queries @ candidates.T


def _units(vectors: NDArray[np.floating]) -> Array:
    return cast(Array, np.asarray(vectors / lengths(vectors)[:, None], np.float32))
