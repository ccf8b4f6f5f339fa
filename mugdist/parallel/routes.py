"""Which rows travel between which ranks in a step. Ids alone decide it, so it is known early."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.jit import Ints, compiled
from mugdist.kernels.distinct import distinct, distinct_by_owner
from mugdist.parallel.world import World


class Route(NamedTuple):
    """The slots are the rows asked for, grouped by owner, and then those at home."""

    slots: Tensor  # int64[n_ids]
    asked: list[int]  # how many rows this rank asked of each
    served: list[int]  # how many each asked of this one
    positions: Tensor  # int64[sum(served)]: of the rows served
    home: Tensor  # int64[any]: positions of own rows that are used where they lie


def plan_routes(world: World, steps: Sequence[Tensor]) -> Callable[[], list[Route]]:
    """Collective. Sends several steps' ids to their owners. The result waits for them."""
    ones = [1] * world.size
    wanted, slots, counts = zip(*(distinct_by_owner(ids, world.size) for ids in steps), strict=True)
    by_rank = torch.stack(counts, dim=1)  # [n_ranks, n_steps]
    asked, served = by_rank.T.tolist(), world.exchange(by_rank, ones, ones).T.tolist()
    pieces = [positions.split(sizes) for positions, sizes in zip(wanted, asked, strict=True)]
    outgoing = torch.cat([step[rank] for rank in range(world.size) for step in pieces])
    send, receive = (np.sum(sizes, axis=0).tolist() for sizes in (asked, served))
    await_positions = world.start_exchange(outgoing, send, receive)

    def await_routes() -> list[Route]:
        pieces = await_positions().split(np.ravel(served, order="F").tolist())
        return [
            Route(slots[i], asked[i], served[i], torch.cat(pieces[i :: len(steps)]), outgoing[:0])
            for i in range(len(steps))
        ]

    return await_routes


def keep_at_home(route: Route, rank: int) -> Route:
    """Without the rank's own rows that no other uses. A GPU would have to wait to count them."""
    if not route.slots.is_cpu:
        return route
    slots, positions = route.slots.numpy().copy(), route.positions.numpy()
    first_slot, first_served = sum(route.asked[:rank]), sum(route.served[:rank])
    own = first_slot, first_served, route.asked[rank]
    served, home = _split(
        slots, sum(route.asked), positions, distinct(route.positions)[1].numpy(), *own
    )
    asked, sent = route.asked.copy(), route.served.copy()
    asked[rank] = sent[rank] = asked[rank] - len(home)
    return Route(
        torch.from_numpy(slots), asked, sent, torch.from_numpy(served), torch.from_numpy(home)
    )


@compiled
def _split(
    slots: Ints,
    n_slots: int,
    positions: Ints,
    row_numbers: Ints,
    first_slot: int,
    first: int,
    count: int,
) -> tuple[Ints, Ints]:
    """Renumbers `slots`, and returns the positions served and those at home.

    The rank's own rows are `count` of the slots from `first_slot`, and of `positions` from `first`.
    """
    askers = np.zeros(len(positions), np.int64)
    for i in range(len(positions)):
        askers[row_numbers[i]] += 1
    n_home = 0
    for i in range(first, first + count):
        n_home += askers[row_numbers[i]] == 1
    served, home = np.empty(len(positions) - n_home, np.int64), np.empty(n_home, np.int64)
    moved, found = np.empty(n_slots, np.int64), 0
    for slot in range(n_slots):
        moved[slot] = slot if slot < first_slot else slot - n_home
    for i in range(len(positions)):
        is_own = first <= i < first + count
        if is_own and askers[row_numbers[i]] == 1:
            moved[first_slot + i - first] = n_slots - n_home + found
            home[found], found = positions[i], found + 1
            continue
        served[i - found] = positions[i]
        if is_own:
            moved[first_slot + i - first] = first_slot + i - first - found
    for use in range(len(slots)):
        slots[use] = moved[slots[use]]
    return served, home
