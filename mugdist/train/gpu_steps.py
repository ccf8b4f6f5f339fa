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
from mugdist.kernels.interface import Adagrad, Batch, Rows
from mugdist.kernels.replay import Replay
from mugdist.parallel.fixed_routes import FixedRoute, Wanted, capacities_needed, plan_fixed_routes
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
    _tuned: set[Graph] = field(default_factory=set, init=False)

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
        # without one.
        if not (self.backend.can_replay and self._is_full(span) and lap is untimed):
            return step(*(each.to(device, non_blocking=True) for each in inputs))
        if graph not in self._captured:
            inbox = tuple(torch.empty_like(each, device=device) for each in inputs)
            self._captured[graph] = _Captured(inbox, Replay(functools.partial(step, *inbox)))
        for own, given in zip(self._captured[graph].inbox, inputs, strict=True):
            own.copy_(given, non_blocking=True)
        return self._captured[graph].replay()

    def _step(self, span: Span, lap: Lap, numbers: Tensor, examples: Tensor) -> float | Tensor:
        sent = StepInput(numbers, examples)
        batch = self.feeds[span.graph].batches.on_device(sent)
        return self._descend(span, batch, Rows(self.table.values), sent.rates, lap)

    def _descend(
        self, span: Span, batch: Batch, rows: Rows, rates: Tensor, lap: Lap
    ) -> float | Tensor:
        relations, adagrad = self.relations, Adagrad(self.table.accumulators, rates)
        if span.graph not in self._tuned and self._is_full(span):
            self._tuned.add(span.graph)
            self.backend.tune(batch, rows, relations, adagrad)
        return self.backend.step(batch, rows, relations, adagrad, lap)

    def _is_full(self, span: Span) -> bool:
        return span.stop - span.start == self.feeds[span.graph].settings.batch_size


@dataclass
class ShardedGpuSteps(GpuSteps):
    """The steps of several GPUs. The host waits once in each `take`, to plan the routes."""

    _capacities: dict[Graph, int] = field(default_factory=lambda: defaultdict(int), init=False)

    def take(self, work: Work, lap: Lap = untimed) -> Iterator[float | Tensor]:
        world = self.table.world
        inputs = [packed.to(world.device) for packed in self._inputs(work)]
        lap("read")
        spans = [span for _, span in work]
        routes = self._plan(spans, inputs, lap)
        for span, sent, route in zip(spans, inputs, routes, strict=True):
            rows = world.size * self._capacities[span.graph]
            world.count_even_exchange(2 * rows * self.table.layout.width * 4)
            step = functools.partial(self._sharded_step, span, rows, lap)
            yield self._run(step, (*sent, route), span, lap)

    def _plan(self, spans: list[Span], inputs: list[StepInput], lap: Lap) -> list[Tensor]:
        """Return each step's packed route. Steps of one graph and size are planned together."""
        world, alike = self.table.world, defaultdict(list)
        for number, span in enumerate(spans):
            alike[span.graph, span.stop - span.start].append(number)
        wanted = [
            Wanted.of(
                torch.stack([self._batch(spans[n], inputs[n]).slots for n in own]), world.size
            )
            for own in alike.values()
        ]
        lap("sample")
        for (graph, _), needed in zip(alike, capacities_needed(world, wanted), strict=True):
            if needed > self._capacities[graph]:
                self._capacities[graph] = math.ceil(_SPARE_CAPACITY * needed)
                self._captured.pop(graph, None)
        routes: dict[int, Tensor] = {}
        for ((graph, _), own), each in zip(alike.items(), wanted, strict=True):
            planned = plan_fixed_routes(world, each, self._capacities[graph])
            routes.update(zip(own, planned, strict=True))
        lap("exchange")
        return [routes[number] for number in range(len(spans))]

    def _batch(self, span: Span, sent: StepInput) -> Batch:
        feed = self.feeds[span.graph]
        return feed.batches.on_device(sent, feed.share(span).start)

    def _sharded_step(
        self, span: Span, n_rows: int, lap: Lap, numbers: Tensor, examples: Tensor, packed: Tensor
    ) -> float | Tensor:
        table, world = self.table.values, self.table.world
        sent, route = StepInput(numbers, examples), FixedRoute.unpack(packed, n_rows)
        # Drawing the batch again is cheaper than copying its weights and dropout into the graph.
        batch = self._batch(span, sent)._replace(slots=route.slots)
        borrowed = world.exchange_evenly(table.index_select(0, route.lent))
        lap("exchange")
        rows = Rows(table, positions=route.lent[:0], borrowed=borrowed)  # no row is used in place
        loss = self._descend(span, batch, rows, sent.rates, lap)
        returned = world.exchange_evenly(borrowed)  # which now holds its gradient
        lap("exchange")
        summed = torch.zeros_like(returned).index_add_(0, route.targets, returned)
        adagrad = Adagrad(self.table.accumulators, sent.rates)
        self.backend.update(table, route.updated, summed, adagrad)
        lap("update")
        return loss
