"""Adding up the gradients that the lanes stored, in an order independent of their timing."""

import numba
import numpy as np

from mugdist.jit import Floats, Index, compiled, threaded
from mugdist.kernels.fused import metrics, queries, vectors
from mugdist.kernels.fused.packets import row
from mugdist.kernels.fused.state import (
    NO_USE,
    Buffers,
    StepData,
    is_final,
    own_relation,
    row_of_slot,
)
from mugdist.kernels.fused.update import (
    PREFETCH_DISTANCE,
    GradientTarget,
    apply_gradient,
    prefetch_state,
)

_SLOTS_PER_TURN = 16  # lanes take turns, because the first slots have the most uses


@threaded
def merge(step: StepData, work: Buffers, target: GradientTarget, d_relations: Floats) -> None:
    """Apply the gradients of the rows that have several uses, and add to `d_relations`."""
    for lane in numba.prange(len(work.touched)):
        _merge_relations(step, work, d_relations, np.int64(lane))
        _merge_rows(step, work, target, np.int64(lane))


@compiled
def _merge_relations(step: StepData, work: Buffers, d_relations: Floats, lane: Index) -> None:
    (lanes, count), dim = work.touched.shape, step.dim
    parts = d_relations.shape[1] // dim
    for relation in range(lane, count, lanes):
        raw, out = row(step.relations, relation), row(d_relations, relation)
        for source in range(lanes):
            if work.touched[source, relation]:
                d_normalised = own_relation(step, work.d_relations, source, relation)
                queries.normalise_backward(step.query, raw, d_normalised, out, parts, dim)
                work.touched[source, relation] = False


@compiled
def _merge_rows(step: StepData, work: Buffers, target: GradientTarget, lane: Index) -> None:
    n, dim, size = len(step.relation_ids), step.dim, work.queries.shape[1]
    waiting, count = np.empty(len(step.borrowed) + len(step.positions), np.int64), 0
    for turn in range(lane * _SLOTS_PER_TURN, len(waiting), len(work.touched) * _SLOTS_PER_TURN):
        for slot in range(turn, min(turn + _SLOTS_PER_TURN, len(waiting))):
            use, waiting[count] = work.first_use[slot], slot
            count += use == NO_USE or not is_final(step, work, use)
    d_vector = row(work.scratch, lane)
    for i in range(count):
        slot, ahead = waiting[i], waiting[min(i + PREFETCH_DISTANCE, count - 1)]
        prefetch_state(target, ahead)
        use, d_head_bias, d_tail_bias = work.first_use[slot], np.float32(0), np.float32(0)
        vectors.clear(d_vector, size)
        while use != NO_USE:
            if use < len(work.d_uses):
                following = work.next_use[use]
                if following == NO_USE:
                    following = work.first_use[waiting[min(i + 1, count - 1)]]
                stored = row(work.d_uses, min(max(following, 0), len(work.d_uses) - 1))
                vectors.add_stored(d_vector, row(work.d_uses, use), size, stored)
            else:  # an independent negative, whose gradient is cheaper to recompute than to store
                query = row(work.queries, (use - 2 * n) // step.width)
                word = row_of_slot(step, slot)
                slope = work.slopes[use]
                metrics.add_word_gradient(step.metric, d_vector, slope, query, word, dim // 2)
            if use < n:
                d_head_bias += work.slopes[use]
            else:
                d_tail_bias += work.slopes[use]
            use = work.next_use[use]
        d_biases = d_head_bias, d_tail_bias
        apply_gradient(target, slot, d_vector, step.head_bias, d_biases, row_of_slot(step, ahead))
