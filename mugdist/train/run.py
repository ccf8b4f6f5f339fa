"""`train`: one training in its folder, started or resumed, up to its saved model."""

import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path

from mugdist import __version__
from mugdist.config.settings import Settings, describe_changes
from mugdist.data.dataset import Dataset
from mugdist.errors import DamagedError, MugdistError, StoppedError
from mugdist.model.saved import CHECKPOINTS_IN_RUN, MODEL_IN_RUN, ModelManifest
from mugdist.parallel.devices import choose_device, choose_threads, usable_cores
from mugdist.parallel.launch import Report, run_ranks
from mugdist.parallel.world import World
from mugdist.storage import Manifest, kind_of, remove_leftovers
from mugdist.train.checkpoint import Checkpoint, CheckpointManifest, CheckpointStore
from mugdist.train.schedule import Schedule
from mugdist.train.trainer import Round, Trainer

_log = logging.getLogger(__name__)


def train(
    dataset_folder: Path, out: Path, settings: Settings, ranks: int, report: Callable[[Round], None]
) -> Path:
    """Returns the model's folder. Nothing is written before the first checkpoint."""
    dataset = Dataset(dataset_folder)
    dataset.require_graphs(settings.method)
    device = choose_device(settings, ranks)
    model, checkpoints = out / MODEL_IN_RUN, CheckpointStore(out / CHECKPOINTS_IN_RUN)
    if model.exists():
        _require_intact_model(model, dataset, settings)
        _log.info("%s has already finished", out)
        return model
    if resume := checkpoints.newest():
        _require_same_run(out, resume.manifest, dataset, settings)
        _log.info("resuming from step %s", f"{resume.manifest.step:,}")
    dataset.verify()
    _require_writable(out)

    threads = choose_threads(settings, usable_cores() // ranks)
    work = functools.partial(_train_rank, dataset_folder, settings, threads, checkpoints, resume)
    remove_leftovers(out, MODEL_IN_RUN)
    remove_leftovers(checkpoints.folder)
    try:
        run_ranks(work, ranks, device, report)
    finally:
        remove_leftovers(checkpoints.folder)  # of a rank that was ended while it wrote
    last_step = Schedule(settings, dataset.examples).total
    Checkpoint.open(checkpoints.path(last_step)).export(dataset.vocabulary, model)
    checkpoints.prune(keep=1)
    return model


def warn_of_other_version(folder: Path, manifest: Manifest) -> None:
    if manifest.mugdist_version != __version__:
        _log.warning(
            "%s was written by mugdist %s and resumes under %s; results may differ slightly",
            *(folder, manifest.mugdist_version, __version__),
        )


def _require_intact_model(model: Path, dataset: Dataset, settings: Settings) -> None:
    manifest = ModelManifest.read(model)
    _require_same_run(model.parent, manifest, dataset, settings)
    try:
        manifest.verify(model)
    except DamagedError as error:
        raise MugdistError(
            f"{error.finding}; delete {model}, and the same command rebuilds it"
        ) from None


def _require_same_run(
    out: Path, stored: CheckpointManifest | ModelManifest, dataset: Dataset, settings: Settings
) -> None:
    if stored.dataset_fingerprint != dataset.manifest.fingerprint:
        raise MugdistError(
            f"{out}: was trained on another dataset than {dataset.folder}; "
            "give the original dataset, or choose another --out"
        )
    if changes := describe_changes(
        stored.settings.affecting_results(), settings.affecting_results()
    ):
        raise MugdistError(
            f"{out}: cannot resume with other settings: {changes}; "
            "restore them, or choose another --out"
        )
    warn_of_other_version(out, stored)


def _require_writable(out: Path) -> None:
    """Find out now, not at the first checkpoint."""
    if (kind := kind_of(out)) not in (None, "run"):
        raise MugdistError(f"{out}: is a {kind}, not a run; choose another --out")
    if out.is_file():
        raise MugdistError(f"{out}: is a file; choose another --out")
    probe = out / CHECKPOINTS_IN_RUN
    created = [folder for folder in (probe, *probe.parents) if not folder.exists()]
    probe.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # another run may have moved into a parent
        for folder in created:
            folder.rmdir()


def _train_rank(
    dataset_folder: Path,
    settings: Settings,
    threads: int,
    checkpoints: CheckpointStore,
    resume: Checkpoint | None,
    world: World,
    report: Report,
    wants_stop: Callable[[], bool],
) -> None:
    trainer = Trainer(world, Dataset(dataset_folder), settings, threads, checkpoints, resume)
    with contextlib.closing(trainer):
        _log.info(
            "training %s-%s, dim %d, for %s steps: %d x %s, %s back end, threads per rank: %d",
            *(settings.architecture, settings.method, settings.dim, f"{trainer.schedule.total:,}"),
            *(world.size, world.device.type, trainer.backend.name, threads),
        )
        for finished in trainer.train(trainer.schedule.total, wants_stop):
            report(finished)
        if trainer.step < trainer.schedule.total:
            trainer.save()
            raise StoppedError(
                f"stopped and saved at step {trainer.step:,}; the same command resumes"
            )
