"""The values that one execution's expressions can read, and the requests that they come to."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from sagekeel.nested import items_at, required_at
from sagekeel.permissions.uses import uses_in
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
from sagekeel.sources import stand_ins

# A request's text is most often a place in S3, and other text accepts that form too.
_REQUEST_TEXT = f"s3://{stand_ins.WORD}/value"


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
        self._parameters = parameters
        self._runs = runs
        self._timestamp = timestamp
        self._client = client
        pipeline_arn, _, execution_id = arn.rpartition("/execution/")
        self.variables = {
            "PipelineName": pipeline_arn.rpartition("/")[2],
            "PipelineArn": pipeline_arn,
            "PipelineExecutionId": execution_id,
            "PipelineExecutionArn": arn,
            "StartDateTime": self._now(),
        }

    def get(self, text: str, path: Path) -> Any:
        root, name, *rest = path
        with suppress(LookupError):
            match root:
                case "Parameters":
                    return self._parameters[str(name)]
                case "Execution" if name == "CurrentDateTime":
                    return self._now()
                case "Execution":
                    return self.variables[str(name)]
                case "PipelineExperimentConfig":
                    value = required_at(self._experiment, (name,))
                    refers_to_itself = "PipelineExperimentConfig" in as_text(value)
                    if not refers_to_itself:
                        return evaluate(value, self)
                case "Steps":
                    return _step_property(self._runs[str(name)], tuple(rest), text)
        raise Unsettled(text)

    def read_json(self, uri: str) -> Any:
        bucket, key = split_s3_uri(uri)
        try:
            return json.load(self._client("s3").get_object(Bucket=bucket, Key=key)["Body"])
        except BotoCoreError, ClientError:
            if writers := self._should_have_written(uri):
                ran = " and ".join(run.step.name for run in writers)
                raise EvaluationError(f"{uri} does not exist: {ran} did not write it.") from None
            raise Unsettled(uri) from None
        except ValueError as error:
            raise EvaluationError(f"{uri} is not JSON: {error}") from None

    def resolve(self, value: Any, shape: Shape | None, run: StepRun) -> Any:
        """`value` with its expressions evaluated, and typed as `shape` wants.

        What only a real run would give gets a stand-in, and a note on `run`.
        """
        if is_expression(value):
            try:
                return _checked(evaluate(value, self), shape, value)
            except Unsettled as what:
                run.note(f"Used a stand-in for {what}, which nobody gave.")
                run.used_stand_ins = True
                return self._stand_in(value, shape, run)
        if isinstance(value, list):
            member = shape.member if shape and shape.type_name == "list" else None
            return [self.resolve(entry, member, run) for entry in value]
        if isinstance(value, dict):
            return {
                key: self.resolve(entry, _member(shape, key), run)
                for key, entry in value.items()
                if entry is not None or shape is None
            }
        return value

    def _stand_in(self, expression: Mapping[str, Any], shape: Shape | None, run: StepRun) -> Any:
        if shape and shape.kind == "String":
            return _REQUEST_TEXT
        if shape:
            return stand_ins.for_kind(shape.kind)
        if join := expression.get("Std:Join"):
            # Free text, such as a message, keeps the parts that are known.
            parts = self.resolve(join["Values"], None, run)
            return evaluate({"Std:Join": join | {"Values": parts}}, self)
        return stand_ins.WORD

    def _should_have_written(self, uri: str) -> list[StepRun]:
        """The steps that really ran and answer for a file. One that did not run might write it."""
        if stand_ins.WORD in uri:
            return []
        done = [run for run in self._runs.values() if run.status == "Succeeded"]
        writers = writers_of(uri, done) or [run for run in done if run.step.type.does_work]
        if all(run.has_real_outputs for run in writers):
            return writers
        return []

    def _now(self) -> str:
        return self._timestamp().isoformat(timespec="milliseconds").replace("+00:00", "Z")


def writers_of(uri: str, runs: Iterable[StepRun]) -> list[StepRun]:
    """Those of `runs` whose job has an output that `uri` lies in."""

    def writes_there(run: StepRun) -> bool:
        places = places_written(run.properties)
        return any(f"{uri}/".startswith(f"{str(place).rstrip('/')}/") for place in places)

    return [run for run in runs if writes_there(run)]


def places_written(job: Mapping[str, Any]) -> list[Any]:
    """The S3 folders of a job's outputs and checkpoints, given its request or description."""
    return [use.value for use in uses_in(job) if use.access == "write"]


def property_file_uris(step: Mapping[str, Any], job: Mapping[str, Any]) -> dict[str, str]:
    """Where each of a step's property files is, given its job's request or description."""
    uris = {}
    for _, file in items_at(step, "PropertyFiles"):
        with suppress(LookupError):
            output = required_at(job, ("ProcessingOutputConfig", "Outputs", file["OutputName"]))
            folder = output["S3Output"]["S3Uri"].rstrip("/")
            uris[file["PropertyFileName"]] = f"{folder}/{file['FilePath']}"
    return uris


def split_s3_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def _step_property(run: StepRun, path: Path, text: str) -> Any:
    """Raises LookupError for what only a real run would give."""
    if path[0] == "PropertyFiles":
        file_name = ".".join(map(str, path[1:]))
        return property_file_uris(run.step.data, run.properties)[file_name]
    try:
        return required_at(run.properties, path)
    except LookupError:
        if _is_complete(run, str(path[0])):
            raise EvaluationError(f"{run.step.name} ran, but gave nothing for {text}.") from None
        raise


def _is_complete(run: StepRun, key: str) -> bool:
    """Whether the step has given all the metrics or outputs that it ever will."""
    if key == "OutputParameters":
        return run.has_real_outputs
    if key == "FinalMetricDataList":
        return run.has_real_outputs or bool(run.metrics)
    return False


def _checked(value: Any, shape: Shape | None, expression: Mapping[str, Any]) -> Any:
    """An expression's value as the API wants it.

    Lint cannot know a parameter's value, so its rules are applied now.
    """
    if shape is None or shape.kind not in KINDS:
        return value
    name = str(expression.get("Get", shape.name))
    try:
        value = as_kind(value, shape.kind)
    except ValueError as error:
        raise EvaluationError(f"{name}: {error}.") from None
    if name.startswith("Parameters."):
        for problem in value_problems(value, shape, name):
            if problem.is_error:
                raise EvaluationError(problem.message)
    return value


def _member(shape: Shape | None, key: str) -> Shape | None:
    if shape is None:
        return None
    if shape.type_name == "map":
        return shape.member
    return shape.members.get(key)
