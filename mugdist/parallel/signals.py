"""Turning Ctrl-C and SIGTERM into a request to stop at a safe point."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def stopping_gently(ask_to_stop: Callable[[], None]) -> AbstractContextManager[None]:
    """The first signal calls `ask_to_stop`; a second raises KeyboardInterrupt."""

    def on_first_signal(_number: int, _frame: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        ask_to_stop()

    return _handling(on_first_signal)


def ignoring_stop_signals() -> AbstractContextManager[None]:
    """A process started inside the block ignores them from its first instruction."""
    return _handling(signal.SIG_IGN)


@contextmanager
def _handling(handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
