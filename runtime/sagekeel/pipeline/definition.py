"""A pipeline definition: its steps, and the order that they must run in."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sagekeel.nested import required_at
from sagekeel.pipeline.expressions import expressions_in
from sagekeel.pipeline.paths import parse_path
from sagekeel.pipeline.step_types import StepType, step_type
from sagekeel.problems import Path
from sagekeel.retry.decision import AUTOMATIC, narrowed
from sagekeel.retry.policy import RetryPolicy

VERSION = "2020-12-01"
BRANCHES = ("IfSteps", "ElseSteps")

_MAX_RUNTIME_PATHS = (
    ("StoppingCondition", "MaxRuntimeInSeconds"),
    ("HyperParameterTuningJobConfig", "ResourceLimits", "MaxRuntimeInSeconds"),
    ("AutoMLJobConfig", "CompletionCriteria", "MaxAutoMLJobRuntimeInSeconds"),
)


@dataclass(frozen=True)
class Step:
    name: str
    type: StepType
    data: Mapping[str, Any]
    policies: tuple[RetryPolicy, ...]
    """Those in force: the step's own, then SageMaker's automatic one, for the types that it can retry."""
    needs: frozenset[str]
    """The steps that must succeed first."""
    branch: tuple[str, bool] | None
    """The Condition step that holds it, and the outcome on which it runs."""

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.data.get("Arguments") or {}


def read_steps(definition: Mapping[str, Any]) -> dict[str, Step]:
    """The steps, by name and in the order written, of a definition in which lint found no error."""
    steps = {}
    for path, data in walk_steps(definition):
        kind = step_type(data["Type"])
        own = [RetryPolicy.from_json(policy) for policy in data.get("RetryPolicies") or []]
        branch = (
            (required_at(definition, path[:-3])["Name"], path[-2] == BRANCHES[0])
            if len(path) > 2
            else None
        )
        policies = narrowed([*own, AUTOMATIC], kind.exception_types)
        steps[data["Name"]] = Step(
            data["Name"], kind, data, policies, needs_of(definition, path, data), branch
        )
    return steps


def walk_steps(definition: object) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Every step and its path, those in branches too. What is not shaped like a step is passed over."""

    def walk(holder: object, key: str, path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        for index, step in entries(holder, key):
            yield (*path, key, index), step
            if step.get("Type") == "Condition":
                for branch in BRANCHES:
                    yield from walk(step.get("Arguments"), branch, (*path, key, index, "Arguments"))

    return walk(definition, "Steps", ())


def entries(holder: object, key: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects in the list `holder[key]`, if it is one, with their indexes."""
    listed = holder.get(key) if isinstance(holder, Mapping) else None
    if isinstance(listed, list):
        yield from ((index, entry) for index, entry in enumerate(listed) if isinstance(entry, dict))


def without_branches(step: Mapping[str, Any]) -> Mapping[str, Any]:
    """A step's own content: a Condition step less the steps that it holds."""
    arguments = step.get("Arguments")
    if step.get("Type") != "Condition" or not isinstance(arguments, Mapping):
        return step
    return {
        **step,
        "Arguments": {key: value for key, value in arguments.items() if key not in BRANCHES},
    }


def needs_of(definition: Mapping[str, Any], path: Path, step: Mapping[str, Any]) -> frozenset[str]:
    """The steps that `step` waits for: its DependsOn, those that it refers to, and the Condition that holds it."""
    depends_on = step.get("DependsOn")
    names = list(depends_on) if isinstance(depends_on, list) else []
    if len(path) > 2:
        names.append(required_at(definition, path[:-3]).get("Name"))
    for _, expression in expressions_in(without_branches(step)):
        if isinstance(target := expression.get("Get"), str) and target.startswith("Steps"):
            with suppress(ValueError):  # Lint reports a path that cannot be read.
                names.extend(parse_path(target)[1:2])
    return frozenset(name for name in names if isinstance(name, str))


def parameter_defaults(definition: Mapping[str, Any]) -> dict[str, Any]:
    """By the path that a Get names."""
    declared = (
        parameter
        for _, parameter in entries(definition, "Parameters")
        if "DefaultValue" in parameter
    )
    return {
        f"Parameters.{parameter.get('Name')}": parameter["DefaultValue"] for parameter in declared
    }


def max_runtime(request: Mapping[str, Any]) -> float | None:
    """The seconds for which a job's request lets it run, if it says."""
    for path in _MAX_RUNTIME_PATHS:
        with suppress(LookupError):
            if isinstance(seconds := required_at(request, path), int | float) and seconds > 0:
                return seconds
    return None


def with_default_policies(
    definition: Mapping[str, Any], policies: Sequence[RetryPolicy]
) -> dict[str, Any]:
    """A copy in which each step has `policies` for the types that AWS documents for it and that it does not cover."""
    result = _copy_steps(definition, "Steps")
    for _, step in walk_steps(result):
        kind, own = step_type(str(step.get("Type"))), step.get("RetryPolicies") or []
        if kind.retries == "documented" and isinstance(own, list):
            covered = [
                name for _, policy in entries(step, "RetryPolicies") for name in named_types(policy)
            ]
            uncovered = [error for error in kind.exception_types if error not in covered]
            if added := narrowed(policies, uncovered):
                step["RetryPolicies"] = [*own, *(policy.to_json() for policy in added)]
    return result


def named_types(policy: Mapping[str, Any]) -> list[Any]:
    """A policy's ExceptionType as a list, however it was written."""
    types = policy.get("ExceptionType")
    return types if isinstance(types, list) else [types]


def _copy_steps(holder: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Copy only as deep as the steps themselves, since their arguments are not changed."""
    result = dict(holder)
    for key in keys:
        if isinstance(result.get(key), list):
            result[key] = [copy.copy(step) for step in result[key]]
            for _, step in entries(result, key):
                if step.get("Type") == "Condition" and isinstance(step.get("Arguments"), Mapping):
                    step["Arguments"] = _copy_steps(step["Arguments"], *BRANCHES)
    return result
