"""The properties of an AWS::SageMaker::Pipeline resource, which stand around its definition."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.lint.pipeline.structure import FRAGMENT
from sagekeel.pipeline.fields import Fields, at_most_one, distinct
from sagekeel.pipeline.request_codes import BAD_PROPERTY
from sagekeel.pipeline.shape_checks import value_problems
from sagekeel.pipeline.shapes import request_shape
from sagekeel.problems import Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved

_AS_IN_THE_API = (
    "PipelineName",
    "PipelineDisplayName",
    "PipelineDescription",
    "RoleArn",
    "Tags",
    "ParallelismConfiguration",
)
_BODY = "PipelineDefinitionBody"
_LOCATION = "PipelineDefinitionS3Location"


def resource_problems(properties: Mapping[str, Any]) -> Iterator[Problem]:
    """`properties` have their intrinsic functions resolved. Paths are relative to them."""
    fields = Fields(dict(properties))
    definition = fields["PipelineDefinition"]
    yield from _unknown_key_problems(fields, (*_AS_IN_THE_API, "PipelineDefinition"))
    yield from _unknown_key_problems(definition, (_BODY, _LOCATION))
    yield from _missing_key_problems(fields, ("PipelineName", "RoleArn"))
    if location := definition[_LOCATION]:
        yield from _unknown_key_problems(location, ("Bucket", "Key", "Version", "ETag"))
        yield from _missing_key_problems(location, ("Bucket", "Key"))
    yield from at_most_one(definition, _BODY, _LOCATION)
    if definition.has(_BODY) and not isinstance(definition.data[_BODY], str):
        complaint = "must be text. Write the JSON as a string, or wrap it in Fn::ToJsonString."
        yield definition.problem(BAD_PROPERTY, _BODY, complaint)
    yield from distinct(fields.each("Tags"), "Key")
    shapes = request_shape("CreatePipeline").members
    for key in _AS_IN_THE_API:
        if fields.has(key):
            for problem in value_problems(_coerced(key, properties[key]), shapes[key], key):
                yield problem.under((key,))


def _missing_key_problems(holder: Fields, required: tuple[str, ...]) -> Iterator[Problem]:
    for key in required:
        if holder.lacks(key):
            yield holder.problem(FRAGMENT, key, "is missing; CloudFormation requires it.")


def _unknown_key_problems(holder: Fields, known: tuple[str, ...]) -> Iterator[Problem]:
    for key in holder.data:
        if key not in known:
            hint = did_you_mean(str(key), known)
            message = f"AWS::SageMaker::Pipeline has no property {shown(key)}.{hint}"
            yield BAD_PROPERTY.at((*holder.path, key), message)


def _coerced(key: str, value: Any) -> Any:
    """CloudFormation turns a number into text where text is wanted, and the other way round."""
    if isinstance(value, dict):
        return {name: _coerced(name, member) for name, member in value.items()}
    if isinstance(value, list):
        return [_coerced(key, entry) for entry in value]
    if key == "MaxParallelExecutionSteps":
        is_digits = isinstance(value, str) and value.isdecimal() and len(value) < 10
        return int(value) if is_digits else value
    if isinstance(value, int | float) and not is_unresolved(value):
        return str(value)
    return value
