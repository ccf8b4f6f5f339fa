"""Ranking held-out triples on a trainer's sharded table, for `train` and for a sweep's trials."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mugdist.errors import StoppedError
from mugdist.evaluate.held_out import Task
from mugdist.evaluate.ranking import CandidateTails, rank_tails
from mugdist.parallel.relations import VALUES
from mugdist.train.learners import Snapshot
from mugdist.train.trainer import Trainer


def rank_in_training(
    trainer: Trainer, weights: Snapshot, wants_stop: Callable[[], bool], task: Task
) -> NDArray[np.float64]:
    """Return the rank of each true tail. Every rank must call this together.

    Raise `StoppedError` on all ranks as soon as one wants to stop.
    """

    def obey_a_stop() -> None:
        if any(trainer.world.each(wants_stop)):
            raise StoppedError("stopped during a validation")

    table, vocabulary = weights.table, trainer.dataset.vocabulary
    owned = table.sharding.ids()
    positions = np.flatnonzero(vocabulary.member[task.graph][owned])
    first = 2 * vocabulary.first_relation(task.graph, trainer.graphs)
    return rank_tails(
        task,
        trainer.architecture,
        table.layout,
        relations=weights.relations[VALUES][first:],
        lookup=table.lookup,
        candidates=CandidateTails(
            ids=owned[positions],
            rows=table.values,
            sum_over_ranks=trainer.world.sum,
            positions=positions,
        ),
        before_block=obey_a_stop,
    )
