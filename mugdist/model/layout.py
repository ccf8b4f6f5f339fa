"""The meaning of the columns in a word's row.

A row of the table holds the word's vector, then a head bias and a tail bias. With
`biases=per_graph` it holds one such pair of biases for each graph. Scoring uses only the vector and
the pair of one graph. `VECTOR`, `HEAD_BIAS` and `TAIL_BIAS` index such a row, [dim + 2].
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mugdist.config.settings import Graph, Settings
from mugdist.model.arrays import Array, join

PAIR = 2
VECTOR, BIASES, HEAD_BIAS, TAIL_BIAS = slice(0, -PAIR), slice(-PAIR, None), -2, -1

_SHORTEST = 1e-12  # so that a vector of zeros has a cosine of 0 with any other


class RowLayout(NamedTuple):
    dim: int
    # The graphs that have their own pair of biases, in column order. If empty, all share one pair.
    graphs: tuple[Graph, ...] = ()

    @classmethod
    def of(cls, settings: Settings, graphs: Iterable[Graph]) -> "RowLayout":
        """Return the layout for a training on `graphs`, which may contain repeats."""
        is_shared = settings.biases == "shared"
        return cls(settings.dim, () if is_shared else tuple(dict.fromkeys(graphs)))

    @property
    def biases(self) -> int:
        return PAIR * max(1, len(self.graphs))

    @property
    def width(self) -> int:
        return self.dim + self.biases

    @property
    def accumulators(self) -> int:
        """Return how many sums row-wise Adagrad keeps: one for the vector and one per bias."""
        return 1 + self.biases

    def head_bias(self, graph: Graph) -> int:
        """Return the column of this graph's head bias.

        Its tail bias is in the next column. A graph that the layout does not list gets the first
        pair.
        """
        return self.dim + PAIR * (self.graphs.index(graph) if graph in self.graphs else 0)

    def seen_by(self, graph: Graph, rows: Array) -> Array:
        """Reduce rows [..., width] to the vector and this graph's biases, [..., dim + 2].

        The result is a copy only if the rows hold several pairs of biases.
        """
        return with_pair(rows, self.dim, self.head_bias(graph))

    def convert(self, rows: Array, source: "RowLayout") -> Array:
        """Convert rows [n, source.width] from the layout `source` to this one, [n, width]."""
        starts = [source.head_bias(graph) for graph in self.graphs] or [source.dim]
        return join([rows[:, : self.dim], *(rows[:, at : at + PAIR] for at in starts)])

    def columns(self) -> dict[str, slice | int]:
        """Return the columns of each part of a row, by the name under which it is saved."""
        named: dict[str, slice | int] = {"vectors": slice(0, self.dim)}
        for number, suffix in enumerate(["", *(f".{graph}" for graph in self.graphs[1:])]):
            at = self.dim + PAIR * number
            named |= {f"head_bias{suffix}": at, f"tail_bias{suffix}": at + 1}
        return named


def with_pair(rows: Array, dim: int, head_bias: int) -> Array:
    """Return each row's vector and the two biases from column `head_bias` on, [..., dim + 2]."""
    if rows.shape[-1] == dim + PAIR:
        return rows
    return join([rows[..., :dim], rows[..., head_bias : head_bias + PAIR]])


def lengths(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the length of each vector, to divide by: [n, dim] gives [n]."""
    norms: NDArray[np.floating] = np.sqrt(np.vecdot(vectors, vectors)).clip(min=_SHORTEST)
    return norms


def cosines(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Return the cosine of each pair of rows' vectors: [n, dim + 2] twice gives [n]."""
    left, right = (np.asarray(rows)[:, VECTOR] for rows in (first, second))
    found: NDArray[np.float64] = np.vecdot(left, right) / (lengths(left) * lengths(right))
    return found
