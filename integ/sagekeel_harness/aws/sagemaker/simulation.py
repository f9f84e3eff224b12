"""Routes SageMaker's calls to the jobs and executions, ahead of moto."""

import json
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol
from xml.sax.saxutils import escape

from botocore.config import Config
from moto.backends import get_backend
from werkzeug import Request, Response

from sagekeel.pipeline.step_types import STEP_TYPES
from sagekeel.resources import Resource
from sagekeel_harness.aws.cloudformation.pipelines import PIPELINE_TYPE
from sagekeel_harness.aws.cloudformation.resource import Made
from sagekeel_harness.aws.iam import policies
from sagekeel_harness.aws.iam.s3_calls import access_denied
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.sagemaker.admission import Admission
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.executions import Executions
from sagekeel_harness.aws.sagemaker.job_code import JobCode, RunningCode
from sagekeel_harness.aws.sagemaker.jobs import Jobs
from sagekeel_harness.aws.sagemaker.protocol import ApiCall, Operation, Refusal, Reply
from sagekeel_harness.aws.sagemaker.scenario import Scenario
from sagekeel_harness.aws.storage import has_bucket

# Lint has checked the arguments, and botocore's own retries would multiply a policy's count.
_EXECUTOR_CONFIG = Config(retries={"total_max_attempts": 1}, parameter_validation=False)
_SIGNATURE = re.compile(r"Credential=(?P<key>[^/]*)/[^/]*/(?P<region>[^/]+)/")


class Account(Protocol):
    """What the simulation needs of the local account around it."""

    assemblies: list[Path]

    def client(
        self, service: str, region: str | None = ..., config: Config | None = ...
    ) -> Any: ...

    def serve(self) -> Mapping[str, str]: ...

    def resources(self, *types: str) -> Sequence[Made]: ...


class Simulation:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._clients: dict[tuple[str, str], Any] = {}
        self._owed_to_moto: deque[Callable[[], Response]] = deque()
        self.clock = VirtualClock()
        self.scenario = Scenario()
        self.code = JobCode(account.serve, account.assemblies)
        self.executions = Executions(self.clock, self.scenario, self._client, self._written_name)
        iam_resources = partial(account.resources, *policies.RESOURCE_TYPES)
        self._admission = Admission(
            self.clock, self.scenario, self.executions.step_behind, iam_resources
        )
        self.jobs = Jobs(
            self.clock,
            self.scenario,
            self._admission,
            self.code,
            self._client,
            self.executions.are_at_rest,
        )
        self._operations = {
            kind.resource.create: Operation(partial(self._create_at_once, kind.resource))
            for kind in STEP_TYPES.values()
            if kind.resource and not kind.resource.is_job
        }
        self._operations.update(self.jobs.operations())
        self._operations.update(self.executions.operations())

    def answer(
        self, service: str, request: Request, ask_moto: Callable[[], Response]
    ) -> Response | None:
        """The response to a call that is simulated here; None for one that moto should answer."""
        signed = _SIGNATURE.search(request.headers.get("Authorization", ""))
        caller = self.code.caller(signed["key"] if signed else _presigning_key(request))
        if caller and service == "s3":
            return _judge_s3_call(caller, request)
        if caller and service == "sts" and (identity := _caller_identity(caller, request)):
            return identity
        if caller:
            owner = caller.job.owner
            owner.not_judged(f"the calls of {owner.subject.name}'s code to {service}")

        name = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        is_simulated = service == "sagemaker" and name in self._operations
        if not is_simulated and _may_concern_jobs(service, name):
            self._copy_jobs_to_moto()
        if not is_simulated and (service, name) != ("sqs", "ReceiveMessage"):
            return None
        call = ApiCall(
            region=signed["region"] if signed else "us-east-1",
            body=json.loads(request.data),
            # The calls of `work`, and of its child processes, are signed like any others.
            is_from_job=caller is not None or self.clock.is_working,
        )
        if service == "sqs":
            self._run_until_message(call)
            return None
        try:
            return self._carry_out(self._operations[name], call, ask_moto)
        except Refusal as refusal:
            return _json({"__type": refusal.code, "Message": str(refusal)}, refusal.status)

    def _carry_out(
        self, operation: Operation, call: ApiCall, ask_moto: Callable[[], Response]
    ) -> Response | None:
        if operation.watches:
            with self.clock.lock:
                has_ended = operation.watches(call)
            self.clock.run_until(has_ended, call.is_from_job)
        with self.clock.lock:
            reply = operation.answer(call)
            if operation.is_copied and operation.is_copied(call):
                self._owed_to_moto.append(ask_moto)
            response = None if reply is None else _json(reply)
            if response is None and operation.amends:
                response = ask_moto()
                if response.status_code == 200:
                    response = _json(json.loads(response.data) | operation.amends(call))
        if operation.starts_steps:
            self.clock.advance(0, call.is_from_job)
        return response

    def _copy_jobs_to_moto(self) -> None:
        """Only once they are needed, since the copies take a quarter of an execution's time."""
        with self.clock.lock:
            while self._owed_to_moto:
                create = self._owed_to_moto.popleft()
                create()

    def _run_until_message(self, call: ApiCall) -> None:
        """A callback's consumer looks at its queue, and never at SageMaker."""
        name = str(call.body.get("QueueUrl")).rpartition("/")[2]
        queue = get_backend("sqs")[ACCOUNT_ID][call.region].queues.get(name)
        if queue and not call.is_from_job:
            self.clock.run_until(lambda: bool(queue.messages) or self.executions.are_at_rest())

    def _create_at_once(self, resource: Resource, call: ApiCall) -> Reply:
        """A model or the like, which moto makes unless the call is refused."""
        self._admission.admit(resource, call)
        return None

    def _written_name(self, local_name: str) -> str:
        for made in self._account.resources(PIPELINE_TYPE):
            if made.ref == local_name:
                return str(made.declared.properties["PipelineName"])
        return local_name

    def _client(self, service: str, region: str) -> Any:
        if (service, region) not in self._clients:
            self._clients[service, region] = self._account.client(service, region, _EXECUTOR_CONFIG)
        return self._clients[service, region]


