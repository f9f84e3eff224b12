"""The network, keys and tags of jobs, which are set on a pipeline or on one of its steps."""

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

# The slowest of CDK's modules to import, and most pipelines need none of it.
lazy import aws_cdk.aws_ec2 as ec2

from sagekeel_cdk.pipeline.options import present
from sagekeel_cdk.pipeline.render_context import RenderContext

if TYPE_CHECKING:  # Not lazy: making a TypedDict would load these.
    from aws_cdk.aws_ec2 import ISecurityGroup, IVpc, SubnetSelection
    from aws_cdk.aws_kms import IKey


class Placement(TypedDict, total=False):
    """A step's own setting wins over its pipeline's; tags are merged."""

    vpc: IVpc | None
    """By default jobs run outside your VPCs."""
    vpc_subnets: SubnetSelection | None
    """By default the VPC's private subnets."""
    security_groups: Sequence[ISecurityGroup] | None
    """By default one is made, in which a job's instances can reach each other."""
    network_isolation: bool | None
    """Whether containers are cut off from the network. By default they are not."""
    encryption_key: IKey | None
    """Encrypts outputs, and the pipeline's bucket if that is made. By default S3's own key does."""
    volume_encryption_key: IKey | None
    """Encrypts instances' EBS volumes. Types with local storage, such as ml.g5, have none."""
    tags: Mapping[str, str] | None


def given_placement(options: Mapping[str, Any]) -> dict[str, Any]:
    return present({name: options[name] for name in options if name in Placement.__optional_keys__})


def placement_values(
    own: Mapping[str, Any], context: RenderContext, accepted: Container[str]
) -> dict[str, Any]:
    """The placement in force on one step, by option and in the API's form.

    Args:
        own: The step's own settings.
        accepted: The options that its request has a place for.
    """
    shared = context.placement
    if not own and not shared:
        return {}
    if "vpc" in own:  # The pipeline's subnets and groups belong to the pipeline's VPC.
        shared = {**shared, "vpc_subnets": None, "security_groups": None}
    settings = {**shared, **own}
    tags = {**shared.get("tags", {}), **own.get("tags", {})}
    values = {
        "vpc": _vpc_config(settings, context) if "vpc" in accepted else None,
        "network_isolation": settings.get("network_isolation"),
        "encryption_key": _key_arn(settings.get("encryption_key"), context),
        "volume_encryption_key": _key_arn(settings.get("volume_encryption_key"), context),
        "tags": [{"Key": key, "Value": value} for key, value in tags.items()] or None,
    }
    return {option: value for option, value in present(values).items() if option in accepted}


def _key_arn(key: IKey | None, context: RenderContext) -> str | None:
    if key is None:
        return None
    return context.once(key, lambda: key.key_arn)


def _vpc_config(settings: Mapping[str, Any], context: RenderContext) -> dict[str, Any] | None:
    vpc = settings.get("vpc")
    selection = settings.get("vpc_subnets")
    groups = settings.get("security_groups") or ()
    if vpc is None:
        if selection or groups:
            raise ValueError(
                "vpc_subnets and security_groups have no effect without vpc. Give the VPC too."
            )
        return None

    def look_up() -> dict[str, Any]:
        chosen = groups or [context.once(vpc, lambda: _make_security_group(vpc, context))]
        # As in CDK, a dict may stand for the struct.
        criteria = getattr(selection, "_values", selection or {})
        return {
            "SecurityGroupIds": [group.security_group_id for group in chosen],
            "Subnets": vpc.select_subnets(**criteria).subnet_ids,
        }

    return context.once((vpc, id(selection), *groups), look_up)


def _make_security_group(vpc: IVpc, context: RenderContext) -> ISecurityGroup:
    construct_id = "SecurityGroup"
    if vpc is not context.placement.get("vpc"):
        construct_id += vpc.node.addr[2:10]
    group = ec2.SecurityGroup(context.scope, construct_id, vpc=vpc)
    group.connections.allow_internally(
        ec2.Port.all_traffic(), "The instances of one job talk to each other"
    )
    return group
