"""The values that one execution's expressions can read, and the requests that they come to."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from sagekeel.nested import required_at
from sagekeel.pipeline.definition import entries
from sagekeel.pipeline.expressions import (
    EvaluationError,
    Unsettled,
    as_text,
    evaluate,
    is_expression,
)
from sagekeel.pipeline.parameters import KINDS, as_kind
from sagekeel.pipeline.runs import StepRun
from sagekeel.pipeline.shape_checks import value_problems
from sagekeel.pipeline.shapes import Shape
from sagekeel.problems import Path

_STAND_INS: dict[str, Any] = {
    "Integer": 1,
    "Float": 1.0,
    "Boolean": False,
    "list": [],
    "map": {},
    "structure": {},
}


class ExecutionScope:
    def __init__(
        self,
        definition: Mapping[str, Any],
        parameters: Mapping[str, Any],
        arn: str,
        runs: Mapping[str, StepRun],
        timestamp: Callable[[], datetime],
        client: Callable[[str], Any],
    ) -> None:
        self._experiment = definition.get("PipelineExperimentConfig") or {}
        self._parameters, self._runs, self._timestamp, self._client = (
            parameters,
            runs,
            timestamp,
            client,
        )
        pipeline_arn, _, execution_id = arn.rpartition("/execution/")
        self.variables = {
            "PipelineName": pipeline_arn.rpartition("/")[2],
            "PipelineArn": pipeline_arn,
            "PipelineExecutionId": execution_id,
            "PipelineExecutionArn": arn,
            "StartDateTime": self._now(),
        }

    def get(self, text: str, path: Path) -> Any:
        root, name, rest = path[0], str(path[1]), path[2:]
        with suppress(LookupError):
            if root == "Parameters":
                return self._parameters[name]
            if root == "Execution":
                return self._now() if name == "CurrentDateTime" else self.variables[name]
            if root == "PipelineExperimentConfig" and root not in as_text(
                value := required_at(self._experiment, (name,))
            ):
                return evaluate(value, self)
            if root == "Steps" and rest[0] == "PropertyFiles":
                return property_file_uris(self._runs[name].step.data, self._runs[name].properties)[
                    ".".join(map(str, rest[1:]))
                ]
            if root == "Steps":
                return required_at(self._runs[name].properties, rest)
        if root == "Steps" and name in self._runs and _was_given_without(self._runs[name], rest):
            raise EvaluationError(f"{name} gave its {rest[0]}, but nothing for {text}.")
        raise Unsettled(text)

    def read_json(self, uri: str) -> Any:
        bucket, key = split_s3_uri(uri)
        try:
            return json.load(self._client("s3").get_object(Bucket=bucket, Key=key)["Body"])
        except BotoCoreError, ClientError:
            raise Unsettled(uri) from None
        except ValueError as error:
            raise EvaluationError(f"{uri} is not JSON: {error}") from None

    def resolve(self, value: Any, shape: Shape | None, run: StepRun) -> Any:
        """`value` with its expressions evaluated, and typed as `shape` wants. What is unsettled gets a stand-in."""
        if is_expression(value):
            try:
                return _checked(evaluate(value, self), shape, value)
            except Unsettled as what:
                run.note(f"Used a stand-in for {what}, which nobody gave.")
                if shape:
                    return _STAND_INS.get(shape.kind, "s3://stand-in/value")
                if join := value.get(
                    "Std:Join"
                ):  # Free text, such as a message, keeps the parts that are known.
                    return evaluate(
                        {"Std:Join": join | {"Values": self.resolve(join["Values"], None, run)}},
                        self,
                    )
                return "stand-in"
        if isinstance(value, list):
            member = shape.member if shape and shape.type_name == "list" else None
            return [self.resolve(entry, member, run) for entry in value]
        if isinstance(value, dict):
            given = {
                key: entry for key, entry in value.items() if entry is not None or shape is None
            }
            return {
                key: self.resolve(entry, _member(shape, key), run) for key, entry in given.items()
            }
        return value

    def _now(self) -> str:
        return self._timestamp().isoformat(timespec="milliseconds").replace("+00:00", "Z")


def property_file_uris(step: Mapping[str, Any], job: Mapping[str, Any]) -> dict[str, str]:
    """Where each of a step's property files is, given its job's request or description."""
    uris = {}
    for _, file in entries(step, "PropertyFiles"):
        with suppress(LookupError):
            folder = required_at(
                job, ("ProcessingOutputConfig", "Outputs", file["OutputName"], "S3Output", "S3Uri")
            )
            uris[file["PropertyFileName"]] = f"{folder.rstrip('/')}/{file['FilePath']}"
    return uris


def split_s3_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def _was_given_without(run: StepRun, path: Path) -> bool:
    """Whether the metrics or outputs that `path` failed in were really given. Then the name is wrong, not unknown."""
    if path[:1] == ("OutputParameters",):
        return run.was_answered
    return path[:1] == ("FinalMetricDataList",) and bool(run.properties.get("FinalMetricDataList"))


def _checked(value: Any, shape: Shape | None, expression: Mapping[str, Any]) -> Any:
    """An expression's value as the API wants it. Lint cannot know a parameter's, so its rules are applied now."""
    if shape is None or shape.kind not in KINDS:
        return value
    name = str(expression.get("Get", shape.name))
    try:
        value = as_kind(value, shape.kind)
    except ValueError as error:
        raise EvaluationError(f"{name}: {error}.") from None
    for problem in value_problems(value, shape, name) if name.startswith("Parameters.") else ():
        if problem.is_error:
            raise EvaluationError(problem.message)
    return value


def _member(shape: Shape | None, key: str) -> Shape | None:
    if shape is None:
        return None
    return shape.member if shape.type_name == "map" else shape.members.get(key)
