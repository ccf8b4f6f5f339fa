"""`sweep`: check everything, create or reopen the folder, and run what remains."""

import contextlib
import hashlib
import json
import logging
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from mugdist.cluster.machine import Machine
from mugdist.cluster.slurm import Allocation
from mugdist.config.defaults import as_begun, for_device
from mugdist.config.settings import describe_changes
from mugdist.config.sweep import SweepDefinition
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, quoted
from mugdist.evaluate.benchmarks import Part, Splits, describe_unpaired, read_plane
from mugdist.lock import Lock
from mugdist.model.model import ADJECTIVE_MODIFIER, HYPERNYM
from mugdist.parallel.signals import stopping_gently
from mugdist.storage import staged_folder
from mugdist.sweep.access import Dashboard
from mugdist.sweep.activity import JobRecord
from mugdist.sweep.folder import SweepFolder, SweepManifest
from mugdist.sweep.job import Job, Resources
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.oversight import Oversight
from mugdist.sweep.ray_cluster import RayCluster
from mugdist.sweep.ray_setup import logs_of, write_token
from mugdist.sweep.resources import Layout, lay_out, survey, trials_on_each_gpu
from mugdist.train.run import announce_defaults, warn_of_other_version

_LOGS_FOLDER = "logs"
# No one default batch would suit all the values of these.
_SHAPING_A_BATCH = {"batch_size", "epochs", "pool", "sampler"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Venue:
    """Where a sweep runs."""

    machines: Sequence[Machine] = ()  # this one first; by default no other
    allocation: Allocation | None = None  # whose nodes they are
    dashboard: Dashboard | None = None


def sweep(
    definition: SweepDefinition,
    dataset_folder: Path,
    benchmarks: Path,
    out: Path,
    venue: Venue | None = None,
) -> SweepFolder:
    """By default on this machine, without a dashboard."""
    dataset = Dataset(dataset_folder)
    venue = venue or Venue()
    venue = replace(venue, machines=venue.machines or [survey(definition)])
    on_gpus = any(machine.gpus for machine in venue.machines)
    definition = with_venue_defaults(definition, dataset, out, on_gpus)
    wanted, plane = check_inputs(definition, dataset, benchmarks)
    dataset.verify()
    words = dataset.manifest.words
    lay_out(venue.machines, definition, words, trials=1)  # refuse before writing
    with _opened(out, wanted, dataset) as folder:
        ledger = Ledger(folder)
        ledger.tidy()
        if ledger.remaining:
            layout = lay_out(venue.machines, definition, words, ledger.remaining)
            _announce(ledger, layout.resources, venue)
            with _recorded(out, layout.resources, venue):
                _run(ledger, dataset, plane, layout, venue)
    return folder


def with_venue_defaults(
    definition: SweepDefinition, dataset: Dataset, out: Path, on_gpus: bool
) -> SweepDefinition:
    """A new sweep takes its devices' defaults, and a begun one keeps its own."""
    settings = definition.settings
    if SweepManifest.path(out).exists():
        settings = as_begun(settings, SweepManifest.read(out).definition.settings)
    elif on_gpus and not _SHAPING_A_BATCH & {key.split(".")[-1] for key in definition.space}:
        settings = for_device(settings, "cuda", dataset.examples)
        announce_defaults(definition.settings, settings)
    return definition.model_copy(update={"settings": settings})


def check_inputs(
    definition: SweepDefinition, dataset: Dataset, benchmarks: Path
) -> tuple[SweepManifest, dict[Part, Splits]]:
    """The manifest of the sweep that they make, and PLANE."""
    _require_relations(dataset, definition)
    plane = read_paired_splits(benchmarks)
    manifest = SweepManifest(
        definition=definition,
        dataset_fingerprint=dataset.manifest.fingerprint,
        plane_fingerprint=hashlib.sha256(json.dumps(plane).encode()).hexdigest(),
    )
    return manifest, plane


def _run(
    ledger: Ledger, dataset: Dataset, plane: dict[Part, Splits], layout: Layout, venue: Venue
) -> None:
    out, dashboard = ledger.folder.path.resolve(), venue.dashboard
    resources, machines, on_one_node = layout
    cluster = RayCluster(
        machines,
        venue.allocation.nodes if venue.allocation else (),
        (dashboard.address, dashboard.port) if dashboard else None,
        out / _LOGS_FOLDER,
        resources.threads,
    )
    with stopping_gently(cluster.ask_to_stop), contextlib.ExitStack() as stack:
        stack.callback(ledger.tidy)  # last, when no worker can be writing any more
        if dashboard:
            write_token(token_file := Path(dashboard.token_file), cluster.token)
            stack.callback(token_file.unlink, missing_ok=True)
        stack.enter_context(cluster).require_visible(out, dataset.folder.resolve())
        from mugdist.sweep.board import Board  # these import Ray
        from mugdist.sweep.tuning import run_trials

        sharers = trials_on_each_gpu(layout)
        job = Job(
            out, dataset.folder.resolve(), plane, resources, cluster.scratch, on_one_node, sharers
        )
        board = Board(ledger.folder.searches, logs_of(cluster.scratch)) if dashboard else None
        oversight = Oversight(ledger, job, cluster, board)
        run_trials(ledger, job, oversight)
        oversight.look_around(is_any_running=False)


def _announce(ledger: Ledger, resources: Resources, venue: Venue) -> None:
    device, ranks, threads, concurrency = resources
    _log.info(
        "trials to run: %d, %d at a time, each on %d x %s, threads per rank: %d",
        *(ledger.remaining, concurrency, ranks, device, threads),
    )
    idle = sum(machine.gpus for machine in venue.machines) - concurrency * ranks
    if idle >= ranks and concurrency not in (
        ledger.remaining,
        ledger.folder.definition.concurrency,
    ):
        _log.warning(
            "%d GPUs stay idle, for lack of cores or memory beside them, or because a trial's "
            "ranks share a node; see sbatch --cpus-per-gpu and --mem-per-gpu",
            idle,
        )


@contextlib.contextmanager
def _recorded(out: Path, resources: Resources, venue: Venue) -> Iterator[None]:
    """Tell `status` about this command."""
    allocation = venue.allocation
    ends = allocation.ends if allocation else None
    record = JobRecord(
        folder=str(out.resolve()),
        host=socket.gethostname(),
        slurm_job=allocation.job if allocation else None,
        log=allocation.fields.get("StdOut") if allocation else None,
        started=datetime.now(UTC),
        time_limit=datetime.fromtimestamp(ends, UTC) if ends else None,
        concurrency=resources.concurrency,
        dashboard=venue.dashboard,
    )
    record.write(out)
    outcome = "it ran all its trials"
    try:
        yield
    except BaseException as error:
        outcome = str(error).removesuffix("; the same command resumes") or "it was interrupted"
        raise
    finally:
        with contextlib.suppress(OSError):  # the disk may be full, which is the error to show
            record.model_copy(update={"outcome": outcome}).write(out)


def _require_relations(dataset: Dataset, definition: SweepDefinition) -> None:
    needed = {HYPERNYM: "PLANE"}
    for search in definition.searches():
        dataset.require_graphs(search.method)
        if search.compositions != ("add",):
            needed[ADJECTIVE_MODIFIER] = "every composition but add"
    for (graph, name), user in needed.items():
        if name not in (present := dataset.vocabulary.relations[graph]):
            raise MugdistError(
                f"{dataset.folder}: {user} needs the relation {name}, but the {graph} relations "
                f"are {quoted(', '.join(present), 200)}"
            )


def read_paired_splits(benchmarks: Path) -> dict[Part, Splits]:
    plane = read_plane(benchmarks)
    if "validation" not in plane:
        raise MugdistError(f"{benchmarks}: a sweep needs PLANE's splits in plane/validation/")
    if unpaired := describe_unpaired(plane):
        raise MugdistError(f"{benchmarks}: {unpaired}")
    return plane


@contextlib.contextmanager
def _opened(out: Path, wanted: SweepManifest, dataset: Dataset) -> Iterator[SweepFolder]:
    """Created or checked, and locked."""
    try:
        if not SweepManifest.path(out).exists():
            with staged_folder(out) as staging:
                # With its own vocabulary, `best` needs nothing but this folder.
                files = dataset.vocabulary.write(staging)
                wanted.model_copy(update={"files": files}).write(staging)
    except (MugdistError, OSError):
        if not SweepManifest.path(out).exists():  # else another command was first
            raise
    with Lock(out).held():
        stored = require_resumable(out, wanted)
        warn_of_other_version(out, stored)
        if stored.definition != wanted.definition:
            stored.model_copy(update={"definition": wanted.definition}).write(out)
        yield SweepFolder(out)


def require_resumable(out: Path, wanted: SweepManifest) -> SweepManifest:
    stored = SweepManifest.read(out)
    changes = describe_changes(
        stored.definition.affecting_results(), wanted.definition.affecting_results()
    )
    for differs, what in (
        (stored.dataset_fingerprint != wanted.dataset_fingerprint, "another dataset"),
        (stored.plane_fingerprint != wanted.plane_fingerprint, "other PLANE splits"),
        (bool(changes), f"other settings: {changes}"),
    ):
        if differs:
            raise MugdistError(
                f"{out}: cannot resume with {what}; repeat the first command, or choose "
                "another --out"
            )
    return stored
