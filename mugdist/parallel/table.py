"""The word table, sharded by row: row i lives on rank i mod N, at position i div N."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.kernels.interface import Loans
from mugdist.model.initial import initial_rows
from mugdist.model.layout import RowLayout
from mugdist.numerics.jit import Ints
from mugdist.parallel.routes import FixedRoute, Route, plan_routes
from mugdist.parallel.world import World

ROWS = "rows"  # the key of the values among a table's tensors

_NUMBERS_PER_BLOCK = 2**20


class Sharding(NamedTuple):
    """Which rows one rank owns. Ids are sorted by frequency, so striding balances the load."""

    n_rows: int
    rank: int
    ranks: int

    def count_below(self, row: int) -> int:
        """Return how many of this rank's rows have an id below `row`.

        That is also the position of its first row whose id is `row` or more.
        """
        return len(range(self.rank, min(row, self.n_rows), self.ranks))

    def locate(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return which of the ids this rank owns, bool[n], and the positions of those."""
        is_own = ids % self.ranks == self.rank
        return is_own, ids[is_own] // self.ranks

    def ids(self, start: int = 0, stop: int | None = None) -> Ints:
        """Return the ids of this rank's rows at the positions [start, stop)."""
        owned = range(self.rank, self.n_rows, self.ranks)[start:stop]
        return np.arange(owned.start, owned.stop, owned.step)


class ShardedTable:
    """One rank's rows of the table, with their optimiser state.

    They are plain tensors, because DeepSpeed would overwrite Parameters with those of rank 0.
    """

    def __init__(
        self,
        world: World,
        n_rows: int,
        layout: RowLayout,
        tensors: dict[str, Tensor] | None = None,
        alignment: int = 1,
        spare: int = 0,
    ) -> None:
        """Hold `tensors`, which are this rank's rows and optimiser state.

        By default, allocate rows and Adagrad accumulators of zeros. Each row then starts at a
        multiple of `alignment` floats, and room for `spare` borrowed rows follows the last.
        """
        self.world = world
        self.sharding = Sharding(n_rows, world.rank, world.size)
        self.layout = layout
        if not tensors:
            owned = self.sharding.count_below(n_rows)
            self._padded = _zeros(owned + spare, layout.width, world.device, alignment)
            tensors = {
                ROWS: self._padded[:owned, : layout.width],
                "accumulators": _zeros(owned, layout.accumulators, world.device),
            }
        self.tensors = tensors

    @property
    def values(self) -> Tensor:
        return self.tensors[ROWS]

    @property
    def accumulators(self) -> Tensor:
        return self.tensors["accumulators"]

    def initialise(self, seed: int) -> None:
        for start, stop in blocks(len(self.values), self.layout.dim):
            self.values[start:stop] = initial_rows(
                seed, self.sharding.ids(start, stop), self.layout
            )

    def fill(self, read: Callable[[str, Ints], Tensor]) -> None:
        """Fill every tensor from `read(name, ids)`, which returns those rows of that tensor."""
        for start, stop in blocks(len(self.values), self.layout.dim):
            ids = self.sharding.ids(start, stop)
            for name, tensor in self.tensors.items():
                tensor[start:stop] = read(name, ids)

    def is_finite(self) -> bool:
        """Tell whether all of this rank's rows are finite."""
        parts = blocks(len(self.values), self.layout.dim)
        # Zero times an infinity is NaN, and one sum is faster than `isfinite`.
        return all((self.values[start:stop] * 0).sum() == 0 for start, stop in parts)

    def plan(self, steps: Sequence[Tensor]) -> Callable[[], list[Route]]:
        """Start `plan_routes` for these steps' ids. Every rank must call this together."""
        return plan_routes(self.world, len(self.values), steps)

    def borrow(self, route: Route | FixedRoute) -> Loans:
        """Exchange the route's rows. Every rank must call this together.

        The borrowed rows are valid until the next collective, and so is what `settle` returns.
        """
        if isinstance(route, FixedRoute):
            return self._borrow_evenly(route.lent)
        world, (_, asked, served, lent) = self.world, route
        borrowed = world.lend_rows(self.values, served, asked, lent)
        return Loans(borrowed, lent, lambda gradient: world.return_rows(gradient, asked, served))

    def _borrow_evenly(self, lent: Tensor) -> Loans:
        """Borrow into the spare rows at the table's end. The host never waits."""
        world, n_own, capacity = self.world, len(self.values), len(lent) // (self.world.size - 1)
        sizes = [capacity * (rank != world.rank) for rank in range(world.size)]
        outgoing, spare = self._padded.index_select(0, lent.clamp_min(0)), self._padded[n_own:]
        borrowed = world.exchange_into(spare[: len(lent)], outgoing, sizes)

        def settle(gradient: Tensor) -> Tensor:
            return world.exchange_into(outgoing, gradient, sizes)

        return Loans(borrowed[:, : self.layout.width], lent, settle)

    def reserve(self, spare: int) -> None:
        """Have room for `spare` borrowed rows. If that is more than before, copy the table."""
        if (n_own := len(self.values)) + spare > len(self._padded):
            self._padded = _zeros(n_own + spare, self._padded.shape[1], self.world.device)
            self.tensors[ROWS] = self._padded[:n_own, : self.layout.width].copy_(self.values)

    def lookup(self, ids: Ints) -> Tensor:
        """Return the rows with these ids, float32[len(ids), width], from whichever rank owns them.

        Every rank must call this together.
        """
        wanted = torch.from_numpy(ids).to(self.world.device)
        if self.world.size == 1:
            return self.values[wanted]
        [route] = self.plan([wanted])()
        borrowed, is_own = self.borrow(route).borrowed, route.slots < len(self.values)
        rows = borrowed.new_empty(len(ids), borrowed.shape[1])
        rows[is_own] = self.values[route.slots[is_own]]
        rows[~is_own] = borrowed[route.slots[~is_own] - len(self.values)]
        return rows


def blocks(n_rows: int, dim: int, numbers: int = _NUMBERS_PER_BLOCK) -> Iterator[tuple[int, int]]:
    """Split `n_rows` rows into (start, stop) ranges that are small enough to copy."""
    size = max(1, numbers // dim)
    return ((start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def aligned_rows(n_rows: int, width: int, alignment: int, device: torch.device) -> Tensor:
    """Return zeros, float32[n_rows, width], whose rows start at multiples of `alignment` floats."""
    return _zeros(n_rows, width, device, alignment)[:, :width]


def _zeros(n_rows: int, width: int, device: torch.device, alignment: int = 1) -> Tensor:
    """Return zeros, float32[n_rows, `width` rounded up to a multiple of `alignment`]."""
    width += -width % alignment
    if device.type == "cpu":  # NumPy asks for huge pages, which speeds up scattered access
        return torch.from_numpy(np.zeros((n_rows, width), np.float32))
    return torch.zeros(n_rows, width, device=device)
