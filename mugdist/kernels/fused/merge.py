"""Adding up what the lanes produced, in an order that does not depend on their timing."""

import numba
import numpy as np

from mugdist.jit import Floats, Index, Ints, compiled, inlined, threaded
from mugdist.kernels.fused import transform, vectors
from mugdist.kernels.fused.gradients import Step, Workspace


@threaded
def merge_rows(step: Step, work: Workspace, slots: Ints, d_rows: Floats) -> None:
    """Write [n_slots, dim + 2]: for each slot, the sum over its uses."""
    starts, uses = _uses_by_slot(slots, len(d_rows))
    lanes = len(work.touched)
    for lane in numba.prange(lanes):
        _merge_lane(step, work, starts, uses, d_rows, np.int64(lane))


@compiled
def merge_relations(work: Workspace, relations: Floats, d_relations: Floats) -> None:
    """Add to `d_relations`, and leave the lanes' sums cleared for the next step."""
    for lane in range(len(work.touched)):
        for relation in range(len(relations)):
            if work.touched[lane, relation]:
                d_normalised = work.d_relations[lane, relation]
                transform.normalise_backward(
                    relations[relation], d_normalised, d_relations[relation]
                )
                vectors.clear(d_normalised.reshape(-1))
                work.touched[lane, relation] = False


@compiled
def _uses_by_slot(slots: Ints, n_slots: int) -> tuple[Ints, Ints]:
    """A counting sort: slot s has the uses uses[starts[s]:starts[s + 1]]."""
    starts = np.zeros(n_slots + 2, np.int64)
    for use in range(len(slots)):
        starts[slots[use] + 2] += 1
    for slot in range(n_slots):
        starts[slot + 2] += starts[slot + 1]
    uses = np.empty_like(slots)
    for use in range(len(slots)):
        uses[starts[slots[use] + 1]] = use
        starts[slots[use] + 1] += 1
    return starts, uses


@inlined
def _merge_lane(
    step: Step, work: Workspace, starts: Ints, uses: Ints, d_rows: Floats, lane: Index
) -> None:
    (n, dim), lanes = work.queries.shape, len(work.touched)
    for slot in range(lane * len(d_rows) // lanes, (lane + 1) * len(d_rows) // lanes):
        if not step.shared:
            vectors.prefetch(step.rows[step.used[uses[starts[min(slot + 3, len(d_rows) - 1)]]]])
        d_row = d_rows[slot]
        vectors.clear(d_row)
        for use in uses[starts[slot] : starts[slot + 1]]:
            if use < len(work.d_uses):
                vectors.add(d_row, 1, work.d_uses[use])
            else:  # an independent negative: cheaper to derive here than to have stored
                example, j = divmod(use - 2 * n, step.width)
                slope, row = work.slopes[example, j], step.rows[step.used[use]]
                vectors.add_difference(d_row[:dim], 2 * slope, work.queries[example], row)
                d_row[dim + 1] += slope
