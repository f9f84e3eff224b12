"""Every stack of the account, what they share, and which resource types are simulated."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from threading import RLock
from typing import Any
from urllib.parse import unquote

from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.sources import stand_ins
from sagekeel_harness.aws import bootstrap
from sagekeel_harness.aws.cloudformation import surroundings
from sagekeel_harness.aws.cloudformation.manifests import Manifests
from sagekeel_harness.aws.cloudformation.pipelines import Pipelines
from sagekeel_harness.aws.cloudformation.resource import Clients, Declared, Made, ResourceType
from sagekeel_harness.aws.cloudformation.stack import STACK, DeployFailed, Output, Release, Stack
from sagekeel_harness.aws.gateway import path_style
from sagekeel_harness.aws.storage import read_text

_STAND_INS = surroundings.StandIns()
# These do nothing on AWS either, but for two whose one attribute the resolver works out.
_INERT = {"AWS::CDK::Metadata", "Custom::AWSCDKCfnJson", "Custom::AWSCDKCfnJsonStringify"}


class Cloud:
    """`note` is told of whatever a deploy passed over or made up."""

    def __init__(self, client: Clients, note: Callable[[str], None]) -> None:
        self.lock = RLock()
        self.stacks: list[Stack] = []
        self.manifests = Manifests(note)
        self._client, self._note = client, note
        self._passed_over: set[str] = set()
        self._types: dict[str, ResourceType] = {
            "AWS::IAM::Role": surroundings.Roles(client),
            "AWS::S3::Bucket": surroundings.Buckets(client),
            "AWS::SNS::Topic": surroundings.Topics(client),
            "AWS::SQS::Queue": surroundings.Queues(client),
            "AWS::SSM::Parameter": surroundings.Parameters(client),
            "AWS::SageMaker::Pipeline": Pipelines(client),
            "Custom::AWSCDK-EKS-KubernetesResource": self.manifests,
            "Custom::S3AutoDeleteObjects": surroundings.BucketEmptiers(client),
            STACK: _NestedStacks(self),
        }

    def find(self, region: str, name_or_id: str) -> Stack | None:
        """As on AWS, a deleted stack is still found by its id, but not by its name."""
        for stack in self.stacks:
            alive = stack.status != "DELETE_COMPLETE"
            if stack.region == region and (
                name_or_id == stack.id or (alive and name_or_id == stack.name)
            ):
                return stack
        return None

    def add(self, region: str, name: str) -> Stack:
        self.stacks.append(Stack(self, region, name))
        return self.stacks[-1]

    def deploy(self, stack: Stack, release: Release) -> None:
        self._passed_over.clear()
        stack.deploy(release)
        if self._passed_over:
            self._note(
                f"{stack.name}: not simulated, and counted as made: {', '.join(sorted(self._passed_over))}."
            )

    def type_of(self, name: str) -> ResourceType:
        return self._types.get(name, _STAND_INS)

    def note_stand_ins(self, declared: Declared, used: Mapping[str, Any]) -> None:
        if declared.type not in self._types:
            self._passed_over |= {declared.type} - _INERT
        elif declared.type in ("AWS::SageMaker::Pipeline", "Custom::AWSCDK-EKS-KubernetesResource"):
            for sentence in stand_ins.described(used):
                self._note(f"{declared.stack}/{declared.logical_id}: {sentence}")

    def exports(self, region: str) -> dict[str, Output]:
        outputs = (
            output
            for stack in self.stacks
            if stack.region == region
            for output in stack.outputs.values()
        )
        return {output.export: output for output in outputs if output.export}

    def check_exports(self, stack: Stack, outputs: Mapping[str, Output]) -> None:
        """Refuses to take another stack's export, or to change or drop one that is imported."""
        wanted = {output.export: output for output in outputs.values()}
        for name, export in self.exports(stack.region).items():
            if export.stack_id != stack.id and name in wanted:
                raise SagekeelError(
                    f"Export with name {name} is already exported by stack {export.stack_id}"
                )
            users = [
                other.name
                for other in self.stacks
                if other.region == stack.region and name in other.imports
            ]
            if export.stack_id == stack.id and wanted.get(name) != export and users:
                raise SagekeelError(
                    f"Cannot update or delete export {name} as it is in use by {', '.join(users)}."
                )

    def ssm_parameter(self, region: str, name: str) -> str | None:
        if bootstrap.is_version_parameter(name):
            return bootstrap.VERSION
        found = self._client("ssm", region).get_parameters(Names=[name])["Parameters"]
        return found[0]["Value"] if found else None

    def template_at(self, region: str, url: str) -> str:
        """Only the bucket and key are taken from the URL. Its host is never called."""
        bucket, _, key = unquote(path_style(url)).lstrip("/").partition("/")
        return read_text(bucket, key, get_partition(region))


@dataclass(frozen=True)
class _NestedStacks:
    cloud: Cloud

    def put(self, declared: Declared, old: Made | None) -> Made:
        body = self.cloud.template_at(declared.region, declared.required("TemplateURL"))
        parameters = {
            name: str(value) for name, value in declared.properties.get("Parameters", {}).items()
        }
        release = Release.read(body, parameters, declared.tags)
        stack = old and self.cloud.find(declared.region, old.ref)
        stack = stack or self.cloud.add(declared.region, declared.name("StackName", longest=128))
        try:
            stack.deploy(release)
        except DeployFailed:
            if old is None:
                with suppress(DeployFailed):
                    stack.delete()
            raise
        return Made(
            declared,
            stack.id,
            {f"Outputs.{name}": output.value for name, output in stack.outputs.items()},
        )

    def delete(self, made: Made) -> None:
        if stack := self.cloud.find(made.declared.region, made.ref):
            stack.delete()
