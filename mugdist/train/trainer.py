"""The training loop, as one rank runs it."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.errors import DivergedError
from mugdist.kernels.select import select_backend
from mugdist.model.geometry import find_architecture
from mugdist.model.initial import initial_relations
from mugdist.parallel.relations import VALUES, ReplicatedRelations
from mugdist.parallel.table import ShardedTable
from mugdist.parallel.world import World
from mugdist.train.checkpoint import Checkpoint, CheckpointManifest, CheckpointStore
from mugdist.train.feed import Feed
from mugdist.train.schedule import Schedule, Span

_STEPS_PER_ROUND = 32


class Round(NamedTuple):
    """A few steps, after which the ranks agree on the loss, checkpoints and stopping."""

    step: int
    total_steps: int
    steps: int  # this and the rest are of the round alone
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
        checkpoints: CheckpointStore,
        resume: Checkpoint | None = None,
        origin: Checkpoint | None = None,
    ) -> None:
        """With nothing to resume, a new schedule starts from `origin`'s weights and moments."""
        self.world = world
        self.dataset = dataset
        self.settings = settings
        self.architecture = find_architecture(settings.architecture)
        self.relation_names = dataset.vocabulary.relations_of(settings.graphs)
        self.schedule = Schedule(settings, dataset.examples)
        torch.set_num_threads(threads)
        self.backend = select_backend(settings, world.device, threads)
        self.table = ShardedTable(world, len(dataset.vocabulary), settings.dim)
        counts = {graph: 2 * len(dataset.vocabulary.relations[graph]) for graph in settings.graphs}
        if resume:
            resume.restore(self.table)
            self.step, state = resume.manifest.step, resume.relation_state()
        elif origin:
            origin.restore(self.table)
            self.step, state = 0, origin.relation_state()
        else:
            self.table.initialise(settings.seed)
            count = sum(counts.values())
            values = initial_relations(settings.seed, self.architecture, count, settings.dim)
            self.step, state = 0, {VALUES: values}
        self.relations = ReplicatedRelations(
            world, settings, counts, state, self.step, self.schedule.total
        )
        self._feeds = {graph: Feed(dataset, graph, settings, world) for graph in settings.graphs}
        self._checkpoints = checkpoints
        self._origin = resume.manifest.origin if resume else origin.digest if origin else None
        self.saved_step, self._saved_at = self.step, time.monotonic()

    def train(self, until: int, wants_stop: Callable[[], bool] = lambda: False) -> Iterator[Round]:
        """Collective. Train up to `pause_at(until)`, or until any rank wants to stop."""
        until = self.pause_at(until)
        while self.step < until:
            began, examples = time.monotonic(), 0
            loss: float | Tensor = 0.0
            steps = min(self.pause_at(self.step + _STEPS_PER_ROUND), until) - self.step
            for span in itertools.islice(self.schedule.spans(self.step), steps):
                loss += self._train_step(span)
                examples += span.stop - span.start
            is_due = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
            loss, checkpoint, stop = self._sum_over_ranks(float(loss), is_due, wants_stop())
            if not math.isfinite(loss):
                raise self._diverged("the loss is")
            if checkpoint or self.step == self.schedule.total:
                self.save()
            seconds = time.monotonic() - began
            yield Round(self.step, self.schedule.total, steps, examples, loss, seconds)
            if stop:
                return

    def _train_step(self, span: Span) -> float | Tensor:
        feed, table, relations = self._feeds[span.graph], self.table, self.relations
        words, relation_ids = feed.take(span, self.step)
        fetched = table.fetch(words)
        batch = feed.batch(fetched.slots, relation_ids)
        loss, gradient = self.backend.gradients(
            batch, fetched.rows, relations.values, relations.gradient
        )
        relations.trained.add(span.graph)
        rows, gradient = table.return_gradient(fetched, gradient)
        lr = self.settings.of(span.graph).lr
        self.backend.update(rows, table.accumulators, gradient, lr, self.settings.bias_lr)
        self.step += 1
        if self.step == self.pause_at(self.step):
            relations.update()
        return loss

    def pause_at(self, step: int) -> int:
        """The first step from `step` on that updates the relations, and so leaves none pending."""
        return min(step + -step % self.settings.relation_every, self.schedule.total)

    def save(self) -> None:
        """Collective."""
        if self.step == self.saved_step:
            return
        is_finite = self.table.is_finite() and bool(self.relations.values.isfinite().all())
        if self._sum_over_ranks(not is_finite)[0]:
            raise self._diverged("some weights are")
        manifest = CheckpointManifest(
            settings=self.settings,
            dataset_fingerprint=self.dataset.manifest.fingerprint,
            kg_fingerprint=self.dataset.manifest.kg_fingerprint,
            step=self.step,
            words=self.table.sharding.n_rows,
            ranks=self.world.size,
            origin=self._origin,
        )
        self._checkpoints.save(manifest, self.table, self.relations.state())
        self.saved_step, self._saved_at = self.step, time.monotonic()

    def close(self) -> None:
        self.relations.close()
        for feed in self._feeds.values():
            feed.close()

    def _sum_over_ranks(self, *values: float) -> list[float]:
        own = torch.tensor(values, dtype=torch.float64, device=self.world.device)
        return self.world.sum(own).tolist()

    def _diverged(self, subject: str) -> DivergedError:
        return DivergedError(
            f"training diverged: {subject} not finite by step {self.step} of "
            f"{self.schedule.total}; lower lr, bias_lr or relation_lr"
        )
