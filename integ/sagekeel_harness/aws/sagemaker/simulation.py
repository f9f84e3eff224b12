"""Routes SageMaker's calls to the jobs and executions, ahead of moto."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from botocore.config import Config
from werkzeug import Request, Response

from sagekeel.pipeline.calls import EXECUTION_TAG, STEP_TAG
from sagekeel.pipeline.step_types import STEP_TYPES
from sagekeel.resources import Resource
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.executions import Executions
from sagekeel_harness.aws.sagemaker.jobs import Jobs, Owner
from sagekeel_harness.aws.sagemaker.protocol import Call, Refusal, Reply
from sagekeel_harness.aws.sagemaker.scenario import Scenario, Subject

# Lint has checked the arguments, and botocore's own retries would multiply a policy's count.
_EXECUTOR_CONFIG = Config(retries={"total_max_attempts": 1}, parameter_validation=False)


class Simulation:
    def __init__(self, make_client: Callable[[str, str, Config], Any]) -> None:
        self.clock = VirtualClock()
        self.scenario = Scenario()
        self.executions = Executions(self.clock, self.scenario, self._client)
        self._make_client = make_client
        self._clients: dict[tuple[str, str], Any] = {}
        jobs = Jobs(self.clock, self.scenario, self._owner_of, self._client)
        resources = {
            kind.resource
            for kind in STEP_TYPES.values()
            if kind.resource and not kind.resource.is_job
        }
        self._handlers: dict[str, Callable[[Call], Reply]] = {
            **{resource.create: partial(self._create_at_once, resource) for resource in resources},
            **dict(jobs.handlers()),
            **dict(self.executions.handlers()),
        }

    def answer(self, service: str, request: Request) -> Response | None:
        """The response to a call that is simulated here; None for one that moto should answer."""
        operation = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        if (service, operation) == ("sqs", "ReceiveMessage"):
            self.clock.catch_up()  # A callback's consumer looks at its queue, and never at SageMaker.
        if service != "sagemaker" or operation not in self._handlers:
            return None
        signed = re.search(
            r"Credential=[^/]*/[^/]*/([^/]+)/", request.headers.get("Authorization", "")
        )
        with self.clock.lock:
            try:
                reply = self._handlers[operation](
                    Call(signed[1] if signed else "us-east-1", json.loads(request.data))
                )
            except Refusal as refusal:
                return _response({"__type": refusal.code, "Message": str(refusal)}, refusal.status)
            return None if reply is None else _response(reply, 200)

    def _client(self, service: str, region: str) -> Any:
        if (service, region) not in self._clients:
            self._clients[service, region] = self._make_client(service, region, _EXECUTOR_CONFIG)
        return self._clients[service, region]

    def _create_at_once(self, resource: Resource, call: Call) -> Reply:
        """A model or the like, which moto makes unless a fault strikes the step that asks for it."""
        owner = self._step_of(call)
        fault = owner and self.scenario.strike(owner[0], self.clock.now())
        if fault and fault.refusal:
            raise fault.refusal
        return None

    def _owner_of(self, resource: Resource, call: Call) -> Owner:
        if owner := self._step_of(call):
            return owner
        name = self.scenario.name_for_job(call[resource.name_key])
        kind = next(kind for kind in STEP_TYPES.values() if kind.resource is resource)
        self.scenario.meet(name, kind)
        return Subject(name, kind), lambda: None

    def _step_of(self, call: Call) -> Owner | None:
        tags = {tag.get("Key"): tag.get("Value") for tag in call.body.get("Tags", [])}
        started = self.executions.started.get(tags.get(EXECUTION_TAG, ""))
        if started is None or tags.get(STEP_TAG) not in started.world.execution.declared:
            return None
        execution = started.world.execution
        step = execution.declared[tags[STEP_TAG]]
        return started.world.subject(step), partial(execution.job_changed, step.name)


def _response(body: dict[str, Any], status: int) -> Response:
    return Response(json.dumps(body, default=str), status, mimetype="application/x-amz-json-1.1")
