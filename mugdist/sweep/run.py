"""`sweep`: check everything, create or reopen the folder, and run what remains."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from mugdist.cluster.machine import Machine, Resources
from mugdist.cluster.ray.dashboard import Dashboard
from mugdist.cluster.ray.driver import Cluster, JoinedCluster, RayCluster, join
from mugdist.cluster.ray.setup import write_token
from mugdist.cluster.slurm import Allocation
from mugdist.config.defaults import log_defaults, resolve_settings
from mugdist.config.settings import METHOD_ROLES, Settings, targets
from mugdist.data.advice import describe_subsampling, warn_of_few_shared_words
from mugdist.data.dataset import Dataset
from mugdist.disk.lock import Lock
from mugdist.disk.storage import Json, replace_file, staged_folder
from mugdist.errors import MugdistError, StoppedError
from mugdist.evaluate.benchmark import Benchmarks
from mugdist.parallel.stopping import Watchdog, stopping_gently
from mugdist.sweep.activity import JobRecord
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import PLANE_FILE, SETTLED, SweepFolder, SweepManifest
from mugdist.sweep.inputs import (
    kept_plane,
    manifest_of,
    read_sets,
    require_resumable,
    try_plugins,
    warn_of_unchosen_baselines,
)
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.resources import (
    ResourcePlan,
    announce,
    lay_out,
    require_disk_for_trials,
    survey,
    survey_joined,
    trials_on_each_gpu,
)
from mugdist.sweep.views import Leaderboard, Metrics, View, are_behind
from mugdist.train.run import warn_of_other_version

_LOGS_FOLDER = "logs"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepHosts:
    """Where a sweep runs."""

    machines: Sequence[Machine] = ()  # this machine comes first; by default it is the only one
    allocation: Allocation | None = None  # the Slurm job that these machines belong to
    dashboard: Dashboard | None = None
    joined: JoinedCluster | None = None  # the user's Ray; by default the sweep starts its own


def sweep(
    definition: SweepDefinition,
    dataset_folder: Path,
    benchmarks: Path | None,
    out: Path,
    hosts: SweepHosts | None = None,
    address: str | None = None,
) -> SweepFolder:
    """Run or resume a sweep, by default on this machine and without a dashboard.

    With `address`, run it on the Ray cluster that is there.
    """
    dataset, sets = Dataset(dataset_folder), read_sets(definition, benchmarks)
    if address is None:
        return sweep_on(hosts or SweepHosts(), definition, dataset, sets, out)
    with join(address) as cluster:
        machines = survey_joined(cluster, definition)
        return sweep_on(SweepHosts(machines, joined=cluster), definition, dataset, sets, out)


def sweep_on(
    hosts: SweepHosts, definition: SweepDefinition, dataset: Dataset, sets: Benchmarks, out: Path
) -> SweepFolder:
    """Run or resume a sweep as `sweep` does, with benchmarks that have been read already."""
    hosts = replace(hosts, machines=hosts.machines or [survey(definition)])
    asked, definition = definition.settings, with_defaults(definition, dataset, out)
    wanted = manifest_of(definition, dataset, sets)
    with Watchdog() as watchdog:  # on a large dataset these take long
        try_plugins(definition, dataset, sets)
        dataset.verify()
    if watchdog.wants_stop():
        raise StoppedError("stopped before any trial ran; the same command resumes")
    if any(len(METHOD_ROLES[method]) > 1 for method in definition.method):
        warn_of_few_shared_words(dataset)
    words = dataset.manifest.words
    # These raise before anything is written.
    is_new = not SweepManifest.path(out).exists()
    trials = sum(map(definition.trials_of, definition.searches()))
    layout = lay_out(hosts.machines, definition, words, trials)
    if is_new:
        require_disk_for_trials(out, definition, words, layout.resources.concurrency)
    with _opened(out, wanted, dataset, sets) as folder:
        ledger = Ledger(folder)
        ledger.tidy()
        if ledger.remaining or are_behind(ledger):
            layout = lay_out(hosts.machines, definition, words, ledger.remaining or 1)
            if ledger.remaining and not is_new:
                paused = [trial.name for trial in ledger.trials if trial.state not in SETTLED]
                concurrency = layout.resources.concurrency
                require_disk_for_trials(out, definition, words, concurrency, paused)
            if ledger.remaining:
                _log_defaults(asked, definition)
                warn_of_unchosen_baselines(definition, sets)
                describe_subsampling(dataset, definition.settings)
                announce(layout, definition, words, ledger.remaining)
            with _recorded(out, layout.resources, hosts):
                _run(ledger, dataset, sets, layout, hosts)
    return folder


def with_defaults(definition: SweepDefinition, dataset: Dataset, out: Path) -> SweepDefinition:
    """Return the definition with what it leaves unset: from the sweep in `out`, or the defaults."""
    stored = SweepManifest.read(out).definition if SweepManifest.path(out).exists() else None
    graphs = dataset.manifest.graphs
    settings = resolve_settings(definition.settings, graphs, stored.settings if stored else None)
    definition = definition.model_copy(update={"settings": settings})
    if "method" in definition.model_fields_set:
        return definition
    found = definition.model_copy(update={"method": stored.method if stored else [settings.method]})
    if all(map(found.is_baseline, found.searches())):
        return definition  # the usual method's check then says what the dataset lacks
    _log.info("method is not given, so taking %s", ", ".join(found.method))
    return found


def _log_defaults(asked: Settings, definition: SweepDefinition) -> None:
    """Log the defaults that the trials take, which leaves out what the sweep itself varies."""
    resolved = definition.settings.flat()
    varied = ["method", *(target for key in definition.space for target in targets(key))]
    given = asked.replace({key: resolved[key] for key in varied if key in resolved})
    log_defaults(given, definition.settings)


def _run(
    ledger: Ledger, dataset: Dataset, sets: Benchmarks, layout: ResourcePlan, hosts: SweepHosts
) -> None:
    out = ledger.folder.path.resolve()
    try:
        with _started(hosts, layout, out) as cluster, contextlib.ExitStack() as stack:
            cluster.require_visible(out, dataset.folder.resolve())
            from mugdist.sweep.trial import Job  # these import Ray
            from mugdist.sweep.tuning import run_trials

            job = Job(
                sweep=out,
                dataset=dataset.folder.resolve(),
                benchmarks=sets,
                resources=layout.resources,
                scratch=cluster.scratch,
                on_one_node=layout.on_one_node,
                trials_per_gpu=trials_on_each_gpu(layout),
            )
            views = map(contextlib.closing, _views(ledger, layout.resources, cluster))
            run_trials(ledger, job, cluster, [stack.enter_context(view) for view in views])
    finally:
        ledger.tidy()  # last, when no worker can be writing any more


@contextlib.contextmanager
def _started(hosts: SweepHosts, layout: ResourcePlan, out: Path) -> Iterator[Cluster]:
    """Yield the user's Ray, or start one. Inside the block, a signal asks the trials to stop."""
    if hosts.joined:
        hosts.joined.machines = layout.machines
        with stopping_gently(hosts.joined.ask_to_stop):
            yield hosts.joined
        return
    dashboard = hosts.dashboard
    cluster = RayCluster(
        layout.machines,
        hosts.allocation.nodes if hosts.allocation else (),
        (dashboard.address, dashboard.port) if dashboard else None,
        out / _LOGS_FOLDER,
        layout.resources.threads,
    )
    with stopping_gently(cluster.ask_to_stop), contextlib.ExitStack() as stack:
        if dashboard:
            write_token(token_file := Path(dashboard.token_file), cluster.token)
            stack.callback(token_file.unlink, missing_ok=True)
        yield stack.enter_context(cluster)


