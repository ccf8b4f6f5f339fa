"""`best`: a leader's checkpoint as a self-contained model."""

from pathlib import Path

from mugdist.data.vocabulary import Vocabulary
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.model.saved import Selection
from mugdist.storage import require_vacant
from mugdist.sweep.folder import SweepFolder
from mugdist.sweep.results import Contender, contenders, leader
from mugdist.train.checkpoint import Checkpoint, CheckpointStore


def export_best(sweep: Path, configuration: str | None, out: Path) -> Contender:
    folder = SweepFolder(sweep)
    require_vacant(out)
    vocabulary = Vocabulary.read(sweep, folder.manifest)
    best = _current_leader(folder, configuration)
    while True:
        selection = Selection(
            configuration=best.configuration,
            composition=best.composition,
            trial=best.trial.name,
            objective=f"plane.validation.{best.composition}.accuracy",
            score=best.accuracy,
        )
        scored = CheckpointStore(folder.checkpoints_folder(best.trial.name)).path(best.trial.step)
        try:
            Checkpoint.open(scored).export(vocabulary, out, selection)
        except (MugdistError, OSError):
            # A running sweep deletes a checkpoint once another trial has overtaken it.
            overtaken, best = best, _current_leader(folder, configuration)
            if best == overtaken:
                raise
        else:
            return best


def _current_leader(folder: SweepFolder, configuration: str | None) -> Contender:
    fields = contenders(folder, folder.read_trials())
    if configuration is not None and configuration not in fields:
        raise MugdistError(
            f"{folder.path}: no configuration {quoted(configuration)}; "
            f"{suggestion(configuration, fields)}"
        )
    field = [c for name, field in fields.items() if configuration in (None, name) for c in field]
    if not field:
        raise MugdistError(
            f"{folder.path}: no trial of {configuration or 'this sweep'} has finished; "
            "see `mugdist status`"
        )
    return leader(field)
