"""SageMaker's calls about pipeline executions, answered by the runtime's executor."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from sagekeel.lint.pipeline import check_pipeline
from sagekeel.lint.pipeline.structure import FRAGMENT
from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.expressions import as_text
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.protocol import (
    Call,
    Refusal,
    Reply,
    arn_of,
    created_within,
    page,
)
from sagekeel_harness.aws.sagemaker.scenario import Scenario
from sagekeel_harness.aws.sagemaker.step_rows import step_row
from sagekeel_harness.aws.sagemaker.world import LocalWorld

_ECHOED = ("PipelineExecutionDisplayName", "PipelineExecutionDescription")


@dataclass
class Started:
    world: LocalWorld
    definition: Mapping[str, Any]
    labels: dict[str, Any] = field(default_factory=dict)


class Executions:
    def __init__(
        self, clock: VirtualClock, scenario: Scenario, client: Callable[[str, str], Any]
    ) -> None:
        self._clock, self._scenario, self._client = clock, scenario, client
        self.started: dict[str, Started] = {}
        """By ARN, oldest first."""
        self._by_token: dict[tuple[str, str], str] = {}

    def handlers(self) -> Iterator[tuple[str, Callable[[Call], Reply]]]:
        yield "CreatePipeline", _refuse_invalid
        yield "UpdatePipeline", _refuse_invalid
        yield "StartPipelineExecution", self._start
        yield "StopPipelineExecution", self._stop
        yield "RetryPipelineExecution", self._retry
        yield "DescribePipelineExecution", self._describe
        yield "DescribePipelineDefinitionForExecution", self._describe_definition
        yield "ListPipelineExecutions", self._list
        yield "ListPipelineExecutionSteps", self._list_steps
        yield "ListPipelineParametersForExecution", self._list_parameters
        yield "SendPipelineExecutionStepSuccess", partial(self._answer_callback, True)
        yield "SendPipelineExecutionStepFailure", partial(self._answer_callback, False)

    def prepare(
        self,
        definition: Mapping[str, Any],
        name: str,
        region: str,
        parameters: Mapping[str, object],
        parallelism: int | None,
        waits_for_callbacks: bool = True,
    ) -> Execution:
        """An execution that is ready to start. Raises ValueError if the parameters do not fit."""
        arn = arn_of(region, f"pipeline/{name}/execution/{secrets.token_hex(6)}")
        world = LocalWorld(
            self._clock, self._scenario, lambda s: self._client(s, region), waits_for_callbacks
        )
        world.execution = Execution(definition, arn, world, parameters, parallelism)
        self.started[arn] = Started(world, definition)
        for step in world.execution.declared.values():
            self._scenario.meet(step.name, step.type)
        return world.execution

    def _start(self, call: Call) -> Reply:
        pipeline = self._pipeline(call)
        token = (
            pipeline["PipelineArn"],
            call.body.get("ClientRequestToken") or secrets.token_hex(),
        )
        if token not in self._by_token:
            for key in call.body.keys() & {"SelectiveExecutionConfig", "PipelineVersionId"}:
                raise NotImplementedError(f"{key} is not simulated.")
            parameters = {
                entry["Name"]: entry["Value"] for entry in call.body.get("PipelineParameters", [])
            }
            definition, parallelism = (
                _valid(pipeline["PipelineDefinition"]),
                _parallelism(call.body, pipeline),
            )
            try:
                execution = self.prepare(
                    definition, pipeline["PipelineName"], call.region, parameters, parallelism
                )
            except ValueError as error:
                raise Refusal("ValidationException", str(error)) from None
            self._by_token[token] = execution.arn
            self.started[execution.arn].labels = {
                key: call.body[key] for key in _ECHOED if key in call.body
            }
            execution.start()
            self._clock.advance(0)
        return {"PipelineExecutionArn": self._by_token[token]}

    def _stop(self, call: Call) -> Reply:
        execution = self._find(call).world.execution
        if execution.status == "Executing":
            execution.stop()
        elif execution.status != "Stopping":
            raise Refusal(
                "ValidationException",
                f"Only an execution that runs can be stopped; it {execution.status}.",
            )
        return {"PipelineExecutionArn": execution.arn}

    def _retry(self, call: Call) -> Reply:
        execution = self._find(call).world.execution
        if execution.status not in ("Failed", "Stopped"):
            message = f"Only a failed or stopped execution can be retried; its status is {execution.status}."
            raise Refusal("ValidationException", message)
        if any(run.step.type.name == "Fail" for run in execution.steps.values()):
            raise Refusal(
                "ValidationException", "An execution that reached a Fail step cannot be retried."
            )
        execution.parallelism = _parallelism(call.body) or execution.parallelism
        execution.retry()
        self._clock.advance(0)
        return {"PipelineExecutionArn": execution.arn}

    def _describe(self, call: Call) -> Reply:
        self._clock.catch_up()
        return self._summary(self._find(call))

    def _describe_definition(self, call: Call) -> Reply:
        started = self._find(call)
        created = self._clock.date(started.world.started)
        return {"PipelineDefinition": json.dumps(started.definition), "CreationTime": created}

    def _list(self, call: Call) -> Reply:
        self._clock.catch_up()
        prefix = self._pipeline(call)["PipelineArn"] + "/"
        rows = (
            self._summary(started)
            for arn, started in self.started.items()
            if arn.startswith(prefix)
        )
        kept = (
            row
            for row in rows
            if created_within(call, row["StartTime"], "CreatedAfter", "CreatedBefore")
        )
        return page(call, "PipelineExecutionSummaries", kept)

    def _list_steps(self, call: Call) -> Reply:
        self._clock.catch_up()
        world = self._find(call).world
        rows = (step_row(run, world, self._clock) for run in world.execution.steps.values())
        return page(call, "PipelineExecutionSteps", rows)

    def _list_parameters(self, call: Call) -> Reply:
        values = self._find(call).world.execution.parameters
        rows = ({"Name": name, "Value": as_text(value)} for name, value in values.items())
        return page(call, "PipelineParameters", rows, default_order="Ascending")

    def _answer_callback(self, succeeded: bool, call: Call) -> Reply:
        token = call["CallbackToken"]
        world = next(
            (
                started.world
                for started in self.started.values()
                if token in started.world.callbacks
            ),
            None,
        )
        if world is None:
            raise Refusal("ResourceNotFound", "No Callback step has sent this token.")
        if not world.is_waiting_for(token):
            raise Refusal("ConflictException", "This callback has been answered already.")
        outputs = {entry["Name"]: entry["Value"] for entry in call.body.get("OutputParameters", [])}
        failure = (
            None
            if succeeded
            else call.body.get("FailureReason", "The callback reported a failure.")
        )
        world.settle(world.callbacks[token], outputs, failure, is_script=False)
        self._clock.advance(0)
        return {"PipelineExecutionArn": world.execution.arn}

    def _summary(self, started: Started) -> dict[str, Any]:
        """The keys of both the Describe response and a List row."""
        execution, origin = started.world.execution, started.world.started
        summary = started.labels | {
            "PipelineArn": execution.arn.rpartition("/execution/")[0],
            "PipelineExecutionArn": execution.arn,
            "PipelineExecutionStatus": execution.status,
            "CreationTime": self._clock.date(origin),
            "StartTime": self._clock.date(origin),
            "LastModifiedTime": self._clock.date(origin + execution.duration),
        }
        if execution.parallelism:
            summary["ParallelismConfiguration"] = {
                "MaxParallelExecutionSteps": execution.parallelism
            }
        if reason := execution.failure_reason:
            summary |= {"FailureReason": reason, "PipelineExecutionFailureReason": reason}
        return summary

    def _pipeline(self, call: Call) -> Mapping[str, Any]:
        name = call["PipelineName"].rpartition("/")[2]  # It may be given as its ARN.
        try:
            return dict(self._client("sagemaker", call.region).describe_pipeline(PipelineName=name))
        except ClientError:
            raise Refusal(
                "ResourceNotFound", f"The pipeline {name} does not exist in {call.region}."
            ) from None

    def _find(self, call: Call) -> Started:
        if call["PipelineExecutionArn"] not in self.started:
            raise Refusal(
                "ResourceNotFound", f"The execution {call['PipelineExecutionArn']} does not exist."
            )
        return self.started[call["PipelineExecutionArn"]]


def _refuse_invalid(call: Call) -> Reply:
    """moto stores any text as a definition; AWS checks it first."""
    if "PipelineDefinition" in call.body:
        _valid(call["PipelineDefinition"])
    return None


def _valid(text: str) -> Mapping[str, Any]:
    try:
        definition = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(
            "ValidationException", f"Unable to parse pipeline definition: {error}"
        ) from None
    problems = check_pipeline(definition if isinstance(definition, dict) else {})
    if errors := [
        f"{p.code.id}: {p.message}" for p in problems if p.is_error and p.code != FRAGMENT
    ]:
        raise Refusal(
            "ValidationException", "Unable to parse pipeline definition. " + " ".join(errors[:10])
        )
    return dict(definition)


def _parallelism(*sources: Mapping[str, Any]) -> int | None:
    limits = (
        (source.get("ParallelismConfiguration") or {}).get("MaxParallelExecutionSteps")
        for source in sources
    )
    return next(filter(None, limits), None)
