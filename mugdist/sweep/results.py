"""Who leads a sweep, and what may be claimed for it."""

from collections import Counter
from collections.abc import Iterable, Sequence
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
    def accuracy(self) -> float:
        return self.trial.evaluations[-1].accuracies[self.composition]

    def plane(self, part: str) -> dict[str, Any]:
        figures: dict[str, Any] = self.trial.evaluations[-1].plane(part).get(self.composition, {})
        return figures


def contenders(folder: SweepFolder, trials: Iterable[TrialRecord]) -> dict[str, list[Contender]]:
    """For every configuration of the sweep, perhaps none."""
    finished = [trial for trial in trials if trial.state == "finished"]
    return {
        f"{name}-{composition}": [Contender(t, composition) for t in finished if t.search == name]
        for name, search in folder.searches.items()
        for composition in search.compositions
    }


def leader(field: Iterable[Contender], split: str | None = None) -> Contender:
    """By mean validation accuracy, or on one validation split.

    A tie goes to the lower trial number, so the order of finishing does not matter.
    """

    def order(c: Contender) -> tuple[float, int, str]:
        accuracy = c.accuracy if split is None else c.plane("validation")["splits"][split]
        return -accuracy, c.trial.number, c.configuration

    return min(field, key=order)


def per_split_figure(field: Sequence[Contender]) -> dict[str, Any] | None:
    """Test split i under the contender chosen on validation split i alone."""
    if not field[0].plane("test"):
        return None
    splits: dict[str, dict[str, Any]] = {}
    for split in field[0].plane("validation")["splits"]:
        chosen = leader(field, split)
        splits[split] = {
            "configuration": chosen.configuration,
            "trial": chosen.trial.name,
            "accuracy": chosen.plane("test")["splits"][split],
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
        "validation_coverage": best.plane("validation")["coverage"],
        "validation_mrr": best.trial.evaluations[-1].validation_mrr,
        "per_split_test": per_split_figure(field),
    }
