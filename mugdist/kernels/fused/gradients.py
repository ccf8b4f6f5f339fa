"""The gradients of a batch, a chunk at a time so that its rows stay in cache.

Each thread is a lane with its own run of chunks. It writes one gradient row for each use of a
word, and sums relation gradients privately; `merge.py` then adds both up in a fixed order.
A slope is the derivative of the loss by a score.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from mugdist.jit import Floats, Index, Ints, Real, accessor, compiled, inlined, threaded
from mugdist.kernels.fused import transform, vectors
from mugdist.kernels.fused.logistic import softplus_to_slopes

_PREFETCH_DISTANCE = 3


class Step(NamedTuple):
    """A step's inputs. A use is a position in `used`: heads, then tails, then negatives."""

    kind: int
    rows: Floats  # [any, dim + 2]
    used: Ints  # [n_uses]: indices into `rows`
    relation_ids: Ints  # [n]
    relations: Floats  # [n_relations, n_parts, dim], normalised
    shared: bool
    chunk: int
    width: int
    negative_weight: float


class Workspace(NamedTuple):
    queries: Floats  # [n, dim]
    slopes: Floats  # [n, width]: of the negatives
    d_uses: Floats  # [n_uses, dim + 2]; independent negatives are left to the merge
    d_relations: Floats  # [n_lanes, n_relations, n_parts, dim]; zero between steps
    touched: NDArray[np.bool_]  # [n_lanes, n_relations]; false between steps


@threaded
def use_gradients(step: Step, work: Workspace) -> NDArray[np.float64]:
    """Fill `work`, and return each lane's loss."""
    losses = np.empty(len(work.touched))
    for lane in numba.prange(len(losses)):
        losses[lane] = _lane(step, work, np.int64(lane))
    return losses


