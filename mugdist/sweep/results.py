"""Who leads a sweep, and what may be claimed for it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, get_args

from mugdist.config.settings import Composition
from mugdist.evaluate.summary import mean_and_error
from mugdist.sweep.folder import SETTLED, State, SweepFolder, TrialRecord


class Contender(NamedTuple):
    """A finished trial under one composition. Only its final weights compete."""

    trial: TrialRecord
    composition: Composition

    @property
    def configuration(self) -> str:
        return f"{self.trial.search}-{self.composition}"

    @property
    def validation(self) -> dict[int, float]:
        return self.trial.evaluations[-1].validation[self.composition]

    @property
    def accuracy(self) -> float:
        return self.trial.evaluations[-1].accuracy(self.composition)


def contenders(folder: SweepFolder, trials: Iterable[TrialRecord]) -> dict[str, list[Contender]]:
    """For every configuration of the sweep, perhaps none."""
    finished = [trial for trial in trials if trial.state == "finished"]
    return {
        f"{name}-{composition}": [Contender(t, composition) for t in finished if t.search == name]
        for name, search in folder.searches.items()
        for composition in search.compositions
    }


def leader(
    field: Iterable[Contender], score: Callable[[Contender], float] = lambda c: c.accuracy
) -> Contender:
    """A tie goes to the lower trial number, so the order of finishing does not matter."""
    return min(field, key=lambda c: (-score(c), c.trial.number, c.configuration))


def per_split_figure(field: Sequence[Contender]) -> dict[str, Any] | None:
    """Test split i under the contender chosen on validation split i alone."""
    if not field[0].trial.test:
        return None
    splits: dict[str, dict[str, Any]] = {}
    for split in field[0].validation:
        chosen = leader(field, lambda c, split=split: c.validation[split])  # type: ignore[misc]
        splits[str(split)] = {
            "configuration": chosen.configuration,
            "trial": chosen.trial.name,
            "accuracy": chosen.trial.test[chosen.composition][split],
        }
    accuracy, error = mean_and_error(entry["accuracy"] for entry in splits.values())
    return {"accuracy": accuracy, "standard_error": error, "splits": splits}


def summarise(folder: SweepFolder) -> dict[str, Any]:
    """The JSON of `status`, described in docs/sweeps.md."""
    trials = folder.read_trials()
    fields = contenders(folder, trials)
    everyone = [contender for field in fields.values() for contender in field]
    wanted = folder.definition.trials_per_search
    planned = [trial for trial in trials if trial.number < wanted]
    pending = wanted * len(folder.searches) - len(planned)
    states = Counter(trial.state for trial in trials)
    return {
        "finished": not pending and all(trial.state in SETTLED for trial in planned),
        "counts": {state: states[state] for state in get_args(State)} | {"pending": pending},
        "leak_free": not folder.definition.adapts_to_plane,
        "winner": _standing(everyone),
        "configurations": {name: _standing(field) for name, field in fields.items()},
        "trials": {
            trial.name: trial.model_dump(mode="json", exclude={"files"}) for trial in trials
        },
    }


def _standing(field: Sequence[Contender]) -> dict[str, Any] | None:
    if not field:
        return None
    best = leader(field)
    return {
        "configuration": best.configuration,
        "trial": best.trial.name,
        "point": best.trial.point,
        "validation_accuracy": best.accuracy,
        "validation_coverage": best.trial.validation_coverage,
        "validation_mrr": best.trial.validation_mrr,
        "per_split_test": per_split_figure(field),
    }
