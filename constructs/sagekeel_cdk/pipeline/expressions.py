"""Values that SageMaker works out as a pipeline runs: parameters, outputs, joins and look-ups."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

from aws_cdk import Token

from sagekeel.lint.pipeline.structure import one_parameter_problems
from sagekeel.problems import raise_errors, shown
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.pipeline.options import listed, mapped, present
from sagekeel_cdk.tokens import as_token


class Expression:
    """A string, number or boolean that is known only when the pipeline runs."""

    def __init__(self, source: dict[str, Any]) -> None:
        self.source = source
        """Its JSON, which may hold further expressions."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"

    def __str__(self) -> NoReturn:
        raise ValueError(
            f"{self!r} has no text until the pipeline runs. In place of an f-string, use Join."
        )

    def __add__(self, other: object) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value until the pipeline runs, and a pipeline does no arithmetic. "
            'To put text together, use Join("", [first, second]).'
        )

    __radd__ = __add__


type Text = str | Expression
type Number = float | Expression
type Flag = bool | Expression
type Value = str | float | bool | Expression


class Get(Expression):
    """The value at a path, such as `Steps.Train.ModelArtifacts.S3ModelArtifacts`."""

    def __init__(self, path: str) -> None:
        super().__init__({"Get": path})


class TextGet(Get):
    """A Get whose value is known to be a string."""


class Join(Expression):
    """The values as one string, with `on` between them: `Join("/", [folder, "report.json"])`."""

    def __init__(self, on: str, values: Sequence[Any]) -> None:
        if not isinstance(on, str) or isinstance(values, str):
            raise ValueError(
                'Join takes the separator and then a list, as in Join("/", [first, second]).'
            )
        self.on = on
        self.values = list(values)
        super().__init__({"Std:Join": {"On": on, "Values": self.values}})


class JsonGet(Expression):
    """The value at `path` in the JSON file at `s3_uri`. See also `ProcessingStep.json_get`."""

    def __init__(self, s3_uri: Text, path: str) -> None:
        if not isinstance(s3_uri, Join):  # SageMaker takes only a Join here.
            s3_uri = Join("", [s3_uri])
        super().__init__({"Std:JsonGet": {"S3Uri": s3_uri, "Path": json_path(path)}})


class Execution:
    """Facts about the running execution."""

    ID = Get("Execution.PipelineExecutionId")
    ARN = Get("Execution.PipelineExecutionArn")
    PIPELINE_NAME = Get("Execution.PipelineName")
    PIPELINE_ARN = Get("Execution.PipelineArn")
    START_TIME = Get("Execution.StartDateTime")
    CURRENT_TIME = Get("Execution.CurrentDateTime")


class Parameter(Get):
    """A value that each execution may set. A pipeline declares those that its steps use."""

    _TYPE: ClassVar[str]

    def __init__(
        self, name: str, default: object, enum_values: Sequence[str] | None = None
    ) -> None:
        super().__init__(f"Parameters.{name}")
        self.name = name
        self.declaration = present(
            {"Name": name, "Type": self._TYPE, "DefaultValue": default, "EnumValues": enum_values}
        )
        declared = json.loads(json.dumps(self.declaration, default=as_token))
        raise_errors(
            problem.under((), str(name)[:64]) for problem in one_parameter_problems(declared)
        )


class ParameterString(Parameter):
    """Text, which may be held to `enum_values`. Without a default, each execution must give it."""

    _TYPE = "String"

    def __init__(
        self, name: str, default: str | None = None, *, enum_values: Sequence[str] | None = None
    ) -> None:
        super().__init__(name, default, enum_values)
        self.known_values = [text for text in (default, *(enum_values or ())) if type(text) is str]
        """Its default and its choices."""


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
        # SageMaker converts nothing by itself, and a join always gives a string.
        return Join("", [value])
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


def texts(option: str, values: Mapping[str, Any] | None) -> dict[str, Text] | None:
    """A mapping whose values the API takes only as strings. One that is None is left out."""
    return {name: as_text(value) for name, value in mapped(option, values).items()} or None


def text_list(option: str, values: Sequence[Any] | None) -> list[Text]:
    """A list whose items the API takes only as strings."""
    return [as_text(value) for value in listed(option, values, object)]
