"""Choosing a sweep's best trials, and the figures that may be reported for them.

A configuration's leader is the best of the candidates that compete in it, and the winner is the
best of all. The front is the Pareto front of several objectives.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

from mugdist.config.settings import COMPOSITIONS, Composition
from mugdist.disk.storage import Json
from mugdist.evaluate.completion import MRR
from mugdist.evaluate.measures import mean_and_error
from mugdist.evaluate.objectives import Objectives, figure_at
from mugdist.evaluate.plane import PLANE_ACCURACY, plane_figures
from mugdist.evaluate.splits import Part, PlaneFigures
from mugdist.sweep.folder import SETTLED, State, SweepFolder, TrialId, TrialRecord


class Candidate(NamedTuple):
    """A finished trial under one composition. Only its final weights compete."""

    trial: TrialRecord
    composition: Composition
    objectives: Objectives

    @property
    def configuration(self) -> str:
        return f"{self.trial.search}-{self.composition}"

    @property
    def results(self) -> Json:
        return self.trial.evaluations[-1].scores

    @property
    def score(self) -> float | None:
        """Return its value on the objective. A baseline has none if the benchmarks lack MEN."""
        return self.objectives.score(self.results, self.composition)

    @property
    def scores(self) -> list[float]:
        """Return its value on each part of the objective that was measured."""
        values = (part.read(self.results, self.composition, None) for part in self.objectives.parts)
        return [value for value in values if value is not None]

    @property
    def knows_plane(self) -> bool:
        """Tell whether it knows the words of any item. If not, its accuracy is no figure."""
        return self.composition in self.trial.evaluations[-1].accuracies

    def plane(self, part: Part) -> PlaneFigures | None:
        return plane_figures(self.results, part).get(self.composition)

    def accuracies(self, part: Part) -> dict[str, float]:
        """Return its accuracy on each of PLANE's splits, if it was scored on them."""
        return figure_at(self.results, "plane", part, self.composition, "splits") or {}


ByConfiguration = dict[str, list[Candidate]]  # the candidates of each configuration, perhaps none


def candidates(folder: SweepFolder, trials: Iterable[TrialRecord]) -> ByConfiguration:
    """Return the candidates of every configuration that can win, which excludes baselines."""
    return _by_configuration(folder, trials, of_baselines=False)


def baselines(folder: SweepFolder, trials: Iterable[TrialRecord]) -> ByConfiguration:
    return _by_configuration(folder, trials, of_baselines=True)


def with_baselines(folder: SweepFolder, trials: Sequence[TrialRecord]) -> ByConfiguration:
    return candidates(folder, trials) | baselines(folder, trials)


def flattened(by_configuration: ByConfiguration) -> list[Candidate]:
    """Return the candidates of all configurations in one list."""
    return [candidate for rivals in by_configuration.values() for candidate in rivals]


def leader(rivals: Iterable[Candidate], split: str | None = None) -> Candidate:
    """Return the best candidate. With `split`, a per-split objective uses only that split.

    A tie goes to the lower trial number, so the order of finishing does not matter.
    """

    def order(c: Candidate) -> tuple[Any, ...]:
        score = c.objectives.score(c.results, c.composition, split)
        score = -math.inf if score is None else score
        if c.objectives.is_per_split:
            return -score, c.trial.number, c.configuration
        # Where a trial scores the same under every composition, PLANE chooses among those.
        accuracy = PLANE_ACCURACY.read(c.results, c.composition, split) or 0
        # Geometric means tie at 0 once a part is negative. Break such ties by the parts, so that
        # the winner is still on the front.
        others = (part for part in c.objectives.parts if not part.is_per_split)
        parts = [-(part.read(c.results, c.composition, None) or 0) for part in others]
        number, composition = c.trial.number, COMPOSITIONS.index(c.composition)
        return -score, parts, number, c.trial.search, -accuracy, composition

    return min(rivals, key=order)


def one_per_trial(rivals: Iterable[Candidate]) -> list[Candidate]:
    """Return each trial under its best composition."""
    by_trial = defaultdict(list)
    for candidate in rivals:
        by_trial[candidate.trial.name].append(candidate)
    return list(map(leader, by_trial.values()))


