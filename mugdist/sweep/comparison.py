"""Trials as flat rows of settings and figures: for Tune, the leaderboard, CSV and `api.trials`.

Every figure here is a validation figure, so that comparing trials cannot spoil a test set.
"""

from typing import Any

from mugdist.config.settings import METHOD_ROLES, ROLES, targets
from mugdist.evaluate.catalogue import BENCHMARKS
from mugdist.sweep.folder import Evaluation, SweepFolder, TrialRecord

Row = dict[str, Any]


def objective_of(folder: SweepFolder, trial: TrialRecord, evaluation: Evaluation) -> float | None:
    """Return the value on which the trial is chosen, under its best composition."""
    search = folder.searches[trial.search]
    objectives, served = (
        folder.objectives_of(trial),
        folder.definition.served_by(search, trial.number),
    )
    scores = (objectives.score(evaluation.scores, composition) for composition in served.values())
    return max((score for score in scores if score is not None), default=None)


def figures_of(folder: SweepFolder, trial: TrialRecord, evaluation: Evaluation) -> Row:
    """Return the objective, and every figure of the evaluation that could have been one."""
    offered = (each for kind in BENCHMARKS.values() for each in kind.objectives())
    plain = [
        each for each in (*folder.objectives_of(trial).parts, *offered) if not each.is_per_split
    ]
    return {
        "objective": objective_of(folder, trial, evaluation),
        **{f"plane_validation/{name}": x for name, x in evaluation.accuracies.items()},
        **{f"validation_{each.name}": x for each, x in evaluation.measured(plain).items()},
    }


def curve_of(folder: SweepFolder, trial: TrialRecord) -> list[Row]:
    """Return a row for each step with a loss or an evaluation. All rows have the same keys.

    `score` is the objective once more, but only where it competes to win: in the last row of a
    finished trial that is neither a rerun nor a baseline.
    """
    by_step: dict[int, Row] = {p.step: {"loss": p.loss / p.examples} for p in trial.curve}
    for each in trial.evaluations:
        by_step[each.step] = by_step.get(each.step, {}) | figures_of(folder, trial, each)
    is_baseline = folder.definition.is_baseline(folder.searches[trial.search])
    if trial.state == "finished" and not (trial.repeat or is_baseline):
        final = by_step[trial.evaluations[-1].step]
        final["score"] = final["objective"]
    keys = ["score", "objective", "loss", *(key for row in by_step.values() for key in row)]
    return [{"step": step} | dict.fromkeys(keys) | by_step[step] for step in sorted(by_step)]


def latest_figures(folder: SweepFolder, trial: TrialRecord) -> Row:
    """Return the latest value of each figure in the trial's curve."""
    known = (pair for row in curve_of(folder, trial) for pair in row.items() if pair[1] is not None)
    return dict.fromkeys(("score", "objective", "loss")) | dict(known) | {"step": trial.step}


def varied_settings(folder: SweepFolder, trial: TrialRecord) -> Row:
    """Return the settings in which the sweep's trials may differ, under the sweep file's keys."""
    settings, keys = folder.settings_of(trial).flat(), folder.definition.varied_keys
    return {
        **{key: settings[key] for key in ("architecture", "method")},
        **{key: trial.point.get(key, settings.get(targets(key)[0])) for key in keys},
        "seed": settings["seed"],
    }


def all_settings(folder: SweepFolder, trial: TrialRecord) -> Row:
    """Return the settings too that do not vary, except those of graphs that no trial trains on."""
    roles = {role for method in folder.definition.method for role in METHOD_ROLES[method]}
    unused = {*ROLES} - roles | ({"every", "every_unit"} if len(roles) == 1 else set())
    settings = folder.settings_of(trial).affecting_results()
    used = {key: value for key, value in settings.items() if key.split(".")[0] not in unused}
    return varied_settings(folder, trial) | used


def trial_rows(folder: SweepFolder) -> list[Row]:
    """Return a row for each trial that has begun, as docs/sweeps.md describes it."""
    trials = folder.read_trials()
    groups = (
        [{"trial": t.name, "state": t.state} | varied_settings(folder, t) for t in trials],
        [latest_figures(folder, trial) for trial in trials],
        [_work_of(trial) for trial in trials],
        [all_settings(folder, trial) for trial in trials],
    )
    columns = dict.fromkeys(key for rows in groups for row in rows for key in row)
    return [
        columns | varied | figures | work | settings
        for varied, figures, work, settings in zip(*groups, strict=True)
    ]


def _work_of(trial: TrialRecord) -> Row:
    return {
        "total_steps": trial.total_steps,
        "training_seconds": trial.training_seconds,
        "examples_per_second": trial.examples_per_second,
        "error": trial.cause,
    }


def describe_figures(folder: SweepFolder, trial: TrialRecord, brief: bool = False) -> list[str]:
    """Return the trial's latest figures for people to read, with those of the objective first.

    With `brief`, return only those of the objective.
    """
    if not trial.evaluations:
        return []
    objectives, latest = folder.objectives_of(trial), trial.evaluations[-1]
    plane = [f"PLANE {name} {100 * x:.1f}" for name, x in latest.accuracies.items()]
    headlines = {each: f"{each.label} {x:.3f}" for each, x in latest.headlines(objectives).items()}
    own = [headlines.pop(part) for part in objectives.parts if part in headlines]
    is_whole = bool(plane) or not objectives.has_splits  # PLANE has no figure if no item is known
    if (
        objectives.several
        and is_whole
        and (mean := objective_of(folder, trial, latest)) is not None
    ):
        own.insert(0, f"geometric mean {mean:.3f}")
    if objectives.has_splits:
        own, plane = own + plane, []
    return own if brief else [*own, *plane, *headlines.values()]
