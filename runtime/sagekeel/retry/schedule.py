"""What the retry decision comes to over a long run of failures, without making them one by one."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from sagekeel.durations import format_duration
from sagekeel.retry.decision import History, Stop, decide, policy_for, retries_under, wait_before
from sagekeel.retry.policy import ExceptionType, RetryPolicy

ATTEMPTS_ONE_BY_ONE = 100
"""After this many attempts, the rest of a run of failures is computed."""

_ENDLESS = 2**53


@dataclass(frozen=True)
class Outage:
    """A run of failures of one type, as seen from its next attempt."""

    error: ExceptionType | None
    takes: float = 0.0
    """Seconds from the start of each attempt to its failure."""
    attempts: float = math.inf
    """How many more attempts fail."""
    seconds: float = math.inf
    """Attempts that start sooner than this from now fail."""


@dataclass(frozen=True)
class SkippedAttempts:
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
    longest_wait: float
    """Also the worst lateness: how long after an outage's end the step can still be waiting."""
    reason: str


def fast_forward(
    policies: Sequence[RetryPolicy], outage: Outage, history: History, elapsed: float
) -> SkippedAttempts | Stop:
    """The attempts, from one that starts now, that fail and are retried. Stop if they never end."""
    error = outage.error
    policy = policy_for(policies, error) if error else None
    if error is None or policy is None:
        return SkippedAttempts(0, 0.0)
    retries = retries_under(policy, policies, history)

    def start_of(attempt: int) -> float:
        return attempt * outage.takes + total_wait(policy, retries + 1, attempt)

    def is_not_retried(attempt: int) -> bool:
        start = start_of(attempt)
        if attempt >= outage.attempts or start >= outage.seconds:
            return True
        history_then = {**history, error: history.get(error, 0) + attempt}
        failed_at = elapsed + start + outage.takes
        return isinstance(decide(policies, error, history_then, failed_at), Stop)

    count = bisect_left(range(_ENDLESS), True, key=is_not_retried)
    if count == _ENDLESS:
        return Stop(endless_reason(policy))
    return SkippedAttempts(count, start_of(count))


def schedule(policies: Sequence[RetryPolicy], error: ExceptionType) -> Schedule:
    policy = policy_for(policies, error)
    starts = [0.0]
    retries = 0
    now = 0.0
    while True:
        if retries == ATTEMPTS_ONE_BY_ONE:
            rest = fast_forward(policies, Outage(error), {error: retries}, now)
            if isinstance(rest, Stop):
                listed = tuple(starts[:retries])
                return Schedule(listed, None, now, _longest_wait(policy, retries), rest.reason)
            retries += rest.attempts
            now += rest.seconds
        decision = decide(policies, error, {error: retries}, now)
        if isinstance(decision, Stop):
            listed = tuple(starts[: min(retries + 1, ATTEMPTS_ONE_BY_ONE)])
            longest_wait = _longest_wait(policy, retries)
            return Schedule(listed, retries + 1, now, longest_wait, decision.reason)
        retries += 1
        now += decision.seconds
        starts.append(now)


def _longest_wait(policy: RetryPolicy | None, retries: int) -> float:
    """Waits only grow or only shrink, so the longest is the first or the last."""
    if policy is None or retries == 0:
        return 0.0
    return max(wait_before(policy, 1), wait_before(policy, retries))


def total_wait(policy: RetryPolicy, first_retry: int, count: int) -> float:
    """The sum of `count` waits, from the one before `first_retry`."""
    first = wait_before(policy, first_retry)
    rate = policy.backoff_rate
    if count == 0 or first == 0:
        return 0.0
    if rate == 0:
        return first
    if rate == 1:
        return first * count
    try:
        # first * (rate^count - 1) / (rate - 1), in a form that stays exact near a rate of 1.
        return first * math.expm1(count * math.log(rate)) / (rate - 1)
    except OverflowError:
        return math.inf


def never_expires(policy: RetryPolicy) -> bool:
    """Whether the waits shrink so fast that they never add up to the policy's expiry."""
    if not policy.expire_after_min:
        return False
    return total_wait(policy, 1, _ENDLESS) < policy.expire_after_min * 60


def endless_reason(policy: RetryPolicy) -> str:
    return (
        f"the waits add up to at most {format_duration(total_wait(policy, 1, _ENDLESS))}, "
        f"never to ExpireAfterMin ({policy.expire_after_min}), so the step would retry without "
        "pause until the attempts themselves used up that time; "
        "give IntervalSeconds and BackoffRate of 1 or more"
    )
