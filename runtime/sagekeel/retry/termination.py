"""Cleaning up when the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Let the block's cleanup run before SIGTERM or SIGHUP ends the process.

    Python runs no `finally` for these signals by default. A handler of the program's own is left
    in place, and only the main thread can receive a signal.
    """
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        if not received:  # A second signal must not cut the cleanup short.
            received.append(number)
            raise SystemExit(128 + number)

    unhandled = []
    if threading.current_thread() is threading.main_thread():
        unhandled = [number for number in _SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
