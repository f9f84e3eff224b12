"""A pipeline definition: its steps, and the order that they must run in."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from sagekeel.nested import items_at, required_at, value_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.expressions import FoundExpressions, expressions_in
from sagekeel.pipeline.parameters import KINDS, declared_type
from sagekeel.pipeline.paths import parse_path
from sagekeel.pipeline.step_type import StepType
from sagekeel.pipeline.step_types import STEP_TYPES, type_of
from sagekeel.problems import Path
from sagekeel.retry.decision import AUTOMATIC, narrowed
from sagekeel.retry.policy import RetryPolicy

VERSION = "2020-12-01"
ON_SUCCESS = "Completed"


class Branch(NamedTuple):
    condition: str
    """The name of the Condition step that holds the branch."""
    outcome: bool
    """The outcome on which the branch runs."""


class Dependency(NamedTuple):
    """One entry of DependsOn, as written: lint reports what is malformed."""

    path: Path
    step: Any
    trigger: Any
    """How that step must end for this one to start."""


@dataclass(frozen=True)
class DeclaredStep:
    name: str
    type: StepType
    data: Mapping[str, Any]
    policies: tuple[RetryPolicy, ...]
    needs: frozenset[str]
    """The steps that must succeed first."""
    branch: Branch | None

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.data.get("Arguments") or {}


def read_steps(definition: Mapping[str, Any]) -> dict[str, DeclaredStep]:
    """The steps of a definition in which lint found no error, by name and in the order written."""
    steps = {}
    for path, data in walk_steps(definition):
        steps[data["Name"]] = DeclaredStep(
            name=data["Name"],
            type=type_of(data),
            data=data,
            policies=policies_of(data),
            needs=needs_of(definition, path, data, own_expressions(data)),
            branch=branch_of(definition, path),
        )
    return steps


def policies_of(step: Mapping[str, Any]) -> tuple[RetryPolicy, ...]:
    """Its own and then SageMaker's automatic one, narrowed to the failures that it can retry."""
    own_policies = [RetryPolicy.from_json(policy) for policy in step.get("RetryPolicies") or []]
    return narrowed([*own_policies, AUTOMATIC], type_of(step).exception_types)


def walk_steps(definition: object, in_loops: bool = False) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Every step and its path, in branches too. What is not shaped like a step is passed over.

    Args:
        in_loops: Also give the steps that a loop repeats, which are no part of the graph.
    """

    def walk(holder: object, key: str, path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
        for index, step in entries(holder, key):
            yield (*path, key, index), step
            kind = type_of(step)
            loop_bodies = kind.loop_bodies if in_loops else ()
            for held in kind.branches + loop_bodies:
                yield from walk(step.get("Arguments"), held, (*path, key, index, "Arguments"))

    return walk(definition, "Steps", ())


def entries(holder: object, key: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects in the list `holder[key]`, if it is one, with their indexes."""
    listed = value_at(holder, key)
    if isinstance(listed, list):
        for index, entry in enumerate(listed):
            if isinstance(entry, dict):
                yield index, entry


def declarations_of(definition: Mapping[str, Any]) -> Declarations:
    """Any JSON may be given."""
    parameter_types = {}
    defaults = {}
    for _, parameter in entries(definition, "Parameters"):
        name = str(parameter.get("Name"))
        kind = declared_type(parameter)
        parameter_types[name] = kind if kind in KINDS else ""
        if "DefaultValue" in parameter:
            defaults[f"Parameters.{name}"] = parameter["DefaultValue"]
    steps = {str(step.get("Name")): step for _, step in walk_steps(definition)}
    return Declarations(parameter_types, defaults, steps)


def without_branches(step: Mapping[str, Any]) -> Mapping[str, Any]:
    """A step's own content, less the steps that it holds."""
    kind = type_of(step)
    held = kind.branches + kind.loop_bodies + kind.unchecked_arguments
    arguments = step.get("Arguments")
    if not held or not isinstance(arguments, Mapping):
        return step
    own_arguments = {key: value for key, value in arguments.items() if key not in held}
    return {**step, "Arguments": own_arguments}


def branch_of(definition: Mapping[str, Any], path: Path) -> Branch | None:
    """The branch that holds the step at `path`; None for a step at the top."""
    match path:
        case (*holder_path, "Arguments", branch_key, _):
            holder = required_at(definition, tuple(holder_path))
            return Branch(holder.get("Name"), branch_key == type_of(holder).branches[0])
    return None


def dependencies_of(step: Mapping[str, Any]) -> Iterator[Dependency]:
    """Each entry of DependsOn is a step's name, or an object with Step and perhaps Trigger."""
    for path, entry in items_at(step, "DependsOn"):
        if isinstance(entry, dict):
            yield Dependency(path, entry.get("Step"), entry.get("Trigger", ON_SUCCESS))
        else:
            yield Dependency(path, entry, ON_SUCCESS)


def own_expressions(step: Mapping[str, Any]) -> FoundExpressions:
    return expressions_in(dict(without_branches(step)))


def needs_of(
    definition: Mapping[str, Any],
    path: Path,
    step: Mapping[str, Any],
    expressions: FoundExpressions,
) -> frozenset[str]:
    """What `step` waits for: its DependsOn, those in its `expressions`, and its Condition."""
    names: list[object] = [dependency.step for dependency in dependencies_of(step)]
    if branch := branch_of(definition, path):
        names.append(branch.condition)
    for _, expression in expressions:
        target = expression.get("Get")
        if isinstance(target, str) and target.startswith("Steps"):
            with suppress(ValueError):  # Lint reports a path that cannot be read.
                names.extend(parse_path(target)[1:2])
    return frozenset(name for name in names if isinstance(name, str))


def max_runtime(request: Mapping[str, Any]) -> float | None:
    """The seconds for which a job's request lets it run, if it says."""
    for kind in STEP_TYPES.values():
        if kind.resource:
            seconds = value_at(request, *kind.resource.max_runtime_path)
            if isinstance(seconds, int | float) and seconds > 0:
                return seconds
    return None


def with_default_policies(
    definition: Mapping[str, Any], policies: Sequence[RetryPolicy]
) -> dict[str, Any]:
    """A copy in which each step also has `policies`.

    They are narrowed to the exception types that AWS documents for the step, and that its own
    policies do not name.
    """
    result = _copy_steps(definition, "Steps")
    for _, step in walk_steps(result, in_loops=True):
        kind = type_of(step)
        own_policies = step.get("RetryPolicies") or []
        if kind.retries != "documented" or not isinstance(own_policies, list):
            continue
        covered = []
        for _, policy in entries(step, "RetryPolicies"):
            covered += named_types(policy)
        uncovered = [error for error in kind.exception_types if error not in covered]
        if added := narrowed(policies, uncovered):
            step["RetryPolicies"] = [*own_policies, *(policy.to_json() for policy in added)]
    return result


def named_types(policy: Mapping[str, Any]) -> list[Any]:
    """A policy's ExceptionType as a list, however it was written."""
    types = policy.get("ExceptionType")
    return types if isinstance(types, list) else [types]


def _copy_steps(holder: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Copy only as deep as the steps themselves, since their arguments are not changed."""
    result = dict(holder)
    for key in keys:
        if not isinstance(result.get(key), list):
            continue
        result[key] = [copy.copy(step) for step in result[key]]
        for _, step in entries(result, key):
            kind = type_of(step)
            held = kind.branches + kind.loop_bodies
            if held and isinstance(step.get("Arguments"), Mapping):
                step["Arguments"] = _copy_steps(step["Arguments"], *held)
    return result
