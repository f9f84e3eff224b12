"""What one execution is given on local AWS: the virtual clock, boto3 clients, and the scenario."""

import json
import secrets
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from sagekeel.errors import SagekeelError
from sagekeel.pipeline.definition import Step, entries
from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.expressions import EvaluationError
from sagekeel.pipeline.parameters import as_kind
from sagekeel.pipeline.runs import StepRun
from sagekeel.problems import did_you_mean, shown
from sagekeel.retry.classify import classify, classify_reason
from sagekeel.retry.schedule import Outage
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.scenario import Scenario, Subject


class LocalWorld:
    execution: Execution

    def __init__(
        self, clock: VirtualClock, scenario: Scenario, client: Callable[[str], Any], waits: bool
    ) -> None:
        """With `waits`, a Callback step that has no script waits for its answer; without, it is taken to succeed."""
        self._clock, self._scenario, self._client, self._waits = clock, scenario, client, waits
        self.started = clock.now()
        self.callbacks: dict[str, StepRun] = {}
        """The steps that have sent a callback, by its token."""
        self._messages: dict[str, dict[str, Any]] = {}

    def now(self) -> float:
        return self._clock.now()

    def timestamp(self) -> datetime:
        return datetime.fromtimestamp(self._clock.date(), UTC)

    def call_at(self, when: float, action: Callable[[], None]) -> None:
        self._clock.call_at(when, action)

    def client(self, service: str) -> Any:
        return self._client(service)

    def subject(self, step: Step) -> Subject:
        return Subject(step.name, step.type, self.execution.arn, step)

    def assumed_outcome(self, step: Step) -> bool | None:
        return self._scenario.script_for(step.name).assume

    def outage(self, run: StepRun) -> Outage | None:
        subject, now = self.subject(run.step), self.now()
        fault = self._scenario.ahead(subject, now)
        return (
            self._scenario.exposure(subject, now).outage(fault, now, self._clock.horizon)
            if fault
            else None
        )

    def pass_over(self, run: StepRun, attempts: int) -> None:
        self._scenario.strike(self.subject(run.step), self.now(), attempts)

    def begin(self, run: StepRun, inputs: dict[str, Any]) -> None:
        step, script = run.step, self._scenario.script_for(run.step.name)
        fault = self._scenario.strike(self.subject(step), self.now())
        if fault and (refusal := fault.refusal):
            response: Any = {
                "Error": {"Code": refusal.code, "Message": str(refusal)},
                "ResponseMetadata": {"HTTPStatusCode": refusal.status},
            }
            raise ClientError(response, step.type.name)
        if fault and (reason := fault.job_failure):
            self.call_at(
                self.now() + fault.takes,
                partial(self.execution.fail, run, reason, classify_reason(reason)),
            )
            return
        is_scripted = script.work is not None or script.outputs is not None
        if step.type.name == "Callback" and self._waits and not is_scripted:
            self._call_back(run, inputs)
            return
        if not is_scripted:
            assumed = {
                "Lambda": "the function was not run",
                "Callback": "nobody answered the callback",
            }
            run.note(
                f"Not simulated, and assumed to succeed: {assumed.get(step.type.name, 'sagekeel runs no such step')}."
            )
        self.call_at(
            self.now() + (script.duration or 0), lambda: self.settle(run, *script.perform(inputs))
        )

    def halt(self, run: StepRun) -> None:
        """A Lambda cannot be stopped, and a callback's consumer is told and must still answer."""
        if message := self._messages.get(run.step.name):
            self._send(run, message | {"status": "Stopping"})

    def settle(
        self, run: StepRun, outputs: Mapping[str, Any], failure: str | None, is_script: bool = True
    ) -> None:
        """End the work that `begin` started."""
        self._messages.pop(run.step.name, None)
        run.was_answered = not is_script
        if failure is not None:
            self.execution.fail(run, failure)
        elif run.step.type.name not in ("Lambda", "Callback"):
            self.execution.complete(run, outputs)
        else:
            try:
                self.execution.complete(
                    run, {"OutputParameters": _typed(run.step, outputs, is_script)}
                )
            except EvaluationError as error:
                self.execution.fail(run, f"ClientError: {error}")

    def is_waiting_for(self, token: str) -> bool:
        return self._messages.get(self.callbacks[token].step.name, {}).get("token") == token

    def _call_back(self, run: StepRun, inputs: dict[str, Any]) -> None:
        token = secrets.token_hex(5)
        message = {"token": token, "pipelineExecutionArn": self.execution.arn, "arguments": inputs}
        self.callbacks[token], self._messages[run.step.name] = run, message
        self._send(run, message | {"status": "Executing"})

    def _send(self, run: StepRun, message: dict[str, Any]) -> None:
        try:
            self.client("sqs").send_message(
                QueueUrl=str(run.step.data["SqsQueueUrl"]), MessageBody=json.dumps(message)
            )
        except ClientError as error:
            if classify(error):
                raise
            run.note(
                "Its queue is not in local AWS, so no message was sent. The token is in the step's Metadata."
            )


def _typed(step: Step, outputs: Mapping[str, Any], is_script: bool) -> dict[str, Any]:
    kinds = {
        entry["OutputName"]: entry.get("OutputType", "String")
        for _, entry in entries(step.data, "OutputParameters")
    }
    typed = {}
    for name, value in outputs.items():
        if (
            is_script
            and name not in kinds
            and (hint := did_you_mean(name, set(kinds) - set(outputs)))
        ):
            raise SagekeelError(f"{step.name} has no output {shown(name)}.{hint}")
        try:
            typed[name] = as_kind(value, kinds.get(name, "String"))
        except ValueError as error:
            raise EvaluationError(f"The output {name}: {error}.") from None
    return typed
