"""Expressions: their form, and whether what they refer to exists."""

from collections.abc import Iterator
from typing import Any

from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.expressions import FUNCTIONS, FoundExpressions, is_expression
from sagekeel.pipeline.key_checks import KnownNames, unknown_name
from sagekeel.pipeline.paths import parse_json_path, parse_path
from sagekeel.pipeline.step_types import type_of
from sagekeel.problems import Code, Problem, closest, shown
from sagekeel.tokens import is_unresolved

MALFORMED = Code("SK240", "error")
UNKNOWN_REFERENCE = Code("SK241", "error")
NOT_EVALUATED = Code("SK242", "warning")

_EXECUTION_VARIABLES = KnownNames(
    (
        "StartDateTime",
        "CurrentDateTime",
        "PipelineName",
        "PipelineArn",
        "PipelineExecutionId",
        "PipelineExecutionArn",
        "TrainingJobName",
        "ProcessingJobName",
    )
)
_EXPERIMENT_VARIABLES = KnownNames(("ExperimentName", "TrialName"))


def expression_problems(
    expressions: FoundExpressions, declarations: Declarations
) -> Iterator[Problem]:
    for path, expression in expressions:
        ((function, body),) = expression.items()
        if function == "Get":
            problem = _get_problem(body, declarations)
        elif function == "Std:Join":
            problem = _join_problem(body)
        elif function == "Std:JsonGet":
            problem = _json_get_problem(body)
        else:
            problem = _unknown_function_problem(function)
        if problem:
            yield problem.under((*path, function))


def _malformed(message: str) -> Problem:
    return MALFORMED.at((), message)


def _unknown_function_problem(function: str) -> Problem:
    if meant := closest(function, FUNCTIONS, cutoff=0.85):
        return _malformed(f"There is no function {shown(function)}. Did you mean {meant}?")
    message = f"sagekeel does not know the function {shown(function)}, so cannot check it."
    return NOT_EVALUATED.at((), message)


def _join_problem(body: Any) -> Problem | None:
    has_right_keys = isinstance(body, dict) and set(body) <= {"On", "Values"}
    if not has_right_keys or not isinstance(body.get("On", ""), str):
        return _malformed(f"Std:Join is {shown(body)}; it takes On, which is text, and Values.")
    values = body.get("Values")
    if not isinstance(values, list) or not all(map(_is_single_value, values)):
        return _malformed(
            f"Std:Join's Values is {shown(values)}; "
            "it must be a list of single values and expressions."
        )
    return None


def _is_single_value(value: object) -> bool:
    return isinstance(value, str | int | float) or is_expression(value)


def _json_get_problem(body: Any) -> Problem | None:
    allowed_keys = ({"Path", "PropertyFile"}, {"Path", "S3Uri"})
    if not isinstance(body, dict) or set(body) not in allowed_keys:
        return _malformed(
            f"Std:JsonGet is {shown(body)}; it takes Path, and either PropertyFile or S3Uri."
        )
    path = body["Path"]
    if not isinstance(path, str):
        return _malformed(
            f"Std:JsonGet's Path is {shown(path)}; SageMaker takes only plain text there."
        )
    if "PropertyFile" in body:
        file = body["PropertyFile"]
        if not is_expression(file) or ".PropertyFiles" not in str(file.get("Get")):
            return _malformed(
                'Std:JsonGet\'s PropertyFile must be {"Get": "Steps.STEP.PropertyFiles.NAME"}.'
            )
    elif not isinstance(body["S3Uri"], str) and not is_expression(body["S3Uri"]):
        return _malformed(
            f"Std:JsonGet's S3Uri is {shown(body['S3Uri'])}; it must be text or an expression."
        )
    if is_unresolved(path):
        return None
    try:
        parse_json_path(path)
    except ValueError as error:
        return NOT_EVALUATED.at((), f"sagekeel cannot evaluate this Std:JsonGet: {error}")
    return None


def _get_problem(text: Any, declarations: Declarations) -> Problem | None:
    if not isinstance(text, str):
        return _malformed(
            f"Get is {shown(text)}; it takes a path as text, such as Parameters.InstanceType."
        )
    if is_unresolved(text):
        return None
    try:
        root, *rest = parse_path(text)
    except ValueError as error:
        return _malformed(str(error))
    roots: dict[str, tuple[str, KnownNames]] = {
        "Parameters": ("parameter", declarations.parameter_names),
        "Execution": ("execution variable", _EXECUTION_VARIABLES),
        "PipelineExperimentConfig": ("experiment variable", _EXPERIMENT_VARIABLES),
        "Steps": ("step", declarations.step_names),
    }
    if root not in roots:
        return UNKNOWN_REFERENCE.at((), f"{shown(text)}: {unknown_name('root', root, roots)}")
    if root == "Steps" and len(rest) < 2:
        return _malformed(f"{shown(text)} must have the form Steps.NAME.PROPERTY.")
    if root != "Steps" and len(rest) != 1:
        return _malformed(f"{shown(text)} must have the form {root}.NAME.")
    name, *property_path = rest
    if root == "Steps" and name in declarations.steps:
        step = declarations.steps[str(name)]
        complaint = type_of(step).property_complaint(step, tuple(property_path))
    else:
        what, known = roots[str(root)]
        complaint = known.complaint(what, name)
    return UNKNOWN_REFERENCE.at((), complaint) if complaint else None
