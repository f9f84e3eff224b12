"""The IAM roles of the nodes and of the add-ons' service accounts."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from aws_cdk import Aws, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from constructs import Construct

from sagekeel.tokens import is_unresolved
from sagekeel_cdk.cluster.nag import acknowledge, acknowledge_managed_policies
from sagekeel_cdk.cluster.orchestrator import EksCluster

type Statement = dict[str, Any]
"""An IAM statement. Each role holds its own inline, so none is detached while an add-on runs."""

_SAGEMAKER = "sagemaker.amazonaws.com"


def allow(
    service: str, actions: str, resources: Sequence[str] = ("*",), **conditions: Mapping[str, Any]
) -> Statement:
    """`actions` are separated by spaces. Each keyword is a condition's operator."""
    statement: Statement = {
        "Effect": "Allow",
        "Action": [f"{service}:{action}" for action in actions.split()],
        "Resource": list(resources),
    }
    if conditions:
        statement["Condition"] = conditions
    return statement


def wildcards(statements: Sequence[Statement]) -> dict[str, list[str]]:
    """The actions and the resources that cdk-nag asks a reason for."""
    found = {}
    for key in ("Action", "Resource"):
        values = {value for statement in statements for value in statement[key]}
        found[key] = sorted(value for value in values if "*" in value)
    return found


def arn(service: str, resource: str) -> str:
    """An ARN in the stack's own partition, region and account."""
    return f"arn:{Aws.PARTITION}:{service}:{Aws.REGION}:{Aws.ACCOUNT_ID}:{resource}"


def node_role(
    scope: Construct,
    eks: EksCluster,
    subnets: Sequence[ec2.ISubnet],
    security_group_ids: Sequence[str],
) -> iam.Role:
    """What SageMaker needs to put nodes in the VPC, and what the CNI and the kubelet need."""
    network = [
        arn("ec2", "instance/*"),
        arn("ec2", "network-interface/*"),
        arn("ec2", f"vpc/{eks.vpc.vpc_id}"),
        *dict.fromkeys(arn("ec2", f"subnet/{subnet.subnet_id}") for subnet in subnets),
        *(arn("ec2", f"security-group/{group_id}") for group_id in security_group_ids),
    ]
    statements = [
        allow(
            "ec2",
            "CreateNetworkInterface DeleteNetworkInterface AttachNetworkInterface "
            "ModifyNetworkInterfaceAttribute CreateNetworkInterfacePermission "
            "DeleteNetworkInterfacePermission AssignPrivateIpAddresses UnassignPrivateIpAddresses",
            network,
        ),
        allow("ec2", "CreateTags", [arn("ec2", "network-interface/*")]),
        allow(
            "ec2",
            "DetachNetworkInterface DescribeNetworkInterfaces DescribeVpcs DescribeSubnets "
            "DescribeSecurityGroups DescribeDhcpOptions DescribeInstances DescribeInstanceTypes "
            "DescribeTags",
        ),
        allow(
            "ecr",
            "GetAuthorizationToken BatchCheckLayerAvailability BatchGetImage "
            "GetDownloadUrlForLayer",
        ),
        allow("eks-auth", "AssumeRoleForPodIdentity", [eks.cluster_arn]),
        allow("cloudwatch", "DescribeAlarms"),
        allow("fsx", "DescribeFileSystems"),
    ]
    return _role(
        scope,
        "NodeRole",
        iam.ServicePrincipal(_SAGEMAKER),
        managed_policy="AmazonSageMakerClusterInstanceRolePolicy",
        statements=statements,
        why_wildcards=(
            "Instances and network interfaces are made at run time, system images come from AWS's "
            "registries, and Describe calls take no resource."
        ),
    )


def service_account_role(
    scope: Construct,
    id: str,
    eks: EksCluster,
    account: str,
    *,
    sagemaker_too: bool = False,
    **options: Any,
) -> iam.Role:
    """A role for the service account `namespace:name` of this one cluster, through OIDC."""
    provider = eks.open_id_connect_provider
    issuer = provider.open_id_connect_provider_issuer
    claims = {
        f"{issuer}:aud": "sts.amazonaws.com",
        f"{issuer}:sub": f"system:serviceaccount:{account}",
    }
    trust = [
        {
            "Effect": "Allow",
            "Principal": {"Federated": provider.open_id_connect_provider_arn},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringLike" if "*" in account else "StringEquals": claims},
        }
    ]
    if sagemaker_too:
        trust.append(
            {"Effect": "Allow", "Principal": {"Service": _SAGEMAKER}, "Action": "sts:AssumeRole"}
        )
    role = _role(
        scope, id, iam.WebIdentityPrincipal(provider.open_id_connect_provider_arn), **options
    )
    document: Any = {"Version": "2012-10-17", "Statement": trust}
    if is_unresolved(issuer):
        # A key in a template cannot be a token. CloudFormation also takes the document as text,
        # which spares each role a custom resource.
        document = Stack.of(scope).to_json_string(document)
    cast(iam.CfnRole, role.node.default_child).assume_role_policy_document = document
    return role


def _role(
    scope: Construct,
    id: str,
    principal: iam.IPrincipal,
    *,
    name: str | None = None,
    managed_policy: str | None = None,
    statements: Sequence[Statement] = (),
    why_wildcards: str = "",
) -> iam.Role:
    inline = None
    if statements:
        inline = {id: iam.PolicyDocument.from_json({"Statement": list(statements)})}
    role = iam.Role(scope, id, assumed_by=principal, role_name=name, inline_policies=inline)
    if managed_policy:
        role.add_managed_policy(iam.ManagedPolicy.from_aws_managed_policy_name(managed_policy))
        acknowledge_managed_policies(
            role, "AWS keeps this policy in step with what HyperPod needs."
        )
    if why_wildcards:
        # On the role's own resource, so that what a user grants it later is still checked.
        acknowledge(
            role.node.find_child("Resource"), "IAM5", why_wildcards, **wildcards(statements)
        )
    return role
