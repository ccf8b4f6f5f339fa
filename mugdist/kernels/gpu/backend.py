"""The Triton kernels behind the back-end interface, and the shapes of their tiles."""

from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from mugdist.kernels.gpu import negatives, transform, update
from mugdist.kernels.interface import Adagrad, Batch, DeviceBackend, Rows
from mugdist.model.geometry import BIASES
from mugdist.stopwatch import Lap, untimed

_TERMS_PER_PROGRAM = 16
_FLOATS_PER_TILE = 1024  # 8 for each of a program's 128 threads
_SIDES_OF_A_PRODUCT = 16, 64  # the least that `tl.dot` takes, and the most that registers hold


class _Uses(NamedTuple):
    loss: Tensor
    gradient: Tensor  # [n_uses, dim + 2]


class TritonBackend(DeviceBackend):
    name = "triton"

    def __init__(self, architecture: str) -> None:
        self._architecture = architecture

    def gradients(
        self, batch: Batch, rows: Rows, relations: Tensor, relation_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        summed = rows.values.new_zeros(len(rows.positions), rows.values.shape[1])
        if not len(batch.relations):
            return summed.sum(), summed
        used = rows.positions[batch.slots]
        uses = self._differentiate(batch, used, rows.values, relations, relation_gradient)
        _add_runs(summed, uses.gradient, *_sort(batch.slots))
        return uses.loss, summed

    def update(
        self, rows: Rows, accumulators: Tensor, gradient: Tensor, lr: float, bias_lr: float
    ) -> None:
        (n, length), rates = gradient.shape, (float(lr), float(bias_lr))
        columns = next_power_of_2(length)
        per_program = max(1, _FLOATS_PER_TILE // columns)
        if n:
            update.adagrad[(cdiv(n, per_program),)](
                *(rows.values, accumulators, rows.positions, gradient, n, *rates),
                *(length - BIASES, per_program, columns),
                num_warps=_warps(columns),
            )

    def descend_by_id(
        self,
        batch: Batch,
        table: Tensor,
        relations: Tensor,
        relation_gradient: Tensor,
        adagrad: Adagrad,
        lap: Lap = untimed,
    ) -> Tensor:
        """Counting distinct rows would wait, so each use has a slot, and the last stay empty."""
        uses = self._differentiate(batch, batch.slots, table, relations, relation_gradient)
        lap("kernel")
        ids, order = _sort(batch.slots)
        slots = ids.diff(prepend=ids[:1]).ne(0).cumsum(0)
        positions = torch.full_like(slots, -1).scatter_(0, slots, ids.long())
        summed = torch.zeros_like(uses.gradient)
        _add_runs(summed, uses.gradient, slots, order)
        rates = adagrad.lr, adagrad.bias_lr
        self.update(Rows(table, positions), adagrad.accumulators, summed, *rates)
        lap("update")
        return uses.loss

    def _differentiate(
        self, batch: Batch, used: Tensor, table: Tensor, relations: Tensor, d_relations: Tensor
    ) -> _Uses:
        """`used`, int64[n_uses], are rows of `table`."""
        n, (_, parts, dim) = len(batch.relations), relations.shape
        pairs = next_power_of_2(dim // 2)
        examples = max(1, _FLOATS_PER_TILE // (2 * pairs))
        grid, warps = (cdiv(n, examples),), _warps(2 * pairs)
        inputs = table, used, relations, batch.relations, n
        shape = self._architecture, parts, dim, examples, pairs

        queries, d_queries = table.new_empty(n, dim + BIASES), table.new_empty(n, dim + BIASES)
        d_uses = table.new_empty(len(used), dim + BIASES)
        transform.write_queries[grid](queries, *inputs, *shape, num_warps=warps)
        score = _shared_negatives if batch.shared else _independent_negatives
        loss = score(batch, d_queries, d_uses[2 * n :], queries, table, used[2 * n :])
        each_relation, losses = table.new_empty(n, parts * dim), table.new_empty(n)
        transform.finish_examples[grid](
            d_uses, each_relation, losses, d_queries, queries, *inputs, *shape, num_warps=warps
        )
        _add_runs(d_relations, each_relation, *_sort(batch.relations))
        return _Uses(loss + losses.sum(), d_uses)


def _shared_negatives(
    batch: Batch, d_queries: Tensor, d_words: Tensor, queries: Tensor, table: Tensor, words: Tensor
) -> Tensor:
    n, dim, chunk, width = len(queries), table.shape[1] - BIASES, batch.chunk, batch.width
    least, most = _SIDES_OF_A_PRODUCT
    tile = [min(max(next_power_of_2(side), least), most) for side in (chunk, width, dim)]
    example_tiles, word_tiles, column_tiles = map(cdiv, (chunk, width, dim), tile)
    chunks, inputs, shape = cdiv(n, chunk), (queries, table, words, n), (dim, chunk, width, *tile)

    grid = chunks * example_tiles, word_tiles
    slopes, losses = table.new_empty(n, width), table.new_empty(grid)
    weight = float(batch.negative_weight)
    negatives.score_pools[grid](slopes, losses, *inputs, weight, *shape, num_stages=2)
    grid = chunks * example_tiles, column_tiles
    negatives.pull_queries[grid](d_queries, slopes, *inputs, *shape, num_stages=2)
    grid = chunks * word_tiles, column_tiles
    negatives.pull_pools[grid](d_words, slopes, *inputs, *shape, num_stages=2)
    return losses.sum()


def _independent_negatives(
    batch: Batch, d_queries: Tensor, d_words: Tensor, queries: Tensor, table: Tensor, words: Tensor
) -> Tensor:
    n, dim = len(queries), table.shape[1] - BIASES
    columns, losses = next_power_of_2(dim), table.new_empty(n)
    at_once = min(max(1, 2 * _FLOATS_PER_TILE // columns), next_power_of_2(batch.width))
    negatives.score_independent[(n,)](
        *(d_queries, d_words, losses, queries, table, words, float(batch.negative_weight)),
        *(dim, batch.width, at_once, columns),
        num_warps=_warps(columns),
    )
    return losses.sum()


def _sort(ids: Tensor) -> tuple[Tensor, Tensor]:
    """As int32, which halves the passes of a radix sort."""
    ordered, order = ids.int().sort()
    return ordered, order


def _add_runs(sums: Tensor, terms: Tensor, targets: Tensor, order: Tensor) -> None:
    n, length = terms.shape
    columns = min(next_power_of_2(length), _FLOATS_PER_TILE // 2)
    grid = cdiv(n, _TERMS_PER_PROGRAM), cdiv(length, columns)
    update.add_runs[grid](sums, terms, targets, order, n, length, _TERMS_PER_PROGRAM, columns)


def _warps(floats: int) -> int:
    """For a tile that has to hold a whole row."""
    return min(max(4, 4 * floats // _FLOATS_PER_TILE), 16)
