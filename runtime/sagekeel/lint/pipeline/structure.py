"""The definition's own keys: the top level, parameters, and what surrounds each step's arguments."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sagekeel.nested import entry_name, required_at
from sagekeel.pipeline.definition import BRANCHES, VERSION, entries
from sagekeel.pipeline.parameters import KINDS, is_kind
from sagekeel.pipeline.step_types import STEP_TYPES
from sagekeel.problems import Code, Path, Problem, closest, did_you_mean, shown
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK201", "error")
FRAGMENT = Code("SK202", "error")
BAD_NAME = Code("SK203", "error")
DUPLICATE_NAME = Code("SK204", "error")
OVER_LIMIT = Code("SK205", "error")
OVER_OLD_LIMIT = Code("SK206", "warning")
UNKNOWN_TO_US = Code("SK207", "warning")
BAD_PARAMETER = Code("SK208", "error")

MAX_CHARACTERS = 1_048_576
MAX_PARAMETERS = 200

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
_CHECK_KEYS = (
    "CheckType",
    "ModelPackageGroupName",
    "SkipCheck",
    "FailOnViolation",
    "RegisterNewBaseline",
)
_TYPE_KEYS = {
    "Processing": ("PropertyFiles",),
    "QualityCheck": (*_CHECK_KEYS, "SuppliedBaselineStatistics", "SuppliedBaselineConstraints"),
    "ClarifyCheck": (*_CHECK_KEYS, "SuppliedBaselineConstraints", "ModelName"),
    "Lambda": ("FunctionArn", "OutputParameters"),
    "Callback": ("SqsQueueUrl", "OutputParameters"),
}
_REQUIRED_BY_TYPE = {
    "Lambda": "FunctionArn",
    "Callback": "SqsQueueUrl",
    "QualityCheck": "CheckType",
    "ClarifyCheck": "CheckType",
}
# ISO 8601, as loosely as AWS reads it: 30d, P30d, T12H, PT1H.
_CACHE_DURATION = re.compile(
    r"P?(?=T?[0-9])([0-9]+[YMWD])*T?([0-9]+(\.[0-9]+)?[HMS])*", re.IGNORECASE
)


def definition_problems(definition: Mapping[str, Any], step_count: int) -> Iterator[Problem]:
    yield from key_problems(definition, _TOP_KEYS, "A definition")
    if "Version" not in definition:
        yield FRAGMENT.at((), f'Version is missing; SageMaker needs "Version": "{VERSION}".')
    elif definition["Version"] != VERSION and not is_unresolved(definition["Version"]):
        yield MALFORMED.at(
            ("Version",), f'Version is {shown(definition["Version"])}; it must be "{VERSION}".'
        )
    if not definition.get("Steps"):
        yield MALFORMED.at(
            ("Steps",), "Steps is missing or empty; a pipeline needs at least one step."
        )
    else:
        yield from _list_problems(definition, "Steps")
    size = len(json.dumps(definition, separators=(",", ":"), ensure_ascii=False, default=str))
    if size > MAX_CHARACTERS:
        message = f"The definition has {size:,} characters; SageMaker allows {MAX_CHARACTERS:,}. Split the pipeline."
        yield OVER_LIMIT.at((), message)
    if step_count > 50:
        yield _old_limit(("Steps",), f"The pipeline has {step_count} steps", "50")


def parameter_problems(definition: Mapping[str, Any]) -> Iterator[Problem]:
    yield from _list_problems(definition, "Parameters")
    seen = set()
    for index, parameter in entries(definition, "Parameters"):
        path, name = ("Parameters", index), parameter.get("Name")
        subject = name[:64] if isinstance(name, str) else None
        yield from (problem.under(path, subject) for problem in one_parameter_problems(parameter))
        if isinstance(name, str) and name in seen:
            yield DUPLICATE_NAME.at(
                (*path, "Name"), f"Two parameters are called {shown(name)}; rename one."
            )
        seen.add(str(name))
        if index == MAX_PARAMETERS:
            yield OVER_LIMIT.at(
                path,
                f"The pipeline has over {MAX_PARAMETERS} parameters, the most that AWS allows.",
            )


def one_parameter_problems(parameter: Mapping[str, Any]) -> Iterator[Problem]:
    yield from key_problems(parameter, _PARAMETER_KEYS, "A parameter")
    yield from name_problems(parameter.get("Name"), 256)
    kind, default, allowed = (parameter.get(key) for key in ("Type", "DefaultValue", "EnumValues"))
    if is_unresolved(kind):
        return
    if not isinstance(kind, str) or kind not in KINDS:
        yield BAD_PARAMETER.at(
            ("Type",), f"Type is {shown(kind)}; it must be one of {', '.join(KINDS)}."
        )
    elif allowed is not None and not (
        isinstance(allowed, list) and all(_fits(value, kind) for value in allowed)
    ):
        yield BAD_PARAMETER.at(
            ("EnumValues",), f"EnumValues is {shown(allowed)}; it must be a list of {kind} values."
        )
    elif default is not None and not _fits(default, kind):
        yield BAD_PARAMETER.at(
            ("DefaultValue",), f"DefaultValue is {shown(default)}, which is not of type {kind}."
        )
    elif (
        default is not None
        and allowed
        and default not in allowed
        and not any(map(is_unresolved, [default, *allowed]))
    ):
        message = (
            f"DefaultValue is {shown(default)}, which is not one of EnumValues, {shown(allowed)}."
        )
        yield BAD_PARAMETER.at(("DefaultValue",), message)


def step_problems(step: Mapping[str, Any], is_in_branch: bool) -> Iterator[Problem]:
    yield from name_problems(step.get("Name"), 64)
    kind = step.get("Type")
    if not isinstance(kind, str):
        yield MALFORMED.at(
            ("Type",), f"Type is {shown(kind)}; a step needs a type, such as Training."
        )
        return
    if kind in STEP_TYPES:
        yield from key_problems(step, _STEP_KEYS + _TYPE_KEYS.get(kind, ()), f"A {kind} step")
    elif meant := closest(kind, STEP_TYPES, cutoff=0.85):
        yield MALFORMED.at(("Type",), f"There is no step type {shown(kind)}. Did you mean {meant}?")
    else:
        yield UNKNOWN_TO_US.at(
            ("Type",), f"sagekeel does not know the step type {shown(kind)}, so cannot check it."
        )

    arguments = step.get("Arguments")
    if arguments is None:
        yield FRAGMENT.at((), "Arguments is missing; SageMaker needs it on every step.")
    elif not isinstance(arguments, dict):
        yield MALFORMED.at(
            ("Arguments",), f"Arguments is {shown(arguments)}; it must be an object."
        )
    elif kind == "Condition":
        yield from (problem.under(("Arguments",)) for problem in _branch_problems(arguments))
    if kind == "Condition" and is_in_branch:
        yield _old_limit(("Type",), "This Condition step is inside another", "none there")
    if (required := _REQUIRED_BY_TYPE.get(kind)) and not step.get(required):
        yield MALFORMED.at((), f"{required} is missing; a {kind} step needs it.")
    depends_on = step.get("DependsOn")
    if depends_on is not None and not (
        isinstance(depends_on, list) and all(isinstance(n, str) for n in depends_on)
    ):
        yield MALFORMED.at(
            ("DependsOn",), f"DependsOn is {shown(depends_on)}; it must be a list of step names."
        )
    yield from _cache_problems(step.get("CacheConfig"))
    yield from _property_file_problems(step)
    yield from _output_parameter_problems(step)


def name_problems(name: object, limit: int) -> Iterator[Problem]:
    if not (
        isinstance(name, str)
        and (re.fullmatch(f"[A-Za-z0-9_-]{{1,{limit}}}", name) or is_unresolved(name))
    ):
        yield BAD_NAME.at(
            ("Name",),
            f"Name is {shown(name)}; SageMaker allows 1 to {limit} letters, digits, - and _.",
        )


def key_problems(data: Mapping[str, Any], known: Collection[str], holder: str) -> Iterator[Problem]:
    """A near miss of a known key is an error; any other may be newer than sagekeel."""
    for key in data:
        if key not in known:
            if meant := closest(str(key), known, cutoff=0.8):
                yield MALFORMED.at(
                    (key,), f"{holder} has no key {shown(key)}. Did you mean {meant}?"
                )
            else:
                yield UNKNOWN_TO_US.at(
                    (key,), f"{holder} has no key {shown(key)} that sagekeel knows of."
                )


def declared_outputs(step: Mapping[str, Any]) -> list[str] | None:
    """The names of a processing job's outputs; None if some are not plain text."""
    try:
        names = [
            entry_name(output)
            for output in required_at(step, ("Arguments", "ProcessingOutputConfig", "Outputs"))
        ]
    except LookupError, TypeError:
        return []
    return (
        names if all(isinstance(name, str) and not is_unresolved(name) for name in names) else None
    )


