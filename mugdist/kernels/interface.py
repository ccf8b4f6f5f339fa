"""What a back end is given, and what it must do."""

from typing import NamedTuple, Protocol

from torch import Tensor

ADAGRAD_EPSILON = 1e-8  # inside the root
ACCUMULATORS = 3  # per row: vector, head bias, tail bias


class Rows(NamedTuple):
    """The distinct rows that a step touches. A row's number among them is its slot."""

    values: Tensor  # float32[any, dim + 2]; may be the whole table, to save a copy
    positions: Tensor  # int64[n_slots]: where each slot's row is in `values`


class Batch(NamedTuple):
    """One rank's examples."""

    slots: Tensor  # int64[2 * n + n_negatives]: heads, then tails, then negatives
    relations: Tensor  # int64[n]
    shared: bool  # negatives are [n_chunks, width] if so, else [n, width]
    chunk: int  # examples per pool; the last chunk may be short
    width: int  # negatives scored per example
    negative_weight: float


class Backend(Protocol):
    name: str

    def gradients(
        self, batch: Batch, rows: Rows, relations: Tensor, relation_gradient: Tensor
    ) -> tuple[float | Tensor, Tensor]:
        """The summed loss, and float32[n_slots, dim + 2], which is valid until the next call.

        The gradient of `relations`, [n_relations, n_parts, dim], is added to `relation_gradient`.
        """

    def update(
        self, rows: Rows, accumulators: Tensor, gradient: Tensor, lr: float, bias_lr: float
    ) -> None:
        """Row-wise Adagrad in place. `accumulators`, [any, 3], is indexed like `rows.values`."""
