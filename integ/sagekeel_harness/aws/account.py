"""An AWS account that lives in this process."""

import json
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Protocol, Self
from unittest.mock import patch

import boto3
from botocore.config import Config
from werkzeug import Request, Response

from sagekeel.errors import SagekeelError
from sagekeel.sources import assembly
from sagekeel_harness.aws import bootstrap
from sagekeel_harness.aws.cloudformation.api import CloudFormationApi
from sagekeel_harness.aws.cloudformation.assembly import deploy_stack
from sagekeel_harness.aws.cloudformation.cloud import Cloud
from sagekeel_harness.aws.cloudformation.resource import Made
from sagekeel_harness.aws.gateway import Gateway, refusal
from sagekeel_harness.aws.isolation import ACCOUNT_ID, isolated, local_environment
from sagekeel_harness.aws.storage import definition_in_s3
lazy from sagekeel_harness.kubernetes.kubectl import Server

MANIFESTS_PATH = "/_sagekeel/manifests"
_OPEN = Lock()
_MAKING_CLIENT = Lock()
_log = logging.getLogger(__name__)


class App(Protocol):
    """A CDK App or Stage."""

    def synth(self) -> Any: ...


class LocalAccount:
    """While it is open, every boto3 client of this process and its children talks to moto.

    None reaches AWS. It starts empty each time. `region` defaults to the environment's, or else
    to us-east-1.
    """

    account_id = ACCOUNT_ID

    def __init__(self, region: str | None = None) -> None:
        self._cloud: Cloud
        self.region = (
            region
            or os.environ.get("AWS_REGION")
            or os.environ.get("AWS_DEFAULT_REGION")
            or "us-east-1"
        )
        self.notes: list[str] = []
        """What deploys passed over or made up. Each is also logged as a warning."""
        self.assemblies: list[Path] = []
        """The cdk.out folders that were deployed."""
        self._open = ExitStack()
        self._port = 0
        self._clients: dict[tuple[str, str], Any] = {}

    def __enter__(self) -> Self:
        if not _OPEN.acquire(blocking=False):
            raise SagekeelError(
                "Local AWS is already running in this process, and moto can hold only one."
            )
        with ExitStack() as stack:
            stack.callback(_OPEN.release)
            self.notes = []
            self._cloud = self._make_cloud()
            self._cloudformation = CloudFormationApi(self._cloud)
            gateway = Gateway(self._intercept)
            self._port = stack.enter_context(gateway.listening())
            stack.callback(setattr, self, "_port", 0)
            stack.callback(self._clients.clear)
            stack.enter_context(isolated(self.serve(), gateway.send))
            stack.enter_context(
                patch("moto.sagemaker.models.load_pipeline_definition_from_s3", definition_in_s3)
            )
            stack.callback(gateway.drain)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def client(self, service: str, region: str | None = None, config: Config | None = None) -> Any:
        """A boto3 client. Without a `config`, callers share one for each service and region."""
        region = region or self.region
        if config is None and (service, region) in self._clients:
            return self._clients[service, region]
        endpoint = f"http://127.0.0.1:{self._running_port()}"
        with _MAKING_CLIENT:
            client = _session().client(service, region, endpoint_url=endpoint, config=config)
        if config:
            return client
        return self._clients.setdefault((service, region), client)

    def serve(self) -> dict[str, str]:
        """The whole environment for a child process, which then reaches this account."""
        port = self._running_port()
        server = self._cloud.clusters.server
        kubeconfig = server.kubeconfig if server else None
        return local_environment(os.environ, port, self.region, kubeconfig)

    def deploy(self, app: App | str | os.PathLike[str]) -> dict[str, dict[str, str]]:
        """Creates or updates every stack of a CDK app or a cdk.out folder.

        Gives each stack's outputs by its name, or by ACCOUNT/NAME where accounts share a name.
        If the stacks all name one region, that becomes the account's.
        Raises SagekeelError if a stack fails.
        """
        self._running_port()
        if not isinstance(app, str | os.PathLike) and not hasattr(app, "synth"):
            raise ValueError(
                f"app is a {type(app).__name__}; it must be a CDK App, or the path of a cdk.out."
            )
        folder = Path(app if isinstance(app, str | os.PathLike) else app.synth().directory)
        stacks = assembly.stacks(folder)
        self.assemblies.append(folder.absolute())
        regions = {stack.region or self.region for stack in stacks}
        if len(regions) == 1 and self.region not in regions:
            self.region = regions.pop()
            os.environ.update(self.serve())
            boto3.DEFAULT_SESSION = None
        outputs = {}
        with self._cloud.lock:
            for stack in stacks:
                accounts = {other.account for other in stacks if other.name == stack.name}
                key = stack.name
                if len(accounts) > 1:
                    key = f"{stack.account or ACCOUNT_ID}/{stack.name}"
                outputs[key] = deploy_stack(self._cloud, stack, stack.region or self.region)
        return outputs

    def resources(self, *types: str) -> list[Made]:
        """What the deployed stacks hold of these CloudFormation types."""
        return self._cloud.resources(*types)

    @property
    def manifests(self) -> list[dict[str, Any]]:
        """The Kubernetes objects that the deployed stacks hold, as kubectl would have left them."""
        with self._cloud.lock:
            return self._cloud.clusters.objects()

    def use_kubernetes(self, server: Server) -> None:
        """From now on, deploys send their manifests to this running server with kubectl."""
        self._running_port()
        self._cloud.clusters.server = server
        os.environ.update(self.serve())

    def _running_port(self) -> int:
        if not self._port:
            raise SagekeelError("Local AWS is not running. Use it in a `with` block.")
        return self._port

    def _make_cloud(self) -> Cloud:
        return Cloud(self.client, self._note)

    def _intercept(
        self, service: str, request: Request, ask_moto: Callable[[], Response]
    ) -> Response | None:
        if request.path == MANIFESTS_PATH:
            return Response(json.dumps(self.manifests), mimetype="application/json")
        if service == "cloudformation":
            return self._cloudformation.answer(request.environ)
        if service == "iam" and b"Action=SimulatePrincipalPolicy" in request.get_data():
            # The SageMaker SDK asks this before each job. It goes on after this error alone.
            return refusal(request, "AccessDenied", "Local AWS has no policy simulator.")
        return bootstrap.intercept(service, request)

    def _note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)
            _log.warning("%s", sentence)


@cache
def _session() -> Any:
    """One for the whole process, since a session takes long to read its service models."""
    return boto3.Session()
