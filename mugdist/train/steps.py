"""Steps that the host directs, on a whole table or a sharded one. See `gpu_steps.py` too."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from mugdist.config.settings import Graph
from mugdist.kernels.interface import Adagrad, Backend, Batch, Relations, Rows
from mugdist.parallel.routes import Route, keep_at_home, plan_routes
from mugdist.parallel.table import ShardedTable
from mugdist.stopwatch import Lap, untimed
from mugdist.train.feed import Feed
from mugdist.train.schedule import Span, Work

# This many batches are made in a row, since each step would push the sampler out of the cache.
# Several ranks also exchange their ids together.
STEPS_PER_PLAN = 8


@dataclass
class Steps:
    """The steps of a single rank, which holds the whole table and updates its rows in place."""

    feeds: Mapping[Graph, Feed]
    table: ShardedTable
    relations: Relations
    backend: Backend
    _rates: dict[tuple[float, float], Tensor] = field(default_factory=dict, init=False)

    def take(self, work: Work, lap: Lap = untimed) -> Iterator[float | Tensor]:
        """Take the steps, and yield each one's loss.

        Every rank must call this together. The caller may update the relations after each yield.
        """
        rows = Rows(self.table.values)
        for ahead in _in_groups(work):
            for (_, span), batch in zip(ahead, self._batches(ahead, lap), strict=True):
                yield self.backend.step(batch, rows, self.relations, self._adagrad(span), lap)

    def close(self) -> None:
        pass

    def _batches(self, work: Work, lap: Lap) -> list[Batch]:
        return [self.feeds[span.graph].take(span, step, lap) for step, span in work]

    def _adagrad(self, span: Span) -> Adagrad:
        """Return Adagrad's state with the learning rates for this step.

        The rates take few values, so each pair is sent to the device only once.
        """
        if (rates := self.feeds[span.graph].rates(span)) not in self._rates:
            self._rates[rates] = self.table.values.new_tensor(rates)
        return Adagrad(self.table.accumulators, self._rates[rates])


class _ExchangePlan(NamedTuple):
    spans: list[Span]
    batches: list[Batch]
    await_routes: Callable[[], list[Route]]


class ShardedSteps(Steps):
    """The steps of several ranks. Rows travel to the ranks that use them, and gradients back.

    Rows cannot be sent early without going stale. Ids can, so the ids of the next few steps cross
    the network while the current steps are computed.
    """

    def take(self, work: Work, lap: Lap = untimed) -> Iterator[float | Tensor]:
        plans = (self._plan(ahead, lap) for ahead in _in_groups(work))
        following = next(plans, None)
        while plan := following:
            routes = [keep_at_home(route, self.table.world.rank) for route in plan.await_routes()]
            lap("exchange")
            following = next(plans, None)
            for step in zip(plan.spans, plan.batches, routes, strict=True):
                yield self._step(*step, lap)

    def _plan(self, work: Work, lap: Lap) -> _ExchangePlan:
        taken = self._batches(work, lap)
        await_routes = plan_routes(self.table.world, [batch.slots for batch in taken])
        lap("exchange")
        return _ExchangePlan([span for _, span in work], taken, await_routes)

    def _step(self, span: Span, batch: Batch, route: Route, lap: Lap) -> float | Tensor:
        table, adagrad = self.table, self._adagrad(span)
        batch = batch._replace(slots=route.slots)
        borrowed = table.lend(route)
        lap("exchange")
        rows = Rows(table.values, route.home, borrowed)
        loss = self.backend.step(batch, rows, self.relations, adagrad, lap)
        returned = table.take_back(route, gradient=borrowed)
        lap("exchange")
        for positions, gradient in returned:
            self.backend.update(table.values, positions, gradient, adagrad)
        lap("update")
        return loss


def _in_groups(work: Work) -> Iterator[Work]:
    return (work[start : start + STEPS_PER_PLAN] for start in range(0, len(work), STEPS_PER_PLAN))
