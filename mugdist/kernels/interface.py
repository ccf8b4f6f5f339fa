"""The inputs of a back end, and its methods.

A use is one occurrence of a word in a batch: the n heads come first, then the n tails, then the
negatives. A slot is the number of one of the distinct rows that the batch uses. A slope is the
derivative of the loss with respect to a score.
"""

from typing import NamedTuple, Protocol

from torch import Tensor

from mugdist.config.settings import GraphSettings
from mugdist.stopwatch import Lap, untimed

ADAGRAD_EPSILON = 1e-8  # is added inside the square root


class Batch(NamedTuple):
    """One rank's examples of one graph.

    Under `corrupt=both`, each example is followed by copies that have a random head: one for a
    pool, or one for each independent negative. All of them count in n. The weights let the example
    itself train only on its true tail, and the copies only on their negatives.
    """

    slots: Tensor  # int64[n_uses]: the slot in `Rows` of each use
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


class Rows(NamedTuple):
    """The rows that a batch uses, numbered by slot.

    If only `table` is given, a slot is an index into it. Otherwise the first slots are the rows of
    `borrowed`, and the rest are the rows of `table` at `positions`.
    """

    table: Tensor  # float32[any, width]: is updated in place
    positions: Tensor | None = None  # int64[any], distinct
    borrowed: Tensor | None = None  # float32[any, width]: is overwritten with its gradient


class Relations(NamedTuple):
    values: Tensor  # float32[n_relations, n_parts, dim]
    gradient: Tensor  # the same shape; a step adds to it


class Adagrad(NamedTuple):
    accumulators: Tensor  # float32[any, 1 + n_biases], indexed like the table
    rates: Tensor  # float32[2] on the table's device: lr and bias_lr


class Backend(Protocol):
    name: str
    # This is true if a step on a whole table only launches kernels, so a CUDA graph can replay it.
    can_replay: bool = False
    row_alignment: int = 1  # in floats; it is fastest if each row starts at a multiple of this

    def step(
        self, batch: Batch, rows: Rows, relations: Relations, adagrad: Adagrad, lap: Lap = untimed
    ) -> float | Tensor:
        """Compute the batch's gradients, update the table's rows, and return the summed loss.

        The relations' gradient is added to `relations.gradient`, and borrowed rows are overwritten
        with their gradient.
        """

    def update(self, table: Tensor, positions: Tensor, gradient: Tensor, adagrad: Adagrad) -> None:
        """Apply row-wise Adagrad to the rows at `positions`, which must be distinct.

        `gradient`, [len(positions), width], is the sum of what the ranks have sent back. The
        `triton` back end also takes positions of -1, and skips them.
        """

    def tune(self, batch: Batch, rows: Rows, relations: Relations, adagrad: Adagrad) -> None:
        """Adapt to the device for steps like this one, without taking it. Most have no need."""
        return