def _fits(value: object, kind: str) -> bool:
    return is_unresolved(value) or is_kind(value, kind)


def _old_limit(path: Path, finding: str, limit: str) -> Problem:
    return OVER_OLD_LIMIT.at(
        path, f"{finding}; in 2023 AWS allowed {limit}. Check your account's quota."
    )


def _list_problems(holder: Mapping[str, Any], key: str) -> Iterator[Problem]:
    listed = holder.get(key)
    if listed is not None and not isinstance(listed, list):
        yield MALFORMED.at((key,), f"{key} is {shown(listed)}; it must be a list of objects.")
        return
    for index, entry in enumerate(listed or []):
        if not isinstance(entry, dict):
            yield MALFORMED.at(
                (key, index), f"{key} holds {shown(entry)}; each entry must be an object."
            )


def _branch_problems(arguments: Mapping[str, Any]) -> Iterator[Problem]:
    yield from key_problems(arguments, ("Conditions", *BRANCHES), "A Condition step's Arguments")
    for branch in BRANCHES:
        yield from _list_problems(arguments, branch)
        if (count := len(list(entries(arguments, branch)))) > 20:
            yield _old_limit((branch,), f"{branch} has {count} steps", "20")


def _cache_problems(cache: object) -> Iterator[Problem]:
    if cache is None:
        return
    if not isinstance(cache, dict) or not _fits(cache.get("Enabled", False), "Boolean"):
        yield MALFORMED.at(
            ("CacheConfig",), f"CacheConfig is {shown(cache)}; it takes Enabled and ExpireAfter."
        )
        return
    yield from (
        p.under(("CacheConfig",))
        for p in key_problems(cache, ("Enabled", "ExpireAfter"), "CacheConfig")
    )
    expiry = cache.get("ExpireAfter")
    if (
        expiry is not None
        and not is_unresolved(expiry)
        and not _CACHE_DURATION.fullmatch(str(expiry))
    ):
        message = f"ExpireAfter is {shown(expiry)}; it must be an ISO 8601 duration, such as P30D or PT12H."
        yield MALFORMED.at(("CacheConfig", "ExpireAfter"), message)


