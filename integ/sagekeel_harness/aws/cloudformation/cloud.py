"""Local CloudFormation as a whole: its stacks, and which resource types it simulates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any
from urllib.parse import unquote

from moto.utilities.utils import get_partition

from sagekeel.sources import stand_ins
from sagekeel_harness.aws import bootstrap
from sagekeel_harness.aws.cloudformation import kubectl_provider, operations, resource_types
from sagekeel_harness.aws.cloudformation.operations import DeployFailed
from sagekeel_harness.aws.cloudformation.pipelines import PIPELINE_TYPE, Pipelines
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.resource import Clients, Declared, Made, ResourceType
from sagekeel_harness.aws.cloudformation.stack import STACK_TYPE, Stack, Stacks
from sagekeel_harness.aws.gateway import path_style
from sagekeel_harness.aws.storage import read_text
from sagekeel_harness.kubernetes.clusters import Clusters

_NOT_SIMULATED = resource_types.DeclaredOnly()
# Nothing has to be made for these. The resolver works out CDK's JSON values, and permissions are
# judged from the policies as they were declared.
_NOTHING_TO_MAKE = (
    "AWS::CDK::Metadata",
    "AWS::IAM::Policy",
    "AWS::IAM::RolePolicy",
    "AWS::S3::BucketPolicy",
    "Custom::AWSCDKCfnJson",
    "Custom::AWSCDKCfnJsonStringify",
)
# The property that names each type whose names two accounts may both use.
_NAME_PROPERTIES = {
    "AWS::IAM::ManagedPolicy": "ManagedPolicyName",
    "AWS::IAM::Role": "RoleName",
    "AWS::SNS::Topic": "TopicName",
    "AWS::SQS::Queue": "QueueName",
    "AWS::SSM::Parameter": "Name",
    PIPELINE_TYPE: "PipelineName",
}


class Cloud:
    """`note` is told of whatever a deploy passed over or made up."""

    def __init__(self, client: Clients, note: Callable[[str], None]) -> None:
        self.lock = RLock()
        self.stacks = Stacks()
        self.clusters = Clusters(note)
        self._client = client
        self._note = note
        self._passed_over: set[str] = set()
        self._types: dict[str, ResourceType] = {
            **dict.fromkeys(_NOTHING_TO_MAKE, resource_types.DeclaredOnly()),
            "AWS::IAM::ManagedPolicy": resource_types.ManagedPolicies(),
            "AWS::IAM::Role": resource_types.Roles(client),
            "AWS::S3::Bucket": resource_types.Buckets(client),
            "AWS::SNS::Topic": resource_types.Topics(client),
            "AWS::SQS::Queue": resource_types.Queues(client),
            "AWS::SSM::Parameter": resource_types.Parameters(client),
            "Custom::S3AutoDeleteObjects": resource_types.BucketEmptiers(client),
            kubectl_provider.MANIFEST_TYPE: kubectl_provider.Manifests(self.clusters),
            kubectl_provider.OBJECT_VALUE_TYPE: kubectl_provider.ObjectValues(self.clusters, note),
            kubectl_provider.PATCH_TYPE: kubectl_provider.Patches(self.clusters),
            PIPELINE_TYPE: Pipelines(client),
            STACK_TYPE: _NestedStacks(self),
        }

    def deploy(self, stack: Stack, release: Release) -> None:
        """Creates or updates the stack. Raises DeployFailed."""
        self._passed_over.clear()
        operations.deploy(self, stack, release)
        if self._passed_over:
            types = ", ".join(sorted(self._passed_over))
            self._note(f"{stack.name}: not simulated, and counted as made: {types}.")

    def delete(self, stack: Stack) -> None:
        """Raises DeployFailed."""
        operations.delete(self, stack)

    def resources(self, *types: str) -> list[Made]:
        """Every resource of these types that a stack holds, simulated or not."""
        return [
            made
            for stack in self.stacks
            for made in stack.resources.values()
            if made.declared.type in types
        ]

    def type_of(self, name: str) -> ResourceType:
        return self._types.get(name, _NOT_SIMULATED)

    def with_free_name(self, declared: Declared, old: Made | None) -> Declared:
        """moto holds one account, so a name that another account has taken gets a suffix."""
        name = _given_name(declared)
        if name is None:
            return declared
        if old and _given_name(old.declared) == name:
            return replace(declared, name_suffix=old.declared.name_suffix)
        for made in self.resources(declared.type):
            other = made.declared
            shares_names = other.region == declared.region or other.type.startswith("AWS::IAM::")
            if other.account != declared.account and shares_names and _given_name(other) == name:
                renamed = replace(declared, name_suffix=f"-{declared.account}")
                self._note(
                    f"{declared.stack}/{declared.logical_id}: {other.stack} has the name {name} in "
                    f"account {other.account}, and local AWS has one account. Here, this one is "
                    f"called {renamed.name(_NAME_PROPERTIES[declared.type])}."
                )
                return renamed
        return declared

    def note_stand_ins(self, declared: Declared, used: dict[str, Any]) -> None:
        if declared.type not in self._types:
            self._passed_over.add(declared.type)
        elif declared.type in (PIPELINE_TYPE, kubectl_provider.MANIFEST_TYPE):
            for sentence in stand_ins.described(used):
                self._note(f"{declared.stack}/{declared.logical_id}: {sentence}")

    def ssm_parameter(self, region: str, name: str) -> str | None:
        if bootstrap.is_version_parameter(name):
            return bootstrap.VERSION
        found = self._client("ssm", region).get_parameters(Names=[name])["Parameters"]
        return found[0]["Value"] if found else None

    def template_at(self, region: str, url: str) -> str:
        """Only the bucket and key are taken from the URL. Its host is never called."""
        bucket, _, key = unquote(path_style(url)).lstrip("/").partition("/")
        return read_text(bucket, key, get_partition(region))


def _given_name(declared: Declared) -> Any:
    if declared.type not in _NAME_PROPERTIES:
        return None
    return declared.properties.get(_NAME_PROPERTIES[declared.type])


@dataclass(frozen=True)
class _NestedStacks:
    cloud: Cloud

    def put(self, declared: Declared, old: Made | None) -> Made:
        body = self.cloud.template_at(declared.region, declared.required("TemplateURL"))
        given = declared.properties.get("Parameters", {})
        parameters = {name: str(value) for name, value in given.items()}
        release = Release.read(body, parameters, declared.tags)
        stack = self._stack_of(old) if old else None
        if stack is None:
            name = declared.name("StackName", longest=128)
            stack = self.cloud.stacks.add(declared.account, declared.region, name)
        try:
            operations.deploy(self.cloud, stack, release)
        except DeployFailed:
            if old is None:
                with suppress(DeployFailed):
                    self.cloud.delete(stack)
            raise
        outputs = {f"Outputs.{name}": value for name, value in stack.output_values().items()}
        return Made(declared, stack.id, outputs)

    def delete(self, made: Made) -> None:
        if stack := self._stack_of(made):
            self.cloud.delete(stack)

    def _stack_of(self, made: Made) -> Stack | None:
        return self.cloud.stacks.find(made.declared.account, made.declared.region, made.ref)
