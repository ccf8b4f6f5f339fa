"""Routes of a fixed size, so that a sharded step on GPUs never waits and can be replayed.

Each rank asks each owner for `capacity` rows, of which the last are padding. The routes of many
steps are planned together, and the capacity is chosen once their needs are known. So no row is ever
dropped, and the host waits once for all those steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mugdist.parallel.world import World

_NONE = -1
_POSITION_BITS = 32


class Wanted(NamedTuple):
    """The rows that one rank uses in several steps. Each tensor is int64[n_steps, n_uses]."""

    uses: Tensor  # each step's, sorted by owner and position; the other tensors follow this order
    owners: Tensor
    positions: Tensor
    places: Tensor  # the row's number among the distinct rows that the step asks of its owner

    @classmethod
    def of(cls, ids: Tensor, ranks: int) -> "Wanted":
        keys, uses = ((ids % ranks) << _POSITION_BITS | ids // ranks).sort(dim=1)
        owners, numbers = keys >> _POSITION_BITS, _starts(keys).cumsum(dim=1)
        places = numbers - (numbers * _starts(owners)).cummax(dim=1).values
        return cls(uses, owners, keys & (2**_POSITION_BITS - 1), places)


class FixedRoute(NamedTuple):
    """One step's route. Apart from `slots`, each tensor is int64[n_ranks * capacity]."""

    slots: Tensor  # int64[n_uses]: the borrowed row of each use
    lent: Tensor  # the positions of the rows that this rank sends; padding sends the first
    targets: Tensor  # for each of them, the first with the same position, which takes their sum
    updated: Tensor  # the position of such a first row, and otherwise -1

    @classmethod
    def unpack(cls, packed: Tensor, rows: int) -> "FixedRoute":
        """Return views of one step of `plan_fixed_routes`. `rows` is n_ranks * capacity."""
        return cls(*packed.split([len(packed) - 3 * rows, rows, rows, rows]))


def capacities_needed(world: World, wanted: Sequence[Wanted]) -> list[int]:
    """Return for each of `wanted` the most rows that any rank asks of any owner in one step.

    Every rank must call this together. The host waits for the result.
    """
    most = torch.zeros(world.size, len(wanted), dtype=torch.float64, device=world.device)
    for number, each in enumerate(wanted):
        if each.places.numel():
            most[world.rank, number] = each.places.max() + 1
    return world.sum(most).amax(dim=0).long().tolist()


def plan_fixed_routes(world: World, wanted: Wanted, capacity: int) -> Tensor:
    """Send the steps' positions to their owners, and return a packed `FixedRoute` for each step.

    Every rank must call this together.
    """
    steps, rows = len(wanted.uses), world.size * capacity
    ordered_slots = wanted.owners * capacity + wanted.places
    slots = torch.empty_like(ordered_slots).scatter_(1, wanted.uses, ordered_slots)
    asked = slots.new_full((steps, rows), _NONE).scatter_(1, ordered_slots, wanted.positions)
    by_owner = asked.view(steps, world.size, capacity).transpose(0, 1).contiguous()
    served = world.exchange_evenly(by_owner).transpose(0, 1).reshape(steps, rows)
    world.count_even_exchange(by_owner.nbytes)

    positions, order = served.sort(dim=1)
    numbers = torch.arange(rows, device=world.device)
    # Padding keeps its own sums, since atomic adds to one row would take turns.
    firsts = (numbers * (_starts(positions) | (positions == _NONE))).cummax(dim=1).values
    targets = torch.empty_like(order).scatter_(1, order, order.gather(1, firsts))
    updated = torch.where(targets == numbers, served, _NONE)
    return torch.cat([slots, served.clamp_min(0), targets, updated], dim=1)


def _starts(ordered: Tensor) -> Tensor:
    """Return where a run of equal values starts along each row, bool[n_steps, any]."""
    return ordered != torch.cat([ordered[:, :1] - 1, ordered[:, :-1]], dim=1)
