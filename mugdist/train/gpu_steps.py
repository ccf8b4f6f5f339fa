"""Steps on GPUs, in which the host only sends the input and replays a CUDA graph."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from mugdist.config.settings import Graph
from mugdist.kernels.interface import Adagrad, Batch
from mugdist.kernels.replay import Replay
from mugdist.parallel.fixed_routes import plan_fixed_routes
from mugdist.stopwatch import Lap, untimed
from mugdist.train.schedule import Span, Work
from mugdist.train.step_input import StepInput
from mugdist.train.steps import Steps

_STEPS_READ_TOGETHER = 16
_SPARE_CAPACITY = 1.04  # a later step that needs more has to be captured anew


class _Captured(NamedTuple):
    inbox: tuple[Tensor, ...]  # the step's input, on the device
    replay: Replay[float | Tensor]


@dataclass
class GpuSteps(Steps):
    """The steps of one GPU that holds the whole table. The host never waits."""

    _captured: dict[Graph, _Captured] = field(default_factory=dict, init=False)

    def take(self, work: Work, lap: Lap = untimed) -> Iterator[float | Tensor]:
        for (_, span), packed in zip(work, self._inputs(work), strict=True):
            lap("read")
            yield self._run(functools.partial(self._step, span, lap), packed, span, lap)

    def close(self) -> None:
        self._captured.clear()  # they refer back to this object, and would keep the table in memory

    def _inputs(self, work: Work) -> Iterator[StepInput]:
        for graph, run in itertools.groupby(work, lambda step: step[1].graph):
            while steps := list(itertools.islice(run, _STEPS_READ_TOGETHER)):
                yield from self.feeds[graph].step_inputs(steps)

    def _run(
        self, step: Callable[..., float | Tensor], inputs: tuple[Tensor, ...], span: Span, lap: Lap
    ) -> float | Tensor:
        """Return `step(*inputs)`, with the inputs on the device, by a replay if possible."""
        graph, device = span.graph, self.table.world.device
        # A CUDA graph has one shape and cannot be timed by phase, so a short or timed batch runs
        # without one. It gets copies too, since the kernels are compiled for their alignment.
        is_full = span.stop - span.start == self.feeds[graph].settings.batch_size
        if not (self.backend.can_replay and is_full and lap is untimed):
            return step(*(each.to(device, non_blocking=True, copy=True) for each in inputs))
        if graph not in self._captured:
            inbox = tuple(torch.empty_like(each, device=device) for each in inputs)
            self._captured[graph] = _Captured(inbox, Replay(functools.partial(step, *inbox)))
        for own, given in zip(self._captured[graph].inbox, inputs, strict=True):
            own.copy_(given, non_blocking=True)
        return self._captured[graph].replay()

    def _step(self, span: Span, lap: Lap, numbers: Tensor, examples: Tensor) -> float | Tensor:
        sent = StepInput(numbers, examples)
        batch, adagrad = self._batch(span, sent), Adagrad(self.table.accumulators, sent.rates)
        return self.backend.step(batch, self.table.values, self.relations, adagrad, lap=lap)

    def _batch(self, span: Span, sent: StepInput) -> Batch:
        feed = self.feeds[span.graph]
        return feed.batches.on_device(sent, feed.share(span))


class _Planned(NamedTuple):
    sent: StepInput  # on the device
    route: Tensor  # one step of `FixedRoutes`


@dataclass
class ShardedGpuSteps(GpuSteps):
    """The steps of several GPUs. Their routes are planned while the round before is running."""

    _capacities: dict[Graph, int] = field(
        default_factory=lambda: defaultdict(lambda: 1), init=False
    )
    _needs: list[tuple[Graph, Tensor]] = field(default_factory=list, init=False)  # not yet checked
    _planned: dict[int, _Planned] = field(default_factory=dict, init=False)  # by step

    def take(self, work: Work, lap: Lap = untimed) -> Iterator[float | Tensor]:
        self.look_ahead(work)
        while self._widen_routes():
            self.look_ahead(work)
        lap("exchange")
        world = self.table.world
        for number, span in work:
            sent, route = self._planned.pop(number)
            n_lent = (world.size - 1) * self._capacities[span.graph]
            world.sent_bytes += 2 * n_lent * self.table.values.stride(0) * 4
            step = functools.partial(self._sharded_step, span, n_lent, lap)
            yield self._run(step, (*sent, route), span, lap)

    def look_ahead(self, work: Work) -> None:
        """Queue the planning of these steps. Those of one graph and size are planned together."""
        table, work = self.table, [step for step in work if step[0] not in self._planned]
        alike: dict[tuple[Graph, int], list[tuple[int, StepInput, Tensor]]] = defaultdict(list)
        for (number, span), packed in zip(work, self._inputs(work), strict=True):
            sent = packed.to(table.world.device)
            step = number, sent, self._batch(span, sent).slots
            alike[span.graph, span.stop - span.start].append(step)
        for (graph, _), steps in alike.items():
            numbers, inputs, ids = zip(*steps, strict=True)
            routes, needed = plan_fixed_routes(
                table.world, len(table.values), torch.stack(ids), self._capacities[graph]
            )
            self._planned.update(zip(numbers, map(_Planned, inputs, routes), strict=True))
            self._needs.append((graph, needed))

    def _widen_routes(self) -> bool:
        """Raise the capacities that were too small, and tell whether any was. The host waits."""
        needs, self._needs = [(graph, int(needed)) for graph, needed in self._needs], []
        if all(needed <= self._capacities[graph] for graph, needed in needs):
            return False
        for graph, needed in needs:
            if needed > self._capacities[graph]:
                self._capacities[graph] = math.ceil(_SPARE_CAPACITY * needed)
        self._planned.clear()
        # All are captured anew. The table may move, and two CUDA graphs may share cuBLAS's
        # workspace, which is freed with either.
        self._captured.clear()
        self.table.reserve((self.table.world.size - 1) * max(self._capacities.values()))
        return True

    def _sharded_step(
        self, span: Span, n_lent: int, lap: Lap, numbers: Tensor, examples: Tensor, route: Tensor
    ) -> float | Tensor:
        sent = StepInput(numbers, examples)
        slots, lent = route.tensor_split([len(route) - n_lent])
        # Drawing the batch again is cheaper than copying its weights and dropout into the graph.
        batch, loans = self._batch(span, sent)._replace(slots=slots), self.table.borrow_evenly(lent)
        lap("exchange")
        adagrad = Adagrad(self.table.accumulators, sent.rates)
        return self.backend.step(batch, self.table.values, self.relations, adagrad, loans, lap)
