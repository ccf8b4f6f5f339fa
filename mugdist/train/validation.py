"""Validation while training.

`train_and_validate` is the loop of `train` and of a sweep's trials. `Validator` is what `train`
does at each pause: it keeps the history, the curves and the best weights. `Scorer` is what a trial
does there.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Composition, Graph, Settings
from mugdist.data.dataset import Dataset
from mugdist.data.good_turing import GoodTuring
from mugdist.data.sides import Sides
from mugdist.disk.storage import Json, remove_folder, remove_leftovers, staged_folder
from mugdist.errors import MugdistError, StoppedError
from mugdist.evaluate.benchmark import Benchmarks
from mugdist.evaluate.completion import summarise
from mugdist.evaluate.held_out import Task, load_task
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.objectives import Objectives
from mugdist.evaluate.ranking import CandidateTails, Offsets, rank_tails
from mugdist.evaluate.splits import Scores
from mugdist.evaluate.suite import Suite
from mugdist.model.model import Model
from mugdist.model.saved import BEST_IN_RUN, CHECKPOINTS_IN_RUN
from mugdist.parallel.relations import VALUES
from mugdist.train.checkpoint import Checkpoint, CheckpointStore
from mugdist.train.checkpoint_manifest import saved_steps
from mugdist.train.history import History, Validation
from mugdist.train.step import Snapshot
from mugdist.train.trainer import Round, Trainer

_CURVES_IN_RUN = "curves"
_Figures = TypeVar("_Figures")
_log = logging.getLogger(__name__)


def train_and_validate(
    trainer: Trainer,
    due: Iterable[int],
    validate: Callable[[], _Figures],
    wants_stop: Callable[[], bool],
) -> Iterator[Round | _Figures]:
    """Train to the end, and validate at the steps in `due` that are not yet past.

    Yield each round, and what each validation returns. After a stop, save and raise `StoppedError`.
    Every rank must call this together.
    """
    due, total = {step for step in due if step >= trainer.step}, trainer.schedule.total
    for pause in sorted(due | {total}):
        yield from trainer.train(pause, wants_stop)
        trainer.save()  # first, so that a kill during a validation loses no step
        try:
            if trainer.was_stopped and (trainer.step < total or pause in due):
                raise StoppedError
            if pause in due:
                yield validate()
        except StoppedError:  # a resumed run validates first
            message = f"stopped and saved at step {trainer.step:,}; the same command resumes"
            raise StoppedError(message) from None


def _rank_in_training(
    trainer: Trainer, weights: Snapshot, wants_stop: Callable[[], bool], task: Task
) -> NDArray[np.float64]:
    """Return the rank of each true tail. Every rank must call this together.

    Raise `StoppedError` on all ranks as soon as one wants to stop.
    """

    def obey_a_stop() -> None:
        if any(trainer.world.each(wants_stop)):
            raise StoppedError("stopped during a validation")

    table, vocabulary = weights.table, trainer.dataset.vocabulary
    _, rank, ranks = table.sharding
    positions = np.flatnonzero(vocabulary.member[task.graph][rank::ranks])
    first = 2 * vocabulary.first_relation(task.graph, trainer.graphs)
    return rank_tails(
        task,
        trainer.architecture,
        table.layout,
        relations=weights.relations[VALUES][first:],
        lookup=table.lookup,
        candidates=CandidateTails(
            ids=positions * ranks + rank if ranks > 1 else positions,
            rows=table.values,
            sum_over_ranks=trainer.world.sum,
            positions=positions,
        ),
        between_spans=obey_a_stop,
        offsets=_offsets_of(trainer.dataset, task.graph, trainer.settings.good_turing),
    )


def _offsets_of(dataset: Dataset, graph: Graph, weight: float) -> Offsets | None:
    """Return the offsets that the saved model will have, in the dataset's ids."""
    if not weight:
        return None
    entry = dataset.manifest.graphs[graph]
    shape = 2 * len(dataset.vocabulary.relations[graph]), dataset.manifest.words
    sides = Sides.count(map(dataset.read, entry.shards), shape)
    return GoodTuring(sides, entry.words, weight).offsets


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
    """Trains as `validate_every` and `patience` say. Every rank must call `train` together."""

    def __init__(self, trainer: Trainer, run: Path, wants_stop: Callable[[], bool]) -> None:
        self._trainer, self._run, self._wants_stop = trainer, run, wants_stop
        self._settings = settings = trainer.settings
        graphs = validated_graphs(trainer.dataset, settings) if settings.validate_every else []
        sample = settings.validation_sample
        self._tasks = {g: load_task(trainer.dataset, g, "valid", sample) for g in graphs}
        self._history = trainer.world.leader(lambda: History.of(run)) if graphs else History()
        self._loss, self._examples = 0.0, 0  # these are sums since the latest validation

    def train(self) -> Iterator[Round]:
        """Yield each round, up to the last step or until patience runs out."""
        due = [step for step in self._due_steps() if step > self._history.last_step]
        events = train_and_validate(self._trainer, due, self._validate, self._wants_stop)
        while not self._history.is_out_of(self._settings.patience) and (done := next(events, None)):
            if isinstance(done, Round):
                self._loss, self._examples = self._loss + done.loss, self._examples + done.examples
                yield done

    def _due_steps(self) -> list[int]:
        if not self._tasks:
            return []
        total, every = self._trainer.schedule.total, self._settings.validate_every
        epochs = self._settings.of(next(iter(self._tasks))).epochs
        ends = (math.ceil(total * epoch / epochs) for epoch in range(every, epochs, every))
        return [*map(self._trainer.pause_at, ends), total]

    def _validate(self) -> Validation:
        trainer = self._trainer
        rank = partial(_rank_in_training, trainer, trainer.snapshot(), self._wants_stop)
        graphs = {
            graph: summarise(task, rank(task), trainer.saw_other_data)
            for graph, task in self._tasks.items()
        }
        latest = Validation(step=trainer.step, graphs=graphs)
        self._history = History(validations=[*self._history.validations, latest])
        is_best = self._history.best is latest
        _log.info(
            "step %s: validation MRR %.4f%s%s",
            f"{trainer.step:,}",
            latest.mrr,
            " on the sample" if any(each.sampled_from for each in graphs.values()) else "",
            ", the best so far" if is_best else "",
        )
        trainer.world.patient.leader(lambda: self._record(latest, is_best))
        self._loss, self._examples = 0.0, 0
        return latest

    def _record(self, latest: Validation, is_best: bool) -> None:
        """Store the weights before the history names them, and only then drop the earlier best."""
        store = CheckpointStore(self._run / BEST_IN_RUN)
        if is_best and self._settings.patience:
            if store.path(latest.step).exists():  # from an attempt that no history names
                remove_folder(store.path(latest.step))
            remove_leftovers(store.folder)
            source = CheckpointStore(self._run / CHECKPOINTS_IN_RUN).path(latest.step)
            with staged_folder(store.path(latest.step)) as staging:
                Checkpoint.copy(source, staging)
        self._history.write(self._run)
        for step in set(saved_steps(store.folder)) - {self._history.best.step}:
            remove_folder(store.path(step))
        loss = self._loss / self._examples if self._examples else None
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