def _property_file_problems(step: Mapping[str, Any]) -> Iterator[Problem]:
    yield from _list_problems(step, "PropertyFiles")
    for index, file in entries(step, "PropertyFiles"):
        path, outputs = ("PropertyFiles", index), declared_outputs(step)
        if not all(
            isinstance(file.get(key), str) for key in ("PropertyFileName", "OutputName", "FilePath")
        ):
            yield MALFORMED.at(
                path,
                "A property file needs PropertyFileName, OutputName and FilePath, each as text.",
            )
        elif (
            outputs is not None
            and (output := file["OutputName"]) not in outputs
            and not is_unresolved(output)
        ):
            message = (
                f"A property file is in the output {shown(output)}, which the job does not have."
            )
            yield MALFORMED.at((*path, "OutputName"), message + did_you_mean(output, outputs))
        if index == 10:
            yield _old_limit(path, "The step has over 10 property files", "10")


def _output_parameter_problems(step: Mapping[str, Any]) -> Iterator[Problem]:
    yield from _list_problems(step, "OutputParameters")
    for index, output in entries(step, "OutputParameters"):
        if (
            not isinstance(output.get("OutputName"), str)
            or output.get("OutputType", "String") not in KINDS
        ):
            message = (
                f"An output parameter needs an OutputName, and an OutputType of {', '.join(KINDS)}."
            )
            yield MALFORMED.at(("OutputParameters", index), message)
