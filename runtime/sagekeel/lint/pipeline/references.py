"""Expressions: their form, and whether what they refer to exists."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sagekeel.lint.pipeline.structure import declared_outputs
from sagekeel.pipeline.definition import entries
from sagekeel.pipeline.expressions import FUNCTIONS, expressions_in, is_expression
from sagekeel.pipeline.parameters import KINDS
from sagekeel.pipeline.paths import parse_json_path, parse_path
from sagekeel.pipeline.properties import EXECUTION_VARIABLES, EXPERIMENT_VARIABLES, property_shapes
from sagekeel.pipeline.shapes import Shape
from sagekeel.pipeline.step_types import step_type
from sagekeel.problems import Code, Path, Problem, closest, did_you_mean, shown
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK240", "error")
UNKNOWN_REFERENCE = Code("SK241", "error")
NOT_EVALUATED = Code("SK242", "warning")


@dataclass(frozen=True)
class Targets:
    """What a definition declares."""

    parameters: Mapping[str, str]
    steps: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of(
        cls, definition: Mapping[str, Any], steps: Sequence[tuple[Path, dict[str, Any]]]
    ) -> "Targets":
        kinds = (
            (entry.get("Name"), entry.get("Type")) for _, entry in entries(definition, "Parameters")
        )
        parameters = {str(name): kind if kind in KINDS else "" for name, kind in kinds}
        return cls(parameters, {str(step.get("Name")): step for _, step in steps})


def expression_problems(holder: Mapping[str, Any], targets: Targets) -> Iterator[Problem]:
    for path, expression in expressions_in(dict(holder)):
        ((function, body),) = expression.items()
        if function == "Get":
            verdict = _get_verdict(body, targets)
        elif function == "Std:Join":
            verdict = _join_verdict(body)
        elif function == "Std:JsonGet":
            verdict = _json_get_verdict(body)
        elif meant := closest(function, FUNCTIONS, cutoff=0.85):
            verdict = MALFORMED, f"There is no function {shown(function)}. Did you mean {meant}?"
        else:
            verdict = (
                NOT_EVALUATED,
                f"sagekeel does not know the function {shown(function)}, so cannot check it.",
            )
        if verdict:
            yield verdict[0].at((*path, function), verdict[1])


def unknown_name(what: str, name: object, known: Collection[str]) -> str | None:
    """A sentence that says that there is no such `what`; None if there is one, or may be at deploy time."""
    if name in known or is_unresolved(name) or is_unresolved(" ".join(known)):
        return None
    listed = (
        f" There {'is' if len(known) == 1 else 'are'} {', '.join(known)}."
        if 0 < len(known) < 9
        else ""
    )
    return f"There is no {what} {shown(name)}.{did_you_mean(str(name), known) or listed}"


def _join_verdict(body: Any) -> tuple[Code, str] | None:
    if (
        not isinstance(body, dict)
        or not set(body) <= {"On", "Values"}
        or not isinstance(body.get("On", ""), str)
    ):
        return MALFORMED, f"Std:Join is {shown(body)}; it takes On, which is text, and Values."
    values = body.get("Values")
    if not isinstance(values, list) or not all(
        is_expression(v) or isinstance(v, str | int | float) for v in values
    ):
        return (
            MALFORMED,
            f"Std:Join's Values is {shown(values)}; it must be a list of single values and expressions.",
        )
    return None


def _json_get_verdict(body: Any) -> tuple[Code, str] | None:
    if not isinstance(body, dict) or set(body) not in ({"Path", "PropertyFile"}, {"Path", "S3Uri"}):
        return (
            MALFORMED,
            f"Std:JsonGet is {shown(body)}; it takes Path, and either PropertyFile or S3Uri.",
        )
    if not isinstance(body["Path"], str):
        return (
            MALFORMED,
            f"Std:JsonGet's Path is {shown(body['Path'])}; SageMaker takes only plain text there.",
        )
    if "PropertyFile" in body:
        if not is_expression(file := body["PropertyFile"]) or ".PropertyFiles" not in str(
            file.get("Get")
        ):
            return (
                MALFORMED,
                'Std:JsonGet\'s PropertyFile must be {"Get": "Steps.STEP.PropertyFiles.NAME"}.',
            )
    elif not (is_expression(body["S3Uri"]) or isinstance(body["S3Uri"], str)):
        return (
            MALFORMED,
            f"Std:JsonGet's S3Uri is {shown(body['S3Uri'])}; it must be text or an expression.",
        )
    try:
        if not is_unresolved(body["Path"]):
            parse_json_path(body["Path"])
    except ValueError as error:
        return NOT_EVALUATED, f"sagekeel cannot evaluate this Std:JsonGet: {error}"
    return None


def _get_verdict(text: Any, targets: Targets) -> tuple[Code, str] | None:
    if not isinstance(text, str):
        return (
            MALFORMED,
            f"Get is {shown(text)}; it takes a path as text, such as Parameters.InstanceType.",
        )
    if is_unresolved(text):
        return None
    try:
        root, *rest = parse_path(text)
    except ValueError as error:
        return MALFORMED, str(error)
    roots: dict[str, tuple[str, Collection[str]]] = {
        "Parameters": ("parameter", targets.parameters),
        "Execution": ("execution variable", EXECUTION_VARIABLES),
        "PipelineExperimentConfig": ("experiment variable", EXPERIMENT_VARIABLES),
        "Steps": ("step", targets.steps),
    }
    if root not in roots:
        return UNKNOWN_REFERENCE, f"{shown(text)}: {unknown_name('root', root, roots)}"
    if not rest or (len(rest) == 1) == (root == "Steps"):
        return (
            MALFORMED,
            f"{shown(text)} must have the form {root}.NAME{'.PROPERTY' if root == 'Steps' else ''}.",
        )
    what, known = roots[str(root)]
    complaint = unknown_name(what, rest[0], known)
    if root == "Steps" and rest[0] in targets.steps:
        complaint = _property_complaint(targets.steps[str(rest[0])], tuple(rest[1:]))
    return (UNKNOWN_REFERENCE, complaint) if complaint else None


def _property_complaint(step: Mapping[str, Any], path: Path) -> str | None:
    of_step, kind = f"of {step.get('Name')} called", step_type(str(step.get("Type")))
    for key, name_key, what in (
        ("PropertyFiles", "PropertyFileName", "property file"),
        ("OutputParameters", "OutputName", "output parameter"),
    ):
        if path[0] == key and (key in step or kind.resource or kind.retries == "unsupported"):
            declared = [str(entry.get(name_key)) for _, entry in entries(step, key)]
            return unknown_name(f"{what} {of_step}", ".".join(map(str, path[1:])), declared)
    if path[:2] == ("ProcessingOutputConfig", "Outputs") and path[2:] and isinstance(path[2], str):
        outputs = declared_outputs(step)
        if outputs is not None and (
            complaint := unknown_name(f"output {of_step}", path[2], outputs)
        ):
            return complaint
    members = property_shapes(kind)
    return None if members is None else _shape_complaint(members, path, f"property {of_step}")


def _shape_complaint(members: Mapping[str, Shape | None], path: Path, what: str) -> str | None:
    if complaint := unknown_name(what, path[0], members):
        return complaint
    shape, rest = members[str(path[0])], path[1:]
    while shape and rest and shape.type_name in ("list", "map"):
        shape, rest = shape.member, rest[1:]
    if shape is None or not rest or shape.is_free:
        return None
    return _shape_complaint(shape.members, rest, what)
