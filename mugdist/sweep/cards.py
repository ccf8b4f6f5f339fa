"""Showing trials among the dashboard's actors, in a log and as metrics.

An actor's name and repr are fixed when it starts, and the actors that train are reused. So each
running trial has a card: an idle actor that is replaced as the trial advances.
"""

import time
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.util.metrics import Gauge

from mugdist.config.space import describe_point
from mugdist.sweep.comparison import describe_figures, objective_of
from mugdist.sweep.folder import TrialRecord
from mugdist.sweep.ledger import Ledger
from mugdist.sweep.views import View

# A trial gets at most this many cards for its progress, since each costs half a second of a core.
_CARDS_BY_PROGRESS = 20
_SECONDS_BETWEEN_CARDS = 5


class _Shown(NamedTuple):
    actor: Any
    stage: tuple[int, int]
    since: float


class TrialCards(View):
    def __init__(self, ledger: Ledger, ray_logs: Path) -> None:
        class TrialCard:  # local, so that its process need not import this package
            def __init__(self, text: str) -> None:
                self._text = text

            def __repr__(self) -> str:
                return self._text

        super().__init__(ledger)
        TrialCard.__qualname__ = TrialCard.__name__
        self._card: Any = ray.remote(num_cpus=0)(TrialCard)
        self._log = ray_logs / "trials.log"
        self._shown: dict[str, _Shown] = {}
        self._logged: dict[str, datetime] = {trial.name: trial.updated for trial in ledger.trials}
        self._progress = Gauge("mugdist_progress", "Share of a trial's steps", ("trial",))
        self._loss = Gauge("mugdist_loss", "Per example", ("trial",))
        self._objective = Gauge("mugdist_objective", "What the trial is chosen on", ("trial",))
        self._accuracy = Gauge("mugdist_accuracy", "PLANE validation", ("trial", "configuration"))

    def refresh(self) -> None:
        for trial in self._ledger.trials:
            self._renew_card(trial)
            if self._logged.get(trial.name) != trial.updated:
                self._logged[trial.name] = trial.updated
                self._measure(trial)
                self._write_line(trial)

    def close(self) -> None:
        """Do nothing, since all of this ends with Ray, which may be gone already."""

    def _renew_card(self, trial: TrialRecord) -> None:
        now, is_running = time.monotonic(), trial.state == "running"
        stage = int(trial.progress * _CARDS_BY_PROGRESS), len(trial.evaluations)
        if old := self._shown.get(trial.name):
            if is_running and (old.stage == stage or now - old.since < _SECONDS_BETWEEN_CARDS):
                return
            ray.kill(self._shown.pop(trial.name).actor)
        if is_running:
            parts = [describe_point(trial.point), *describe_figures(self._folder, trial, True)]
            # With non-breaking spaces, the dashboard's narrow column puts one score on each line.
            text = " ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)
            # Each card has its own namespace, since the old card may still hold the same name.
            names = {"name": f"{trial.name} {trial.progress:.0%}", "namespace": f"card-{now}"}
            self._shown[trial.name] = _Shown(self._card.options(**names).remote(text), stage, now)

    def _write_line(self, trial: TrialRecord) -> None:
        progress = f"{trial.progress:.0%}" if trial.state == "running" else trial.state
        parts = [trial.updated.strftime("%H:%M:%S"), trial.name, progress, f"step {trial.step:,}"]
        parts += [describe_point(trial.point), *describe_figures(self._folder, trial)]
        with self._log.open("a") as log:
            print(*parts, sep="  ", file=log)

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
