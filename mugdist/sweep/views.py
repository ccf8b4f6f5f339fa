"""Views: what a running sweep shows of its trials. Nothing that it does depends on one.

The leaderboard and Ray's metrics are here, and the views that Tune's loggers write in
`experiment.py`.
"""

import json
import logging
import secrets
import shlex
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mugdist.cluster.ray.setup import this_python
from mugdist.config.space import describe_point
from mugdist.disk.storage import replace_file
from mugdist.errors import duration, explain_os_error, printable
from mugdist.sweep import results
from mugdist.sweep.activity import examples_per_second, seconds_of_work_left
from mugdist.sweep.comparison import describe_figures, objective_of
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.tabular import aligned

EXPERIMENT = "tune"  # the folder that Tune's own classes open
SNAPSHOT = "experiment_state-mugdist.json"  # the file in it that lists the trials

# The wait between two refreshes grows with their cost, so that a large sweep loses little to them.
_FEWEST_SECONDS, _MOST_SECONDS = 2, 60
_SHARE_OF_A_CORE = 0.01
_FILE = "leaderboard.txt"
# The job also ends if the file grows old, so that a killed driver leaves nothing running.
_SCRIPT = """
while [ -n "$(find "$1" -mmin -10 2>/dev/null)" ]; do
  text=$(cat "$1") && printf '%s\\n' "$text" > /dev/stdout
  sleep 1
done
echo 'This sweep has ended or stopped. mugdist status shows its results.' > /dev/stdout
"""
_SECONDS_TO_SUBMIT = 120
_log = logging.getLogger(__name__)


class View(ABC):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._folder = ledger, ledger.folder
        self._due = 0.0
        self._has_warned = False

    @abstractmethod
    def refresh(self) -> None:
        """Show the ledger's trials as they are now."""

    def close(self) -> None:
        """Show how the trials were left. Ray is still running."""
        self.try_to_refresh()

    def refresh_if_due(self) -> None:
        if time.monotonic() >= self._due:
            began = time.thread_time()
            self.try_to_refresh()
            wait = (time.thread_time() - began) / _SHARE_OF_A_CORE
            self._due = time.monotonic() + min(max(wait, _FEWEST_SECONDS), _MOST_SECONDS)

    def try_to_refresh(self) -> None:
        try:
            self.refresh()
        except Exception as error:  # whatever a view's library raises, the trials must go on
            if not self._has_warned:
                cause = explain_os_error(error) if isinstance(error, OSError) else repr(error)
                _log.warning("a view of the trials lags behind: %s", cause)
            self._has_warned = True


