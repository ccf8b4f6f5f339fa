"""Views: what a running sweep shows of its trials. Nothing that it does depends on one."""

import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from mugdist.errors import explain_os_error
from mugdist.storage import replace_file
from mugdist.sweep.folder import SETTLED, TrialRecord
from mugdist.sweep.ledger import Ledger

EXPERIMENT = "tune"  # the folder that Tune's own classes open
SNAPSHOT = "experiment_state-mugdist.json"  # the file in it that lists the trials

# The wait between two refreshes grows with their cost, so that a large sweep loses little to them.
_FEWEST_SECONDS, _MOST_SECONDS = 2, 60
_SHARE_OF_A_CORE = 0.01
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
