"""One rank of several, without the others: what it sends comes back as if they had sent it."""

import copy
import functools
from contextlib import contextmanager
from unittest import mock

from mugdist.parallel.relations import ReplicatedRelations
from mugdist.parallel.table import ShardedTable
from mugdist.train import backends, step
from mugdist.train.trainer import timing_trainer


def mirror(out, sent, _sizes):
    return out.copy_(sent)


@contextmanager
def lone_rank(world, ranks, dataset, settings):
    """Yield a trainer for timing. `ranks` must divide the words. No link is used."""
    relations = functools.partial(ReplicatedRelations, world)  # which then need no engine
    world = copy.copy(world)
    world.size, world._gather = ranks, lambda value: [value] * ranks
    world.sum, world.exchange_into = lambda tensor: tensor, mirror

    def initialise(table, _seed):  # hashing a large table would take minutes
        table.values.normal_(0, 0.001)

    with (
        mock.patch.object(backends, "find_fault_of_replayed_exchange", return_value=None),
        mock.patch.object(ShardedTable, "initialise", initialise),
        mock.patch.object(step, "ReplicatedRelations", lambda _, *rest: relations(*rest)),
        timing_trainer(world, dataset, settings, 1) as trainer,
    ):
        yield trainer