class Written:
    """Which records a folder of logs already shows. The list is stored in that folder."""

    def __init__(self, sweep: Path, name: str) -> None:
        self._path = sweep / name / "written.json"
        try:
            self._updated: dict[str, str] = dict(json.loads(self._path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self._updated = {}

    def lacking(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Return the trials to write. A tracker gets each trial once, when it has settled."""
        return [t for t in trials if t.state in SETTLED and t.name not in self._updated]

    def add(self, trials: Iterable[TrialRecord]) -> None:
        updated = self._updated | {trial.name: trial.updated.isoformat() for trial in trials}
        replace_file(self._path, json.dumps(updated, indent=1).encode())
        self._updated = updated


class WrittenToTune(Written):
    def __init__(self, sweep: Path) -> None:
        super().__init__(sweep, EXPERIMENT)
        if not (sweep / EXPERIMENT / SNAPSHOT).exists():
            self._updated = {}

    def lacking(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Return the trials that have changed since they were written."""
        return [t for t in trials if self._updated.get(t.name) != t.updated.isoformat()]


def are_behind(ledger: Ledger) -> bool:
    """Tell whether Tune's folder or a tracker's lacks something. This does not import Ray."""
    sweep, trackers = ledger.folder.path, ledger.folder.definition.trackers
    folders = WrittenToTune(sweep), *(Written(sweep, name) for name in trackers)
    return any(each.lacking(ledger.trials) for each in folders)


class Leaderboard(View):
    """The trials on Ray's dashboard.

    That has no page for trials, but its first page lists jobs, and a job's page shows its output.
    So this is a job whose output is replaced, again and again, by a file's text.
    """

    def __init__(self, ledger: Ledger, concurrency: int, dashboard: str) -> None:
        super().__init__(ledger)
        self._concurrency = concurrency
        self._path = ledger.folder.path.resolve() / _FILE
        self._is_closed = threading.Event()
        self.try_to_refresh()
        threading.Thread(target=self._submit, args=(dashboard,), daemon=True).start()

    def refresh(self) -> None:
        text = leaderboard(self._folder, self._ledger.trials, self._concurrency)
        # The dashboard would collapse ordinary spaces, and with them the columns.
        replace_file(self._path, text.replace(" ", "\N{NO-BREAK SPACE}").encode())

    def close(self) -> None:
        self._is_closed.set()
        self._path.unlink(missing_ok=True)

    def _submit(self, dashboard: str) -> None:
        from ray.job_submission import JobSubmissionClient

        deadline = time.monotonic() + _SECONDS_TO_SUBMIT
        while not self._is_closed.is_set():
            try:
                JobSubmissionClient(f"http://{dashboard}").submit_job(
                    submission_id=f"Leaderboard-{secrets.token_hex(2)}",
                    entrypoint=_entrypoint(self._path),
                    runtime_env=this_python(),
                )
                return
            except (OSError, RuntimeError) as error:  # the dashboard may still be starting
                if time.monotonic() > deadline:
                    _log.warning("the dashboard takes no leaderboard: %s", error)
                    return
            self._is_closed.wait(2)


def _entrypoint(path: Path) -> str:
    """Return the job's command line. The dashboard shows its first words under the job's name."""
    title = shlex.quote(f"Trials and leaders of {printable(path.parent.name)}")
    return f": {title}; " + shlex.join(["sh", "-c", _SCRIPT, "sh", str(path)])


def leaderboard(folder: SweepFolder, trials: Sequence[TrialRecord], concurrency: int) -> str:
    """Return the leaderboard's text. What matters most comes first, since the page shows little."""
    running = [trial for trial in trials if trial.state == "running"]
    parts = ["\n".join([*_headlines(folder, trials, concurrency), ""])]
    if leaders := list(_leaders(folder, trials)):
        parts.append(aligned(("Configuration", "leader", "point", "objective"), leaders, 3))
    if running:
        header = ("Running", "point", "so far", "progress", "examples/s")
        parts.append(aligned(header, (_running(folder, trial) for trial in running), 3))
    return "\n".join(parts)


def _headlines(
    folder: SweepFolder, trials: Sequence[TrialRecord], concurrency: int
) -> Iterator[str]:
    name, objectives = printable(folder.path.resolve().name), folder.definition.objectives
    yield f"{name}, chosen on {objectives.title}, at {time.strftime('%H:%M:%S %Z')}"
    states = Counter(trial.state for trial in trials)
    done, running, failed = sum(states[s] for s in SETTLED), states["running"], states["failed"]
    left = len(results.unsettled(folder, trials)) - running - failed
    counts = f"{done} done, {running} running, {left} left" + f", {failed} failed" * bool(failed)
    facts = [f"Trials: {counts}."]
    if work := seconds_of_work_left(folder, trials):
        bound = "at most" if folder.definition.stops_early else "about"
        facts.append(f"Time left: {bound} {duration(work / concurrency)}.")
    if rate := examples_per_second(trials) or running * _latest_rate(trials):
        facts.append(f"{rate:,.0f} examples a second.")
    yield " ".join(facts)


def _leaders(folder: SweepFolder, trials: Sequence[TrialRecord]) -> Iterator[list[str]]:
    """Yield each configuration's leader, the best first, and then the baselines'."""
    for find, mark in ((results.candidates, ""), (results.baselines, " (baseline)")):
        leaders = [results.leader(rivals) for rivals in find(folder, trials).values() if rivals]
        while leaders:
            leaders.remove(best := results.leader(leaders))
            is_shown = best.score is not None and (
                best.knows_plane or not best.objectives.has_splits
            )
            score = best.objectives.describe(best.score or 0) if is_shown else "-"
            point = describe_point(best.trial.point)
            yield [best.configuration + mark, best.trial.name, point, score]


def _running(folder: SweepFolder, trial: TrialRecord) -> list[str]:
    figures = ", ".join(describe_figures(folder, trial, brief=True)) or "-"
    rate = f"{trial.examples_per_second:,.0f}" if trial.examples_per_second else "-"
    return [trial.name, describe_point(trial.point), figures, f"{trial.progress:.0%}", rate]


def _latest_rate(trials: Sequence[TrialRecord]) -> float:
    """Return the rate of the trial that ended last, for when the running ones have just begun."""
    ended = sorted((trial for trial in trials if trial.state in SETTLED), key=lambda t: t.updated)
    return (ended[-1].examples_per_second or 0) if ended else 0


class Metrics(View):
    """The trials among Ray's metrics, for a Prometheus."""

    def __init__(self, ledger: Ledger) -> None:
        from ray.util.metrics import Gauge

        super().__init__(ledger)
        self._shown = {trial.name: trial.updated for trial in ledger.trials}
        self._progress = Gauge("mugdist_progress", "Share of a trial's steps", ("trial",))
        self._loss = Gauge("mugdist_loss", "Per example", ("trial",))
        self._objective = Gauge("mugdist_objective", "What the trial is chosen on", ("trial",))
        self._accuracy = Gauge("mugdist_accuracy", "PLANE validation", ("trial", "configuration"))

    def refresh(self) -> None:
        for trial in self._ledger.trials:
            if self._shown.get(trial.name) != trial.updated:
                self._shown[trial.name] = trial.updated
                self._measure(trial)

    def close(self) -> None:
        """Do nothing, since the metrics end with Ray, which may be gone already."""

    def _measure(self, trial: TrialRecord) -> None:
        tags = {"trial": trial.name}
        self._progress.set(trial.progress, tags)
        if trial.loss is not None:
            self._loss.set(trial.loss, tags)
        for latest in trial.evaluations[-1:]:
            if (objective := objective_of(self._folder, trial, latest)) is not None:
                self._objective.set(objective, tags)
            for name, accuracy in latest.accuracies.items():
                self._accuracy.set(accuracy, tags | {"configuration": f"{trial.search}-{name}"})
