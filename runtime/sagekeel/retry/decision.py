"""The one retry decision: wait this long, or stop for this reason."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sagekeel.durations import format_duration
from sagekeel.retry.policy import ExceptionType, RetryPolicy

type History = Mapping[ExceptionType, int]
"""How many failures of each type have been retried so far."""

AUTOMATIC = RetryPolicy([ExceptionType.SERVICE_FAULT, ExceptionType.THROTTLING])
"""What SageMaker retries on every step, where no policy says otherwise."""


@dataclass(frozen=True)
class Wait:
    seconds: float


@dataclass(frozen=True)
class Stop:
    reason: str
    """A clause that can follow "Not retried:"."""


def decide(
    policies: Sequence[RetryPolicy], error: ExceptionType | None, history: History, elapsed: float
) -> Wait | Stop:
    """What to do about a failure, `elapsed` seconds after the first attempt began.

    `error` is None for a failure of no retryable type.
    """
    if error is None:
        return Stop("no policy can retry this kind of failure")
    policy = policy_for(policies, error)
    if policy is None:
        return Stop(f"no policy covers {error}")
    retries = retries_under(policy, policies, history)
    if policy.max_attempts is not None and retries >= policy.max_attempts:
        return Stop(f"MaxAttempts is {policy.max_attempts}, and that many retries were made")
    if policy.expire_after_min is not None and elapsed >= policy.expire_after_min * 60:
        when = format_duration(elapsed)
        return Stop(f"ExpireAfterMin is {policy.expire_after_min}, and it failed {when} in")
    seconds = wait_before(policy, retries + 1)
    if not math.isfinite(elapsed + seconds):
        return Stop("the next wait would never end")
    return Wait(seconds)


def policy_for(policies: Sequence[RetryPolicy], error: ExceptionType) -> RetryPolicy | None:
    """The first policy that names `error`."""
    return next((policy for policy in policies if error in policy.exception_types), None)


def retries_under(policy: RetryPolicy, policies: Sequence[RetryPolicy], history: History) -> int:
    """Each policy counts its own retries, over all the types that it governs."""
    return sum(count for error, count in history.items() if policy_for(policies, error) is policy)


def wait_before(policy: RetryPolicy, retry: int) -> float:
    """The wait before retry number `retry`, from 1."""
    if policy.interval_seconds == 0:
        return 0.0
    try:
        return policy.interval_seconds * math.pow(policy.backoff_rate, retry - 1)
    except OverflowError:
        return math.inf


def narrowed(
    policies: Sequence[RetryPolicy], allowed: Collection[ExceptionType]
) -> tuple[RetryPolicy, ...]:
    """`policies` with only the `allowed` types, each type in the first policy that names it."""
    uncovered = set(allowed)
    kept = []
    for policy in policies:
        types = [error for error in policy.exception_types if error in uncovered]
        uncovered.difference_update(types)
        if len(types) == len(policy.exception_types):
            kept.append(policy)
        elif types:
            kept.append(replace(policy, exception_types=types))
    return tuple(kept)
