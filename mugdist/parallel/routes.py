"""Which rows travel between which ranks in a step.

This depends only on the step's ids, so it can be planned several steps ahead. The host plans a
`Route` of exactly the rows in use. GPUs plan a `FixedRoute`, which is padded to one size, so that a
step never waits and can be replayed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mugdist.kernels.distinct import first_seen
from mugdist.numerics.jit import Ints, compiled
from mugdist.parallel.world import World

_PADDING = -1
_POSITION_BITS = 32


class Route(NamedTuple):
    """The rows that one rank borrows and lends in one step. It asks nothing of itself."""

    slots: Tensor  # int64[n_ids]: its own rows, and after them the borrowed ones, by owner
    asked: list[int]  # how many rows this rank borrows from each rank
    served: list[int]  # how many rows it lends to each
    lent: Tensor  # int64[sum(served)]: their positions


class FixedRoute(NamedTuple):
    """A route on which each rank asks each other rank for `capacity` rows."""

    slots: Tensor  # as in `Route`
    lent: Tensor  # int64[(n_ranks - 1) * capacity]: positions, with -1 for padding


class FixedRoutes(NamedTuple):
    steps: Tensor  # int64[n_steps, n_ids + (n_ranks - 1) * capacity]: the slots, and then `lent`
    needed: Tensor  # int64[]: the most rows that any rank asks of another in one step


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


def plan_fixed_routes(world: World, n_own: int, ids: Tensor, capacity: int) -> FixedRoutes:
    """Route `ids`, int64[n_steps, n_uses], for a rank that has `n_own` rows.

    Every rank must call this together. The host does not wait. If the routes need more than
    `capacity`, they are invalid, and the caller plans them again. So no row is ever dropped.
    """
    (steps, _), rank, ranks = ids.shape, world.rank, world.size
    positions, owners = ids // ranks, ids % ranks
    # A request is what one step asks of one owner.
    requests = owners * steps + torch.arange(steps, device=world.device)[:, None]
    places, sizes = _number_distinct(requests, positions, ranks * steps)
    sizes.view(ranks, steps)[rank] = 0
    places = places.clamp_max_(capacity - 1)

    # Each request ends with its sender's need, so that all ranks learn the largest.
    asked = ids.new_full((ranks, steps, capacity + 1), _PADDING, dtype=torch.int32)
    asked.view(-1)[requests * (capacity + 1) + places] = positions.int()
    asked[rank], asked[:, :, -1] = _PADDING, sizes.max()
    served = world.exchange_into(torch.empty_like(asked), asked, [1] * ranks)
    world.sent_bytes += (ranks - 1) * asked[0].nbytes

    lent = (served[other, :, :-1] for other in range(ranks) if other != rank)
    borrowed = n_own + (owners - (owners > rank).long()) * capacity + places
    slots = torch.where(owners == rank, positions, borrowed)
    return FixedRoutes(torch.cat([slots, *lent], dim=1), served[:, :, -1].max().long())


def _number_distinct(groups: Tensor, values: Tensor, n_groups: int) -> tuple[Tensor, Tensor]:
    """Return each value's number among the distinct ones of its group, and each group's count."""
    keys, order = (groups << _POSITION_BITS | values).flatten().sort()
    seen = pad((keys != pad(keys, (1, 0), value=-1)[:-1]).cumsum(0), (1, 0))  # before each key
    bounds = torch.arange(n_groups + 1, device=keys.device) << _POSITION_BITS
    before = seen[torch.searchsorted(keys, bounds)]  # the distinct keys of all earlier groups
    numbers = torch.empty_like(order).scatter_(0, order, seen[1:]).view_as(groups)
    return numbers - 1 - before[groups], before.diff()
