"""Choosing a search's next point.

It is a function of the trial records, so a resumed sweep needs no other state.
"""

import math
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from mugdist.config.space import MAX_GRID_POINTS, Dimension, Point, Value, grid_size
from mugdist.evaluate.objectives import Objectives
from mugdist.sweep.definition import Search, SweepDefinition
from mugdist.sweep.folder import SETTLED, TrialRecord

_RANDOM_TRIALS_BEFORE_OPTUNA = 4


def propose(
    definition: SweepDefinition,
    number: int,
    others: Sequence[TrialRecord],
    search: Search | None = None,
) -> Point:
    """Return the point of trial `number`, given the other trials of its search.

    `search` is by default the sweep's first.
    """
    search = search or next(definition.searches())
    if definition.strategy != "optuna":
        return _pinned_point(definition, search, number)
    tried = [trial.point for trial in others]
    point = _optuna_point(definition, definition.objectives_of(search), number, others)
    # If every dimension is a list, Optuna repeats points, and a repeated training teaches nothing.
    for fallback in range(definition.trials_per_search):
        if point not in tried:
            break
        point = _blind_point(definition, fallback)
    return point


def blind_points(definition: SweepDefinition, search: Search | None = None) -> list[Point]:
    """Return a search's points by number. For Optuna they are a sample of what it may try."""
    search = search or next(definition.searches())
    return [_pinned_point(definition, search, n) for n in range(definition.trials_of(search))]


def _pinned_point(definition: SweepDefinition, search: Search, number: int) -> Point:
    pins = definition.pins(search)
    return pins[number % len(pins)] | _blind_point(definition, number // len(pins))


def _blind_point(definition: SweepDefinition, number: int) -> Point:
    """Return point `number` of the space, without looking at any result.

    The point is the same for every search, and for any number of trials. A grid is visited in a
    shuffled order, so that its first few points are a fair sample.
    """
    space, seed = definition.space, definition.settings.seed
    size = grid_size(space)
    if size is None or size > MAX_GRID_POINTS:
        generator = np.random.default_rng([seed, number])
        return {key: _draw(dimension, generator) for key, dimension in space.items()}
    index = int(np.random.default_rng(seed).permutation(size)[number])
    point = {}
    for key, values in space.items():
        assert isinstance(values, list)
        index, position = divmod(index, len(values))
        point[key] = values[position]
    return point


def _draw(dimension: Dimension, generator: np.random.Generator) -> Value:
    if isinstance(dimension, list):
        return dimension[generator.integers(len(dimension))]
    is_whole = isinstance(dimension.low, int)
    low, high = dimension.low, dimension.high + is_whole
    if dimension.log:
        value = math.exp(generator.uniform(math.log(low), math.log(high)))
    else:
        value = generator.uniform(low, high)
    return min(max(int(value) if is_whole else value, low), dimension.high)


def _optuna_point(
    definition: SweepDefinition, objectives: Objectives, number: int, others: Sequence[TrialRecord]
) -> Point:
    distributions = {key: _distribution(values) for key, values in definition.space.items()}
    seed = np.random.SeedSequence([definition.settings.seed, number]).generate_state(1)[0]
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS_BEFORE_OPTUNA, seed=int(seed)
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    settled = [trial for trial in others if trial.state in SETTLED]
    scored = (trial for trial in settled if trial.state != "diverged")
    scores = {t.name: objectives.scores(t.evaluations[-1].scores).values() for t in scored}
    values = {name: max(each) for name, each in scores.items() if each}
    diverged = min([0.0, *values.values()])  # a correlation can be negative
    for trial in settled:
        value = values.get(trial.name, diverged)
        study.add_trial(
            optuna.trial.create_trial(params=trial.point, distributions=distributions, value=value)
        )
    return study.ask(distributions).params


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, list):
        return CategoricalDistribution(dimension)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
