"""Processes that take each step together, and fail together rather than wait for each other."""

from collections.abc import Callable
from typing import Any, TypeVar

from mugdist.errors import sendable_error

_Result = TypeVar("_Result")


class Team:
    """A group of processes that work in step. The default team is this process alone."""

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
        """Run `work` on every rank, and return all results in rank order.

        Every rank must call this together. If any fails, all raise the error of the lowest such
        rank.
        """
        if self.size == 1:
            return [work()]
        outcome: _Result | Exception
        try:
            outcome = work()
        except Exception as error:
            outcome = sendable_error(error, self.rank)
        outcomes = self._gather(outcome)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def first(self, work: Callable[[], _Result | None]) -> _Result | None:
        """Do `each`, and return the lowest rank's result that is not None."""
        return next((result for result in self.each(work) if result is not None), None)

    def leader(self, work: Callable[[], _Result]) -> _Result:
        """Run `work` on rank 0, and return its result on all ranks.

        Every rank must call this together.
        """
        return self.each(lambda: [work()] if self.rank == 0 else [])[0][0]
