"""The inputs of a back end, and its methods.

A use is one occurrence of a word in a batch: the n heads come first, then the n tails, then the
negatives. A use's slot is the number of its row in this rank's table, where borrowed rows follow
the rank's own. A slope is the derivative of the loss with respect to a score.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from mugdist.config.settings import GraphSettings
from mugdist.kernels.stopwatch import PhaseTimer, untimed

ADAGRAD_EPSILON = 1e-8  # is added inside the square root


class Batch(NamedTuple):
    """One rank's examples of one graph.

    Under `corrupt=both`, each example is followed by copies that have a random head: one for a
    pool, or one for each independent negative. All of them count in n. The weights let the example
    itself train only on its true tail, and the copies only on their negatives.
    """

    slots: Tensor  # int64[n_uses]
    relations: Tensor  # int64[n]
    settings: GraphSettings
    head_bias: int  # the column of this graph's head bias; its tail bias is in the next
    own_relations: slice = slice(0, None)  # the graph's, among which one is predicted
    weights: Tensor | None = None  # float32[2, n]: of the true tail's loss, and of the negatives'
    log_counts: Tensor | None = None  # float32[n_negatives]: what a softmax takes off their scores
    mask: Tensor | None = None  # float32[n, dim]: dropout multiplies the heads' vectors by it

    @property
    def chunk(self) -> int:
        """Return how many of the n share a pool. The negatives are then [n_chunks, width]."""
        own = self.settings
        return own.chunk * own.group if own.sampler == "shared" else own.chunk

    @property
    def width(self) -> int:
        """Return how many negatives each of the n has. Independent ones are [n, width]."""
        own = self.settings
        return 1 if own.sampler == "independent" and own.corrupt == "both" else own.width


class Loans(NamedTuple):
    """The rows that a step shares with other ranks.

    `settle` sends the gradient of the borrowed rows to their owners, and returns that of the lent
    ones, [len(lent), width or more]. A step calls it once, before it changes any lent row.
    """

    # float32[any, width]; a step may overwrite it. For `triton` it has to follow the table's rows
    # in memory, unless the table has none.
    borrowed: Tensor
    lent: Tensor  # int64[any]: rows of the table, once for each borrower; `triton` skips -1
    settle: Callable[[Tensor], Tensor]


class Relations(NamedTuple):
    values: Tensor  # float32[n_relations, n_parts, dim]
    gradient: Tensor  # the same shape; a step adds to it


class Adagrad(NamedTuple):
    accumulators: Tensor  # float32[any, 1 + n_biases], indexed like the table
    rates: Tensor  # float32[2] on the table's device: lr and bias_lr


class Backend(Protocol):
    name: str
    # This is true if a step only launches kernels, so a CUDA graph can replay it.
    can_replay: bool = False
    bfloat16: bool = False  # whether it rounds the factors of its matrix products to that
    row_alignment: int = 1  # in floats; it is fastest if each row starts at a multiple of this

    def step(
        self,
        batch: Batch,
        table: Tensor,
        relations: Relations,
        adagrad: Adagrad,
        loans: Loans | None = None,
        end_phase: PhaseTimer = untimed,
    ) -> float | Tensor:
        """Compute the batch's gradients, update `table` in place, and return the summed loss.

        `table` is float32[any, width]. The relations' gradient is added to `relations.gradient`.
        """

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        """Apply row-wise Adagrad to the rows at `positions`, which must be distinct.

        `gradient` is [len(positions), width].
        """

    def avoid_wgmma(self, device: torch.device) -> bool:
        """Compile without Hopper's `wgmma` from now on, and tell whether that changes anything."""
        return False


def differentiate(
    backend: Backend,
    batch: Batch,
    rows: Tensor,
    relations: Relations,
    end_phase: PhaseTimer = untimed,
) -> tuple[float | Tensor, Tensor]:
    """Return the loss and the gradient of `rows`, which may be overwritten, and update nothing."""
    found: list[Tensor] = []

    def keep(gradient: Tensor) -> Tensor:
        found.append(gradient[:, : rows.shape[1]])
        return gradient[:0]

    biases = rows.shape[1] - relations.values.shape[-1]
    unused = Adagrad(rows.new_empty(0, 1 + biases), rows.new_zeros(2))
    loans = Loans(rows, batch.slots[:0], keep)
    return backend.step(batch, rows[:0], relations, unused, loans, end_phase), found[0]
