"""The driver's response to events in a running sweep: crashes, signals, lost nodes."""

import logging
import re
import time
from collections.abc import Sequence

from mugdist.cluster.machine import Machine
from mugdist.cluster.memory import OUT_OF_MEMORY_REMEDY
from mugdist.cluster.ray.interface import Cluster, describe
from mugdist.data.dataset import Dataset
from mugdist.errors import DiskFullError, MugdistError, StoppedError
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.job import Job
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.resources import rank_capacity
from mugdist.sweep.views import View

_SECONDS_BETWEEN_ROLL_CALLS = 2
_SECONDS_FOR_A_CAUSE_TO_ARRIVE = 0.5
# A killed rank shows up as Ray's error for a dead actor, or as another rank's broken connection.
_SIGNS_OF_A_KILL = re.compile(r"The actor (died|\w+ is unavailable)|(closed|reset) by peer")
_log = logging.getLogger(__name__)


class SweepMonitor:
    def __init__(self, ledger: Ledger, job: Job, cluster: Cluster, views: Sequence[View]) -> None:
        self._ledger = ledger
        self._job = job
        self._cluster = cluster
        self._views = views
        self._halt: MugdistError | None = None
        self._lost: set[Machine] = set()
        self._next_roll_call = 0.0
        self._kills_at_start: dict[str, int] = {}

    def start_next(self) -> TrialRecord | None:
        if self._is_stopping:
            return None
        trial = self._ledger.start_next()
        self._kills_at_start[trial.name] = self._cluster.killed_for_memory
        return trial

    def retry(self, name: str, error: str) -> None:
        if not self._halts_for_the_dataset():
            cause = self._explain(name, error).splitlines()[-1]
            _log.warning("%s crashed, and goes on from its checkpoint: %s", name, cause)

    def fail(self, name: str, error: str) -> None:
        if self._halts_for_the_dataset():
            self._ledger.report(self._ledger.trial(name).changed(state="paused"))
        else:
            self._ledger.fail(name, self._explain(name, error))

    def poll(self, is_any_running: bool) -> None:
        """Refresh the views, check for lost nodes, and raise if the sweep must end now.

        Otherwise Tune would wait for ever to place its trials.
        """
        if self._ledger.pauses:  # the request to stop may have reached only one node
            self.ask_to_stop()
        if self._is_stopping and not is_any_running and not self._ledger.is_complete:
            raise self._reason_to_stop()
        for view in self._views:
            view.refresh_if_due()
        if time.monotonic() >= self._next_roll_call:
            self._check_lost_nodes(self._cluster)
            self._next_roll_call = time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS

    def ask_to_stop(self) -> None:
        if not self._cluster.is_stopping:
            self._cluster.ask_to_stop()

    def _reason_to_stop(self) -> MugdistError:
        # Only a full disk pauses a trial with an error.
        full = (DiskFullError(trial.error) for trial in self._ledger.pauses if trial.error)
        stopped = StoppedError("stopped, with running trials saved; the same command resumes")
        return self._halt or next(full, stopped)

    def _halts_for_the_dataset(self) -> bool:
        """Tell whether the dataset has been replaced, and if so ask the sweep to stop.

        This is called after a crash. With another dataset, no trial is at fault and none can
        continue.
        """
        dataset = Dataset(self._job.dataset, self._ledger.folder.manifest.dataset)
        if replacement := dataset.replacement():
            self._halt = self._halt or replacement
            self.ask_to_stop()
        return replacement is not None

    def _check_lost_nodes(self, cluster: Cluster) -> None:
        lost = {m: cause for m, cause in cluster.lost().items() if m not in self._lost}
        if not lost:
            return
        self._lost |= lost.keys()
        cluster.has_failures = True
        resources = self._job.resources
        capacity = [
            rank_capacity(m, resources.threads, self._job.trials_per_gpu)
            for m in cluster.machines
            if m not in self._lost
        ]
        room = max(capacity, default=0) if self._job.on_one_node else sum(capacity)
        if cluster.machines[0] in self._lost or room < resources.ranks:
            raise cluster.loss_of(lost)
        _log.warning("lost %s; the sweep goes on with the other nodes", describe(lost))

    def _explain(self, name: str, error: str) -> str:
        """Return `error` with its cause as the last line."""
        self._cluster.has_failures = True
        if not _SIGNS_OF_A_KILL.search(error):
            return error
        time.sleep(_SECONDS_FOR_A_CAUSE_TO_ARRIVE)
        if self._cluster.killed_for_memory > self._kills_at_start[name]:
            return f"{error}\na rank ran out of memory; {OUT_OF_MEMORY_REMEDY}"
        return f"{error}\na rank's process was killed, or its node was lost"

    @property
    def _is_stopping(self) -> bool:
        is_asked = self._cluster.is_stopping or self._job.stop_file.exists()
        return is_asked or bool(self._ledger.pauses)