def _may_concern_jobs(service: str, operation: str) -> bool:
    if service == "sagemaker":
        return any(word in operation for word in ("Job", "Tags", "Search"))
    return service == "resourcegroupstaggingapi"


def _presigning_key(request: Request) -> str:
    credential = request.args.get("X-Amz-Credential") or request.args.get("AWSAccessKeyId", "")
    return credential.partition("/")[0]


def _judge_s3_call(caller: RunningCode, request: Request) -> Response | None:
    denied = caller.session and caller.session.check_s3_call(request)
    if not denied:
        _note_missing_bucket(caller, request)
        return None
    # The answer to a HEAD has no body, and code may swallow the error.
    caller.job.owner.note(f"S3 refused its code: {denied.message}")
    return access_denied(denied.message)


def _note_missing_bucket(caller: RunningCode, request: Request) -> None:
    """S3's own error names neither the bucket nor the cure."""
    bucket, _, key = request.path.removeprefix("/").partition("/")
    is_use = bool(key) or request.method == "GET"  # Code may look for a bucket, and make it.
    if bucket and is_use and not has_bucket(bucket, caller.job.region):
        caller.job.owner.note(
            f"Its code used the bucket {bucket}, which is not in local S3. "
            f"Make it with --data s3://{bucket}/=FOLDER, or local_aws.upload."
        )


def _caller_identity(caller: RunningCode, request: Request) -> Response | None:
    role_arn = caller.job.role_arn
    if role_arn is None or b"Action=GetCallerIdentity" not in request.get_data():
        return None
    partition = role_arn.split(":")[1]
    role_name = role_arn.rpartition("/")[2]
    arn = f"arn:{partition}:sts::{ACCOUNT_ID}:assumed-role/{role_name}/SageMaker"
    identity = f"<Arn>{escape(arn)}</Arn><Account>{ACCOUNT_ID}</Account><UserId>SageMaker</UserId>"
    result = f"<GetCallerIdentityResult>{identity}</GetCallerIdentityResult>"
    body = f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"
    return Response(body, mimetype="text/xml")


def _json(body: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(body, default=str), status, mimetype="application/x-amz-json-1.1")
