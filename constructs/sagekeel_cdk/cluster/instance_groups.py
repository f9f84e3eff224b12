"""A cluster's instance groups, and the checks that would otherwise fail an hour into a deploy."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from typing import Any

import botocore.session
from aws_cdk import Annotations
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk.aws_sagemaker import CfnCluster
from constructs import Construct

from sagekeel.problems import did_you_mean, shown
from sagekeel.ranges import Range
from sagekeel.tokens import is_unresolved

_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?")
_INSTANCE_TYPE = re.compile(r"ml\.[a-z][a-z0-9-]*\.(medium|large|\d*xlarge|metal[a-z0-9-]*)")
ARM = re.compile(r"ml\.([a-z]+\d+g[a-z]*|p\d+e-gb\d+)\.")
# HyperPod gives a node one network interface, and these sizes have at most 15 addresses on it.
_SMALL = re.compile(r"ml\.(?!g7)[^.]+\.(medium|large|xlarge|2xlarge)")
_SCRIPT = re.compile(r"s3://(?P<bucket>[^/]+)/(?P<folder>(.+/)?)(?P<file>[^/]+)")
_OPTIONS = frozenset(inspect.signature(CfnCluster.ClusterInstanceGroupProperty).parameters)
_COUNT = Range(0, 6758)
_VOLUME_SIZE = Range(1, 16384)
_SYSTEM_GROUP = 'InstanceGroup("system", instance_type="ml.m5.4xlarge")'


@dataclass(frozen=True)
class InstanceGroup:
    """Nodes of one instance type.

    Args:
        volume_size_gb: An extra EBS volume on each node, at /opt/sagemaker. By default, none.
        lifecycle_script: The s3:// URI of a script that each new node runs, with the rest of its
            folder beside it.
        subnets: Where the nodes go, when the capacity is in one zone. By default, the cluster's.
        extra: More options of CDK's `CfnCluster.ClusterInstanceGroupProperty`, such as
            `training_plan_arn`.
    """

    name: str
    _: KW_ONLY
    instance_type: str
    instance_count: int = 1
    volume_size_gb: int | None = None
    lifecycle_script: str | None = None
    subnets: Sequence[ec2.ISubnet] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name("An instance group's name", self.name)
        messages = [f"{self.name}: {complaint}" for complaint in self._complaints() if complaint]
        if messages:
            raise ValueError("\n".join(messages))

    def _complaints(self) -> Iterator[str | None]:
        yield instance_type_complaint(self.instance_type)
        yield _COUNT.complaint("instance_count", self.instance_count)
        if self.volume_size_gb is not None:
            yield _VOLUME_SIZE.complaint("volume_size_gb", self.volume_size_gb)
        if self.lifecycle_script is not None and not self.script:
            yield (
                f"lifecycle_script is {shown(self.lifecycle_script)}; "
                "it must be like s3://bucket/folder/on_create.sh."
            )
        for key in self.extra:
            if key not in _OPTIONS:
                hint = did_you_mean(key, _OPTIONS)
                yield f"extra has {shown(key)}, which is no option of an instance group.{hint}"

    @property
    def script(self) -> re.Match[str] | None:
        """The lifecycle script's `bucket`, `folder` and `file`."""
        return _SCRIPT.fullmatch(str(self.lifecycle_script))

    def render(
        self, role: iam.IRole, security_group_ids: Sequence[str]
    ) -> CfnCluster.ClusterInstanceGroupProperty:
        options: dict[str, Any] = {
            "instance_group_name": self.name,
            "instance_type": self.instance_type,
            "instance_count": self.instance_count,
            "execution_role": role.role_arn,
        }
        if self.volume_size_gb is not None:
            volume = CfnCluster.ClusterEbsVolumeConfigProperty(
                volume_size_in_gb=self.volume_size_gb
            )
            options["instance_storage_configs"] = [
                CfnCluster.ClusterInstanceStorageConfigProperty(ebs_volume_config=volume)
            ]
        if script := self.script:
            options["life_cycle_config"] = CfnCluster.ClusterLifeCycleConfigProperty(
                source_s3_uri=f"s3://{script['bucket']}/{script['folder']}",
                on_create=script["file"],
            )
        if self.subnets:
            options["override_vpc_config"] = vpc_config(self.subnets, security_group_ids)
        return CfnCluster.ClusterInstanceGroupProperty(**options | dict(self.extra))


def vpc_config(
    subnets: Sequence[ec2.ISubnet], security_group_ids: Sequence[str]
) -> CfnCluster.VpcConfigProperty:
    return CfnCluster.VpcConfigProperty(
        subnets=[subnet.subnet_id for subnet in subnets], security_group_ids=security_group_ids
    )


def check_name(subject: str, name: object) -> None:
    """SageMaker's rule for the names of clusters and instance groups."""
    if not (isinstance(name, str) and (is_unresolved(name) or _NAME.fullmatch(name))):
        raise ValueError(
            f"{subject} is {shown(name)}; SageMaker allows 1 to 63 letters, digits and hyphens, "
            "with no hyphen at either end."
        )


def check_groups(scope: Construct, groups: Sequence[InstanceGroup]) -> None:
    """Raise for groups that cannot make a working cluster; warn of those that may not."""
    if not isinstance(groups, Sequence) or not all(
        isinstance(group, InstanceGroup) for group in groups
    ):
        raise ValueError(f"instance_groups is {shown(groups)}; it must be a list of InstanceGroup.")
    if len(groups) > 100:
        raise ValueError(f"instance_groups has {len(groups)} groups; SageMaker allows at most 100.")
    names = [group.name for group in groups]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"instance_groups has two groups named {shown(twice[0])}; each needs its own name."
        )
    hosts = [
        group for group in groups if group.instance_count and not ARM.match(group.instance_type)
    ]
    if not hosts:
        raise ValueError(
            "instance_groups has no x86 node, so the add-ons and the inference operator would "
            f"never start. Add one, such as {_SYSTEM_GROUP}."
        )
    are_all_small = all(_SMALL.fullmatch(group.instance_type) for group in hosts)
    node_count = sum(group.instance_count for group in hosts)
    if are_all_small and 0 < node_count < 3:  # A token is far below 0.
        Annotations.of(scope).add_warning_v2(
            "sagekeel:few-pods",
            "Each of these nodes holds at most 14 pods, and the add-ons alone run about 20, "
            f"so they may never start. Add a node, such as {_SYSTEM_GROUP}.",
        )
    for group in groups:
        if not is_unresolved(group.instance_type) and group.instance_type not in _instance_types():
            hint = did_you_mean(group.instance_type, _instance_types())
            Annotations.of(scope).add_warning_v2(
                "sagekeel:unknown-instance-type",
                f"{group.name}: this version of botocore does not list {group.instance_type} for "
                f"HyperPod. If AWS added it lately, carry on.{hint}",
            )


def instance_type_complaint(value: object) -> str | None:
    if isinstance(value, str) and (is_unresolved(value) or _INSTANCE_TYPE.fullmatch(value)):
        return None
    hint = did_you_mean(str(value), _instance_types())
    return (
        f"instance_type is {shown(value)}; "
        f"HyperPod's types are in lower case and look like ml.g5.8xlarge.{hint}"
    )


@cache
def _instance_types() -> frozenset[str]:
    service = botocore.session.get_session().get_service_model("sagemaker")
    shape: Any = service.shape_for("ClusterInstanceType")
    return frozenset(shape.enum)
