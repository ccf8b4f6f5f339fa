"""Adding up the gradients that the blocks stored, in an order independent of their timing."""

import numba
import numpy as np

from mugdist.kernels.fused import metrics, queries, vectors
from mugdist.kernels.fused.packets import Address, row
from mugdist.kernels.fused.state import (
    NO_USE,
    Buffers,
    StepData,
    is_final,
    is_kept_apart,
    own_relation,
    row_of_slot,
    row_of_use,
)
from mugdist.kernels.fused.update import (
    PREFETCH_DISTANCE,
    GradientTarget,
    apply_gradient,
    prefetch_state,
)
from mugdist.numerics.jit import Floats, Index, compiled, inlined, threaded

_SLOTS_PER_TURN = 16  # lanes take turns, because the first slots have the most uses


@threaded
def merge(
    step: StepData,
    work: Buffers,
    target: GradientTarget,
    d_relations: Floats,
    returned: Floats,
    slots: tuple[int, int],
) -> None:
    """Apply the gradients of the `slots` [start, stop) that still wait, and add to `d_relations`.

    `returned`, [any, row width], is the gradient of the lent rows.
    """
    start, stop = slots
    for lane in numba.prange(len(work.scratch)):
        _merge_relations(step, work, d_relations, np.int64(lane))
        _merge_rows(step, work, target, returned, start, stop, np.int64(lane))


@compiled
def _merge_relations(step: StepData, work: Buffers, d_relations: Floats, lane: Index) -> None:
    (blocks, count), size = work.touched.shape, work.d_relations.shape[1]
    parts = d_relations.shape[1] // step.dim
    for relation in range(lane, count, len(work.scratch)):
        first = -1
        for block in range(blocks):
            if work.touched[block, relation] and first < 0:
                first = block
            elif work.touched[block, relation]:
                total = own_relation(step, work.d_relations, first, relation)
                vectors.add(total, 1, own_relation(step, work.d_relations, block, relation), size)
            work.touched[block, relation] = False
        if first >= 0:
            raw, out = row(step.relations, relation), row(d_relations, relation)
            total = own_relation(step, work.d_relations, first, relation)
            queries.normalise_backward(step.query, raw, total, out, parts, step.dim)


@compiled
def _merge_rows(
    step: StepData,
    work: Buffers,
    target: GradientTarget,
    returned: Floats,
    start: Index,
    stop: Index,
    lane: Index,
) -> None:
    n, n_uses, size = len(step.relation_ids), len(step.slots), work.queries.shape[1]
    waiting, count = np.empty(stop - start + 1, np.int64), 0
    for turn in range(start + lane * _SLOTS_PER_TURN, stop, len(work.scratch) * _SLOTS_PER_TURN):
        for slot in range(turn, min(turn + _SLOTS_PER_TURN, stop)):
            use, waiting[count] = work.first_use[slot], slot
            count += use == NO_USE or use >= n_uses or not is_final(step, work, use)
    d_vector = row(work.scratch, lane)
    for i in range(count):
        slot, ahead = waiting[i], waiting[min(i + PREFETCH_DISTANCE, count - 1)]
        prefetch_state(target, ahead)
        use, d_head_bias, d_tail_bias = work.first_use[slot], np.float32(0), np.float32(0)
        vectors.clear(d_vector, size)
        for source in range(len(work.touched)):
            if work.sum_places[source, slot] != NO_USE:
                following = row(work.sums, max(work.sum_places[source, ahead], 0))
                own = row(work.sums, work.sum_places[source, slot])
                vectors.add_stored(d_vector, own, size, following)
        while use != NO_USE and use < n_uses:
            if is_kept_apart(step, use):
                _add_use(step, work, d_vector, use)
            if use < n:
                d_head_bias += work.slopes[use]
            else:
                d_tail_bias += work.slopes[use]
            use = work.next_use[use]
        while use != NO_USE:  # the row was lent
            d_row = row(returned, use - n_uses)
            following = row(returned, min(use - n_uses + PREFETCH_DISTANCE, len(returned) - 1))
            vectors.add_row(d_vector, d_row, step.dim // 2, following)
            d_head_bias += d_row[step.head_bias]
            d_tail_bias += d_row[step.head_bias + 1]
            use = work.next_use[use]
        d_biases = d_head_bias, d_tail_bias
        apply_gradient(target, slot, d_vector, step.head_bias, d_biases, row_of_slot(step, ahead))


@inlined
def _add_use(step: StepData, work: Buffers, d_vector: Address, use: Index) -> None:
    if use < len(work.d_uses):
        following = row(work.d_uses, min(max(work.next_use[use], 0), len(work.d_uses) - 1))
        vectors.add_stored(d_vector, row(work.d_uses, use), work.queries.shape[1], following)
    else:  # an independent negative, whose gradient is cheaper to recompute than to store
        query = row(work.queries, (use - 2 * len(step.relation_ids)) // step.width)
        word, slope = row_of_use(step, use), work.slopes[use]
        metrics.add_word_gradient(step.metric, d_vector, slope, query, word, step.dim // 2)