@compiled
def _lane(step: Step, work: Workspace, lane: Index) -> Real:
    n, dim = work.queries.shape
    chunks, lanes = -(-n // step.chunk), len(work.touched)
    differences = np.empty((step.chunk, dim), np.float32)
    d_queries = np.empty((step.chunk, dim), np.float32)
    weights = np.empty(step.chunk, np.float32)
    loss: Real = 0.0
    for chunk in range(lane * chunks // lanes, (lane + 1) * chunks // lanes):
        start = chunk * step.chunk
        size = min(step.chunk, n - start)
        _queries(step, work, start, differences, weights[:size])
        if step.shared:
            loss += _shared_negatives(step, work, chunk, d_queries[:size])
        else:
            loss += _independent_negatives(step, work, start, d_queries[:size])
        loss += _positives(step, work, start, d_queries[:size])
        _heads(step, work, lane, start, differences, weights, d_queries[:size])
    return loss


@inlined
def _queries(step: Step, work: Workspace, start: int, differences: Floats, weights: Floats) -> None:
    n, dim = work.queries.shape
    for i in range(len(weights)):
        example = start + i
        vectors.prefetch(_row(step, min(example + _PREFETCH_DISTANCE, n - 1)))
        vectors.prefetch(_row(step, n + example))
        head, relation = _row(step, example), step.relations[step.relation_ids[example]]
        weights[i] = transform.forward(
            step.kind, head[:dim], relation, work.queries[example], differences[i]
        )


@compiled
def _shared_negatives(step: Step, work: Workspace, chunk: int, d_queries: Floats) -> Real:
    """Score a chunk against its pool with three matrix products. Writes `d_queries`."""
    (n, dim), size = work.queries.shape, len(d_queries)
    start, first_use = chunk * step.chunk, 2 * n + chunk * step.width
    queries, slopes = work.queries[start : start + size], work.slopes[start : start + size]
    pool = np.empty((step.width, dim), np.float32)  # twice the vectors
    pool_terms = np.empty(step.width, np.float32)
    _gather_pool(step, first_use, pool, pool_terms)
    np.dot(queries, pool.T, slopes)
    _add_score_terms(step, start, queries, pool_terms, slopes)
    loss = softplus_to_slopes(slopes.reshape(-1), step.negative_weight)
    np.dot(slopes, pool, d_queries)
    np.dot(slopes.T, queries, pool)
    _finish_shared(step, work, start, first_use, pool, pool_terms, d_queries)
    return loss


@inlined
def _gather_pool(step: Step, first_use: int, pool: Floats, pool_terms: Floats) -> None:
    width, dim = pool.shape
    for j in range(width):
        vectors.prefetch(_row(step, first_use + min(j + _PREFETCH_DISTANCE, width - 1)))
        row = _row(step, first_use + j)
        vectors.combine(pool[j], 1, row, 1, row)
        pool_terms[j] = row[dim + 1] - vectors.dot(row[:dim], row)


@inlined
def _add_score_terms(
    step: Step, start: int, queries: Floats, pool_terms: Floats, scores: Floats
) -> None:
    """2 q.e becomes the score: head_bias - |q|^2 + 2 q.e + tail_bias - |e|^2."""
    size, dim = queries.shape
    for i in range(size):
        query_term = _row(step, start + i)[dim] - vectors.dot(queries[i], queries[i])
        for j in range(len(pool_terms)):
            scores[i, j] += query_term + pool_terms[j]


@inlined
def _finish_shared(
    step: Step,
    work: Workspace,
    start: int,
    first_use: int,
    weighted_queries: Floats,
    pool_slopes: Floats,
    d_queries: Floats,
) -> None:
    """Add the gradients of the terms that the matrix products left out."""
    size, dim = d_queries.shape
    vectors.clear(pool_slopes)
    for i in range(size):
        slopes = work.slopes[start + i]
        vectors.add(pool_slopes, 1, slopes)
        work.d_uses[start + i, dim] = slope = vectors.total(slopes)
        vectors.add(d_queries[i], -2 * slope, work.queries[start + i])
    for j in range(step.width):
        row, d_row = _row(step, first_use + j), work.d_uses[first_use + j]
        vectors.combine(d_row[:dim], 2, weighted_queries[j], -2 * pool_slopes[j], row)
        d_row[dim], d_row[dim + 1] = 0, pool_slopes[j]


@inlined
def _independent_negatives(step: Step, work: Workspace, start: int, d_queries: Floats) -> Real:
    """Score each example against its own negatives. Writes `d_queries`."""
    n, dim = work.queries.shape
    loss: Real = 0.0
    for i in range(len(d_queries)):
        example = start + i
        query, slopes = work.queries[example], work.slopes[example]
        first_use, head_bias = 2 * n + example * step.width, _row(step, example)[dim]
        for j in range(step.width):
            ahead = min(first_use + j + _PREFETCH_DISTANCE, len(step.used) - 1)
            vectors.prefetch(_row(step, ahead))
            row = _row(step, first_use + j)
            slopes[j] = head_bias + row[dim + 1] - vectors.squared_distance(query, row)
        loss += softplus_to_slopes(slopes, step.negative_weight)
        vectors.clear(d_queries[i])
        for j in range(step.width):
            vectors.add_difference(d_queries[i], 2 * slopes[j], _row(step, first_use + j), query)
        work.d_uses[example, dim] = vectors.total(slopes)
    return loss


@compiled
def _positives(step: Step, work: Workspace, start: int, d_queries: Floats) -> Real:
    """Score each example's true tail. Adds to `d_queries`."""
    n, dim = work.queries.shape
    slopes = np.empty(len(d_queries), np.float32)
    for i in range(len(slopes)):
        head, tail = _row(step, start + i), _row(step, n + start + i)
        distance = vectors.squared_distance(work.queries[start + i], tail)
        slopes[i] = distance - head[dim] - tail[dim + 1]
    loss = softplus_to_slopes(slopes, 1)
    for i in range(len(slopes)):
        slope = -slopes[i]  # the loss was taken of minus the score
        tail, d_tail = _row(step, n + start + i), work.d_uses[n + start + i]
        vectors.combine(d_tail[:dim], 2 * slope, work.queries[start + i], -2 * slope, tail)
        vectors.add(d_queries[i], -1, d_tail)
        d_tail[dim], d_tail[dim + 1] = 0, slope
        work.d_uses[start + i, dim] += slope
    return loss


@inlined
def _heads(
    step: Step,
    work: Workspace,
    lane: Index,
    start: int,
    differences: Floats,
    weights: Floats,
    d_queries: Floats,
) -> None:
    size, dim = d_queries.shape
    for i in range(size):
        relation, d_head = step.relation_ids[start + i], work.d_uses[start + i]
        transform.backward(
            step.kind,
            _row(step, start + i)[:dim],
            step.relations[relation],
            differences[i],
            weights[i],
            d_queries[i],
            d_head[:dim],
            work.d_relations[lane, relation],
        )
        d_head[dim + 1] = 0
        work.touched[lane, relation] = True


@accessor
def _row(step: Step, use: int) -> Floats:
    row: Floats = step.rows[step.used[use]]
    return row
