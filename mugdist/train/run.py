"""`train`: one training in its folder, started or resumed, up to its saved model."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mugdist import __version__
from mugdist.config.defaults import log_defaults, resolve_settings
from mugdist.config.settings import Settings, describe_changes
from mugdist.data.advice import describe_subsampling, warn_of_few_shared_words
from mugdist.data.dataset import Dataset, DatasetManifest
from mugdist.data.subsample import examples_per_epoch
from mugdist.disk.lock import Lock
from mugdist.disk.storage import Manifest, kind_of, remove_leftovers
from mugdist.errors import DamagedError, MugdistError
from mugdist.model.manifest import ModelManifest
from mugdist.model.saved import BEST_IN_RUN, CHECKPOINTS_IN_RUN, MODEL_IN_RUN
from mugdist.parallel.devices import choose_device, choose_threads, gpu_bytes, usable_cores
from mugdist.parallel.launch import Report, explaining_lack_of_memory, run_ranks
from mugdist.parallel.launched import Rendezvous
from mugdist.parallel.sizes import TableSize, choose_ranks, require_disk, require_memory
from mugdist.parallel.stopping import Watchdog, heartbeat, remove_heartbeats
from mugdist.parallel.world import World
from mugdist.train.checkpoint import KEPT, Checkpoint, CheckpointStore
from mugdist.train.checkpoint_manifest import CheckpointManifest
from mugdist.train.history import History, recorded_progress
from mugdist.train.origin import Origin, StoredStart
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
    origin: StoredStart | None
    total_steps: int


def train(
    dataset_folder: Path,
    out: Path,
    settings: Settings,
    ranks: int | None,
    report: Callable[[Round], None],
    origin: Origin | None = None,
) -> Path:
    """Train on `ranks` ranks of this machine, and return the model's folder.

    With None, take the fewest ranks that hold the table.
    """
    dataset = Dataset(dataset_folder)
    device = choose_device(settings, ranks or 1)
    with Watchdog() as watchdog, _open_run(dataset, out, settings, origin) as plan:
        if plan:
            ranks, watchdog.run = ranks or choose_ranks(dataset, plan.settings), out
            threads = choose_threads(settings, usable_cores() // ranks)
            work = functools.partial(_train_rank, plan, threads)
            with _recording(plan, report) as both:
                run_ranks(work, ranks, device, both, wants_stop=watchdog.wants_stop)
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
    # Two ranks look for stalls, so that one is left if the other stalls.
    is_outermost = meeting.launch.rank in (0, meeting.launch.size - 1)
    watchdog = Watchdog(may_exit=True, logs_stalls=is_outermost)
    with watchdog, contextlib.ExitStack() as leader_only:
        world, threads = meeting.join(settings)

        def open_run() -> _RunPlan | None:
            dataset = Dataset(dataset_folder)
            return leader_only.enter_context(_open_run(dataset, out, settings, origin))

        if plan := world.patient.leader(open_run):
            watchdog.run = out
            if world.rank == 0:
                report = leader_only.enter_context(_recording(plan, report))
            with explaining_lack_of_memory(world):
                _train_rank(plan, threads, world, report, watchdog.wants_stop)
        world.patient.leader(leader_only.close)
    return out / MODEL_IN_RUN


def _train_rank(
    plan: _RunPlan, threads: int, world: World, report: Report, wants_stop: Callable[[], bool]
) -> None:
    settings, dataset = plan.settings, Dataset(plan.dataset, plan.dataset_manifest)
    checkpoints, trainer = CheckpointStore(plan.out / CHECKPOINTS_IN_RUN), None

    def has_unsaved_steps() -> bool:
        return trainer is not None and trainer.step > trainer.saved_step

    with heartbeat(plan.out, world.rank, has_unsaved_steps):
        require_memory(world, TableSize.of(dataset, settings))
        trainer = Trainer(world, dataset, settings, threads, checkpoints, plan.resume, plan.origin)
        with contextlib.closing(trainer):
            _announce(trainer, threads)
            for done in Validator(trainer, plan.out, wants_stop).train():
                report(done)


def _announce(trainer: Trainer, threads: int) -> None:
    settings, world = trainer.settings, trainer.world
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
    if world.device.type == "cuda":
        table = TableSize.of(trainer.dataset, settings)
        if warning := table.needless_sharding(world.size, gpu_bytes(world.device)):
            _log.warning("%s", warning)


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
    dataset: Dataset, out: Path, asked: Settings, given: Origin | None
) -> Iterator[_RunPlan | None]:
    """Check and lock the run, yield its plan, and write its model once the block has trained it.

    Yield None if the run has already finished. A run that fails before its first checkpoint leaves
    nothing behind.
    """
    asked = given.without_absent_graphs(dataset, asked) if given else asked
    _require_run_folder(out)
    model, checkpoints = out / MODEL_IN_RUN, CheckpointStore(out / CHECKPOINTS_IN_RUN)
    if model.exists():
        _resolve(dataset, out, asked, given, manifest := ModelManifest.read(model))
        _require_intact(model, manifest)
        _log.info("%s has already finished", out)
        yield None
        return
    was_begun = kind_of(out) == "run"
    with Lock(out).held():
        resume = checkpoints.newest()
        settings, origin = _resolve(dataset, out, asked, given, resume.manifest if resume else None)
        last_step = Schedule(settings, examples_per_epoch(dataset, settings)).total
        remove_leftovers(out, MODEL_IN_RUN)
        remove_leftovers(checkpoints.folder)
        remove_heartbeats(out)
        _require_disk(dataset, out, settings)
        log_defaults(asked, settings)
        if resume:
            _log.info("resuming from step %s", f"{resume.manifest.step:,}")
        else:
            History.path(out).unlink(missing_ok=True)  # it may be of other settings
            if was_begun:
                _log.warning("%s has no checkpoint, so it begins anew, as this command says", out)
        dataset.verify()
        describe_subsampling(dataset, settings)
        if len(settings.roles) > 1:
            warn_of_few_shared_words(dataset)
        # It is opened now, so that the model can be written even if the dataset has been replaced.
        vocabulary = dataset.vocabulary
        try:
            yield _RunPlan(
                dataset.folder, dataset.manifest, settings, out, resume, origin, last_step
            )
        finally:  # a rank may have been ended while it wrote
            remove_leftovers(checkpoints.folder)
            remove_heartbeats(out)
        last = checkpoints.path(last_step)
        checkpoint = best_checkpoint(out) if settings.patience else Checkpoint.open(last)
        checkpoints.prune(keep=1)  # before the export, to make room on disk
        checkpoint.export(vocabulary, model, dataset=dataset)


def _resolve(
    dataset: Dataset,
    out: Path,
    asked: Settings,
    given: Origin | None,
    stored: CheckpointManifest | ModelManifest | None,
) -> tuple[Settings, StoredStart | None]:
    """Return the run's settings and starting weights.

    Raise if the dataset does not suit them, or if they are not those of the `stored` run.
    """
    if stored and stored.dataset_fingerprint != dataset.manifest.fingerprint:
        raise MugdistError(
            f"{out}: was trained on another dataset than {dataset.folder}; "
            "give the original dataset, or choose another --out"
        )
    settings = resolve_settings(asked, dataset.manifest.graphs, stored.settings if stored else None)
    dataset.require_graphs(settings)
    if settings.validate_every:
        validated_graphs(dataset, settings)
    origin = given.start_for(dataset, settings) if given else None
    if stored is None:
        return settings, origin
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
    return settings, origin


def _require_disk(dataset: Dataset, out: Path, settings: Settings) -> None:
    """Raise unless the disk can hold what the run ends with. Warn if it may fill up before."""
    table, vocabulary = TableSize.of(dataset, settings), dataset.vocabulary
    words = int(vocabulary.words_of(vocabulary.graphs_of(settings.method)).sum())
    best = table.bytes * bool(settings.patience)
    at_the_end = {
        "a checkpoint": table.bytes,
        "the best weights": best,
        "the model": 4 * words * table.layout.width,
    }
    # The older ones are deleted only once a new one is whole.
    meanwhile = {f"{KEPT + 1} checkpoints": (KEPT + 1) * table.bytes, "the best weights": best}
    stored = [*out.glob(f"{CHECKPOINTS_IN_RUN}/step-*"), *out.glob(f"{BEST_IN_RUN}/step-*")]
    require_disk(out, stored, at_the_end, meanwhile)


def warn_of_other_version(folder: Path, manifest: Manifest) -> None:
    if manifest.mugdist_version != __version__:
        _log.warning(
            "%s was written by mugdist %s and resumes under %s; results may differ slightly",
            folder,
            manifest.mugdist_version,
            __version__,
        )


def _require_intact(model: Path, manifest: ModelManifest) -> None:
    try:
        manifest.verify(model)
    except DamagedError as error:
        raise MugdistError(
            f"{error.finding}; delete {model}, and the same command rebuilds it"
        ) from None


def _require_run_folder(out: Path) -> None:
    if (kind := kind_of(out)) not in (None, "run"):
        hint = ", and give this one as --from" if kind == "model" else ""
        raise MugdistError(f"{out}: is a {kind}, not a run; choose another --out{hint}")
    if out.is_file():
        raise MugdistError(f"{out}: is a file; choose another --out")
