"""An execution as `sagekeel rehearse --format json` gives it."""

import math
from typing import Any

from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.runs import Attempt, Skipped, StepRun


def execution_json(execution: Execution) -> dict[str, Any]:
    return {
        "name": execution.name,
        "status": execution.status,
        "duration": _time(execution.duration),
        "failure_reason": execution.failure_reason,
        "steps": [_step_json(run) for run in execution.steps.values()],
        "not_started": [name for name in execution.declared if name not in execution.steps],
        "faults": [],
        "notes": [],
        "not_judged": execution.not_judged,
    }


def _step_json(run: StepRun) -> dict[str, Any]:
    step = {
        "name": run.step.name,
        "type": run.step.type.name,
        "status": run.status,
        "failure_reason": run.failure_reason,
        "outcome": run.properties.get("Outcome") if run.step.type.branches else None,
        "attempt_count": run.attempt_count,
        "attempts": [_attempt_json(attempt) for attempt in run.attempts],
        "skipped_attempts": run.skipped and _skipped_json(run.skipped),
        "cached_from": run.cached_from,
        "notes": run.notes,
    }
    if run.metrics or any(attempt.log is not None for attempt in run.attempts):
        step["metrics"] = {name: _metric(value) for name, value in run.metrics.items()}
    return step


def _attempt_json(attempt: Attempt) -> dict[str, Any]:
    result = {
        "number": attempt.number,
        "started": _time(attempt.started),
        "ended": None if attempt.ended is None else _time(attempt.ended),
        "error": attempt.error,
        "job_name": attempt.job_name,
        "instance_type": attempt.instance_type,
        "capacity_waits": [
            {"from": _time(start), "to": _time(end)} for start, end in attempt.capacity_waits
        ],
        "restarts": [{"at": _time(each.at), "cause": each.cause} for each in attempt.restarts],
    }
    if attempt.log is not None:
        result |= {"exit_code": attempt.exit_code, "log": attempt.log}
    return result


def _skipped_json(skipped: Skipped) -> dict[str, Any]:
    return {"count": skipped.count, "from": _time(skipped.first), "to": _time(skipped.until)}


def _metric(value: Any) -> Any:
    """JSON has no NaN, which a diverging loss can be."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _time(seconds: float) -> float:
    """Whole seconds print without a fraction."""
    rounded = round(seconds, 6)
    if rounded < 2**53 and rounded == int(rounded):
        return int(rounded)
    return rounded
