"""Which graph each step trains on. A pure function of the step, so a checkpoint stores only that.

Each graph's steps are cut into turns, and the two graphs' turns are interleaved as evenly as
possible, syntax first and knowledge last. `static` is the case of one turn each.
"""

import bisect
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mugdist.config.settings import GRAPHS, Graph, Settings


class Span(NamedTuple):
    """One step's batch: the examples [start, stop) of a graph's epoch."""

    graph: Graph
    epoch: int
    start: int
    stop: int


class Schedule:
    def __init__(self, settings: Settings, examples: Mapping[Graph, int]) -> None:
        """`examples` are per epoch. An epoch's last batch may be short."""
        self._settings = settings
        self._examples = examples
        self._per_epoch = {g: -(-examples[g] // settings.of(g).batch_size) for g in settings.graphs}
        self.steps = {g: self._per_epoch.get(g, 0) * settings.of(g).epochs for g in GRAPHS}
        self.total = sum(self.steps.values())
        self._per_turn = {graph: self._turn_length(graph) for graph in GRAPHS}
        turns = {graph: -(-self.steps[graph] // self._per_turn[graph]) for graph in GRAPHS}
        self._kg_turns, self._turns = turns["kg"], sum(turns.values())

    def spans(self, first_step: int = 0) -> Iterator[Span]:
        first_turn = self._turn_of(first_step)
        skip = first_step - self._start_of(first_turn)
        for turn in range(first_turn, self._turns):
            before, after = self._steps_before(turn), self._steps_before(turn + 1)
            for graph in GRAPHS:  # a turn advances only one of them
                for graph_step in range(before[graph], after[graph])[skip:]:
                    yield self._span(graph, graph_step)
            skip = 0

    def step_after_knowledge(self, kg_steps: int) -> int:
        """The first point of the run at which this many knowledge steps, at least 1, are done."""
        turns = range(self._turns + 1)
        turn = bisect.bisect_left(turns, kg_steps, key=lambda t: self._steps_before(t)["kg"])
        return self._steps_before(turn)["syntax"] + kg_steps

    def _turn_length(self, graph: Graph) -> int:
        settings = self._settings
        if settings.method != "altern":
            return max(1, self.steps[graph])
        return settings.every * (self._per_epoch[graph] if settings.every_unit == "epochs" else 1)

    def _steps_before(self, turn: int) -> dict[Graph, int]:
        kg_turns = turn * self._kg_turns // self._turns
        turns = {"kg": kg_turns, "syntax": turn - kg_turns}
        return {g: min(turns[g] * self._per_turn[g], self.steps[g]) for g in GRAPHS}

    def _start_of(self, turn: int) -> int:
        return sum(self._steps_before(turn).values())

    def _turn_of(self, step: int) -> int:
        return bisect.bisect_right(range(self._turns + 1), step, key=self._start_of) - 1

    def _span(self, graph: Graph, graph_step: int) -> Span:
        epoch, batch = divmod(graph_step, self._per_epoch[graph])
        size = self._settings.of(graph).batch_size
        return Span(graph, epoch, batch * size, min((batch + 1) * size, self._examples[graph]))
