"""What retry policies and request limits come to, worked out without running anything."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sagekeel.durations import format_duration
from sagekeel.pipeline.definition import Step, max_runtime, named_types, read_steps
from sagekeel.retry.decision import policy_for
from sagekeel.retry.policy import ExceptionType
from sagekeel.retry.schedule import schedule

if TYPE_CHECKING:
    from sagekeel.inference.endpoint import Endpoint

_DEFAULT_MAX_RUNTIME = 86_400
_COMES_LATE = (ExceptionType.JOB_INTERNAL_ERROR, ExceptionType.CAPACITY_ERROR)


def explain_pipeline(definition: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each step and each exception type that it can retry: what happens if every attempt fails at once."""
    return [
        {
            "name": step.name,
            "type": step.type.name,
            "retries": [
                _retries(step, error)
                for error in ExceptionType
                if error in step.type.exception_types
            ],
            "notes": list(_late_failures(step)),
        }
        for step in read_steps(definition).values()
    ]


def explain_endpoint(endpoint: "Endpoint") -> dict[str, Any]:
    """Who runs, waits and is refused, on each pod. A cap of None is no limit."""
    limits = endpoint.limits
    cap = limits.max_concurrent_requests or None
    return {
        "name": endpoint.name,
        "kind": endpoint.kind,
        "replicas": endpoint.replicas,
        "max_concurrent_requests": cap,
        "max_queue_size": limits.max_queue_size if cap else 0,
        "queue_timeout": endpoint.queue_timeout,
        "first_refused": cap and cap + limits.max_queue_size + 1,
        "overflow_status": limits.overflow_status_code if cap else None,
    }


def _retries(step: Step, error: ExceptionType) -> dict[str, Any]:
    plan = schedule(step.policies, error)
    is_own = any(error in named_types(policy) for policy in step.data.get("RetryPolicies") or [])
    return {
        "exception_type": error.value,
        "policy": "own" if is_own else "automatic" if policy_for(step.policies, error) else None,
        "attempts": plan.attempts,
        "retry_times": list(plan.starts[1:]),
        "longest_outage": plan.last_start if plan.attempts else None,
        "ends_because": plan.reason,
    }


def _late_failures(step: Step) -> Iterator[str]:
    given = max_runtime(step.arguments)
    runtime = given or _DEFAULT_MAX_RUNTIME
    for policy in step.policies:
        late = [error for error in policy.exception_types if error in _COMES_LATE]
        if late and 0 < (expiry := (policy.expire_after_min or 0) * 60) < runtime:
            yield (
                f"The job may run for {format_duration(runtime)}{'' if given else ' (assumed)'}, but the policy for "
                f"{' and '.join(late)} expires after {format_duration(expiry)}: a failure that comes later is never "
                "retried. Use MaxAttempts, or a longer expiry."
            )
