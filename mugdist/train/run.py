"""`train`: one training in its folder, started or resumed, up to its saved model."""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist import __version__
from mugdist.config.defaults import for_device, with_original_defaults
from mugdist.config.settings import Settings, describe_changes
from mugdist.data.advice import describe_subsampling, warn_of_few_shared_words
from mugdist.data.dataset import Dataset, DatasetManifest
from mugdist.data.subsample import examples_per_epoch
from mugdist.errors import DamagedError, MugdistError, StoppedError
from mugdist.lock import Lock
from mugdist.model.manifest import ModelManifest
from mugdist.model.saved import CHECKPOINTS_IN_RUN, MODEL_IN_RUN
from mugdist.parallel.devices import choose_device, choose_threads, usable_cores
from mugdist.parallel.launch import Report, explaining_lack_of_memory, run_ranks
from mugdist.parallel.launched import Rendezvous
from mugdist.parallel.signals import stopping_gently
from mugdist.parallel.world import World
from mugdist.storage import Manifest, kind_of, remove_leftovers
from mugdist.train.checkpoint import Checkpoint, CheckpointStore
from mugdist.train.checkpoint_manifest import CheckpointManifest
from mugdist.train.history import History
from mugdist.train.origin import Origin, Start
from mugdist.train.progress import recorded_progress
from mugdist.train.rank_choice import warn_of_needless_sharding
from mugdist.train.schedule import Schedule
from mugdist.train.trainer import Round, Trainer
from mugdist.train.validation import Validator, best_checkpoint, validated_graphs

_log = logging.getLogger(__name__)


class _RunPlan(NamedTuple):
    """What every rank needs to start."""

    dataset: Path
    dataset_manifest: DatasetManifest
    settings: Settings
    out: Path
    resume: Checkpoint | None
    origin: Start | None
    total_steps: int


