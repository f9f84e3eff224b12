"""What an overflow looks like, and whether and when a caller tries again after one."""

import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

LONGEST_WAIT = 30.0
"""Seconds. A refusal that asks for a longer wait is handed to the caller."""


def is_overflow(body: object) -> bool:
    """Whether this JSON is the sidecar's refusal, which proves that the model never saw the request.

    The status proves nothing: any status may be chosen for an overflow, and a model may itself answer 429 or 503.
    """
    return (
        isinstance(body, dict)
        and body.get("error") == "Too many concurrent requests"
        and "max_concurrent" in body
    )


def seconds_in(text: str | None) -> float | None:
    """The seconds in a header, or None if they make no sense."""
    try:
        seconds = float(text or "")
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


def retry_after(header: str | None, now: float) -> float:
    """The wait that a Retry-After header asks for, as seconds or as a date. `now` is `time.time()`."""
    if (seconds := seconds_in(header)) is not None:
        return seconds
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(header or "")
        return max(0.0, mktime_tz(date) - now) if date else 0.0
    except ValueError, OverflowError:
        return 0.0


class RetryBudget:
    """Keeps retries a small part of the traffic, so that they cannot deepen an overload. Transports may share one.

    In any `window` seconds it allows `minimum` retries, and `ratio` more for each request.
    """

    def __init__(
        self,
        ratio: float = 0.2,
        minimum: int = 20,
        window: float = 10,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        _require_amounts(ratio=ratio, minimum=minimum, window=window)
        self._ratio, self._minimum, self._window, self._clock = ratio, minimum, window, clock
        self._requests: deque[float] = deque()
        self._retries: deque[float] = deque()
        self._lock = threading.Lock()

    def note_request(self) -> None:
        with self._lock:
            self._requests.append(self._forget_old())

    def take_retry(self) -> bool:
        with self._lock:
            now = self._forget_old()
            allowed = len(self._retries) + 1 <= self._minimum + self._ratio * len(self._requests)
            if allowed:
                self._retries.append(now)
            return allowed

    def _forget_old(self) -> float:
        now = self._clock()
        for times in (self._requests, self._retries):
            while times and times[0] <= now - self._window:
                times.popleft()
        return now


@dataclass(frozen=True)
class OverflowPolicy:
    max_retries: int
    backoff: float
    budget: RetryBudget

    def __post_init__(self) -> None:
        _require_amounts(max_retries=self.max_retries, backoff=self.backoff)

    def wait(self, retries: int, asked: float, time_left: float) -> float | None:
        """Seconds until the next try, after `retries` retries and a Retry-After of `asked`; None to give up."""
        if retries >= self.max_retries or asked > LONGEST_WAIT:
            return None
        # The jitter comes after the cap and on top of what was asked, so that neither lines callers up.
        wait = asked + random.uniform(0, min(self.backoff * 2 ** min(retries, 64), LONGEST_WAIT))
        return wait if wait < time_left and self.budget.take_retry() else None


def _require_amounts(**options: float) -> None:
    for name, value in options.items():
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value < math.inf
        ):
            raise ValueError(f"{name} is {value!r}; it must be a number, 0 or more.")
