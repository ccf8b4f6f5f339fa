"""Steps that the host directs, on a whole table or a sharded one. See `gpu_steps.py` too."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from mugdist.config.settings import Graph
from mugdist.kernels.interface import Adagrad, Backend, Batch, Relations
from mugdist.parallel.routes import Route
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
        for ahead in _in_groups(work):
            for (_, span), batch in zip(ahead, self._batches(ahead, lap), strict=True):
                adagrad = self._adagrad(span)
                yield self.backend.step(batch, self.table.values, self.relations, adagrad, lap=lap)

    def look_ahead(self, work: Work) -> None:
        """Start on what the next `take` needs. Every rank must call this together."""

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
            routes = plan.await_routes()
            lap("exchange")
            following = next(plans, None)
            for step in zip(plan.spans, plan.batches, routes, strict=True):
                yield self._step(*step, lap)

    def _plan(self, work: Work, lap: Lap) -> _ExchangePlan:
        taken = self._batches(work, lap)
        await_routes = self.table.plan([batch.slots for batch in taken])
        lap("exchange")
        return _ExchangePlan([span for _, span in work], taken, await_routes)

    def _step(self, span: Span, batch: Batch, route: Route, lap: Lap) -> float | Tensor:
        batch, loans = batch._replace(slots=route.slots), self.table.borrow(route)
        lap("exchange")
        adagrad = self._adagrad(span)
        return self.backend.step(batch, self.table.values, self.relations, adagrad, loans, lap)


def _in_groups(work: Work) -> Iterator[Work]:
    return (work[start : start + STEPS_PER_PLAN] for start in range(0, len(work), STEPS_PER_PLAN))
