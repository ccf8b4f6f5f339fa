"""Processes that take each step together, and fail together rather than wait for each other."""

from collections.abc import Callable
from typing import Any, TypeVar

from mugdist.errors import portable

_Result = TypeVar("_Result")


class Team:
    """By default, this process alone."""

    def __init__(
        self,
        rank: int = 0,
        size: int = 1,
        gather: Callable[[Any], list[Any]] = lambda value: [value],
    ) -> None:
        self.rank = rank
        self.size = size
        self._gather = gather

    def each(self, work: Callable[[], _Result]) -> list[_Result]:
        """Run `work` on every member. All get all results, or all raise the first failure."""
        if self.size == 1:
            return [work()]
        outcome: _Result | Exception
        try:
            outcome = work()
        except Exception as error:
            outcome = portable(error, self.rank)
        outcomes = self._gather(outcome)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def leader(self, work: Callable[[], _Result]) -> _Result:
        """Run `work` on the first member, and give its result to all."""
        return self.each(lambda: [work()] if self.rank == 0 else [])[0][0]
