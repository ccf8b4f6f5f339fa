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
        except OSError as error:
            if not self._has_warned:
                _log.warning("a view of the trials lags behind: %s", explain_os_error(error))
            self._has_warned = True


class Written:
    """Which records a folder of logs already shows. The list is stored in that folder."""

    def __init__(self, sweep: Path, name: str) -> None:
        self._path = sweep / name / "written.json"
        self._is_experiment = name == EXPERIMENT
        try:
            self._updated: dict[str, str] = dict(json.loads(self._path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self._updated = {}

    def lacking(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Return the trials to write. A tracker gets each trial once, when it has settled."""
        if self._is_experiment:
            return [t for t in trials if self._updated.get(t.name) != t.updated.isoformat()]
        return [t for t in trials if t.state in SETTLED and t.name not in self._updated]

    def add(self, trials: Iterable[TrialRecord]) -> None:
        updated = self._updated | {trial.name: trial.updated.isoformat() for trial in trials}
        replace_file(self._path, json.dumps(updated, indent=1).encode())
        self._updated = updated


def are_behind(ledger: Ledger) -> bool:
    """Tell whether Tune's folder or a tracker's lacks something. This does not import Ray."""
    names = (EXPERIMENT, *ledger.folder.definition.trackers)
    return any(Written(ledger.folder.path, name).lacking(ledger.trials) for name in names)
