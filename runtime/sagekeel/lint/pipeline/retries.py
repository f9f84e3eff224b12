"""A step's retry policies: wrong, on a step that cannot use them, or legal but useless."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.nested import mapping_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.definition import entries, named_types
from sagekeel.pipeline.step_type import StepType
from sagekeel.pipeline.step_types import step_type
from sagekeel.problems import Code, Problem, shown
from sagekeel.retry.capacity import job_plan, may_wait
from sagekeel.retry.policy import (
    MALFORMED,
    TIME_TO_FAIL,
    UNDOCUMENTED_TYPES,
    ExceptionType,
    RetryPolicy,
    policy_problems,
)
from sagekeel.retry.schedule import endless_reason, never_expires, schedule
from sagekeel.tokens import is_unresolved

UNSUPPORTED = Code("SK106", "error")
DISPUTED = Code("SK107", "warning")
TOO_BRIEF = Code("SK110", "warning")
SHADOWED = Code("SK111", "warning")
NEVER_RAISED = Code("SK112", "warning")
NEVER_EXPIRES = Code("SK113", "warning")
TOO_LONG = Code("SK114", "warning")
WAIT_TOO_SHORT = Code("SK115", "warning")

_SLOW_TO_CLEAR = (ExceptionType.CAPACITY_ERROR, ExceptionType.RESOURCE_LIMIT)
_MINUTE = 60
_MONTH = 30 * 86_400


def step_policy_problems(step: Mapping[str, Any]) -> tuple[Problem, ...]:
    if step.get("RetryPolicies") in (None, []):
        return ()
    return _problems_of(str(step.get("Type")), json.dumps(step["RetryPolicies"], default=repr))


@lru_cache(maxsize=256)  # Most steps of a pipeline carry the same policies.
def _problems_of(type_name: str, policies: str) -> tuple[Problem, ...]:
    problems = _list_problems(step_type(type_name), json.loads(policies))
    return tuple(problem.under(("RetryPolicies",)) for problem in problems)


def _list_problems(kind: StepType, policies: object) -> Iterator[Problem]:
    if kind.retries == "unsupported":
        fix = "Remove them."
        if kind.does_work:
            fix = "Retry inside the handler instead, with sagekeel.retry.retrying."
        yield UNSUPPORTED.at((), f"SageMaker takes no retry policies on a {kind.name} step. {fix}")
        return
    if not isinstance(policies, list):
        message = f"RetryPolicies is {shown(policies)}; it must be a list of policies."
        yield MALFORMED.at((), message)
        return
    if kind.retries == "disputed":
        finding = f"AWS's sources do not agree that a {kind.name} step takes retry policies"
        yield DISPUTED.at((), f"{finding}; try it once.")
    covered: set[ExceptionType] = set()
    for index, data in enumerate(policies):
        problems = list(policy_problems(data))
        if not any(problem.is_error for problem in problems):
            policy = RetryPolicy.from_json(data)
            problems.extend(_coverage_problems(kind, policy, covered))
            if not _holds_token(data):
                problems.extend(timing_problems(policy))
            covered.update(policy.exception_types)
        for problem in problems:
            yield problem.under((index,))


def _coverage_problems(
    kind: StepType, policy: RetryPolicy, covered: set[ExceptionType]
) -> Iterator[Problem]:
    for error in policy.exception_types:
        may_be_raised = (
            error in kind.exception_types or error in UNDOCUMENTED_TYPES or is_unresolved(error)
        )
        if error in covered:
            message = f"An earlier policy names {error} too, and wins. Name it only once."
            yield SHADOWED.at(("ExceptionType",), message)
        elif not may_be_raised:
            message = f"A {kind.name} step never retries {error}. Leave it out."
            yield NEVER_RAISED.at(("ExceptionType",), message)


def _holds_token(policy: Mapping[str, Any]) -> bool:
    return any(map(is_unresolved, [*policy.values(), *named_types(policy)]))


def timing_problems(policy: RetryPolicy) -> Iterator[Problem]:
    if never_expires(policy):
        reason = endless_reason(policy)
        yield NEVER_EXPIRES.at((), f"{reason[0].upper()}{reason[1:]}.")
        return
    plan = schedule([policy], policy.exception_types[0])
    span = format_duration(plan.last_start)
    slow = [error for error in policy.exception_types if error in _SLOW_TO_CLEAR]
    if slow and plan.attempts != 1 and plan.last_start < _MINUTE:
        yield TOO_BRIEF.at(
            (),
            f"The retries of {slow[0]} are over after {span}, sooner than capacity or quota comes "
            "back. Raise IntervalSeconds, or use ExpireAfterMin.",
        )
    elif plan.last_start > _MONTH:
        finding = f"The last retry comes {span} after the first failure"
        yield TOO_LONG.at((), f"{finding}. Lower MaxAttempts or BackoffRate.")


def wait_problems(step: Mapping[str, Any], declarations: Declarations) -> Iterator[Problem]:
    """A job that waits for capacity does not fail, so its policy never sees the outage."""
    if not may_wait(mapping_at(step, "Arguments")):
        return
    if any(problem.is_error for problem in step_policy_problems(step)):
        return
    plan = job_plan(declarations.with_defaults(step["Arguments"]))
    for index, data in entries(step, "RetryPolicies"):
        if ExceptionType.CAPACITY_ERROR not in named_types(data):
            continue
        if not plan.wait or _holds_token(data):
            return
        span = _capacity_span(RetryPolicy.from_json(data))
        if plan.wait + TIME_TO_FAIL < span:
            key = "MaxWaitTimeInSeconds" if plan.is_spot else "MaxPendingTimeInSeconds"
            yield WAIT_TOO_SHORT.at(
                ("RetryPolicies", index),
                f"The policy retries a lack of capacity for {format_duration(span)}, but the job "
                f"waits {format_duration(plan.wait)} for it and is then stopped, which no policy "
                f"retries. Make {key} as long as the outage.",
            )
        return  # The first policy that names a type wins.


def _capacity_span(policy: RetryPolicy) -> float:
    """For how many seconds it retries a lack of capacity."""
    if policy.expire_after_min is not None:
        return policy.expire_after_min * _MINUTE
    return schedule([policy], ExceptionType.CAPACITY_ERROR).last_start