class Scorer:
    """Scores any trial on one dataset. Every rank must call `score` together.

    Only the rows that a benchmark names ever travel.
    """

    def __init__(self, dataset: Dataset, sets: Benchmarks) -> None:
        self._dataset, self._vocabulary = dataset, dataset.vocabulary
        self._suite = cache(partial(Suite, sets, dataset))  # by the size of its sample
        # Match words in any letter case, since which spelling stands for a word depends on the
        # method.
        self._ids = self._vocabulary.words.spelt_like(self._suite(None).words)

    def score(
        self,
        trainer: Trainer,
        compositions: Sequence[Composition],
        objectives: Objectives,
        keep_test_scores: Callable[[dict[Composition, Scores]], None] | None = None,
        wants_stop: Callable[[], bool] = lambda: False,
    ) -> Json:
        """Score a trial with the code that `evaluate` runs on a saved model, so the two agree.

        Before the last step it measures only validation figures: the cheap ones and the objective.
        """
        weights = trainer.snapshot()
        model = self._model(trainer, weights)
        view = ModelView(
            model=model,
            dataset=self._dataset,
            compositions=[name for name in compositions if name in model.compositions],
            rank_tails=partial(_rank_in_training, trainer, weights, wants_stop),
            interim_objectives=None if trainer.step == trainer.schedule.total else objectives,
            keep_test_scores=keep_test_scores,
        )
        return self._suite(trainer.settings.validation_sample).run(view)

    def _model(self, trainer: Trainer, weights: Snapshot) -> Model:
        """Return a model that has just the words of the benchmarks."""
        ids = self._ids[self._vocabulary.words_of(trainer.graphs)[self._ids]]
        return Model(
            architecture=trainer.architecture,
            words=self._vocabulary.words.take(ids),
            rows=weights.table.lookup(ids).cpu(),
            relation_names=trainer.relation_names,
            relations=weights.relations[VALUES].cpu(),
            hypernym=self._vocabulary.hypernym_relation,
        )
