"""Lines in the log that show how far a long stage has come."""

import logging
import threading
import time
from typing import Self

from mugdist.errors import duration

_SECONDS_PER_LINE = 5.0
_SECONDS_OF_A_SHORT_STAGE = 2.0
_log = logging.getLogger(__name__)


class Progress:
    """A block of work that reports every few seconds, and once when it ends. A short one is silent.

    The reports come from a thread, so they go on while a library does the work in one call.
    """

    def __init__(self, stage: str, total: int | None = None, unit: str = "") -> None:
        """With a `total` of units, the reports also give the share done and the time left."""
        self.done = 0
        self._stage, self._total, self._unit = stage, total, unit
        self._began = time.monotonic()
        self._ended = threading.Event()
        self._reporter = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        self._reporter.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._ended.set()
        self._reporter.join()
        seconds = time.monotonic() - self._began
        if not failure and seconds >= _SECONDS_OF_A_SHORT_STAGE:
            amount = f"{self.done:,} {self._unit}" if self.done and self._unit else "done"
            _log.info("%s: %s in %s", self._stage, amount, duration(seconds))

    def advance(self, count: int) -> None:
        self.done += count

    def __str__(self) -> str:
        done, total, seconds = self.done, self._total, time.monotonic() - self._began
        if not done:
            return f"{self._stage}: {duration(seconds)} so far"
        if not total:
            return f"{self._stage}: {done:,} {self._unit} in {duration(seconds)} so far"
        left = duration(seconds * max(0, total - done) / done)
        return f"{self._stage}: {done / total:.0%} of {total:,} {self._unit}, {left} left"

    def _report(self) -> None:
        # The pauses grow, so that hours of work do not fill the log.
        while not self._ended.wait(max(_SECONDS_PER_LINE, (time.monotonic() - self._began) / 20)):
            _log.info("%s", self)
