"""The training loop, as one rank runs it."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.errors import DivergedError
from mugdist.kernels.pytorch import TorchBackend
from mugdist.kernels.select import select_backend
from mugdist.model.geometry import find_architecture
from mugdist.model.initial import initial_relations
from mugdist.parallel.relations import VALUES, ReplicatedRelations
from mugdist.parallel.table import ShardedTable
from mugdist.parallel.world import World
from mugdist.stopwatch import Lap, untimed
from mugdist.train.checkpoint import Checkpoint, CheckpointManifest, CheckpointStore
from mugdist.train.feed import Feed
from mugdist.train.schedule import Schedule, Span
from mugdist.train.self_check import find_fault
from mugdist.train.steps import DeviceSteps, ShardedSteps, Steps

_STEPS_PER_ROUND = 32
_log = logging.getLogger(__name__)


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
        self._steps = self._choose_steps()
        self.lap: Lap = untimed
        self._checkpoints = checkpoints
        self._origin = resume.manifest.origin if resume else origin.digest if origin else None
        self.saved_step, self._saved_at = self.step, time.monotonic()

    def train(self, until: int, wants_stop: Callable[[], bool] = lambda: False) -> Iterator[Round]:
        """Collective. Train up to `pause_at(until)`, or until any rank wants to stop."""
        until = self.pause_at(until)
        while self.step < until:
            began = time.monotonic()
            steps = min(self.pause_at(self.step + _STEPS_PER_ROUND), until) - self.step
            spans = list(itertools.islice(self.schedule.spans(self.step), steps))
            with self._threads_left_to_the_backend():
                loss = self._take_steps(spans)
            examples = sum(span.stop - span.start for span in spans)
            is_due = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
            loss, checkpoint, stop = self._sum_over_ranks(float(loss), is_due, wants_stop())
            self.lap("deepspeed")
            if not math.isfinite(loss):
                raise self._diverged("the loss is")
            if checkpoint or self.step == self.schedule.total:
                self.save()
            seconds = time.monotonic() - began
            yield Round(self.step, self.schedule.total, steps, examples, loss, seconds)
            if stop:
                return

    def _take_steps(self, spans: list[Span]) -> float | Tensor:
        """Returns their summed loss."""
        loss: float | Tensor = 0.0
        losses = self._steps.take(list(enumerate(spans, self.step)), self.lap)
        for span, step_loss in zip(spans, losses, strict=True):
            loss += step_loss
            self.step += 1
            self.relations.trained.add(span.graph)
            if self.step == self.pause_at(self.step):
                self.relations.update()
                self.lap("deepspeed")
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
        self._steps.close()
        self.relations.close()
        for feed in self._feeds.values():
            feed.close()

    @contextmanager
    def _threads_left_to_the_backend(self) -> Iterator[None]:
        """Torch's idle threads spin for milliseconds, on the cores that Numba's need."""
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if self.backend.name == "torch" else 1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def _choose_steps(self) -> Steps[Any]:
        if any(self.world.each(lambda: self.backend.name == "triton")):
            self._check_triton()
        kind: type[Steps[Any]] = DeviceSteps if self.backend.name == "triton" else Steps
        kind = ShardedSteps if self.world.size > 1 else kind
        return kind(self.settings, self._feeds, self.table, self.relations, self.backend)

    def _check_triton(self) -> None:
        """Collective. If it is wrong on any rank, PyTorch's back end takes over on all."""
        own = self.backend, self.settings, self._feeds, self.world.device
        if fault := next(filter(None, self.world.each(lambda: find_fault(*own))), None):
            _log.warning("the Triton back end is not used, since %s; using PyTorch's", fault)
            self.backend = TorchBackend(self.architecture)
        for feed in self._feeds.values():
            feed.draws_on_device = not fault

    def _sum_over_ranks(self, *values: float) -> list[float]:
        own = torch.tensor(values, dtype=torch.float64, device=self.world.device)
        return self.world.sum(own).tolist()

    def _diverged(self, subject: str) -> DivergedError:
        return DivergedError(
            f"training diverged: {subject} not finite by step {self.step} of "
            f"{self.schedule.total}; lower lr, bias_lr or relation_lr"
        )


def rehearsal(world: World, dataset: Dataset, settings: Settings, threads: int) -> closing[Trainer]:
    """A training to be timed, which never ends, saves or diverges."""
    # A step costs the same at any rate.
    calm = {"epochs": 10**6, "lr": 1e-3, "bias_lr": 1e-3, "relation_lr": 1e-3}
    settings = settings.replace(calm).model_copy(update={"checkpoint_seconds": math.inf})
    return closing(Trainer(world, dataset, settings, threads, CheckpointStore(Path())))
