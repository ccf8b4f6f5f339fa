"""Preparing batches ahead of their steps, with the routes of the rows that they need.

`HostLoader` serves any back end. `DeviceLoader` serves the Triton kernels, whose steps are so short
that the host has time only to send their input and to replay a CUDA graph.

Every rank must call each method together. A round is one `start`, and then one `run` for each step.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from mugdist.config.settings import Graph
from mugdist.kernels.interface import Batch
from mugdist.kernels.replay import Replay
from mugdist.kernels.stopwatch import PhaseTimer, untimed
from mugdist.parallel.routes import FixedRoute, Route, plan_fixed_routes
from mugdist.parallel.table import ShardedTable
from mugdist.train.batches import StepInput
from mugdist.train.feed import Feed
from mugdist.train.schedule import Span, Work

Loss = float | Tensor  # a tensor stays on its GPU, so that the host need not wait for it

# This many batches are drawn in a row, since each step would push the sampler out of the cache.
# Several ranks also exchange their ids together.
_STEPS_DRAWN_TOGETHER = 8
_STEPS_READ_TOGETHER = 16  # for a GPU
_SPARE_CAPACITY = 1.04  # a later step that needs more has to be captured anew


class LoadedBatch(NamedTuple):
    batch: Batch  # its slots are word ids
    route: Route | FixedRoute | None  # None on one rank, and under `sampler=all`
    rates: Tensor  # float32[2] on the device: lr and bias_lr


class HostLoader:
    """A loader that draws the negatives and plans the routes on the host."""

    def __init__(self, feeds: Mapping[Graph, Feed], table: ShardedTable) -> None:
        self._feeds, self._table = feeds, table
        self._batches: Iterator[LoadedBatch] = iter(())
        self._rates: dict[tuple[float, float], Tensor] = {}  # they take few values

    def start(self, work: Work, end_phase: PhaseTimer) -> None:
        self._batches = self._load(work, end_phase)

    def run(self, step: Callable[[], Loss], span: Span, end_phase: PhaseTimer) -> Loss:
        return step()

    def next_batch(self, span: Span) -> LoadedBatch:
        return next(self._batches)

    def look_ahead(self, work: Work) -> None:
        """Do nothing, since the host is never ahead of its own steps."""

    def close(self) -> None:
        self._batches = iter(())  # it refers back to this object, and would keep the table alive

    def _load(self, work: Work, end_phase: PhaseTimer) -> Iterator[LoadedBatch]:
        size = _STEPS_DRAWN_TOGETHER
        groups = (self._draw(work[i : i + size], end_phase) for i in range(0, len(work), size))
        if self._table.world.size == 1:
            yield from itertools.chain.from_iterable(groups)
            return
        # Rows cannot be sent early without going stale. Ids can, so those of the next group cross
        # the network while this one trains.
        pending = (self._send_ids(group, end_phase) for group in groups)
        following = next(pending, None)
        while following:
            routed = following()
            end_phase("exchange")
            following = next(pending, None)
            yield from routed

    def _draw(self, work: Work, end_phase: PhaseTimer) -> list[LoadedBatch]:
        group = []
        for number, span in work:
            feed = self._feeds[span.graph]
            if (rates := feed.rates(span)) not in self._rates:
                self._rates[rates] = self._table.values.new_tensor(rates)
            group.append(LoadedBatch(feed.take(span, number, end_phase), None, self._rates[rates]))
        return group

    def _send_ids(
        self, group: list[LoadedBatch], end_phase: PhaseTimer
    ) -> Callable[[], list[LoadedBatch]]:
        """Start to plan the group's routes. Return a function that waits, and adds them to it."""
        sampled = [i for i, each in enumerate(group) if each.batch.settings.sampler != "all"]
        if not sampled:
            return lambda: group
        await_routes = self._table.plan([group[i].batch.slots for i in sampled])
        end_phase("exchange")

        def with_routes() -> list[LoadedBatch]:
            for i, route in zip(sampled, await_routes(), strict=True):
                group[i] = group[i]._replace(route=route)
            return group

        return with_routes


# The tensors that a GPU's step reads: those of `StepInput`, and then any step of `FixedRoutes`.
_Inputs = tuple[Tensor, ...]