def train(
    dataset_folder: Path,
    out: Path,
    settings: Settings,
    ranks: int,
    report: Callable[[Round], None],
    origin: Origin | None = None,
) -> Path:
    """Train on `ranks` ranks of this machine, and return the model's folder."""
    device = choose_device(settings, ranks)
    with _open_run(Dataset(dataset_folder), out, settings, device, origin) as plan:
        if plan:
            threads = choose_threads(settings, usable_cores() // ranks)
            with _recording(plan, report) as both:
                run_ranks(functools.partial(_train_rank, plan, threads), ranks, device, both)
    return out / MODEL_IN_RUN


def train_as_launched(
    dataset_folder: Path,
    out: Path,
    settings: Settings,
    meeting: Rendezvous,
    report: Callable[[Round], None],
    origin: Origin | None = None,
) -> Path:
    """Do what `train` does, as one of the ranks that a launcher has started.

    Every rank must call this together.
    """
    stop = threading.Event()
    with stopping_gently(stop.set), contextlib.ExitStack() as leader_only:
        world, threads = meeting.join(settings)

        def open_run() -> _RunPlan | None:
            dataset, device = Dataset(dataset_folder), world.device.type
            return leader_only.enter_context(_open_run(dataset, out, settings, device, origin))

        with world.waiting_for_files():
            plan = world.leader(open_run)
        if plan:
            if world.rank == 0:
                report = leader_only.enter_context(_recording(plan, report))
            with explaining_lack_of_memory(world):
                _train_rank(plan, threads, world, report, stop.is_set)
        with world.waiting_for_files():
            world.leader(leader_only.close)
    return out / MODEL_IN_RUN


@contextlib.contextmanager
def _recording(plan: _RunPlan, report: Report) -> Iterator[Report]:
    """Yield a function that calls `report`, and also records the progress for `status`."""
    step = plan.resume.manifest.step if plan.resume else 0
    with recorded_progress(plan.out, step, plan.total_steps) as meter:

        def both(done: Round) -> None:
            meter.add(done)
            report(done)

        yield both


@contextlib.contextmanager
def _open_run(
    dataset: Dataset, out: Path, settings: Settings, device: str, given: Origin | None
) -> Iterator[_RunPlan | None]:
    """Check and lock the run, yield its plan, and write its model once the block has trained it.

    Yield None if the run has already finished. A run that fails before its first checkpoint leaves
    nothing behind.
    """
    settings = given.without_absent_graphs(dataset, settings) if given else settings
    dataset.require_graphs(settings)
    if settings.validate_every:
        validated_graphs(dataset, settings)
    origin = given.start_for(dataset, settings) if given else None
    _require_run_folder(out)
    model, checkpoints = out / MODEL_IN_RUN, CheckpointStore(out / CHECKPOINTS_IN_RUN)
    if model.exists():
        _require_intact_model(model, dataset, settings, origin)
        _log.info("%s has already finished", out)
        yield None
        return
    with Lock(out).held():
        if resume := checkpoints.newest():
            settings = _require_same_run(out, resume.manifest, dataset, settings, origin)
            _log.info("resuming from step %s", f"{resume.manifest.step:,}")
        else:
            History.path(out).unlink(missing_ok=True)  # it may be of other settings
            asked = settings
            settings = for_device(asked, device, examples_per_epoch(dataset, asked))
            announce_defaults(asked, settings)
        dataset.verify()
        describe_subsampling(dataset, settings)
        if len(settings.roles) > 1:
            warn_of_few_shared_words(dataset)
        remove_leftovers(out, MODEL_IN_RUN)
        remove_leftovers(checkpoints.folder)
        # Read now, so that writing the model does not depend on the dataset's folder.
        vocabulary = dataset.vocabulary
        last_step = Schedule(settings, examples_per_epoch(dataset, settings)).total
        try:
            yield _RunPlan(
                dataset.folder, dataset.manifest, settings, out, resume, origin, last_step
            )
        finally:
            remove_leftovers(checkpoints.folder)  # a rank may have been ended while it wrote
        last = checkpoints.path(last_step)
        checkpoint = best_checkpoint(out) if settings.patience else Checkpoint.open(last)
        checkpoints.prune(keep=1)  # before the export, to make room on disk
        checkpoint.export(vocabulary, model)


def announce_defaults(asked: Settings, taken: Settings) -> None:
    if changed := {f"{key}={value}" for key, value in taken.flat().items() - asked.flat().items()}:
        _log.info(
            "taking the defaults for this device and this much data: %s", " ".join(sorted(changed))
        )


def warn_of_other_version(folder: Path, manifest: Manifest) -> None:
    if manifest.mugdist_version != __version__:
        _log.warning(
            "%s was written by mugdist %s and resumes under %s; results may differ slightly",
            folder,
            manifest.mugdist_version,
            __version__,
        )


def _require_intact_model(
    model: Path, dataset: Dataset, settings: Settings, origin: Start | None
) -> None:
    manifest = ModelManifest.read(model)
    _require_same_run(model.parent, manifest, dataset, settings, origin)
    try:
        manifest.verify(model)
    except DamagedError as error:
        raise MugdistError(
            f"{error.finding}; delete {model}, and the same command rebuilds it"
        ) from None


def _require_same_run(
    out: Path,
    stored: CheckpointManifest | ModelManifest,
    dataset: Dataset,
    settings: Settings,
    origin: Start | None,
) -> Settings:
    """Raise unless the stored run has the same dataset, settings and origin.

    Return `settings` with the defaults that the run began with.
    """
    settings = with_original_defaults(settings, stored.settings)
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
    if origin and origin.digest != stored.origin:
        raise MugdistError(f"{out}: did not begin from {origin.folder}; choose another --out")
    warn_of_other_version(out, stored)
    return settings


def _require_run_folder(out: Path) -> None:
    if (kind := kind_of(out)) not in (None, "run"):
        hint = ", and give this one as --from" if kind == "model" else ""
        raise MugdistError(f"{out}: is a {kind}, not a run; choose another --out{hint}")
    if out.is_file():
        raise MugdistError(f"{out}: is a file; choose another --out")


def _train_rank(
    plan: _RunPlan, threads: int, world: World, report: Report, wants_stop: Callable[[], bool]
) -> None:
    settings, dataset = plan.settings, Dataset(plan.dataset, plan.dataset_manifest)
    checkpoints = CheckpointStore(plan.out / CHECKPOINTS_IN_RUN)
    trainer = Trainer(world, dataset, settings, threads, checkpoints, plan.resume, plan.origin)
    with contextlib.closing(trainer):
        _log.info(
            "training %s-%s, dim %d, for %s steps: %d x %s, %s back end, threads per rank: %d",
            settings.architecture,
            settings.method,
            settings.dim,
            f"{trainer.schedule.total:,}",
            world.size,
            world.device.type,
            trainer.backend.name,
            threads,
        )
        if settings.table == "zero":
            how = f"ZeRO stage {settings.zero_stage}" if world.size > 1 else "whole on one rank"
            _log.info("dense Adam, %s", how)
        elif world.size > 1 and world.device.type == "cpu":
            _log.info("rows travel through %s", "shared memory" if world.shares_memory else "gloo")
        if world.device.type == "cuda" and world.size > 1 and world.rank == 0:
            warn_of_needless_sharding(dataset, settings, world)
        total = trainer.schedule.total
        validator = Validator(trainer, plan.out) if settings.validate_every else None
        for done in validator.train(wants_stop) if validator else trainer.train(total, wants_stop):
            report(done)
        if not (validator.is_finished if validator else trainer.step == total):
            trainer.save()
            raise StoppedError(
                f"stopped and saved at step {trainer.step:,}; the same command resumes"
            )
