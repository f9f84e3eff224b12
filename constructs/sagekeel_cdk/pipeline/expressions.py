"""Values that SageMaker works out while a pipeline runs: parameters, step outputs, joins and JSON look-ups."""

import json
import os
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

from aws_cdk import Token

from sagekeel.lint.pipeline.structure import one_parameter_problems
from sagekeel.problems import raise_errors, shown
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.tokens import as_token


class Expression:
    """A value that is known only when the pipeline runs. It may stand for any one string, number or boolean."""

    def __init__(self, source: dict[str, Any]) -> None:
        self.source = source
        """Its JSON, which may hold further expressions."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"

    def __str__(self) -> NoReturn:
        raise ValueError(
            f"{self!r} has no text until the pipeline runs. In place of an f-string, use Join."
        )


Text: TypeAlias = str | Expression
Number: TypeAlias = float | Expression
Flag: TypeAlias = bool | Expression
Value: TypeAlias = str | float | bool | Expression


class Get(Expression):
    """The value at a path, such as `Steps.Train.ModelArtifacts.S3ModelArtifacts`."""

    def __init__(self, path: str) -> None:
        super().__init__({"Get": path})


class TextGet(Get):
    """A Get whose value is known to be a string."""


class Join(Expression):
    """The values as one string, with `on` between them: `Join("/", [train.output_uri, "report"])`."""

    def __init__(self, on: str, values: Sequence[Any]) -> None:
        if not isinstance(on, str) or isinstance(values, str):
            raise ValueError(
                'Join takes the separator and then a list, as in Join("/", [first, second]).'
            )
        super().__init__({"Std:Join": {"On": on, "Values": list(values)}})


class JsonGet(Expression):
    """The value at `path` in the JSON file at `s3_uri`. For a property file, see `ProcessingStep.json_get`."""

    def __init__(self, s3_uri: Text, path: str) -> None:
        joined = (
            s3_uri if isinstance(s3_uri, Join) else Join("", [s3_uri])
        )  # SageMaker takes only a Join here.
        super().__init__({"Std:JsonGet": {"S3Uri": joined, "Path": json_path(path)}})


class Execution:
    """Facts about the running execution."""

    ID = Get("Execution.PipelineExecutionId")
    ARN = Get("Execution.PipelineExecutionArn")
    PIPELINE_NAME = Get("Execution.PipelineName")
    PIPELINE_ARN = Get("Execution.PipelineArn")
    START_TIME = Get("Execution.StartDateTime")
    CURRENT_TIME = Get("Execution.CurrentDateTime")


class Parameter(Get):
    """A value that each execution may set. A pipeline declares the parameters that its steps use."""

    _TYPE: ClassVar[str]

    def __init__(
        self, name: str, default: object, enum_values: Sequence[str] | None = None
    ) -> None:
        super().__init__(f"Parameters.{name}")
        self.name = name
        optional = {"DefaultValue": default, "EnumValues": enum_values}
        self.declaration = {"Name": name, "Type": self._TYPE} | {
            k: v for k, v in optional.items() if v is not None
        }
        declared = json.loads(json.dumps(self.declaration, default=as_token))
        raise_errors(
            problem.under((), str(name)[:64]) for problem in one_parameter_problems(declared)
        )


class ParameterString(Parameter):
    """Text. Without a default, each execution must give it; with `enum_values`, it must be one of them."""

    _TYPE = "String"

    def __init__(
        self, name: str, default: str | None = None, *, enum_values: Sequence[str] | None = None
    ) -> None:
        super().__init__(name, default, enum_values)


class ParameterInteger(Parameter):
    """A whole number. Without a default, each execution must give it."""

    _TYPE = "Integer"

    def __init__(self, name: str, default: float | None = None) -> None:
        super().__init__(name, default)


class ParameterFloat(Parameter):
    """A number. Without a default, each execution must give it."""

    _TYPE = "Float"

    def __init__(self, name: str, default: float | None = None) -> None:
        super().__init__(name, float(default) if type(default) is int else default)


class ParameterBoolean(Parameter):
    """True or false. Without a default, each execution must give it."""

    _TYPE = "Boolean"

    def __init__(self, name: str, default: bool | None = None) -> None:
        super().__init__(name, default)


def json_path(path: str) -> str:
    if not isinstance(path, str):
        raise ValueError(
            f"path is {shown(path)}; SageMaker allows only fixed text here, such as metrics.mse."
        )
    return path


def as_text(value: Any) -> Text:
    """A value for a place where the API takes only strings, such as a hyperparameter."""
    if isinstance(value, str | ParameterString | TextGet | Join):
        return value
    if isinstance(value, Expression):
        return Join(
            "", [value]
        )  # SageMaker converts nothing by itself, and a join always gives a string.
    if is_unresolved(value) or hasattr(value, "creation_stack"):
        return Token.as_string(value)
    if isinstance(value, os.PathLike):
        return str(value)
    try:
        return json.dumps(value)
    except TypeError:
        raise ValueError(
            f"{value!r} cannot be written as text. To put an expression inside text, use Join."
        ) from None
