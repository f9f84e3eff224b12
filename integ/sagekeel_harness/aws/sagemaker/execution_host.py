"""What one execution is given on local AWS: the virtual clock, boto3 clients, and the scenario."""

import json
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from sagekeel.errors import SagekeelError
from sagekeel.nested import items_at
from sagekeel.pipeline.definition import DeclaredStep
from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.expressions import EvaluationError
from sagekeel.pipeline.parameters import as_kind
from sagekeel.pipeline.runs import Failure, StepRun
from sagekeel.pipeline.step_cache import StepCache
from sagekeel.problems import did_you_mean, shown
from sagekeel.retry.classify import classify, classify_reason
from sagekeel.retry.schedule import Outage
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.faults import Fault
from sagekeel_harness.aws.sagemaker.scenario import Performance, Scenario, Script
from sagekeel_harness.aws.sagemaker.strikes import Subject


@dataclass
class SentCallback:
    run: StepRun
    queue_url: str
    message: dict[str, Any]
    is_answered: bool = False


class ExecutionHost:
    """With `waits_for_callbacks`, a Callback step that has no script waits for its answer.

    Without, it is taken to succeed.
    """

    execution: Execution

    def __init__(
        self,
        clock: VirtualClock,
        scenario: Scenario,
        client: Callable[[str], Any],
        cache: StepCache,
        waits_for_callbacks: bool,
    ) -> None:
        self.cache = cache
        self.started = clock.now()
        self.callbacks: dict[str, SentCallback] = {}
        """By token, oldest first."""
        self._clock = clock
        self._scenario = scenario
        self._strikes = scenario.strikes
        self._client = client
        self._waits_for_callbacks = waits_for_callbacks

    def is_at_rest(self) -> bool:
        """Whether the execution has ended, or can go on only when a callback is answered."""
        if self.execution.ended is not None:
            return True
        unanswered = sum(not callback.is_answered for callback in self.callbacks.values())
        return unanswered > 0 and unanswered == len(self.execution.active)

    def subject(self, step: DeclaredStep) -> Subject:
        return Subject(step.name, step.type, self.execution.arn)

    def answer_callback(self, token: str, outputs: Mapping[str, Any], failure: str | None) -> None:
        callback = self.callbacks[token]
        callback.is_answered = True
        callback.run.has_real_outputs = True
        if failure is None:
            self._complete(callback.run, outputs)
        else:
            self.execution.fail(callback.run, Failure(failure))

    # The executor's Host protocol.

    def now(self) -> float:
        return self._clock.now()

    def timestamp(self) -> datetime:
        return datetime.fromtimestamp(self._clock.date(), UTC)

    def call_at(self, when: float, action: Callable[[], None]) -> None:
        self._clock.call_at(when, action)

    def client(self, service: str) -> Any:
        return self._client(service)

    def assumed_outcome(self, step: DeclaredStep) -> bool | None:
        return self._scenario.script_for(step.name).assume

    def accept_cache_hit(self, run: StepRun, earlier: StepRun) -> bool:
        step = run.step
        runs_code = self._scenario.script_for(step.name).run and step.type.runs_locally
        if runs_code and not earlier.ran_code:
            run.note("Not taken from the cache: the earlier execution ran none of its code.")
            return False
        self._strikes.miss_all(self.subject(step), f"{step.name} took its result from the cache")
        return True

    def refusal_seconds(self, run: StepRun) -> float:
        return self._strikes.refusal_seconds(self.subject(run.step))

    def outage(self, run: StepRun) -> Outage | None:
        latest = run.attempts[-1]
        assert latest.ended is not None
        takes = latest.ended - latest.started
        subject = self.subject(run.step)
        return self._strikes.outage(
            subject, latest.exception_type, takes, self.now(), self._clock.horizon
        )

    def pass_over(self, run: StepRun, attempts: int) -> None:
        self._strikes.repeat_latest(self.subject(run.step), attempts)

    def begin(self, run: StepRun, inputs: dict[str, Any]) -> None:
        step = run.step
        script = self._scenario.script_for(step.name)
        fault = self._strike(step)
        queue_url = step.type.answer_queue(step.data)
        if not fault and not script.gives_outputs:
            if queue_url and self._waits_for_callbacks:
                self._call_back(run, str(queue_url), inputs)
                return
            run.note(f"Not simulated, and assumed to succeed: {step.type.why_not_simulated}.")
        seconds = fault.takes if fault else script.duration or 0
        self.call_at(self.now() + seconds, partial(self._perform, run, script, inputs, fault))

    def halt(self, run: StepRun) -> None:
        """A Lambda cannot be stopped. A callback's consumer is told, and must still answer."""
        for callback in self.callbacks.values():
            if callback.run is run and not callback.is_answered:
                self._send(callback, "Stopping")

    def _strike(self, step: DeclaredStep) -> Fault | None:
        """The fault that fails this attempt's work. Raises the error of one that fails its call."""
        subject = self.subject(step)
        self._strikes.start_attempt(subject, self.now())
        fault = self._strikes.next_fault(subject, self.now())
        if fault:
            self._strikes.strike(fault, subject, self.now())
        if fault and (refusal := fault.refusal):
            response: Any = {
                "Error": {"Code": refusal.code, "Message": str(refusal)},
                "ResponseMetadata": {"HTTPStatusCode": refusal.status},
            }
            raise ClientError(response, step.type.name)
        return fault

    def _perform(
        self, run: StepRun, script: Script, inputs: dict[str, Any], fault: Fault | None
    ) -> None:
        if script.work is None or (fault and not fault.strikes_while_running):
            self._settle(run, Performance(dict(script.outputs or {})), fault)
            return
        run.has_real_outputs = True
        performance: Future[Performance] = self._clock.work(partial(script.perform, inputs))
        self._clock.hold_for(performance, lambda: self._settle(run, performance.result(), fault))

    def _settle(self, run: StepRun, performance: Performance, fault: Fault | None) -> None:
        if reason := fault.failure_reason if fault else performance.failure_reason:
            self.execution.fail(run, Failure(reason, classify_reason(reason) or "ALGORITHM_ERROR"))
        elif run.step.type.has_output_parameters:
            _refuse_misspelt(run.step, performance.outputs)
            self._complete(run, performance.outputs)
        else:
            self.execution.complete(run, performance.outputs)

    def _complete(self, run: StepRun, outputs: Mapping[str, Any]) -> None:
        try:
            typed = _typed(run.step, outputs)
        except EvaluationError as error:
            self.execution.fail(run, Failure(f"ClientError: {error}", "CLIENT_ERROR"))
        else:
            self.execution.complete(run, {"OutputParameters": typed})

    def _call_back(self, run: StepRun, queue_url: str, inputs: dict[str, Any]) -> None:
        token = secrets.token_hex(5)
        message = {"token": token, "pipelineExecutionArn": self.execution.arn, "arguments": inputs}
        callback = SentCallback(run, queue_url, message)
        self._send(callback, "Executing")
        self.callbacks[token] = callback

    def _send(self, callback: SentCallback, status: str) -> None:
        body = json.dumps(callback.message | {"status": status})
        try:
            self.client("sqs").send_message(QueueUrl=callback.queue_url, MessageBody=body)
        except ClientError as error:
            if classify(error):
                raise
            callback.run.note(
                "Its queue is not in local AWS, so no message was sent. "
                "The token is in the step's Metadata."
            )


def _output_types(step: DeclaredStep) -> dict[str, str]:
    return {
        output["OutputName"]: output.get("OutputType", "String")
        for _, output in items_at(step.data, "OutputParameters")
    }


def _refuse_misspelt(step: DeclaredStep, outputs: Mapping[str, Any]) -> None:
    """A function may return more than its step declares, but a near miss is the test's typo."""
    declared = _output_types(step).keys()
    for name in outputs.keys() - declared:
        if hint := did_you_mean(name, declared - outputs.keys()):
            raise SagekeelError(f"{step.name} has no output {shown(name)}.{hint}")


def _typed(step: DeclaredStep, outputs: Mapping[str, Any]) -> dict[str, Any]:
    types = _output_types(step)
    typed = {}
    for name, value in outputs.items():
        try:
            typed[name] = as_kind(value, types.get(name, "String"))
        except ValueError as error:
            raise EvaluationError(f"The output {name}: {error}.") from None
    return typed
