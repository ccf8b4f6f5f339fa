"""Stopping trials early, by Tune's own ASHA and median schedulers.

A scheduler is made anew for each decision and shown the search's records. So a resumed sweep needs
no other state, and a trial that one composition would stop can go on under another.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule, TrialScheduler

from mugdist.config.settings import Composition
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import SweepFolder, TrialRecord

_PEERS_FOR_A_MEDIAN = 3


class _TrialStub(NamedTuple):
    """All that these schedulers read of a trial."""

    trial_id: str


def should_stop(folder: SweepFolder, trial: TrialRecord, others: Sequence[TrialRecord]) -> bool:
    """Tell whether the scheduler stops the trial at its latest milestone, under every composition.

    `others` are the other trials of its search.
    """
    compositions = folder.goal_of(trial).scores(trial.evaluations[-1].results)
    return bool(compositions) and all(_stops(folder, trial, others, name) for name in compositions)


def _stops(
    folder: SweepFolder, trial: TrialRecord, others: Sequence[TrialRecord], composition: Composition
) -> bool:
    goal, reached = folder.goal_of(trial), trial.evaluations[-1].milestone

    def results(of: TrialRecord) -> Iterator[tuple[Any, dict[str, float]]]:
        for each in of.evaluations:
            # `early_stopping` compares at this milestone alone, and not over those before it.
            if each.milestone == reached or not folder.definition.early_stopping:
                score = goal.score(each.results, composition)
                if score is not None:
                    yield _TrialStub(of.name), {"milestone": each.milestone, "objective": score}

    scheduler = _scheduler(folder.definition)
    controller: Any = None  # these schedulers would use it only to pause a trial
    history = [pair for each in (*others, trial) for pair in results(each)]
    judged, latest = history.pop()
    for earlier, result in history:  # these two calls record a result, and decide nothing
        scheduler.on_trial_add(controller, earlier)
        scheduler.on_trial_complete(controller, earlier, result)
    scheduler.on_trial_add(controller, judged)
    return scheduler.on_trial_result(controller, judged, latest) == TrialScheduler.STOP


def _scheduler(definition: SweepDefinition) -> TrialScheduler:
    options: dict[str, Any] = {
        "time_attr": "milestone",
        "metric": "objective",
        "mode": "max",
        "grace_period": definition.grace_milestones,
    }
    if definition.scheduler == "asha":
        return ASHAScheduler(
            max_t=definition.milestones,
            reduction_factor=definition.reduction_factor,
            stop_last_trials=False,
            **options,
        )
    options["min_time_slice"] = math.inf  # a trial with too few peers goes on, and is not paused
    return MedianStoppingRule(min_samples_required=_PEERS_FOR_A_MEDIAN, **options)
