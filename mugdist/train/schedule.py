"""Which graph each step trains on.

The schedule is a pure function of the step number, so a checkpoint stores only that number.

The steps of knowledge and of syntax are each cut into turns, which are interleaved as evenly as
possible, syntax first and knowledge last. `static` is the case of one turn each. Several knowledge
graphs share the knowledge steps, and are interleaved step by step.
"""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mugdist.config.settings import ROLES, Graph, Role, Settings, role_of


class Span(NamedTuple):
    """One step's batch: the examples [start, stop) of a graph's epoch."""

    graph: Graph
    epoch: int
    start: int
    stop: int


Work = Sequence[tuple[int, Span]]  # steps, each with its number


class Schedule:
    def __init__(self, settings: Settings, examples: Mapping[Graph, int]) -> None:
        """Plan the steps from each graph's `examples` per epoch.

        An epoch's last batch may be short.
        """
        self._settings = settings
        self._examples = examples
        self._own = {g: settings.of(g) for g in examples if role_of(g) in settings.roles}
        self._per_epoch = {g: -(-examples[g] // own.batch_size) for g, own in self._own.items()}
        self._graphs = {role: [g for g in self._own if role_of(g) == role] for role in ROLES}
        self.steps = {role: sum(map(self.steps_of, self._graphs[role])) for role in ROLES}
        self.total = sum(self.steps.values())
        self._per_turn = {role: self._turn_length(role) for role in ROLES}
        turns = {role: -(-self.steps[role] // self._per_turn[role]) for role in ROLES}
        self._kg_turns, self._turns = turns["kg"], sum(turns.values())

    def spans(self, first_step: int = 0) -> Iterator[Span]:
        first_turn = self._turn_of(first_step)
        skip = first_step - self._start_of(first_turn)
        for turn in range(first_turn, self._turns):
            before, after = self._steps_before(turn), self._steps_before(turn + 1)
            for role in ROLES:  # a turn advances only one of them
                for role_step in range(before[role], after[role])[skip:]:
                    yield self._span(*self._graph_and_step(role, role_step))
            skip = 0

    def step_after_knowledge(self, kg_steps: int) -> int:
        """Return how many steps of the run it takes to finish `kg_steps` knowledge steps (>= 1)."""
        turns = range(self._turns + 1)
        turn = bisect.bisect_left(turns, kg_steps, key=lambda t: self._steps_before(t)["kg"])
        return self._steps_before(turn)["syntax"] + kg_steps

    def steps_of(self, graph: Graph) -> int:
        return self._per_epoch[graph] * self._own[graph].epochs

    def _turn_length(self, role: Role) -> int:
        settings = self._settings
        if settings.method != "altern":
            return max(1, self.steps[role])
        epoch = sum(self._per_epoch[graph] for graph in self._graphs[role])
        return settings.every * (epoch if settings.every_unit == "epochs" else 1)

    def _steps_before(self, turn: int) -> dict[Role, int]:
        kg_turns = turn * self._kg_turns // self._turns
        turns = {"kg": kg_turns, "syntax": turn - kg_turns}
        return {role: min(turns[role] * self._per_turn[role], self.steps[role]) for role in ROLES}

    def _start_of(self, turn: int) -> int:
        return sum(self._steps_before(turn).values())

    def _turn_of(self, step: int) -> int:
        return bisect.bisect_right(range(self._turns + 1), step, key=self._start_of) - 1

    def _graph_and_step(self, role: Role, step: int) -> tuple[Graph, int]:
        """Return the graph that takes this step of a role, and the step's number in that graph.

        The first graph's steps are spread evenly over the role's, and the other graphs share the
        rest in the same way.
        """
        (*earlier, last), total = self._graphs[role], self.steps[role]
        for graph in earlier:
            own = self.steps_of(graph)
            taken = step * own // total
            if (step + 1) * own // total > taken:
                return graph, taken
            step, total = step - taken, total - own
        return last, step

    def _span(self, graph: Graph, graph_step: int) -> Span:
        epoch, batch = divmod(graph_step, self._per_epoch[graph])
        size = self._own[graph].batch_size
        return Span(graph, epoch, batch * size, min((batch + 1) * size, self._examples[graph]))
