"""The leaderboard on Ray's dashboard.

The dashboard has no page for trials, but its first page lists jobs, and a job's page shows its
output. So the leaderboard is a job whose output is replaced, again and again, by a file's text.
"""

import logging
import secrets
import shlex
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from mugdist.cluster.ray.setup import this_python
from mugdist.config.space import describe_point
from mugdist.errors import duration, printable
from mugdist.storage import replace_file
from mugdist.sweep import results
from mugdist.sweep.activity import examples_per_second, seconds_of_work_left
from mugdist.sweep.comparison import describe_figures
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.views import View
from mugdist.tabular import aligned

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


class Leaderboard(View):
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
    name, goal = printable(folder.path.resolve().name), folder.definition.goal
    yield f"{name}, chosen on {goal.title}, at {time.strftime('%H:%M:%S %Z')}"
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
    for fields, mark in ((results.candidates, ""), (results.baselines, " (baseline)")):
        leaders = [results.leader(field) for field in fields(folder, trials).values() if field]
        while leaders:
            leaders.remove(best := results.leader(leaders))
            score = "-" if best.score is None else best.goal.describe(best.score)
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
