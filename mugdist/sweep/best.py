"""`best`: a leader's checkpoint as a self-contained model."""

import shutil
from collections.abc import Callable
from pathlib import Path

from mugdist.data.vocabulary import Vocabulary
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.model.saved import CHECKPOINT_IN_MODEL, Selection
from mugdist.storage import staged_folder
from mugdist.sweep.folder import SweepFolder
from mugdist.sweep.results import (
    Contender,
    all_fields,
    baselines,
    contenders,
    everyone,
    leader,
    with_weights,
)
from mugdist.train.checkpoint import Checkpoint, CheckpointStore

_Choice = tuple[Contender, int]  # and how many it was chosen from


def export_best(
    sweep: Path, configuration: str | None, out: Path, with_checkpoint: bool = False
) -> Contender:
    """One configuration's leader, or the winner."""
    folder = SweepFolder(sweep)
    vocabulary = Vocabulary.read(sweep, folder.manifest)
    return _export(folder, vocabulary, _leading(folder, configuration), out, with_checkpoint)


def export_trial(sweep: Path, name: str, out: Path, with_checkpoint: bool = False) -> Contender:
    """A leader, or a trial on the front of several objectives, under its best composition."""
    folder = SweepFolder(sweep)

    def choose() -> _Choice:
        trials = folder.read_trials()
        kept = {each.trial.name: each for each in with_weights(folder, trials)}
        if name not in kept:
            hint = f"those of {', '.join(kept)}" if kept else "none yet"
            raise MugdistError(f"{sweep}: has no final weights of {quoted(name)}; it keeps {hint}")
        as_baseline = baselines(folder, trials).get(kept[name].configuration)
        return kept[name], len(as_baseline or everyone(contenders(folder, trials)))

    return _export(folder, Vocabulary.read(sweep, folder.manifest), choose, out, with_checkpoint)


def export_all(
    sweep: Path, out: Path, with_checkpoint: bool = False
) -> dict[str, Contender | None]:
    """Each configuration's leader under its name in `out`; None where no trial has finished."""
    folder = SweepFolder(sweep)
    vocabulary = Vocabulary.read(sweep, folder.manifest)
    _current_field(folder, None)  # refuses a sweep that has none
    with staged_folder(out) as staging:
        return {
            name: _export(
                folder, vocabulary, _leading(folder, name), staging / name, with_checkpoint
            )
            if field
            else None
            for name, field in contenders(folder, folder.read_trials()).items()
        }


def _export(
    folder: SweepFolder,
    vocabulary: Vocabulary,
    choose: Callable[[], _Choice],
    out: Path,
    with_checkpoint: bool,
) -> Contender:
    best, rivals = choose()
    with staged_folder(out) as staging:
        copy, model = staging / CHECKPOINT_IN_MODEL, staging / "model"
        while True:
            store = CheckpointStore(folder.checkpoints_folder(best.trial.name))
            try:
                checkpoint = Checkpoint.copy(store.path(best.trial.step), copy)
                break
            except (MugdistError, OSError):
                # A running sweep deletes a checkpoint once another trial has overtaken it.
                lost, (best, rivals) = best, choose()
                if best == lost:
                    raise
                shutil.rmtree(copy, ignore_errors=True)
        checkpoint.export(vocabulary, model, _selection(best, rivals))
        for path in list(model.iterdir()):
            path.rename(staging / path.name)
        model.rmdir()
        if not with_checkpoint:
            shutil.rmtree(copy)
    return best


def _leading(folder: SweepFolder, configuration: str | None) -> Callable[[], _Choice]:
    def choose() -> _Choice:
        field = _current_field(folder, configuration)
        return leader(field), len(field)

    return choose


def _selection(best: Contender, rivals: int) -> Selection:
    return Selection(
        configuration=best.configuration,
        composition=best.composition,
        trial=best.trial.name,
        objective=best.objective.key(best.composition),
        score=best.score,
        rivals=rivals,
    )


def _current_field(folder: SweepFolder, configuration: str | None) -> list[Contender]:
    fields = (contenders if configuration is None else all_fields)(folder, folder.read_trials())
    if configuration is not None and configuration not in fields:
        raise MugdistError(
            f"{folder.path}: no configuration {quoted(configuration)}; "
            f"{suggestion(configuration, fields)}"
        )
    field = everyone(fields) if configuration is None else fields[configuration]
    if not field:
        raise MugdistError(
            f"{folder.path}: no trial of {configuration or 'this sweep'} has finished; "
            "see `mugdist status`"
        )
    return field
