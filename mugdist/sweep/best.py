"""`best`: saving the checkpoint of a sweep's best trial as a self-contained model."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from mugdist.config.settings import KNOWLEDGE, METHOD_ROLES
from mugdist.data.dataset import Dataset, DatasetManifest
from mugdist.data.vocabulary import Vocabulary
from mugdist.disk.lock import sole_folder
from mugdist.errors import MugdistError, first_few, quoted, suggestion
from mugdist.model.manifest import ModelManifest, Selection
from mugdist.model.saved import CHECKPOINT_IN_MODEL
from mugdist.sweep.folder import SweepFolder, TrialRecord
from mugdist.sweep.results import (
    Candidate,
    baselines,
    candidates,
    flattened,
    leader,
    unsettled,
    with_baselines,
    with_weights,
)
from mugdist.train.checkpoint import Checkpoint

_Choice = tuple[Candidate, int]  # a candidate, and how many it was chosen from
_MOST_NAMES = 4
_log = logging.getLogger(__name__)


def save_best(
    sweep: Path,
    out: Path,
    configuration: str | None = None,
    trial: str | None = None,
    *,
    every: bool = False,
    with_checkpoint: bool = False,
    dataset: Path | None = None,
) -> dict[Path, Candidate | None]:
    """Save the sweep's winner, the leader of one configuration or of `every` one, or one trial.

    Return the trial that is in each model's folder, or None if its configuration has no finished
    trial. `dataset` is the sweep's, if that has been moved.
    """
    if every and configuration is not None:
        raise MugdistError("give --all or --configuration, not both")
    if trial is not None:
        if every or configuration is not None:
            raise MugdistError("--trial goes with neither --all nor --configuration")
        return {out: _export_trial(sweep, trial, out, with_checkpoint, dataset)}
    if every:
        return _export_all(sweep, out, with_checkpoint, dataset)
    return {out: export_best(sweep, configuration, out, with_checkpoint, dataset)}


def export_best(
    sweep: Path,
    configuration: str | None,
    out: Path,
    with_checkpoint: bool = False,
    dataset: Path | None = None,
) -> Candidate:
    """Save the best trial of one configuration, or of the whole sweep if that is None."""
    folder = SweepFolder(sweep)
    best = _export(folder, dataset, _leading(folder, configuration), out, with_checkpoint)
    _warn_of_missing_rivals(folder, configuration)
    return best


def _export_trial(
    sweep: Path, name: str, out: Path, with_checkpoint: bool, dataset: Path | None
) -> Candidate:
    """Save the named trial under its best composition.

    It must lead a configuration or be on the Pareto front, since only those keep their weights.
    """
    folder = SweepFolder(sweep)

    def choose() -> _Choice:
        trials = folder.read_trials()
        kept = {each.trial.name: each for each in with_weights(folder, trials)}
        # A number alone will do, where only one search has kept a trial with it.
        meant = [each for each in kept if name in (each, each.rpartition("-")[2])]
        if len(meant) > 1:
            raise MugdistError(f"{sweep}: {quoted(name)} could be {' or '.join(meant)}; name one")
        if not meant:
            hint = f"those of {', '.join(kept)}" if kept else "none yet"
            raise MugdistError(f"{sweep}: has no final weights of {quoted(name)}; it keeps {hint}")
        as_baseline = baselines(folder, trials).get(kept[meant[0]].configuration)
        return kept[meant[0]], len(as_baseline or flattened(candidates(folder, trials)))

    return _export(folder, dataset, choose, out, with_checkpoint)


def _export_all(
    sweep: Path, out: Path, with_checkpoint: bool, dataset: Path | None
) -> dict[Path, Candidate | None]:
    """Save each configuration's best trial in `out`, under the configuration's name."""
    folder = SweepFolder(sweep)
    _current_rivals(folder, None)  # raises if no trial has finished
    leaders: dict[Path, Candidate | None] = {}
    saved: dict[str, Path] = {}  # by trial, since one may lead several configurations
    with sole_folder(out) as staging:
        for name, rivals in candidates(folder, folder.read_trials()).items():
            if not rivals:
                leaders[out / name] = None
                continue
            best, model = leader(rivals), staging / name
            if best.trial.name in saved:
                _copy_model(saved[best.trial.name], model, _selection(best, len(rivals)))
            else:
                best = _export(folder, dataset, _leading(folder, name), model, with_checkpoint)
            leaders[out / name], saved[best.trial.name] = best, model
    _warn_of_missing_rivals(folder, None)
    return leaders


def _export(
    folder: SweepFolder,
    dataset: Path | None,
    choose: Callable[[], _Choice],
    out: Path,
    with_checkpoint: bool,
) -> Candidate:
    best, rivals = choose()
    vocabulary, data = Vocabulary.read(folder.path, folder.manifest), _dataset_of(folder, dataset)
    with sole_folder(out) as staging:
        copy, model = staging / CHECKPOINT_IN_MODEL, staging / "model"
        while True:
            try:
                checkpoint = Checkpoint.copy(_weights_of(folder, best.trial), copy)
                break
            except (MugdistError, OSError):
                # A running sweep deletes a checkpoint once another trial has overtaken it.
                lost, (best, rivals) = best, choose()
                if best == lost:
                    raise
                shutil.rmtree(copy, ignore_errors=True)
        checkpoint.export(vocabulary, model, _selection(best, rivals), data)
        for path in list(model.iterdir()):
            path.rename(staging / path.name)
        model.rmdir()
        if not with_checkpoint:
            shutil.rmtree(copy)
    if not data and any(KNOWLEDGE in METHOD_ROLES[method] for method in folder.definition.method):
        _log.warning(
            "%s: its dataset was not found, so the model's predictions will have no probabilities, "
            "and only types will narrow their candidates; give it as --dataset",
            folder.path,
        )
    return best


def _dataset_of(folder: SweepFolder, given: Path | None) -> Dataset | None:
    """Return the sweep's dataset, or None if it is no longer where the sweep found it."""
    manifest = folder.manifest
    place = given or folder.path.resolve() / (manifest.dataset_folder or "")
    if given or DatasetManifest.path(place).exists():
        if (found := Dataset(place)).manifest.fingerprint == manifest.dataset_fingerprint:
            return found
        if given:
            raise MugdistError(f"{given}: is not the dataset of {folder.path}")
    return None


