"""Turning Ctrl-C and SIGTERM into a request to stop at a safe point."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stopping_gently(ask_to_stop: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `ask_to_stop`; a second raises KeyboardInterrupt."""

    def on_first_signal(_number: int, _frame: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        ask_to_stop()

    previous = {number: signal.signal(number, on_first_signal) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
