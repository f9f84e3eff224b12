"""What retry policies and request limits come to, worked out without running anything."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.nested import mapping_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.definition import (
    declarations_of,
    max_runtime,
    named_types,
    policies_of,
    walk_steps,
)
from sagekeel.pipeline.step_types import type_of
from sagekeel.problems import counted
from sagekeel.retry.capacity import JobPlan, job_plan
from sagekeel.retry.decision import policy_for
from sagekeel.retry.policy import ExceptionType, RetryPolicy
from sagekeel.retry.schedule import schedule
lazy from sagekeel.inference.endpoint import Endpoint

_DEFAULT_MAX_RUNTIME = 86_400

_cached_schedule = lru_cache(maxsize=256)(schedule)  # Most steps carry the same policies.


def explain_pipeline(definition: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each step, and each exception type that it can retry: what a lasting failure does."""
    declarations = declarations_of(definition)
    return [_explain_step(step, declarations) for _, step in walk_steps(definition, in_loops=True)]


def explain_endpoint(endpoint: Endpoint) -> dict[str, Any]:
    """Who runs, waits and is refused, on each pod. A cap of None is no limit."""
    limits = endpoint.limits
    explained = {
        "name": endpoint.name,
        "kind": endpoint.kind,
        "replicas": endpoint.replicas,
        "max_concurrent_requests": None,
        "max_queue_size": 0,
        "queue_timeout": endpoint.queue_timeout,
        "first_refused": None,
        "overflow_status": None,
        "fleet": None,
        "priorities": endpoint.priorities,
        "tenant_header": endpoint.tenant_header,
    }
    if limits.max_concurrent_requests:
        explained |= {
            "max_concurrent_requests": limits.max_concurrent_requests,
            "max_queue_size": limits.max_queue_size,
            "first_refused": limits.max_concurrent_requests + limits.max_queue_size + 1,
            "overflow_status": limits.overflow_status_code,
            "fleet": _explain_fleet(endpoint, limits.max_concurrent_requests),
        }
    return explained


def _explain_fleet(endpoint: Endpoint, cap: float) -> dict[str, Any] | None:
    """What becomes of a burst that lands on one of several pods. None if there is only one."""
    pods = endpoint.replicas
    if pods is None:  # It scales: take the fewest pods that make a fleet.
        pods = max(endpoint.min_replicas or 0, 2)
    if pods < 2:
        return None
    pods_used = pods if endpoint.peers else 1
    running = pods_used * cap
    waiting = pods_used * endpoint.limits.max_queue_size
    return {
        "pods": pods,
        "peers": endpoint.peers,
        "running": running,
        "waiting": waiting,
        "first_refused": running + waiting + 1,
    }


def _explain_step(step: Mapping[str, Any], declarations: Declarations) -> dict[str, Any]:
    kind = type_of(step)
    policies = policies_of(step)
    request = declarations.with_defaults(mapping_at(step, "Arguments")) if kind.resource else {}
    plan = job_plan(request)
    errors = [error for error in ExceptionType if error in kind.exception_types]
    return {
        "name": step["Name"],
        "type": kind.name,
        "retries": [_explain_error(step, policies, error, plan) for error in errors],
        "notes": [*_job_notes(plan), *_late_failure_notes(policies, request)],
    }


def _explain_error(
    step: Mapping[str, Any], policies: tuple[RetryPolicy, ...], error: ExceptionType, plan: JobPlan
) -> dict[str, Any]:
    retries = _cached_schedule(policies, error)
    explained = {
        "exception_type": error.value,
        "policy": _policy_source(step, policies, error),
        "attempts": retries.attempts,
        "retry_times": list(retries.starts[1:]),
        "longest_outage": retries.last_start if retries.attempts else None,
        "worst_lateness": retries.longest_wait,
        "job_waits": 0,
        "ends_because": retries.reason,
    }
    if error is ExceptionType.CAPACITY_ERROR and plan.wait:
        explained |= {
            "attempts": 1,
            "retry_times": [],
            "longest_outage": plan.wait,
            "worst_lateness": 0,
            "job_waits": plan.wait,
            "ends_because": "a job whose wait runs out is stopped, which no policy retries",
        }
    return explained


def _policy_source(
    step: Mapping[str, Any], policies: Sequence[RetryPolicy], error: ExceptionType
) -> str | None:
    if any(error in named_types(policy) for policy in step.get("RetryPolicies") or []):
        return "own"
    if policy_for(policies, error):
        return "automatic"
    return None


def _job_notes(plan: JobPlan) -> Iterator[str]:
    if len(plan.choices) > 1:
        order = ", then ".join(plan.instance_types)
        yield f"The job tries {order}. It lacks capacity only when all of these do."
    if plan.is_spot and plan.wait:
        yield (
            f"On spot, the {format_duration(plan.wait)} cover running as well as waiting: take the "
            "job's own time off the outage that it survives."
        )
    if plan.own_retries:
        yield (
            f"After an internal error the job starts again by itself, up to "
            f"{counted(plan.own_retries, 'time')} (RetryStrategy), before an attempt fails."
        )


def _late_failure_notes(
    policies: Sequence[RetryPolicy], request: Mapping[str, Any]
) -> Iterator[str]:
    """Of the failures that a policy retries, only an internal error comes late in a job."""
    policy = policy_for(policies, ExceptionType.JOB_INTERNAL_ERROR)
    if policy is None or not policy.expire_after_min:
        return
    expiry = policy.expire_after_min * 60
    runtime = max_runtime(request) or _DEFAULT_MAX_RUNTIME
    assumed = "" if max_runtime(request) else " (assumed)"
    if expiry < runtime:
        yield (
            f"The job may run for {format_duration(runtime)}{assumed}, but the policy for "
            f"{ExceptionType.JOB_INTERNAL_ERROR} expires after {format_duration(expiry)}: a "
            "failure that comes later is never retried. Use MaxAttempts, or a longer expiry."
        )
