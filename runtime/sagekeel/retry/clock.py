"""Time, as the code that waits is given it."""

import threading
import time
from typing import Protocol
lazy import asyncio

# A legal wait can be centuries, which is more than the system's timers take.
_LONGEST_SLEEP = 86_400.0


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since some fixed moment."""

    def sleep(self, seconds: float, cancel: threading.Event | None = None) -> None:
        """Return after `seconds`, or as soon as `cancel` is set."""

    async def sleep_async(self, seconds: float) -> None: ...


class SystemClock:
    now = staticmethod(time.monotonic)

    def sleep(self, seconds: float, cancel: threading.Event | None = None) -> None:
        cancel = cancel or threading.Event()
        while seconds > 0 and not cancel.wait(min(seconds, _LONGEST_SLEEP)):
            seconds -= _LONGEST_SLEEP

    async def sleep_async(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