def front(rivals: Iterable[Candidate]) -> list[Candidate]:
    """Return the trials that no other dominates, sorted from the best on the first objective."""
    kept: list[Candidate] = []
    # In this order a trial comes after any that dominates it.
    for each in sorted(one_per_trial(rivals), key=lambda c: c.scores, reverse=True):
        scores = each.scores
        if not any(k.scores != scores and all(map(operator.ge, k.scores, scores)) for k in kept):
            kept.append(each)
    return kept


def trade_off(folder: SweepFolder, trials: Iterable[TrialRecord]) -> list[Candidate]:
    """Return the Pareto front without the baselines, or nothing if there is only one objective."""
    scored = (each for each in flattened(candidates(folder, trials)) if each.score is not None)
    return front(scored) if folder.definition.objectives.several else []


def with_weights(folder: SweepFolder, trials: Sequence[TrialRecord]) -> list[Candidate]:
    """Return the candidates whose last checkpoint is kept: the leaders and the Pareto front.

    A trial that drops out of these never comes back, so its weights can be deleted.
    """
    leaders = [leader(rivals) for rivals in with_baselines(folder, trials).values() if rivals]
    return one_per_trial(leaders + trade_off(folder, trials))


def lacking_weights(folder: SweepFolder, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """Return the leaders whose weights are gone, once nothing else is left to run.

    Before that, a trial that is yet to finish may still overtake them.
    """
    if unsettled(folder, trials):
        return []
    leaders = (each.trial for each in with_weights(folder, trials))
    return [trial for trial in leaders if not folder.final_checkpoint(trial)]


def unsettled(folder: SweepFolder, trials: Sequence[TrialRecord]) -> list[TrialId]:
    """Return the planned trials that have no result: not begun, not ended, failed or deleted."""
    settled = {trial.place for trial in trials if trial.state in SETTLED}
    return [place for place in plan(folder, trials) if place not in settled]


def chosen_per_split(rivals: Sequence[Candidate]) -> dict[str, Candidate]:
    """Return for each test split the candidate that its own validation split chooses."""
    if not rivals or not all(c.accuracies("test") and c.accuracies("validation") for c in rivals):
        return {}
    return {split: leader(rivals, split) for split in rivals[0].accuracies("validation")}


def figure_of(chosen: dict[str, Candidate]) -> dict[str, Any] | None:
    """Return the mean test accuracy of each split's chosen candidate, as JSON for `status`."""
    splits: dict[str, dict[str, Any]] = {
        split: {
            "configuration": candidate.configuration,
            "trial": candidate.trial.name,
            "accuracy": candidate.accuracies("test")[split],
        }
        for split, candidate in chosen.items()
    }
    if not splits:
        return None
    accuracy, error = mean_and_error(entry["accuracy"] for entry in splits.values())
    return {"accuracy": accuracy, "standard_error": error, "splits": splits}


def by_seed(
    rivals: Sequence[Candidate], trials: Iterable[TrialRecord]
) -> list[tuple[Candidate, dict[str, Candidate]]]:
    """Return (leader, choice for each split) for the first seed, then for each rerun's seed.

    The choices are empty for a seed under which any of them was not rerun.
    """
    finished = {trial.place: trial for trial in trials if trial.state == "finished"}
    chosen = [leader(rivals), *(per_split := chosen_per_split(rivals)).values()]
    found = []
    for repeat in sorted({place.repeat for place in finished}):
        places = ((c, c.trial.place._replace(repeat=repeat)) for c in chosen)
        best, *each = (c._replace(trial=finished[p]) if p in finished else None for c, p in places)
        if best:
            again = {split: c for split, c in zip(per_split, each, strict=True) if c}
            found.append((best, again if all(each) else {}))
    return found


def plan(folder: SweepFolder, trials: Sequence[TrialRecord]) -> list[TrialId]:
    """Return the wanted trials in order. Reruns follow once every search has settled."""
    definition = folder.definition
    counts = {name: definition.trials_of(search) for name, search in folder.searches.items()}
    # By number first, so that every search has a result early.
    places = [
        TrialId(search, number)
        for number in range(max(counts.values()))
        for search, count in counts.items()
        if number < count
    ]
    settled = {trial.place for trial in trials if trial.state in SETTLED}
    if definition.seeds == 1 or not settled.issuperset(places):
        return places
    rivals = flattened(candidates(folder, trials))
    chosen = [leader(rivals), *chosen_per_split(rivals).values()] if rivals else []
    if definition.rerun == "leaders":
        chosen += [leader(each) for each in with_baselines(folder, trials).values() if each]
    return places + [
        place._replace(repeat=repeat)
        for place in dict.fromkeys(candidate.trial.place for candidate in chosen)
        for repeat in range(1, definition.seeds)
    ]


def summarise(folder: SweepFolder) -> dict[str, Any]:
    """Return the JSON of `status`, described in docs/sweeps.md."""
    return summarise_with_weights(folder, folder.read_trials())


def summarise_with_weights(folder: SweepFolder, trials: Sequence[TrialRecord]) -> dict[str, Any]:
    """Return `summarise_trials`, with the leaders whose weights are gone.

    The sweep counts as unfinished while one of them has to be trained again.
    """
    summary, lacking = summarise_trials(folder, trials), lacking_weights(folder, trials)
    return summary | {
        "finished": summary["finished"] and not lacking,
        "lacking_weights": [trial.name for trial in lacking],
    }


def summarise_trials(folder: SweepFolder, trials: Sequence[TrialRecord]) -> dict[str, Any]:
    by_configuration, known = (
        candidates(folder, trials),
        {trial.place: trial.state for trial in trials},
    )
    planned = [known.get(place, "pending") for place in plan(folder, trials)]
    states = Counter(known.values())
    return {
        "finished": all(state in SETTLED for state in planned),
        "counts": {state: states[state] for state in get_args(State)}
        | {"pending": planned.count("pending")},
        "fallbacks": {trial.name: trial.fallback for trial in trials if trial.fallback},
        "objective": folder.definition.objective,
        "leak_free": not folder.definition.adapts_to_plane,
        "winner": _standing(flattened(by_configuration), trials),
        "configurations": {
            name: _standing(rivals, trials) for name, rivals in by_configuration.items()
        },
        "baselines": {
            name: _standing(rivals, trials) for name, rivals in baselines(folder, trials).items()
        },
        "front": [
            {
                "trial": each.trial.name,
                "configuration": each.configuration,
                "point": each.trial.point,
                "scores": dict(zip(folder.definition.objective, each.scores, strict=True)),
            }
            for each in trade_off(folder, trials)
        ],
        "trials": {
            trial.name: trial.model_dump(mode="json", exclude={"files"}) for trial in trials
        },
    }


def _by_configuration(
    folder: SweepFolder, trials: Iterable[TrialRecord], of_baselines: bool
) -> ByConfiguration:
    definition = folder.definition
    searches = {
        n: s for n, s in folder.searches.items() if definition.is_baseline(s) == of_baselines
    }
    goals = {name: definition.objectives_of(search) for name, search in searches.items()}
    by_configuration: ByConfiguration = {
        name: [] for search in searches.values() for name in search.configurations
    }
    for trial in trials:
        # Reruns do not compete, since one could win by the luck of its seed.
        if trial.state == "finished" and not trial.repeat and trial.search in searches:
            search = searches[trial.search]
            for name, composition in definition.served_by(search, trial.number).items():
                by_configuration[name].append(Candidate(trial, composition, goals[trial.search]))
    return by_configuration


def _standing(rivals: Sequence[Candidate], trials: Sequence[TrialRecord]) -> dict[str, Any] | None:
    if not rivals:
        return None
    (best, per_split), *reruns = by_seed(rivals, trials)
    validation = best.plane("validation")
    return {
        "configuration": best.configuration,
        "trial": best.trial.name,
        "point": best.trial.point,
        "score": best.score,
        "chosen_on": best.objectives.title,
        "objectives": [part.name for part in best.objectives.parts],
        "validation_accuracy": validation.accuracy if validation and best.knows_plane else None,
        "validation_coverage": validation.coverage if validation else None,
        "validation_mrr": MRR.read(best.results, best.composition, None),
        "samples": best.trial.evaluations[-1].samples,
        "per_split_test": figure_of(per_split) if best.knows_plane else None,
        "reruns": [
            {"trial": again.trial.name, "score": again.score, "per_split_test": figure_of(chosen)}
            for again, chosen in reruns
        ],
    }
