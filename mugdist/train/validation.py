"""Validation while training: its curves, stopping early and the best weights."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError, StoppedError
from mugdist.evaluate.completion import summarise
from mugdist.evaluate.held_out import load_task
from mugdist.model.saved import BEST_IN_RUN, CHECKPOINTS_IN_RUN
from mugdist.storage import remove_folder, remove_leftovers, staged_folder
from mugdist.train.checkpoint import Checkpoint, CheckpointStore
from mugdist.train.checkpoint_manifest import saved_steps
from mugdist.train.history import History, Validation
from mugdist.train.scoring import rank_in_training
from mugdist.train.trainer import Round, Trainer

_CURVES_IN_RUN = "curves"
_log = logging.getLogger(__name__)


def validated_graphs(dataset: Dataset, settings: Settings) -> list[Graph]:
    """Return the graphs that the method trains and that have validation triples, or raise."""
    trained = dataset.vocabulary.graphs_of(settings.method)
    if graphs := [graph for graph in trained if "valid" in dataset.manifest.graphs[graph].held_out]:
        return graphs
    raise MugdistError(
        f"{dataset.folder}: validate_every needs a knowledge graph that is trained and has "
        "validation triples; prepare it with a valid file or --split"
    )


def best_checkpoint(run: Path) -> Checkpoint:
    best = History.of(run).best
    _log.info("keeping step %s, whose validation MRR is %.4f", f"{best.step:,}", best.mrr)
    return Checkpoint.open(CheckpointStore(run / BEST_IN_RUN).path(best.step))


class Validator:
    """Trains with a pause for each validation. Every rank must call `train` together."""

    def __init__(self, trainer: Trainer, run: Path) -> None:
        self._trainer, self._run, self._settings = trainer, run, trainer.settings
        graphs = validated_graphs(trainer.dataset, self._settings)
        self._tasks = {graph: load_task(trainer.dataset, graph, "valid") for graph in graphs}
        self._epochs = self._settings.of(graphs[0]).epochs
        self._history = trainer.world.leader(lambda: History.of(run))

    @property
    def is_finished(self) -> bool:
        """Tell whether patience has run out, or the last step has been trained and validated."""
        reached = min(self._trainer.step, self._history.last_step)
        is_early = self._history.is_out_of(self._settings.patience)
        return is_early or reached == self._trainer.schedule.total

    def train(self, wants_stop: Callable[[], bool]) -> Iterator[Round]:
        trainer, loss, examples = self._trainer, 0.0, 0
        while not self.is_finished:
            for done in trainer.train(self._next_pause(), wants_stop):
                loss, examples = loss + done.loss, examples + done.examples
                yield done
            if trainer.was_stopped:
                return
            if trainer.step > self._history.last_step:
                try:
                    self._validate(loss / examples if examples else None, wants_stop)
                except StoppedError:  # the caller saves, and a resumed run validates first
                    return
                loss, examples = 0.0, 0

    def _next_pause(self) -> int:
        """Return the first step from the present one on that is due and not yet validated."""
        trainer, total = self._trainer, self._trainer.schedule.total
        epochs = range(self._settings.validate_every, self._epochs, self._settings.validate_every)
        due = (trainer.pause_at(math.ceil(total * epoch / self._epochs)) for epoch in epochs)
        earliest = max(trainer.step, self._history.last_step + 1)
        return next((step for step in due if step >= earliest), total)

    def _validate(self, loss: float | None, wants_stop: Callable[[], bool]) -> None:
        trainer, weights = self._trainer, self._trainer.snapshot()
        graphs = {
            graph: summarise(task, rank_in_training(trainer, weights, wants_stop, task))
            for graph, task in self._tasks.items()
        }
        latest = Validation(step=trainer.step, graphs=graphs)
        self._history = History(validations=[*self._history.validations, latest])
        is_best = self._history.best is latest
        _log.info(
            "step %s: validation MRR %.4f%s",
            f"{trainer.step:,}",
            latest.mrr,
            ", the best so far" if is_best else "",
        )
        if keeps_weights := is_best and self._settings.patience > 0:
            trainer.save()
        with trainer.world.waiting_for_files():
            trainer.world.leader(lambda: self._record(latest, loss, keeps_weights))

    def _record(self, latest: Validation, loss: float | None, keeps_weights: bool) -> None:
        """Store the weights before the history names them, and only then drop the earlier best."""
        store = CheckpointStore(self._run / BEST_IN_RUN)
        if keeps_weights:
            if store.path(latest.step).exists():  # from an attempt that no history names
                remove_folder(store.path(latest.step))
            remove_leftovers(store.folder)
            source = CheckpointStore(self._run / CHECKPOINTS_IN_RUN).path(latest.step)
            with staged_folder(store.path(latest.step)) as staging:
                Checkpoint.copy(source, staging)
        self._history.write(self._run)
        for step in set(saved_steps(store.folder)) - {self._history.best.step}:
            remove_folder(store.path(step))
        try:
            _write_curves(self._run / _CURVES_IN_RUN, latest, loss)
        except OSError as error:
            _log.warning("%s lacks this validation: %s", self._run / _CURVES_IN_RUN, error)


def _write_curves(folder: Path, latest: Validation, loss: float | None) -> None:
    # Unlike `SummaryWriter`, these need no thread, and no queue in /dev/shm.
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    points = {} if loss is None else {"loss": loss}
    for graph, figures in latest.graphs.items():
        for name in ("mrr", "hits_at_1", "hits_at_3", "hits_at_10"):
            points[f"{graph}/validation_{name}"] = getattr(figures, name)
    folder.mkdir(exist_ok=True)
    with closing(EventsWriter(str(folder.absolute() / "events"), f".{latest.step:09d}")) as writer:
        for tag, value in points.items():
            writer.write_event(
                Event(wall_time=time.time(), step=latest.step, summary=scalar(tag, value))
            )