class DeviceLoader:
    """A loader whose batches are drawn on the GPU, inside the step. The host never waits for one.

    On several GPUs, a round's routes are planned while the round before is running.
    """

    def __init__(self, feeds: Mapping[Graph, Feed], table: ShardedTable, can_replay: bool) -> None:
        self._feeds, self._table, self._world = feeds, table, table.world
        self._can_replay = can_replay
        self._queue: Iterator[_Inputs] = iter(())
        self._current: _Inputs = ()  # those of the running step, on the device
        self._captured: dict[Graph, tuple[_Inputs, Replay[Loss]]] = {}
        self._planned: dict[int, _Inputs] = {}  # by step
        # How many rows a rank asks of each other rank, and what the latest plans found it needs.
        self._capacities = dict.fromkeys(feeds, 1)
        self._needs: list[tuple[Graph, Tensor]] = []

    def start(self, work: Work, end_phase: PhaseTimer) -> None:
        if self._world.size == 1:
            self._queue = self._read(work)
            return
        self.look_ahead(work)
        while self._widen_routes():
            self.look_ahead(work)
        end_phase("exchange")
        self._queue = iter([self._planned.pop(number) for number, _ in work])

    def run(self, step: Callable[[], Loss], span: Span, end_phase: PhaseTimer) -> Loss:
        """Send the next input to the device, and take `step`, by a replay if possible.

        A replay repeats the kernels of the first `step` that was given for this graph.
        """
        graph, own, device = span.graph, self._feeds[span.graph].settings, self._world.device
        inputs, is_sampled = next(self._queue), own.sampler != "all"
        end_phase("read")
        if self._world.size > 1 and is_sampled:
            self._world.sent_bytes += 2 * self._lent_rows(graph) * self._table.values.stride(0) * 4
        # A CUDA graph has one shape and cannot be timed by phase, so a short or timed batch runs
        # without one. It gets copies too, since the kernels are compiled for their alignment.
        is_full = span.stop - span.start == own.batch_size
        if not (self._can_replay and is_sampled and is_full and end_phase is untimed):
            self._current = tuple(each.to(device, non_blocking=True, copy=True) for each in inputs)
            return step()
        if graph not in self._captured:
            buffers = tuple(torch.empty_like(each, device=device) for each in inputs)
            self._captured[graph] = buffers, Replay(step)
        self._current, replay = self._captured[graph]
        for buffer, given in zip(self._current, inputs, strict=True):
            buffer.copy_(given, non_blocking=True)
        return replay()

    def next_batch(self, span: Span) -> LoadedBatch:
        """Draw the batch of the step that `run` is taking."""
        numbers, examples, *planned = self._current
        sent, route = StepInput(numbers, examples), None
        if planned:
            route = FixedRoute(*planned[0].tensor_split([-self._lent_rows(span.graph)]))
        return LoadedBatch(self._feeds[span.graph].on_device(sent, span), route, sent.rates)

    def look_ahead(self, work: Work) -> None:
        """Queue the planning of these steps. Those of one graph and size are planned together."""
        if self._world.size == 1:
            return
        work = [step for step in work if step[0] not in self._planned]
        ids: dict[tuple[Graph, int], dict[int, Tensor]] = defaultdict(dict)
        for (number, span), packed in zip(work, self._read(work), strict=True):
            feed, sent = self._feeds[span.graph], packed.to(self._world.device)
            self._planned[number] = sent
            if feed.settings.sampler != "all":
                # The step draws this batch again, which is cheaper than copying it into the graph.
                ids[span.graph, span.stop - span.start][number] = feed.on_device(sent, span).slots
        for (graph, _), by_step in ids.items():
            slots, n_own = torch.stack([*by_step.values()]), len(self._table.values)
            routes, needed = plan_fixed_routes(self._world, n_own, slots, self._capacities[graph])
            for number, route in zip(by_step, routes, strict=True):
                self._planned[number] += (route,)
            self._needs.append((graph, needed))

    def close(self) -> None:
        # These refer back to this object, and would keep the table alive.
        self._captured, self._queue = {}, iter(())

    def _read(self, work: Work) -> Iterator[StepInput]:
        for graph, run in itertools.groupby(work, lambda step: step[1].graph):
            while steps := list(itertools.islice(run, _STEPS_READ_TOGETHER)):
                yield from self._feeds[graph].step_inputs(steps)

    def _lent_rows(self, graph: Graph) -> int:
        return (self._world.size - 1) * self._capacities[graph]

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
        self._table.reserve(max(map(self._lent_rows, self._feeds)))
        return True
