"""The definition's own keys: the top level, the parameters, and the keys that every step has."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.durations import parse_iso_duration
from sagekeel.pipeline.definition import ON_SUCCESS, VERSION, dependencies_of, entries
from sagekeel.pipeline.key_checks import (
    MALFORMED,
    UNKNOWN_TO_US,
    key_problems,
    object_list_problems,
    over_old_limit,
)
from sagekeel.pipeline.parameters import KINDS, declared_type, is_kind
from sagekeel.pipeline.step_types import STEP_TYPES, step_type
from sagekeel.problems import Code, Problem, closest, shown
from sagekeel.tokens import is_unresolved

FRAGMENT = Code("SK202", "error")
BAD_NAME = Code("SK203", "error")
DUPLICATE_NAME = Code("SK204", "error")
OVER_LIMIT = Code("SK205", "error")
BAD_PARAMETER = Code("SK208", "error")

MAX_CHARACTERS = 1_048_576
MAX_PARAMETERS = 200
_OLD_MAX_STEPS = 50

_TOP_KEYS = (
    "Version",
    "Metadata",
    "Parameters",
    "PipelineExperimentConfig",
    "MlflowConfig",
    "Steps",
)
_PARAMETER_KEYS = ("Name", "Type", "DefaultValue", "EnumValues", "Description")
_STEP_KEYS = (
    "Name",
    "Type",
    "Arguments",
    "DependsOn",
    "DisplayName",
    "Description",
    "CacheConfig",
    "RetryPolicies",
)
_TRIGGERS = (ON_SUCCESS, "Failed", "Stopped", "Any")
_NAME = re.compile("[A-Za-z0-9_-]+")


def definition_problems(definition: Mapping[str, Any], step_count: int) -> Iterator[Problem]:
    yield from key_problems(definition, _TOP_KEYS, "A definition")
    version = definition.get("Version")
    if "Version" not in definition:
        yield FRAGMENT.at((), f'Version is missing; SageMaker needs "Version": "{VERSION}".')
    elif version != VERSION and not is_unresolved(version):
        yield MALFORMED.at(("Version",), f'Version is {shown(version)}; it must be "{VERSION}".')
    if definition.get("Steps"):
        yield from object_list_problems(definition, "Steps")
    else:
        message = "Steps is missing or empty; a pipeline needs at least one step."
        yield MALFORMED.at(("Steps",), message)
    size = len(json.dumps(definition, separators=(",", ":"), ensure_ascii=False, default=str))
    if size > MAX_CHARACTERS:
        yield OVER_LIMIT.at(
            (),
            f"The definition has {size:,} characters; SageMaker allows {MAX_CHARACTERS:,}. "
            "Split the pipeline.",
        )
    if step_count > _OLD_MAX_STEPS:
        finding = f"The pipeline has {step_count} steps"
        yield over_old_limit(("Steps",), finding, str(_OLD_MAX_STEPS))


def parameter_problems(definition: Mapping[str, Any]) -> Iterator[Problem]:
    yield from object_list_problems(definition, "Parameters")
    seen = set()
    for index, parameter in entries(definition, "Parameters"):
        path = ("Parameters", index)
        name = parameter.get("Name")
        subject = name[:64] if isinstance(name, str) else None
        for problem in one_parameter_problems(parameter):
            yield problem.under(path, subject)
        if isinstance(name, str) and name in seen:
            message = f"Two parameters are called {shown(name)}; rename one."
            yield DUPLICATE_NAME.at((*path, "Name"), message)
        seen.add(str(name))
        if index == MAX_PARAMETERS:
            finding = f"The pipeline has over {MAX_PARAMETERS} parameters"
            yield OVER_LIMIT.at(path, f"{finding}, the most that AWS allows.")


def one_parameter_problems(parameter: Mapping[str, Any]) -> Iterator[Problem]:
    yield from key_problems(parameter, _PARAMETER_KEYS, "A parameter")
    yield from _name_problems(parameter.get("Name"), max_length=256)
    kind = declared_type(parameter)
    if is_unresolved(kind):
        return
    if kind not in KINDS:
        message = f"Type is {shown(kind)}; it must be one of {', '.join(KINDS)}."
        yield BAD_PARAMETER.at(("Type",), message)
        return
    choices = parameter.get("EnumValues")
    if choices is not None and not _is_list_of(choices, kind):
        message = f"EnumValues is {shown(choices)}; it must be a list of {kind} values."
        yield BAD_PARAMETER.at(("EnumValues",), message)
        return
    default = parameter.get("DefaultValue")
    if default is None:
        return
    finding = f"DefaultValue is {shown(default)}, which is not"
    if not _fits(default, kind):
        yield BAD_PARAMETER.at(("DefaultValue",), f"{finding} of type {kind}.")
    elif choices and default not in choices and not any(map(is_unresolved, [default, *choices])):
        yield BAD_PARAMETER.at(("DefaultValue",), f"{finding} one of EnumValues, {shown(choices)}.")


def step_problems(step: Mapping[str, Any], is_in_branch: bool) -> Iterator[Problem]:
    """What is wrong with the form of one step. This needs no other step."""
    yield from _name_problems(step.get("Name"), max_length=64)
    type_name = step.get("Type")
    if not isinstance(type_name, str):
        message = f"Type is {shown(type_name)}; a step needs a type, such as Training."
        yield MALFORMED.at(("Type",), message)
        return
    kind = step_type(type_name)
    if type_name in STEP_TYPES:
        yield from key_problems(step, _STEP_KEYS + kind.keys, f"A {type_name} step")
    else:
        yield _unknown_type_problem(type_name)

    arguments = step.get("Arguments")
    if arguments is None and kind.needs_arguments:
        yield FRAGMENT.at((), f"Arguments is missing; a {type_name} step needs it.")
    elif not isinstance(arguments, dict | None):
        message = f"Arguments is {shown(arguments)}; it must be an object."
        yield MALFORMED.at(("Arguments",), message)
    if kind.branches and is_in_branch:
        yield over_old_limit(("Type",), f"This {type_name} step is inside another", "none there")
    for key in kind.required_keys:
        if not step.get(key):
            yield MALFORMED.at((), f"{key} is missing; a {type_name} step needs it.")
    yield from _depends_on_problems(step)
    for problem in _cache_problems(step.get("CacheConfig")):
        yield problem.under(("CacheConfig",))
    yield from kind.key_problems(step)


def _depends_on_problems(step: Mapping[str, Any]) -> Iterator[Problem]:
    depends_on = step.get("DependsOn")
    if depends_on is None:
        return
    dependencies = list(dependencies_of(step))
    names = [dependency.step for dependency in dependencies]
    if not isinstance(depends_on, list) or not _is_list_of(names, "String"):
        message = f"DependsOn is {shown(depends_on)}; it must be a list of step names."
        yield MALFORMED.at(("DependsOn",), message)
        return
    for path, _, trigger in dependencies:
        if trigger not in _TRIGGERS and not is_unresolved(trigger):
            message = f"Trigger is {shown(trigger)}; it must be one of {', '.join(_TRIGGERS)}."
            yield MALFORMED.at((*path, "Trigger"), message)
        elif trigger != ON_SUCCESS:
            yield UNKNOWN_TO_US.at(
                (*path, "Trigger"),
                f"sagekeel cannot rehearse the trigger {shown(trigger)}: "
                "a rehearsal starts this step only if the other succeeds.",
            )


def _unknown_type_problem(type_name: str) -> Problem:
    if meant := closest(type_name, STEP_TYPES, cutoff=0.85):
        message = f"There is no step type {shown(type_name)}. Did you mean {meant}?"
        return MALFORMED.at(("Type",), message)
    message = f"sagekeel does not know the step type {shown(type_name)}, so cannot check it."
    return UNKNOWN_TO_US.at(("Type",), message)


def _name_problems(name: object, max_length: int) -> Iterator[Problem]:
    if isinstance(name, str):
        is_valid = len(name) <= max_length and _NAME.fullmatch(name)
        if is_valid or is_unresolved(name):
            return
    allowed = f"1 to {max_length} letters, digits, - and _"
    yield BAD_NAME.at(("Name",), f"Name is {shown(name)}; SageMaker allows {allowed}.")


def _cache_problems(cache: object) -> Iterator[Problem]:
    if cache is None:
        return
    if not isinstance(cache, dict) or not _fits(cache.get("Enabled", False), "Boolean"):
        yield MALFORMED.at((), f"CacheConfig is {shown(cache)}; it takes Enabled and ExpireAfter.")
        return
    yield from key_problems(cache, ("Enabled", "ExpireAfter"), "CacheConfig")
    expiry = cache.get("ExpireAfter")
    if expiry is None:
        if cache.get("Enabled") is True:
            yield MALFORMED.at((), "CacheConfig needs ExpireAfter, such as P30D, to be enabled.")
        return
    try:
        if not is_unresolved(expiry):
            parse_iso_duration(str(expiry))
    except ValueError as error:
        yield MALFORMED.at(("ExpireAfter",), f"ExpireAfter: {error}")


def _fits(value: object, kind: str) -> bool:
    return is_unresolved(value) or is_kind(value, kind)


def _is_list_of(values: object, kind: str) -> bool:
    return isinstance(values, list) and all(_fits(value, kind) for value in values)
