"""The data that the kernels of one step share. In the shapes, `size` is the padded dimension.

Here the slots are numbered without gaps, as `rows_in_use` does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.kernels.fused.packets import Address, row
from mugdist.numerics.jit import Floats, Index, Ints, compiled, inlined

NO_USE = -1
BY_AUTOGRAD = -1  # the value of `StepData.query` when there is no `FusedQuery`


class StepData(NamedTuple):
    query: int  # this and the next two are values of the enums in `kernels/known.py`
    metric: int
    loss: int
    dim: int
    head_bias: int  # the column of the head bias; the tail bias is in the next
    borrowed: Floats  # [any, row width]: the borrowed rows, which are the first slots
    rows: Floats  # [any, row width]
    positions: Ints  # where in `rows` the remaining slots are
    slots: Ints  # [n_uses]
    relation_ids: Ints  # [n]
    relations: Floats  # [n_relations, n_parts * dim]
    given: Floats  # [n, dim]: the queries, if autograd has computed them
    is_weighted: bool
    weights: Floats  # [2, n or more]: as in `Batch`, or ones
    log_counts: Floats  # as in `Batch`, or empty
    mask: Floats  # as in `Batch`, or empty
    added: Floats  # [2n, dim], or empty: the heads' and tails' gradient from unfused added losses
    shared: bool
    chunk: int
    width: int
    negative_weight: float
    temperature: float
    bfloat16: bool  # whether the factors of matrix products are rounded to it
    # The added losses are 0 here unless the kernel computes them.
    n3: float
    l2: float
    relation_prediction: float
    first_choice: int  # the relations that may be predicted start here
    choices: int
    in_pairs: bool  # whether added losses take two coordinates as one complex number


class Buffers(NamedTuple):
    bounds: Ints  # [n_blocks + 1]: the first chunk of each block
    normalised: Floats  # [n_lanes * n_relations, n_parts * size]
    is_normalised: NDArray[np.bool_]  # [n_lanes, n_relations]
    queries: Floats  # [n, size]; with shared negatives, they stay in `scratch` and it has no rows
    # [n_chunks * any, size]: each block's sums of the gradients of rows that have several uses.
    sums: Floats
    sum_places: NDArray[np.int32]  # [n_blocks, n_slots or more]: a row of `sums`, or NO_USE
    # [n or n_uses, size]: the gradient of each use that `is_kept_apart`. Under a flat metric it has
    # no rows for independent negatives.
    d_uses: Floats
    slopes: Floats  # [n_uses]: the sum of a use's slopes, which is the gradient of its bias
    k2: Floats  # [n]: four times each example's curvature, in hyperbolic space
    d_log_k2: Floats  # [n]: the gradient of its logarithm
    d_relations: Floats  # [n_blocks * n_relations, n_parts * size]; valid where touched
    touched: NDArray[np.bool_]  # [n_blocks, n_relations]; false between steps
    scratch: Floats  # [n_lanes, any]
    factors: Floats  # [3 * n_lanes, any]: the `FactorBuffers` of each lane
    scores: Floats  # [n_lanes, width or 0, columns]: of a chunk and its pool
    relation_scores: Floats  # [n_lanes, n_own_relations or 0, columns]
    first_use: Ints  # [n_slots or more]
    # [n_uses or more]: the next higher use of the same slot, or NO_USE. Each lent row counts as a
    # further use, after the batch's.
    next_use: Ints


@compiled
def chain_uses(slots: Ints, first_use: Ints, next_use: Ints) -> None:
    """Link the uses of each slot into a list, through `first_use` and `next_use`."""
    for slot in range(len(first_use)):
        first_use[slot] = NO_USE
    for use in range(len(slots) - 1, -1, -1):
        next_use[use], first_use[slots[use]] = first_use[slots[use]], use


@compiled
def gather_vectors(step: StepData, out: Floats) -> None:
    """Fill `out`, [any, dim], with the vectors of the batch's first uses."""
    for use in range(len(out)):
        word, vector = row_of_use(step, use), row(out, use)
        for k in range(step.dim):
            vector[k] = word[k]


@inlined
def is_final(step: StepData, work: Buffers, use: Index) -> bool:
    """Tell whether this use's gradient is its row's whole gradient, and can be applied at once."""
    is_only = work.next_use[use] == NO_USE and work.first_use[step.slots[use]] == use
    return bool(is_only and not _awaits_autograd(step, use))


@inlined
def is_kept_apart(step: StepData, use: Index) -> bool:
    """Tell whether a use that is not final stays out of its block's sums."""
    is_independent = not step.shared and use >= 2 * len(step.relation_ids)
    return bool(is_independent or _awaits_autograd(step, use))


@inlined
def _awaits_autograd(step: StepData, use: Index) -> bool:
    return bool(step.query == BY_AUTOGRAD and use < len(step.relation_ids))


@inlined
def row_of_use(step: StepData, use: Index) -> Address:
    """Return the row of a use. Indices past the end are clamped, so prefetching is safe."""
    return row_of_slot(step, step.slots[min(use, len(step.slots) - 1)])


@inlined
def row_of_slot(step: StepData, slot: Index) -> Address:
    """Return the row of a slot, which is either borrowed or in the table."""
    if slot < len(step.borrowed):
        return row(step.borrowed, slot)
    return row(step.rows, step.positions[slot - len(step.borrowed)])


@inlined
def own_relation(step: StepData, copies: Floats, copy: Index, relation: Index) -> Address:
    """Return a lane's or a block's row for a relation in `copies`, [any * n_relations, any]."""
    return row(copies, copy * len(step.relations) + relation)
