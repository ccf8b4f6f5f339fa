"""The gradients of a batch, computed one chunk at a time so that its rows stay in cache.

Each lane takes the next block until none is left, so a slow core does less. Most rows are used only
once in a step, so no other lane reads them and they are updated at once. The gradients of other
rows, and those of relations, go into the block's own sums, which `merge.py` adds up in a fixed
order. The result therefore does not depend on which lane took which block.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from mugdist.kernels.fused import added, hyperbolic, metrics, queries, vectors
from mugdist.kernels.fused.curved_pool import make_partials
from mugdist.kernels.fused.losses import SOFTMAX, true_to_slopes
from mugdist.kernels.fused.negatives import Chunk, PoolScratch, score_independent, score_pool
from mugdist.kernels.fused.packets import Address, row, shift, take_next
from mugdist.kernels.fused.products import FactorBuffers, whole_tiles
from mugdist.kernels.fused.state import (
    BY_AUTOGRAD,
    NO_USE,
    Buffers,
    StepData,
    is_final,
    is_kept_apart,
    own_relation,
    row_of_use,
)
from mugdist.kernels.fused.update import (
    PREFETCH_DISTANCE,
    GradientTarget,
    apply_gradient,
    prefetch_state,
)
from mugdist.numerics.jit import (
    ByAddress,
    Floats,
    Index,
    Ints,
    Real,
    call_at,
    compiled,
    inlined,
    threaded,
)

_SHARES_OF_A_LANE = [5, 2, 1]  # each further block costs sums of its own


def scratch_size(chunk: int, width: int, size: int) -> int:
    """Return how many floats one lane needs for the buffers of a `Chunk`."""
    return (6 * whole_tiles(chunk) + width) * size


def block_bounds(chunks: int, lanes: int) -> Ints:
    """Return the first chunk of each block, and the end. Later blocks are smaller, to fill gaps."""
    shares = np.repeat(_SHARES_OF_A_LANE if lanes > 1 else [1], lanes)
    return np.unique(np.cumsum([0, *shares]) * chunks // shares.sum())


def compute_gradients(step: StepData, work: Buffers, target: GradientTarget) -> float:
    """Compute the gradient of every use in the batch, and return the loss."""
    taken, losses = np.zeros(1, np.int64), np.empty(len(work.touched))
    _run_lanes(step, work, target, taken, losses)
    return float(sum(losses.tolist()))


@threaded
def _on_threads(
    address: int,
    step: StepData,
    work: Buffers,
    target: GradientTarget,
    taken: Ints,
    losses: NDArray[np.float64],
) -> None:
    for lane in numba.prange(len(work.scratch)):
        call_at(address, (np.int64(lane), step, work, target, taken, losses))


@compiled
def _lane(
    lane: Index,
    step: StepData,
    work: Buffers,
    target: GradientTarget,
    taken: Ints,
    losses: NDArray[np.float64],
) -> None:
    n, size = len(step.relation_ids), work.queries.shape[1]
    columns, own = work.scores.shape[2], work.factors[3 * lane :]
    room = FactorBuffers(row(own, 0), row(own, 1), row(own, 2), step.bfloat16)
    scratch, part = row(work.scratch, lane), columns * size
    weights, is_curved = np.empty(columns, np.float32), step.metric == metrics.POINCARE
    of_pool = PoolScratch(
        terms=np.empty(columns, np.float32),
        scores=work.scores[lane],
        word_terms=np.empty(step.width, np.float32),
        partials=make_partials(step.width, columns if step.shared and is_curved else 0),
    )
    work.is_normalised[lane] = False
    while True:
        block = take_next(taken)
        if block >= len(losses):
            return
        first, stop = work.bounds[block] * step.chunk, work.bounds[block + 1] * step.chunk
        if step.query != BY_AUTOGRAD or is_curved:
            _take_relations(step, work, lane, block, first, min(stop, n))
        work.sum_places[block] = NO_USE
        free: Index = work.bounds[block] * (len(work.sums) // work.bounds[-1])
        loss: Real = 0.0
        for start in range(first, stop, step.chunk):
            chunk = Chunk(
                start=start,
                length=min(step.chunk, n - start),
                queries=shift(scratch, 5 * part) if step.shared else row(work.queries, start),
                d_queries=scratch,
                spare=shift(scratch, part),
                heads=shift(scratch, 2 * part),
                tails=shift(scratch, 3 * part),
                negatives=shift(scratch, 6 * part),
                moved=shift(scratch, 4 * part),
            )
            loss += _positives(step, work, lane, chunk, weights, of_pool.terms)
            if step.shared:
                loss += score_pool(step, work, chunk, of_pool, room)
            else:
                loss += score_independent(step, work, target, chunk)
            _backward_to_heads(step, work, lane, block, chunk, weights)
            if step.n3 or step.l2:
                loss += added.penalise_words(step, chunk, size)
            if step.relation_prediction:
                loss += added.predict_relations(step, work, lane, block, chunk, room)
            free = _apply_or_store(step, work, target, chunk, block, free)
        losses[block] = loss


_run_lanes = ByAddress(_on_threads, _lane)


@inlined
def _take_relations(
    step: StepData, work: Buffers, lane: Index, block: Index, start: Index, stop: Index
) -> None:
    """Normalise the relations of these examples for this lane, and clear the block's gradients.

    Each lane makes its own copy, since that costs less than reading what another core has just
    written. Relation prediction needs all of the graph's relations.
    """
    dim = step.dim
    for i in range(step.choices or stop - start):
        relation = step.first_choice + i if step.choices else step.relation_ids[start + i]
        if not work.touched[block, relation]:
            work.touched[block, relation] = True
            sums = own_relation(step, work.d_relations, block, relation)
            vectors.clear(sums, work.d_relations.shape[1])
        if not work.is_normalised[lane, relation]:
            work.is_normalised[lane, relation] = True
            out = own_relation(step, work.normalised, lane, relation)
            raw, parts = row(step.relations, relation), step.relations.shape[1] // dim
            queries.normalise(step.query, raw, out, parts, dim)


@inlined
def _positives(
    step: StepData, work: Buffers, lane: Index, chunk: Chunk, weights: Floats, terms: Floats
) -> Real:
    """Compute the chunk's queries, score its true tails, and return their loss.

    This also writes the tails' slopes, AttE's attention weights into `weights`, and into `terms`
    the part of a score that depends on the query alone.
    """
    n, dim, size = len(step.relation_ids), step.dim, work.queries.shape[1]
    (_, of_norms), is_curved = metrics.factors(step.metric), step.metric == metrics.POINCARE
    slopes = work.slopes[n + chunk.start : n + chunk.start + chunk.length]
    for i in range(chunk.length):
        example, ahead = chunk.start + i, chunk.start + i + PREFETCH_DISTANCE
        head, tail = row_of_use(step, example), row_of_use(step, n + example)
        query, head_bias = shift(chunk.queries, i * size), head[step.head_bias]
        relation = own_relation(step, work.normalised, lane, step.relation_ids[example])
        if is_curved:
            work.k2[example] = hyperbolic.k2_of(_curvature(work, relation)[0])[0]
        k2 = work.k2[example]
        if step.query == BY_AUTOGRAD:
            vectors.pad(query, row(step.given, example), dim // 2, row_of_use(step, ahead))
        else:
            x = shift(chunk.heads, i * size)
            vectors.pad(x, head, dim // 2, row_of_use(step, ahead))
            if len(step.mask):
                vectors.multiply_by_row(x, row(step.mask, example), dim // 2)
            moved = shift(chunk.moved, i * size) if is_curved else query
            weights[i] = queries.forward(step.query, x, relation, moved, dim, not is_curved)
            if is_curved:
                hyperbolic.translate(query, moved, relation, k2, size)
        kept, next_tail = shift(chunk.tails, i * size), row_of_use(step, n + ahead)
        negated = metrics.negated_metric(step.metric, kept, query, tail, k2, dim // 2, next_tail)
        slopes[i] = negated - head_bias - tail[step.head_bias + 1]  # minus the score
        terms[i] = head_bias - of_norms * vectors.squared_norm(query, size)
    return true_to_slopes(step, slopes, chunk.start)


@inlined
def _backward_to_heads(
    step: StepData, work: Buffers, lane: Index, block: Index, chunk: Chunk, weights: Floats
) -> None:
    """Add the true tails' part to the queries' gradient, and backpropagate it to the heads."""
    n, dim, size = len(step.relation_ids), step.dim, work.queries.shape[1]
    is_curved = step.metric == metrics.POINCARE
    for i in range(chunk.length):
        example, d_query = chunk.start + i, shift(chunk.d_queries, i * size)
        x, tail = shift(chunk.heads, i * size), shift(chunk.tails, i * size)
        relation = own_relation(step, work.normalised, lane, step.relation_ids[example])
        d_relation = own_relation(step, work.d_relations, block, step.relation_ids[example])
        query, slope, k2 = (
            shift(chunk.queries, i * size),
            work.slopes[n + example],
            work.k2[example],
        )
        d_log_k2 = metrics.pass_back(step.metric, tail, slope, query, d_query, k2, size)
        # The head bias cancels in a softmax.
        work.slopes[example] = 0 if step.loss == SOFTMAX else work.slopes[example] + slope
        if step.query == BY_AUTOGRAD:  # the back end turns this into the head's gradient
            vectors.copy(x, d_query, size)
        else:
            if is_curved:
                moved, spare = shift(chunk.moved, i * size), chunk.spare
                d_log_k2 += hyperbolic.translate_backward(
                    d_query, moved, relation, d_relation, spare, k2, size
                )
            queries.backward(
                step.query, x, relation, weights[i], d_query, d_relation, dim, not is_curved
            )
            if len(step.mask):
                vectors.multiply_by_row(x, row(step.mask, example), dim // 2)
            if len(step.added):
                vectors.add_row(x, row(step.added, example), dim // 2, x)
        if len(step.added):
            vectors.add_row(tail, row(step.added, n + example), dim // 2, tail)
        if is_curved:
            by_parameter = hyperbolic.k2_of(_curvature(work, relation)[0])[1]
            _curvature(work, d_relation)[0] += by_parameter * (d_log_k2 + work.d_log_k2[example])


@inlined
def _curvature(work: Buffers, relation: Address) -> Address:
    """Return the last part of a padded relation, or of its gradient."""
    return shift(relation, work.normalised.shape[1] - work.queries.shape[1])


@inlined
def _apply_or_store(
    step: StepData, work: Buffers, target: GradientTarget, chunk: Chunk, block: Index, free: Index
) -> Index:
    """Apply or store the chunk's gradients, and prefetch the next chunk's rows.

    `free` is the block's first unused row of `work.sums`. Return its new value.
    """
    n, size, zero = len(step.relation_ids), work.queries.shape[1], np.float32(0)
    first_negative = 2 * n + chunk.start // step.chunk * step.width
    for gradients, first_use, count in (
        (chunk.negatives, first_negative, step.width if step.shared else 0),
        (chunk.tails, n + chunk.start, chunk.length),
        (chunk.heads, chunk.start, chunk.length),
    ):
        for use in range(first_use, first_use + count):
            d_vector, slope = shift(gradients, (use - first_use) * size), work.slopes[use]
            ahead = min(use + count, len(step.slots) - 1)
            # Do not prefetch a row for writing if other lanes may be reading it.
            ahead = ahead if is_final(step, work, ahead) else use
            prefetch_state(target, step.slots[ahead])
            if is_final(step, work, use):
                d_biases = (slope, zero) if use < n else (zero, slope)
                apply_gradient(
                    target,
                    step.slots[use],
                    d_vector,
                    step.head_bias,
                    d_biases,
                    row_of_use(step, ahead),
                )
            elif is_kept_apart(step, use):
                vectors.copy(row(work.d_uses, use), d_vector, size)
            elif work.sum_places[block, step.slots[use]] == NO_USE:
                vectors.copy(row(work.sums, free), d_vector, size)
                work.sum_places[block, step.slots[use]] = free
                free += 1
            else:
                total = row(work.sums, work.sum_places[block, step.slots[use]])
                vectors.add(total, 1, d_vector, size)
    return free
