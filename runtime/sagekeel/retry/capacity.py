"""What a job does by itself about a lack of capacity, before any retry policy sees a failure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.nested import items_at, mapping_at, value_at

_ACCELERATED = ("ml.p", "ml.g", "ml.trn")
_RESOURCE_PATHS = (
    ("ResourceConfig",),
    ("HyperParameterTuningResourceConfig",),
    ("ProcessingResources", "ClusterConfig"),
    ("TransformResources",),
)


@dataclass(frozen=True)
class JobPlan:
    """An outage that ends within `wait` costs no retry.

    A job whose wait runs out ends Stopped, which no policy retries. A job with no wait is taken to
    fail at once, which is the worst case.
    """

    choices: tuple[tuple[str, ...], ...]
    """What it can run on, best first. A choice is one instance type, or one for each group."""
    wait: float
    """The seconds that it waits for capacity. On spot, they also cover the time that it runs."""
    is_spot: bool
    own_retries: int
    """How often its RetryStrategy starts it again after an internal error, as the same job."""

    @property
    def instance_types(self) -> tuple[str, ...]:
        return tuple(name for choice in self.choices for name in choice)


def job_plan(request: Mapping[str, Any]) -> JobPlan:
    """Read a Create request, or a step's Arguments. An expression counts as not given."""
    job = _job_in(request)
    choices = _choices(job)
    is_spot = job.get("EnableManagedSpotTraining") is True
    wait = 0
    if is_spot:
        wait = _number_at(job, "StoppingCondition", "MaxWaitTimeInSeconds")
    elif any(name.startswith(_ACCELERATED) for choice in choices for name in choice):
        wait = _number_at(job, "StoppingCondition", "MaxPendingTimeInSeconds")
    own_retries = _number_at(job, "RetryStrategy", "MaximumRetryAttempts")
    return JobPlan(choices, wait, is_spot, own_retries)


def may_wait(request: Mapping[str, Any]) -> bool:
    """Whether it states a wait of any kind, perhaps as an expression. Far quicker than its plan."""
    limits = mapping_at(_job_in(request), "StoppingCondition")
    return "MaxWaitTimeInSeconds" in limits or "MaxPendingTimeInSeconds" in limits


def _job_in(request: Mapping[str, Any]) -> Mapping[str, Any]:
    """A tuning job's plan is that of its training jobs."""
    return (
        mapping_at(request, "TrainingJobDefinition")
        or mapping_at(request, "TrainingJobDefinitions", 0)
        or request
    )


def _choices(job: Mapping[str, Any]) -> tuple[tuple[str, ...], ...]:
    for path in _RESOURCE_PATHS:
        resources = mapping_at(job, *path)
        fallbacks = _types_in(resources, "InstancePreferences")
        fallbacks += _types_in(resources, "InstanceConfigs")
        if fallbacks:
            return tuple((name,) for name in fallbacks)
        if groups := _types_in(resources, "InstanceGroups"):
            return (groups,)
        if isinstance(only := resources.get("InstanceType"), str):
            return ((only,),)
    return ((),)


def _types_in(resources: Mapping[str, Any], key: str) -> tuple[str, ...]:
    names = (value_at(entry, "InstanceType") for _, entry in items_at(resources, key))
    return tuple(name for name in names if isinstance(name, str))


def _number_at(job: Mapping[str, Any], *path: str) -> int:
    value = value_at(job, *path)
    is_known = isinstance(value, int | float) and 0 <= value < math.inf
    return int(value) if is_known else 0
