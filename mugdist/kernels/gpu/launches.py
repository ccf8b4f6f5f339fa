"""Launching each Triton kernel: its grid, and the shapes of its tiles."""

from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from mugdist.kernels.gpu import independent, pool_words, pools, queries, sums, update
from mugdist.kernels.gpu.spec import Spec
from mugdist.kernels.interface import Adagrad, Batch, Loans, Relations

FLOATS_PER_SECTOR = 8  # a GPU reads and writes memory 32 bytes at a time
_USES_PER_PROGRAM = 256
_SUMMED_USES, _SUMMED_COLUMNS = 32, 64
_SORTED_EXAMPLES, _SORTED_GROUP = 16, 1024  # a program places that many among a group's
_EXAMPLES_IN_TURN = 8  # in a program of the queries' gradients
_REGISTERS_FOR_QUERIES = 168  # for each thread; left alone, the compiler stops at 128 and spills
_REGISTERS_PER_BLOCK = 2**16
_FLOATS_OF_INDEPENDENT_WORDS = 2048  # in a program at once
_FLOATS_PER_WARP = {"queries": 256, "their gradients": 128, "independent": 512, "update": 512}
_FLOATS_OF_UPDATED_ROWS = 512
_PAIRS_PER_WARP = (
    256  # of the queries that `score_pools` computes; longer ones need their own kernel
)
# The largest tiles of the matrix products: examples, words and columns.
_POOL_TILE = 32, 64, 32
_POOLING = {"num_warps": 4, "num_stages": 2}


class Tiling(NamedTuple):
    """How `score_pools`, which does most of a step, divides its work."""

    columns: int = 16
    warps: int = 4
    stages: int = 2


class Sums(NamedTuple):
    """Where a step adds up its gradients. `sums.py` explains it."""

    rows: Tensor  # float32[n_uses + n_borrowed, stride]
    targets: Tensor  # int64[n_uses]
    positions: Tensor  # int64[n_uses]: the table's row that each sum is for, or -1 for none
    adagrad: Adagrad  # for a pool's words that have one use, which are updated at once
    updates_ends: bool  # whether heads and tails with one use are too


def aligned(floats: int) -> int:
    """Return the distance between rows of this length that each start on a sector."""
    return floats + -floats % FLOATS_PER_SECTOR


def assign_sums(
    batch: Batch, table: Tensor, adagrad: Adagrad, loans: Loans | None, may_update_ends: bool
) -> Sums:
    used = torch.cat([batch.slots, loans.lent]) if loans else batch.slots
    n, stride, has_pools = len(used), aligned(table.shape[1]), batch.settings.sampler == "shared"
    rows = table.new_empty(n + (len(loans.borrowed) if loans else 0), stride)
    if loans:
        rows[n:].zero_()
    targets, positions = used.new_empty(n), used.new_empty(n)
    holders = used.new_empty(len(table), dtype=torch.int32)
    is_shared = used.new_empty(n, dtype=torch.int8)
    updates_ends, grid = has_pools and may_update_ends, (cdiv(n, _USES_PER_PROGRAM),)
    sums.claim_words[grid](holders, is_shared, used, n, len(table), _USES_PER_PROGRAM)
    sums.find_holders[grid](targets, is_shared, holders, used, n, len(table), _USES_PER_PROGRAM)
    n_stored = 2 * len(batch.relations) if has_pools else len(batch.slots)
    sums.clear_sums[(cdiv(n, _SUMMED_USES),)](
        sums=rows,
        positions=positions,
        targets=targets,
        is_shared=is_shared,
        used=used,
        n_uses=n,
        n_stored=0 if updates_ends else n_stored,
        STRIDE=stride,
        USES=_SUMMED_USES,
        COLUMNS=_SUMMED_COLUMNS,
    )
    return Sums(rows, targets, positions, adagrad, updates_ends)