def _copy_model(source: Path, target: Path, selection: Selection) -> None:
    shutil.copytree(source, target, copy_function=_copy_durably)
    ModelManifest.read(source).model_copy(update={"selection": selection}).write(target)


def _copy_durably(source: str, target: str) -> None:
    with Path(shutil.copyfile(source, target)).open("rb") as copy:
        os.fsync(copy.fileno())


def _weights_of(folder: SweepFolder, trial: TrialRecord) -> Path:
    if checkpoint := folder.final_checkpoint(trial):
        return checkpoint
    missing = _without_a_result(folder, None)
    cause = f"no result is there for {missing}, and among the others " if missing else ""
    raise MugdistError(
        f"{folder.path}: {cause}{trial.name} leads, but its weights are gone; repeat the sweep's "
        "command, which trains what is missing"
    )


def _without_a_result(folder: SweepFolder, configuration: str | None) -> str:
    """Name the trials without a result that could still lead this configuration.

    If `configuration` is None, consider all of them. Reruns are left out, since they never lead.
    """
    rivals = (
        (place.name, folder.searches[place.search].configurations)
        for place in unsettled(folder, folder.read_trials())
        if not place.repeat
    )
    return first_few([name for name, of in rivals if configuration in (None, *of)], _MOST_NAMES)


def _warn_of_missing_rivals(folder: SweepFolder, configuration: str | None) -> None:
    if missing := _without_a_result(folder, configuration):
        _log.warning(
            "this is only the best so far: no result is there for %s. The sweep's command runs "
            "every trial that is unfinished or was deleted",
            missing,
        )


def _leading(folder: SweepFolder, configuration: str | None) -> Callable[[], _Choice]:
    def choose() -> _Choice:
        rivals = _current_rivals(folder, configuration)
        return leader(rivals), len(rivals)

    return choose


def _selection(best: Candidate, rivals: int) -> Selection:
    return Selection(
        configuration=best.configuration,
        composition=best.composition,
        trial=best.trial.name,
        objective=best.objectives.key(best.composition),
        score=best.score,
        rivals=rivals,
    )


def _current_rivals(folder: SweepFolder, configuration: str | None) -> list[Candidate]:
    by_configuration = (candidates if configuration is None else with_baselines)(
        folder, folder.read_trials()
    )
    if configuration is not None and configuration not in by_configuration:
        raise MugdistError(
            f"{folder.path}: no configuration {quoted(configuration)}; "
            f"{suggestion(configuration, by_configuration)}"
        )
    rivals = (
        flattened(by_configuration) if configuration is None else by_configuration[configuration]
    )
    if not rivals:
        raise MugdistError(
            f"{folder.path}: no trial of {configuration or 'this sweep'} has finished; "
            "see `mugdist status`"
        )
    return rivals
