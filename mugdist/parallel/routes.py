"""Which rows travel between which ranks in a step.

This depends only on the step's ids, so it can be planned several steps ahead.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.jit import Ints, compiled
from mugdist.kernels.distinct import first_seen
from mugdist.parallel.world import World


class Route(NamedTuple):
    """The rows that one rank borrows and lends in one step. It asks nothing of itself."""

    slots: Tensor  # int64[n_ids]: its own rows, and after them the borrowed ones, by owner
    asked: list[int]  # how many rows this rank borrows from each rank
    served: list[int]  # how many rows it lends to each
    lent: Tensor  # int64[sum(served)]: their positions


def plan_routes(world: World, n_own: int, steps: Sequence[Tensor]) -> Callable[[], list[Route]]:
    """Start to send several steps' ids to their owners. This rank has `n_own` rows.

    Every rank must call this together. Return a function that waits for the exchange and gives each
    step's route.
    """

    def on_device(array: Ints) -> Tensor:
        return torch.from_numpy(array).to(world.device)

    ones = [1] * world.size
    found = (_by_owner(ids.cpu().numpy(), world.rank, world.size, n_own) for ids in steps)
    slots, wanted, counts = zip(*found, strict=True)
    by_rank = np.stack(counts, axis=1)  # [n_ranks, n_steps]
    asked, served = by_rank.T.tolist(), world.exchange(on_device(by_rank), ones, ones).T.tolist()
    pieces = [np.split(own, np.cumsum(sizes)) for own, sizes in zip(wanted, asked, strict=True)]
    outgoing = np.concatenate([step[rank] for rank in range(world.size) for step in pieces])
    send, receive = (np.sum(sizes, axis=0).tolist() for sizes in (asked, served))
    await_positions = world.start_exchange(on_device(outgoing), send, receive)

    def await_routes() -> list[Route]:
        pieces = await_positions().split(np.ravel(served, order="F").tolist())
        return [
            Route(on_device(slots[i]), asked[i], served[i], torch.cat(pieces[i :: len(steps)]))
            for i in range(len(steps))
        ]

    return await_routes


@compiled
def _by_owner(ids: Ints, rank: int, ranks: int, n_own: int) -> tuple[Ints, Ints, Ints]:
    """Return the slots, the positions to ask of the other ranks in turn, and how many of each."""
    slots, away, n_away = np.empty_like(ids), np.empty(len(ids) + 1, np.int64), 0
    for use in range(len(ids)):
        slots[use], away[n_away] = np.uint32(ids[use]) // np.uint32(ranks), use
        n_away += ids[use] - slots[use] * ranks != rank
    unique, numbers = first_seen(ids[away[:n_away]])
    counts = np.zeros(ranks, np.int64)
    for word in unique:
        counts[word % ranks] += 1
    following, wanted, places = np.cumsum(counts) - counts, np.empty_like(unique), unique.copy()
    for number, word in enumerate(unique):
        position, owner = divmod(word, ranks)
        places[number], wanted[following[owner]] = following[owner], position
        following[owner] += 1
    for i in range(n_away):
        slots[away[i]] = n_own + places[numbers[i]]
    return slots, wanted, counts
