"""Routes of a fixed size, so that a sharded step on GPUs never waits and can be replayed.

Each rank asks each other rank for `capacity` rows, of which the last are padding. The routes of
many steps are planned together on the device. The plan also says what capacity they need, and if
that is more than they were given, the caller plans them again. So no row is ever dropped.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from mugdist.parallel.world import World

_PADDING = -1
_POSITION_BITS = 32


class FixedRoutes(NamedTuple):
    # int64[n_steps, n_uses + (n_ranks - 1) * capacity]: the slot of each use, and then the
    # positions of the rows that this rank lends, with -1 for padding.
    steps: Tensor
    needed: Tensor  # int64[]: the most rows that any rank asks of another in one step


def plan_fixed_routes(world: World, n_own: int, ids: Tensor, capacity: int) -> FixedRoutes:
    """Route `ids`, int64[n_steps, n_uses], for a rank that has `n_own` rows.

    Every rank must call this together. The host does not wait.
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