def _views(ledger: Ledger, resources: Resources, cluster: Cluster) -> Iterator[View]:
    from mugdist.sweep.experiment import Experiment, Tracker  # this imports Ray

    yield Experiment(ledger, cluster.scratch)
    for name in ledger.folder.definition.trackers:
        yield Tracker(ledger, name, cluster.scratch)
    if cluster.dashboard and ledger.remaining:
        yield Leaderboard(ledger, resources.concurrency, cluster.dashboard)
        yield Metrics(ledger)


@contextlib.contextmanager
def _recorded(out: Path, resources: Resources, hosts: SweepHosts) -> Iterator[None]:
    """Record this command and its outcome in the sweep's folder, for `status` to read."""
    allocation = hosts.allocation
    ends = allocation.ends if allocation else None
    record = JobRecord(
        folder=str(out.resolve()),
        host=socket.gethostname(),
        slurm_job=allocation.job if allocation else None,
        log=allocation.fields.get("StdOut") if allocation else None,
        started=datetime.now(UTC),
        time_limit=datetime.fromtimestamp(ends, UTC) if ends else None,
        concurrency=resources.concurrency,
        dashboard=hosts.dashboard,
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


@contextlib.contextmanager
def _opened(
    out: Path, wanted: SweepManifest, dataset: Dataset, sets: Benchmarks
) -> Iterator[SweepFolder]:
    """Create or check the folder, and lock it. It keeps the vocabulary and a copy of PLANE."""
    try:
        if not SweepManifest.path(out).exists():
            with staged_folder(out) as staging:
                files = dataset.vocabulary.write(staging)
                wanted.model_copy(update={"files": files}).write(staging)
    except (MugdistError, OSError):
        if not SweepManifest.path(out).exists():  # if it exists, another command created it first
            raise
    with Lock(out).held():
        stored = require_resumable(out, wanted, sets)
        warn_of_other_version(out, stored)
        files = stored.files
        if PLANE_FILE not in files or not (out / PLANE_FILE).exists():
            files = files | replace_file(out / PLANE_FILE, kept_plane(sets))
        kept: Json = {"files": files, "mugdist_version": stored.mugdist_version}
        kept["dataset_folder"] = os.path.relpath(dataset.folder.resolve(), out.resolve())
        if (current := wanted.model_copy(update=kept)).model_dump() != stored.model_dump():
            current.write(out)
        yield SweepFolder(out)
