"""What the retry decision comes to over a long run of failures, without making them one by one."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sagekeel.durations import format_duration
from sagekeel.retry.decision import History, Stop, decide, policy_for, retries_under, wait_before
from sagekeel.retry.policy import ExceptionType, RetryPolicy

ATTEMPTS_ONE_BY_ONE = 100
"""After this many attempts, the rest of a run of failures is computed."""

_ENDLESS = 2**53


@dataclass(frozen=True)
class Outage:
    """A run of like failures, as seen from its next attempt."""

    error: ExceptionType | None
    takes: float = 0.0
    """Seconds from the start of each attempt to its failure."""
    attempts: float = math.inf
    """How many more attempts fail."""
    seconds: float = math.inf
    """Attempts that start sooner than this from now fail."""


@dataclass(frozen=True)
class Leap:
    attempts: int
    seconds: float


@dataclass(frozen=True)
class Schedule:
    """What becomes of a step whose every attempt fails at once with one error."""

    starts: tuple[float, ...]
    """When the first attempts start, from 0."""
    attempts: int | None
    """How many are made in all; None if they never end."""
    last_start: float
    """Also the longest outage that the step survives."""
    reason: str


def leap(
    policies: Sequence[RetryPolicy], outage: Outage, history: History, elapsed: float
) -> Leap | Stop:
    """Pass over the attempts, from one that starts now, that will fail and be retried. Stop if they never end."""
    error = outage.error
    policy = policy_for(policies, error) if error else None
    if error is None or policy is None:
        return Leap(0, 0.0)
    retries = retries_under(policy, policies, history)

    def start_of(attempt: int) -> float:
        return attempt * outage.takes + total_wait(policy, retries + 1, attempt)

    def is_last(attempt: int) -> bool:
        start = start_of(attempt)
        if attempt >= outage.attempts or start >= outage.seconds:
            return True
        later = {**history, error: history.get(error, 0) + attempt}
        return isinstance(decide(policies, error, later, elapsed + start + outage.takes), Stop)

    count = _first(is_last)
    return Stop(endless_reason(policy)) if count == _ENDLESS else Leap(count, start_of(count))


def schedule(policies: Sequence[RetryPolicy], error: ExceptionType) -> Schedule:
    starts: list[float] = []
    retries, now = 0, 0.0
    while True:
        if retries == ATTEMPTS_ONE_BY_ONE:
            rest = leap(policies, Outage(error), {error: retries}, now)
            if isinstance(rest, Stop):
                return Schedule(tuple(starts), None, now, rest.reason)
            retries, now = retries + rest.attempts, now + rest.seconds
        if retries == len(starts):
            starts.append(now)
        decision = decide(policies, error, {error: retries}, now)
        if isinstance(decision, Stop):
            return Schedule(tuple(starts), retries + 1, now, decision.reason)
        retries, now = retries + 1, now + decision.seconds


def total_wait(policy: RetryPolicy, first_retry: int, count: int) -> float:
    """The sum of `count` waits, from the one before `first_retry`."""
    first, rate = wait_before(policy, first_retry), policy.backoff_rate
    if count == 0 or first == 0:
        return 0.0
    if rate in (0, 1):
        return first * count if rate else first
    try:
        return (
            first * math.expm1(count * math.log(rate)) / (rate - 1)
        )  # A geometric sum, exact near a rate of 1.
    except OverflowError:
        return math.inf


def never_expires(policy: RetryPolicy) -> bool:
    """Whether the waits shrink so fast that they never add up to the policy's expiry."""
    return (
        bool(policy.expire_after_min)
        and total_wait(policy, 1, _ENDLESS) < (policy.expire_after_min or 0) * 60
    )


def endless_reason(policy: RetryPolicy) -> str:
    return (
        f"the waits add up to at most {format_duration(total_wait(policy, 1, _ENDLESS))}, never to ExpireAfterMin "
        f"({policy.expire_after_min}), so the step would retry without pause until the attempts themselves used up "
        "that time; give IntervalSeconds and BackoffRate of 1 or more"
    )


def _first(holds: Callable[[int], bool]) -> int:
    """The least number for which `holds`, which stays true from there on; _ENDLESS if there is none."""
    return bisect_left(range(_ENDLESS), True, key=holds)