def apply_returned(table: Tensor, lent: Tensor, returned: Tensor, into: Sums) -> None:
    """Add the lent rows' gradient to their sums, or apply it if they have no other use."""
    alone = torch.empty_like(lent)
    if n := len(lent):
        sums.add_returned[(cdiv(n, _SUMMED_USES),)](
            sums=into.rows,
            alone=alone,
            targets=into.targets[-n:],
            lent=lent,
            returned=returned,
            n=n,
            ROW=table.shape[1],
            PITCH=returned.stride(0),
            STRIDE=into.rows.stride(0),
            USES=_SUMMED_USES,
            COLUMNS=_SUMMED_COLUMNS,
        )
    update_rows(table, alone, returned, into.adagrad)


def write_queries(batch: Batch, table: Tensor, relations: Relations, q: Tensor, spec: Spec) -> None:
    pairs = next_power_of_2(spec.dim // 2)
    queries.write_queries[(len(q),)](
        queries=q,
        table=table,
        used=batch.slots,
        relations=relations.values,
        relation_ids=batch.relations,
        dropout=batch.mask,
        SPEC=spec,
        PAIRS=pairs,
        num_warps=_warps(pairs, "queries"),
    )


def score_pools(
    batch: Batch,
    table: Tensor,
    relations: Relations | None,
    q: Tensor,
    into: Sums,
    spec: Spec,
    tiling: Tiling,
) -> tuple[Tensor, Tensor]:
    """Return each example's loss and the gradient of `q`, which may overwrite `q`.

    Given `relations`, this computes `q` first.
    """
    n, own, chunks = len(q), batch.settings, cdiv(len(q), spec.chunk)
    pairs = next_power_of_2(spec.dim // 2)
    if relations and pairs > _PAIRS_PER_WARP:
        write_queries(batch, table, relations, q, spec)
        relations = None
    losses, slopes = q.new_empty(n), q.new_empty(n, spec.planes, spec.width)
    examples, words, columns = _tile(spec, (*_POOL_TILE[:2], tiling.columns))
    takes_pool = spec.chunk <= examples and spec.width <= words
    d_q = q if takes_pool else torch.empty_like(q)
    accumulators, rates = into.adagrad
    pools.score_pools[(chunks * cdiv(spec.chunk, examples),)](
        example_losses=losses,
        slopes=slopes,
        d_queries=d_q,
        sums=into.rows,
        targets=into.targets,
        queries=q,
        table=table,
        used=batch.slots,
        relations=None if relations is None else relations.values,
        relation_ids=batch.relations,
        dropout=batch.mask,
        weights=batch.weights,
        log_counts=batch.log_counts,
        accumulators=accumulators,
        rates=rates,
        n=n,
        weight=own.negative_weight,
        temperature=own.temperature,
        SPEC=spec,
        EXAMPLES=examples,
        WORDS=words,
        COLUMNS=columns,
        PAIRS=pairs,
        QUERIES=min(examples, max(1, tiling.warps * _PAIRS_PER_WARP // pairs)),
        TAKES_POOL=takes_pool,
        UPDATES_TAILS=into.updates_ends,
        num_warps=tiling.warps,
        num_stages=tiling.stages,
    )
    if takes_pool:
        return losses, d_q
    examples, words, columns = _tile(spec, _POOL_TILE)
    pool_words.differentiate_pools[(chunks * cdiv(spec.width, words),)](
        sums=into.rows,
        targets=into.targets,
        slopes=slopes,
        queries=q,
        table=table,
        used=batch.slots,
        accumulators=accumulators,
        rates=rates,
        n=n,
        SPEC=spec,
        EXAMPLES=examples,
        WORDS=words,
        COLUMNS=columns,
        **_POOLING,
    )
    return losses, d_q


def score_independent(
    batch: Batch, table: Tensor, relations: Relations | None, q: Tensor, into: Sums, spec: Spec
) -> tuple[Tensor, Tensor]:
    """Do what `score_pools` does, for independent negatives."""
    if relations:
        write_queries(batch, table, relations, q, spec)
    own, columns = batch.settings, next_power_of_2(spec.dim)
    losses, d_q = q.new_empty(len(q)), torch.empty_like(q)
    words = min(max(1, _FLOATS_OF_INDEPENDENT_WORDS // columns), next_power_of_2(spec.width + 1))
    independent.score_independent[(len(q),)](
        example_losses=losses,
        d_queries=d_q,
        sums=into.rows,
        targets=into.targets,
        queries=q,
        table=table,
        used=batch.slots,
        weights=batch.weights,
        log_counts=batch.log_counts,
        n=len(q),
        weight=own.negative_weight,
        temperature=own.temperature,
        SPEC=spec,
        WORDS=words,
        COLUMNS=columns,
        num_warps=_warps(words * columns, "independent"),
    )
    return losses, d_q


def differentiate_queries(
    batch: Batch, table: Tensor, relations: Relations, d_q: Tensor, into: Sums, spec: Spec
) -> None:
    n, pairs = len(d_q), next_power_of_2(spec.dim // 2)
    order, warps = table.new_empty(n, dtype=torch.int32), _warps(pairs, "their gradients")
    accumulators, rates = into.adagrad if into.updates_ends else (None, None)
    queries.order_by_relation[(cdiv(n, _SORTED_EXAMPLES),)](
        order, batch.relations, n, _SORTED_EXAMPLES, _SORTED_GROUP
    )
    queries.differentiate_queries[(cdiv(n, _EXAMPLES_IN_TURN),)](
        sums=into.rows,
        d_relations=relations.gradient,
        targets=into.targets,
        d_queries=d_q,
        order=order,
        table=table,
        used=batch.slots,
        relations=relations.values,
        relation_ids=batch.relations,
        dropout=batch.mask,
        accumulators=accumulators,
        rates=rates,
        n=n,
        SPEC=spec,
        PAIRS=pairs,
        EXAMPLES=_EXAMPLES_IN_TURN,
        num_warps=warps,
        maxnreg=min(_REGISTERS_FOR_QUERIES, _REGISTERS_PER_BLOCK // (32 * warps)),
    )


def add_heads(d_q: Tensor, into: Sums, spec: Spec) -> None:
    queries.add_heads[(len(d_q),)](into.rows, into.targets, d_q, spec, next_power_of_2(spec.dim))


def add_to_ends(d_ends: Tensor, into: Sums) -> None:
    """Add `d_ends`, [2n, dim], to the sums of the heads and tails, which must be complete."""
    targets, uses = into.targets[: len(d_ends)], torch.arange(len(d_ends), device=d_ends.device)
    rows = torch.where(targets == sums.ONLY_USE.value, uses, targets)
    into.rows[:, : d_ends.shape[1]].index_add_(0, rows, d_ends)


def update_rows(table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
    biases = adagrad.accumulators.shape[1] - 1
    n, dim = len(positions), table.shape[1] - biases
    columns = next_power_of_2(dim)
    at_once = max(1, _FLOATS_OF_UPDATED_ROWS // columns)
    if n:
        update.adagrad[(cdiv(n, at_once),)](
            table=table,
            accumulators=adagrad.accumulators,
            positions=positions,
            gradient=gradient,
            rates=adagrad.rates,
            n=n,
            DIM=dim,
            BIASES=biases,
            PITCH=table.stride(0),
            STRIDE=gradient.stride(0),
            ROWS=at_once,
            COLUMNS=columns,
            num_warps=_warps(at_once * columns, "update"),
        )


def _tile(spec: Spec, largest: tuple[int, int, int]) -> list[int]:
    """The sides of a matrix product's tile. `tl.dot` takes none below 16."""
    sides = zip((spec.chunk, spec.width, spec.dim), largest, strict=True)
    return [min(max(next_power_of_2(side), 16), most) for side, most in sides]


def _warps(floats: int, kernel: str) -> int:
    """For a tile that has to hold whole rows."""
    return min(max(1, floats // _FLOATS_PER_WARP[kernel]), 16)
