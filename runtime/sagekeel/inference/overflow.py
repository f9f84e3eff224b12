"""What an overflow looks like, and whether and when a caller tries again after one."""

import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
lazy from email.utils import mktime_tz, parsedate_tz

from sagekeel.ranges import Range

LONGEST_WAIT = 30.0
"""Seconds. A refusal that asks for a longer wait is handed to the caller."""

_LEAST_RETRY_AFTER = 1.0
"""Retry-After counts whole seconds, so this much says only "not at once"."""

_AMOUNT = Range(0, whole=False, set_by="the transport")


def is_overflow(body: object) -> bool:
    """Whether this JSON is the sidecar's refusal, which proves that no model saw the request.

    The status proves nothing: an overflow may have any, and a model may itself answer 429 or 503.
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
    """The seconds that a Retry-After header asks for. `now` is `time.time()`, for a date."""
    if (seconds := seconds_in(header)) is not None:
        return seconds
    try:
        date = parsedate_tz(header or "")
        return max(0.0, mktime_tz(date) - now) if date else 0.0
    except ValueError, OverflowError:
        return 0.0


class RetryBudget:
    """Keeps retries a small part of the traffic, so that they cannot deepen an overload.

    In any `window` seconds it allows `minimum` retries, and `ratio` more for each request.
    Transports may share one.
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
        self._ratio = ratio
        self._minimum = minimum
        self._window = window
        self._clock = clock
        self._requests: deque[float] = deque()
        self._retries: deque[float] = deque()
        self._lock = threading.Lock()

    def note_request(self) -> None:
        with self._lock:
            self._forget_old()
            self._requests.append(self._clock())

    def take_retry(self) -> bool:
        with self._lock:
            self._forget_old()
            allowance = self._minimum + self._ratio * len(self._requests)
            if len(self._retries) + 1 > allowance:
                return False
            self._retries.append(self._clock())
            return True

    def _forget_old(self) -> None:
        window_start = self._clock() - self._window
        for times in (self._requests, self._retries):
            while times and times[0] <= window_start:
                times.popleft()


@dataclass(frozen=True)
class OverflowPolicy:
    max_retries: int
    backoff: float
    budget: RetryBudget

    def __post_init__(self) -> None:
        _require_amounts(max_retries=self.max_retries, backoff=self.backoff)

    def wait(self, retries: int, asked: float, time_left: float) -> float | None:
        """Seconds until the next try, or None to give up. `asked` is the Retry-After."""
        if retries >= self.max_retries or asked > LONGEST_WAIT:
            return None
        if asked <= _LEAST_RETRY_AFTER and asked > time_left / 2:
            # The full pod asks for more than this client can spare, and another may have room now.
            asked = 0
        if asked >= time_left or not self.budget.take_retry():
            return None
        backoff = min(self.backoff * 2 ** min(retries, 64), LONGEST_WAIT)
        # Most of the time that is left is kept for the answer.
        backoff = min(backoff, (time_left - asked) / 4)
        # The jitter comes after both bounds and on top of what was asked, so that none of them
        # lines clients up.
        return asked + random.uniform(0, backoff)


def _require_amounts(**options: float) -> None:
    for name, value in options.items():
        if complaint := _AMOUNT.complaint(name, value):
            raise ValueError(complaint)
