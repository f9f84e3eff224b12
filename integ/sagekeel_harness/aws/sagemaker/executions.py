"""SageMaker's calls about pipeline executions, answered by the runtime's executor."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sagekeel.nested import value_at
from sagekeel.pipeline.calls import EXECUTION_TAG, STEP_TAG
from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.expressions import as_text
from sagekeel.pipeline.step_cache import StepCache
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.execution_host import ExecutionHost
from sagekeel_harness.aws.sagemaker.job import Owner
from sagekeel_harness.aws.sagemaker.pipelines import Pipelines
from sagekeel_harness.aws.sagemaker.protocol import (
    ApiCall,
    HasEnded,
    Operation,
    Refusal,
    Reply,
    arn_of,
    page,
)
from sagekeel_harness.aws.sagemaker.scenario import Scenario
from sagekeel_harness.aws.sagemaker.step_rows import step_row

_ECHOED_KEYS = ("PipelineExecutionDisplayName", "PipelineExecutionDescription")


@dataclass(frozen=True)
class Launch:
    """All that an execution starts from."""

    definition: Mapping[str, Any]
    pipeline_name: str
    region: str
    parameters: Mapping[str, object]
    parallelism: int | None
    role_arn: str | None
    cache: StepCache = field(default_factory=StepCache)
    waits_for_callbacks: bool = True


@dataclass
class _Record:
    launch: Launch
    host: ExecutionHost
    labels: dict[str, Any] = field(default_factory=dict)
    is_from_job: bool = False
    is_deleted: bool = False

    @property
    def execution(self) -> Execution:
        return self.host.execution


class Executions:
    """`written_name` gives the name that a stack wrote for a pipeline, from its local name."""

    def __init__(
        self,
        clock: VirtualClock,
        scenario: Scenario,
        client: Callable[[str, str], Any],
        written_name: Callable[[str], str],
    ) -> None:
        self.pipelines = Pipelines(client, clock.date, on_delete=self._delete_all_of)
        self._clock = clock
        self._scenario = scenario
        self._client = client
        self._written_name = written_name
        self._records: dict[str, _Record] = {}
        self._started_by_token: dict[tuple[str, str], str] = {}
        self._tokens_used: set[tuple[str, str, str]] = set()

    def operations(self) -> Iterator[tuple[str, Operation]]:
        yield from self.pipelines.operations()
        yield "StartPipelineExecution", Operation(self._start, starts_steps=True)
        yield "StopPipelineExecution", Operation(self._stop)
        yield "RetryPipelineExecution", Operation(self._retry, starts_steps=True)
        yield "DescribePipelineExecution", Operation(self._describe, self._watch)
        yield "DescribePipelineDefinitionForExecution", Operation(self._describe_definition)
        yield "ListPipelineExecutions", Operation(self._list, self._watch_list)
        yield "ListPipelineExecutionSteps", Operation(self._list_steps, self._watch)
        yield "ListPipelineParametersForExecution", Operation(self._list_parameters)
        yield "SendPipelineExecutionStepSuccess", Operation(self._succeed, starts_steps=True)
        yield "SendPipelineExecutionStepFailure", Operation(self._fail, starts_steps=True)

    def all(self) -> list[Execution]:
        """Oldest first."""
        return [record.execution for record in self._records.values()]

    def host_of(self, arn: str) -> ExecutionHost:
        return self._records[arn].host

    def are_at_rest(self) -> bool:
        return all(record.host.is_at_rest() for record in self._records.values())

    def step_behind(self, call: ApiCall) -> Owner | None:
        """The step that made a Create call, which its tags name."""
        tags = {tag.get("Key"): tag.get("Value") for tag in call.body.get("Tags", [])}
        record = self._records.get(tags.get(EXECUTION_TAG, ""))
        run = record and record.execution.active.get(tags.get(STEP_TAG, ""))
        # A user's code may copy these tags to a job of its own, once the step has its job.
        if not record or not run or not run.in_attempt or run.attempts[-1].job_name:
            return None
        return Owner(record.host.subject(run.step), record.execution, run, record.launch.role_arn)

    def prepare(self, launch: Launch) -> Execution:
        """An execution that is ready to start. Raises ValueError if the parameters do not fit."""
        path = f"pipeline/{launch.pipeline_name}/execution/{secrets.token_hex(6)}"
        arn = arn_of(launch.region, path)
        client = partial(_client_in, self._client, launch.region)
        host = ExecutionHost(
            self._clock, self._scenario, client, launch.cache, launch.waits_for_callbacks
        )
        execution = Execution(launch.definition, arn, host, launch.parameters, launch.parallelism)
        execution.variables["PipelineName"] = self._written_name(launch.pipeline_name)
        host.execution = execution
        self._records[arn] = _Record(launch, host)
        self._scenario.strikes.start_execution(arn, self._clock.now())
        for step in execution.declared.values():
            self._scenario.register(step.name, step.type)
        return execution

    def _start(self, call: ApiCall) -> Reply:
        pipeline = self.pipelines.describe(call)
        token = call.body.get("ClientRequestToken") or secrets.token_hex()
        key = (pipeline["PipelineArn"], token)
        if key not in self._started_by_token:
            self._started_by_token[key] = self._start_new(call, pipeline).arn
        return {"PipelineExecutionArn": self._started_by_token[key]}

    def _start_new(self, call: ApiCall, pipeline: Mapping[str, Any]) -> Execution:
        if "SelectiveExecutionConfig" in call.body:
            raise NotImplementedError("SelectiveExecutionConfig is not simulated.")
        history = self.pipelines.history(call)
        version = history.version_for(call)
        given = call.body.get("PipelineParameters", [])
        launch = Launch(
            definition=json.loads(version.text),
            pipeline_name=pipeline["PipelineName"],
            region=call.region,
            parameters={entry["Name"]: entry["Value"] for entry in given},
            parallelism=_parallelism(call.body) or _parallelism(pipeline),
            role_arn=call.body.get("RoleArn") or pipeline.get("RoleArn"),
            cache=history.cache,
        )
        try:
            execution = self.prepare(launch)
        except ValueError as error:
            raise Refusal("ValidationException", str(error)) from None
        record = self._records[execution.arn]
        record.is_from_job = call.is_from_job
        record.labels = {key: call.body[key] for key in _ECHOED_KEYS if key in call.body}
        record.labels["PipelineVersionId"] = version.id
        execution.start()
        return execution

    def _stop(self, call: ApiCall) -> Reply:
        execution = self._find(call).execution
        if not self._is_repeated("stop", call):
            if execution.status == "Executing":
                execution.stop()
            elif execution.status != "Stopping":
                message = f"Only an execution that runs can be stopped; it {execution.status}."
                raise Refusal("ValidationException", message)
            self._remember("stop", call)
        return {"PipelineExecutionArn": execution.arn}

    def _retry(self, call: ApiCall) -> Reply:
        execution = self._find(call).execution
        if not self._is_repeated("retry", call):
            _refuse_retry_if_unfit(execution)
            execution.parallelism = _parallelism(call.body) or execution.parallelism
            execution.retry()
            self._remember("retry", call)
        return {"PipelineExecutionArn": execution.arn}

    def _is_repeated(self, verb: str, call: ApiCall) -> bool:
        """A call that is sent again with its token is carried out only once."""
        token = call.body.get("ClientRequestToken")
        return (verb, call["PipelineExecutionArn"], token) in self._tokens_used

    def _remember(self, verb: str, call: ApiCall) -> None:
        if token := call.body.get("ClientRequestToken"):
            self._tokens_used.add((verb, call["PipelineExecutionArn"], token))

    def _describe(self, call: ApiCall) -> Reply:
        return self._summary(self._find(call))

    def _describe_definition(self, call: ApiCall) -> Reply:
        record = self._find(call)
        return {
            "PipelineDefinition": json.dumps(record.launch.definition),
            "CreationTime": self._clock.date(record.host.started),
        }

    def _list(self, call: ApiCall) -> Reply:
        records = self._records_of(self.pipelines.describe(call)["PipelineArn"])
        rows = [
            row
            for row in map(self._summary, records)
            if call.is_between(row["StartTime"], "CreatedAfter", "CreatedBefore")
        ]
        return page(call, "PipelineExecutionSummaries", rows)

    def _list_steps(self, call: ApiCall) -> Reply:
        host = self._find(call).host
        rows = [step_row(run, host, self._clock) for run in host.execution.steps.values()]
        return page(call, "PipelineExecutionSteps", rows)

    def _list_parameters(self, call: ApiCall) -> Reply:
        values = self._find(call).execution.parameters
        rows = [{"Name": name, "Value": as_text(value)} for name, value in values.items()]
        return page(call, "PipelineParameters", rows, default_order="Ascending")

    def _succeed(self, call: ApiCall) -> Reply:
        outputs = {entry["Name"]: entry["Value"] for entry in call.body.get("OutputParameters", [])}
        return self._answer_callback(call, outputs, None)

    def _fail(self, call: ApiCall) -> Reply:
        reason = call.body.get("FailureReason", "The callback reported a failure.")
        return self._answer_callback(call, {}, reason)

    def _answer_callback(
        self, call: ApiCall, outputs: Mapping[str, Any], failure: str | None
    ) -> Reply:
        token = call["CallbackToken"]
        for record in self._records.values():
            if callback := record.host.callbacks.get(token):
                if callback.is_answered:
                    raise Refusal("ConflictException", "This callback has been answered already.")
                record.host.answer_callback(token, outputs, failure)
                return {"PipelineExecutionArn": record.execution.arn}
        raise Refusal("ResourceNotFound", "No Callback step has sent this token.")

    def _watch(self, call: ApiCall) -> HasEnded:
        return partial(_are_at_rest, [self._find(call)], call)

    def _watch_list(self, call: ApiCall) -> HasEnded:
        records = self._records_of(self.pipelines.describe(call)["PipelineArn"])
        return partial(_are_at_rest, records, call)

    def _delete_all_of(self, pipeline_arn: str) -> None:
        records = self._records_of(pipeline_arn)
        if any(record.execution.ended is None for record in records):
            message = "Pipelines with running executions cannot be deleted. Stop them first."
            raise Refusal("ValidationException", message)
        for record in records:
            record.is_deleted = True

    def _summary(self, record: _Record) -> dict[str, Any]:
        """The keys of both the Describe response and a List row."""
        execution = record.execution
        started = record.host.started
        summary = record.labels | {
            "PipelineArn": execution.variables["PipelineArn"],
            "PipelineExecutionArn": execution.arn,
            "PipelineExecutionStatus": execution.status,
            "CreationTime": self._clock.date(started),
            "StartTime": self._clock.date(started),
            "LastModifiedTime": self._clock.date(started + execution.duration),
        }
        if limit := execution.parallelism:
            summary["ParallelismConfiguration"] = {"MaxParallelExecutionSteps": limit}
        if reason := execution.failure_reason:
            summary |= {"FailureReason": reason, "PipelineExecutionFailureReason": reason}
        return summary

    def _records_of(self, pipeline_arn: str) -> list[_Record]:
        return [
            record
            for arn, record in self._records.items()
            if arn.startswith(f"{pipeline_arn}/") and not record.is_deleted
        ]

    def _find(self, call: ApiCall) -> _Record:
        arn = call["PipelineExecutionArn"]
        record = self._records.get(arn)
        if record is None or record.is_deleted:
            raise Refusal("ResourceNotFound", f"The execution {arn} does not exist.")
        return record


def _client_in(client: Callable[[str, str], Any], region: str, service: str) -> Any:
    return client(service, region)


def _are_at_rest(records: list[_Record], call: ApiCall) -> bool:
    """A step that looks at its own execution moves no time; only one that it started does."""
    watched = [record for record in records if record.is_from_job or not call.is_from_job]
    return all(record.host.is_at_rest() for record in watched)


def _refuse_retry_if_unfit(execution: Execution) -> None:
    if execution.status not in ("Failed", "Stopped"):
        raise Refusal(
            "ValidationException",
            f"Only a failed or stopped execution can be retried; its status is {execution.status}.",
        )
    if any(run.step.type.always_fails for run in execution.steps.values()):
        message = "An execution that reached a Fail step cannot be retried."
        raise Refusal("ValidationException", message)


def _parallelism(holder: Mapping[str, Any]) -> int | None:
    limit: int | None = value_at(holder, "ParallelismConfiguration", "MaxParallelExecutionSteps")
    return limit
