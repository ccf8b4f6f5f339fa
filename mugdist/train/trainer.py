"""The training loop, as one rank runs it: rounds of steps, checkpoints and stopping."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import torch

from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.data.subsample import examples_per_epoch
from mugdist.disk.storage import refresh
from mugdist.errors import DivergedError
from mugdist.kernels.stopwatch import PhaseTimer, untimed
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.manifest import find_stored, plugins_used
from mugdist.numerics import jit
from mugdist.parallel.relations import VALUES
from mugdist.parallel.sizes import return_freed_memory
from mugdist.parallel.world import World
from mugdist.train.backends import choose_backend
from mugdist.train.checkpoint import Checkpoint, CheckpointStore
from mugdist.train.checkpoint_manifest import CheckpointManifest
from mugdist.train.feed import Feed
from mugdist.train.origin import Start, WarmStart, saw_other_data
from mugdist.train.schedule import Schedule, Work
from mugdist.train.step import DenseLearner, RowLearner, Snapshot, TrainingContext

_STEPS_PER_ROUND = 32


class Round(NamedTuple):
    """A few steps, after which the ranks agree on the loss, checkpoints and stopping."""

    step: int
    total_steps: int
    steps: int  # this field and those below count only this round
    examples: int
    loss: float  # summed
    seconds: float


class Trainer:
    def __init__(
        self,
        world: World,
        dataset: Dataset,
        settings: Settings,
        threads: int,
        checkpoints: CheckpointStore | None,
        resume: Checkpoint | None = None,
        origin: Start | None = None,
    ) -> None:
        """Set up a training, which continues from `resume` if that is given.

        Otherwise it starts at step 0, from the weights and optimiser state of `origin` if there is
        one. Without `checkpoints`, nothing is saved.
        """
        return_freed_memory(dataset.manifest.words)
        self.world = world
        self.dataset = dataset
        self.settings = settings
        self.architecture = ARCHITECTURES.find(settings.architecture)
        self.graphs = dataset.vocabulary.graphs_of(settings.method)
        self.relation_names = dataset.vocabulary.relations_of(self.graphs)
        self.schedule = Schedule(settings, examples_per_epoch(dataset, settings))
        torch.set_num_threads(threads)
        jit.set_threads(threads)
        if (start := resume or origin) and isinstance(start, Checkpoint | WarmStart):
            refresh(start.folder)  # another node found it, so this one's view may be stale
            find_stored(settings.architecture, start.manifest.plugins, start.folder)
        if resume:
            resume.require_dataset(dataset.manifest.fingerprint, dataset.folder)
        self.step = resume.manifest.step if resume else 0
        total = self.schedule.total
        left = {g: round((1 - self.step / total) * self.schedule.steps_of(g)) for g in self.graphs}
        self.backend, self.fallback, on_device, self._torch_threads = choose_backend(
            world, settings, left, threads
        )
        self._feeds = {g: Feed(dataset, g, settings, world, on_device) for g in self.graphs}
        context = TrainingContext(
            world, dataset.vocabulary, settings, self._feeds, self.backend, on_device, start
        )
        self._learner: RowLearner | DenseLearner
        if settings.table == "zero":
            self._learner = DenseLearner(context)
        else:
            self._learner = learner = RowLearner(context, self.step, total)
            self.table, self.relations = learner.table, learner.relations  # the live weights
        self.end_phase: PhaseTimer = untimed
        self._checkpoints = checkpoints
        self._origin = resume.manifest.origin if resume else origin.digest if origin else None
        self.saw_other_data = saw_other_data(resume or origin, dataset)
        self.saved_step, self._saved_at = self.step, time.monotonic()
        self.was_stopped = False  # whether the ranks agreed to stop in the latest round

    def train(self, until: int, wants_stop: Callable[[], bool] = lambda: False) -> Iterator[Round]:
        """Train up to `pause_at(until)`, or until any rank wants to stop, and yield each round.

        Every rank must call this together.
        """
        until = self.pause_at(until)
        work = self._next_round(until)
        while work:
            began = time.monotonic()
            with self._threads_left_to_the_backend():
                loss = self._learner.train(work, self.end_phase)
            steps, examples = len(work), sum(span.stop - span.start for _, span in work)
            self.step += steps
            self._learner.look_ahead(work := self._next_round(until))
            is_due = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
            loss, checkpoint, stop = self._sum_over_ranks(float(loss), is_due, wants_stop())
            self.end_phase("deepspeed")
            self.was_stopped = bool(stop)
            if not math.isfinite(loss):
                raise self._diverged("the loss is")
            if checkpoint or self.step == self.schedule.total:
                self.save()
            seconds = time.monotonic() - began
            yield Round(self.step, self.schedule.total, steps, examples, loss, seconds)
            if stop:
                return

    def snapshot(self) -> Snapshot:
        """Return the weights for scoring. Every rank must call this together."""
        return self._learner.snapshot(with_optimiser=False)

    def pause_at(self, step: int) -> int:
        """Return the first step from `step` on at which no update of the relations is pending."""
        return min(step + -step % self._learner.period, self.schedule.total)

    def save(self) -> None:
        """Save a checkpoint, unless this step has one. Every rank must call this together."""
        if self.step == self.saved_step:
            return
        table, relations = self._learner.snapshot(with_optimiser=True)
        is_finite = table.is_finite() and bool(relations[VALUES].isfinite().all())
        if self._sum_over_ranks(not is_finite)[0]:
            raise self._diverged("some weights are")
        manifest = CheckpointManifest(
            settings=self.settings,
            dataset_fingerprint=self.dataset.manifest.fingerprint,
            kg_fingerprint=self.dataset.manifest.kg_fingerprint,
            step=self.step,
            words=table.sharding.n_rows,
            ranks=self.world.size,
            origin=self._origin,
            saw_other_data=self.saw_other_data,
            total_steps=self.schedule.total,
            fallback=self.fallback,
            plugins=plugins_used(self.settings, self.graphs),
        )
        if self._checkpoints:
            self._checkpoints.save(manifest, table, relations)
        self.saved_step, self._saved_at = self.step, time.monotonic()

    def close(self) -> None:
        self._learner.close()
        for feed in self._feeds.values():
            feed.close()

    def _next_round(self, until: int) -> Work:
        steps = range(self.step, min(self.pause_at(self.step + _STEPS_PER_ROUND), until))
        return list(zip(steps, self.schedule.spans(self.step), strict=False))

    @contextmanager
    def _threads_left_to_the_backend(self) -> Iterator[None]:
        """Limit torch's threads inside the block, which takes a round's steps."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self._torch_threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def _sum_over_ranks(self, *values: float) -> list[float]:
        own = torch.tensor(values, dtype=torch.float64, device=self.world.device)
        return self.world.sum(own).tolist()

    def _diverged(self, subject: str) -> DivergedError:
        rates = "lr" if self.settings.table == "zero" else "lr, bias_lr or relation_lr"
        return DivergedError(
            f"training diverged: {subject} not finite by step {self.step} of "
            f"{self.schedule.total}; lower {rates}"
        )


def timing_trainer(
    world: World, dataset: Dataset, settings: Settings, threads: int
) -> closing[Trainer]:
    """Return a trainer for timing, which never ends, saves or diverges."""
    # A step costs the same at any learning rate, so use rates that are too low to diverge.
    calm = {"epochs": 10**6, "lr": 1e-3}
    calm |= {f"graphs.{graph}.{key}": calm[key] for graph in settings.graphs for key in calm}
    calm |= {"bias_lr": 1e-3, "relation_lr": 1e-3} if settings.table == "sharded" else {}
    settings = settings.replace(calm).model_copy(update={"checkpoint_seconds": math.inf})
    return closing(Trainer(world, dataset, settings, threads, None))
