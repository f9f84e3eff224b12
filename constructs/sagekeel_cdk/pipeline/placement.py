"""The network, keys and tags of jobs, which are set on a pipeline for all its steps, or on one step."""

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from sagekeel_cdk.pipeline.supplies import Supplies

if TYPE_CHECKING:
    from aws_cdk.aws_ec2 import ISecurityGroup, IVpc, SubnetSelection
    from aws_cdk.aws_kms import IKey


class Placement(TypedDict, total=False):
    """A step's own setting wins over its pipeline's; tags are merged."""

    vpc: "IVpc | None"
    """By default jobs run outside your VPCs."""
    vpc_subnets: "SubnetSelection | None"
    """By default the VPC's private subnets."""
    security_groups: "Sequence[ISecurityGroup] | None"
    """By default one is made, in which a job's instances can reach each other."""
    network_isolation: bool | None
    """Whether containers are cut off from the network. By default they are not."""
    encryption_key: "IKey | None"
    """Encrypts outputs, and the pipeline's bucket if that is made. By default S3's own key does."""
    volume_encryption_key: "IKey | None"
    """Encrypts instances' volumes. SageMaker refuses it for instance types with local storage, such as ml.g5."""
    tags: Mapping[str, str] | None


def given_placement(options: Mapping[str, Any]) -> Any:
    return {
        name: value
        for name in Placement.__annotations__
        if (value := options.get(name)) is not None
    }


def placed(own: Placement, supplies: Supplies, takes: Container[str]) -> dict[str, Any]:
    """The placement in force on one step, by option and in the API's form, for the options that its request `takes`."""
    shared = supplies.placement
    if not own and not shared:
        return {}
    if "vpc" in own:  # The pipeline's subnets and groups belong to the pipeline's VPC.
        shared = {**shared, "vpc_subnets": None, "security_groups": None}
    settings: Placement = {**shared, **own}
    tags = {**(shared.get("tags") or {}), **(own.get("tags") or {})}
    values = {
        "vpc": _vpc_config(settings, supplies) if "vpc" in takes else None,
        "network_isolation": settings.get("network_isolation"),
        "encryption_key": _key_arn(settings.get("encryption_key"), supplies),
        "volume_encryption_key": _key_arn(settings.get("volume_encryption_key"), supplies),
        "tags": [{"Key": key, "Value": value} for key, value in tags.items()] or None,
    }
    return {
        option: value for option, value in values.items() if value is not None and option in takes
    }


def _key_arn(key: "IKey | None", supplies: Supplies) -> str | None:
    return supplies.once(key, lambda: key.key_arn) if key else None


def _vpc_config(settings: Placement, supplies: Supplies) -> dict[str, Any] | None:
    vpc, selection, groups = (
        settings.get("vpc"),
        settings.get("vpc_subnets"),
        settings.get("security_groups"),
    )
    if vpc is None:
        if selection or groups:
            raise ValueError(
                "vpc_subnets and security_groups have no effect without vpc. Give the VPC too."
            )
        return None

    def make() -> dict[str, Any]:
        chosen = groups or [supplies.once(vpc, lambda: _security_group(vpc, supplies))]
        criteria: Any = getattr(
            selection, "_values", selection or {}
        )  # As in CDK, a dict may stand for the struct.
        subnets = vpc.select_subnets(**criteria)
        return {
            "SecurityGroupIds": [group.security_group_id for group in chosen],
            "Subnets": subnets.subnet_ids,
        }

    return supplies.once((vpc, id(selection), *(groups or ())), make)


def _security_group(vpc: "IVpc", supplies: Supplies) -> "ISecurityGroup":
    from aws_cdk import (
        aws_ec2 as ec2,  # The slowest of CDK's modules to import, and most pipelines need none of it.
    )

    suffix = "" if vpc is supplies.placement.get("vpc") else vpc.node.addr[2:10]
    group = ec2.SecurityGroup(supplies.pipeline, f"SecurityGroup{suffix}", vpc=vpc)
    group.connections.allow_internally(
        ec2.Port.all_traffic(), "The instances of one job talk to each other"
    )
    return group
