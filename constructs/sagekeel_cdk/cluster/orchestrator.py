"""The EKS cluster that orchestrates HyperPod's nodes: made here, or the user's."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from aws_cdk import Annotations, aws_eks, aws_eks_v2, aws_lambda
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk.lambda_layer_kubectl_v34 import KubectlV34Layer
from constructs import Construct

from sagekeel_cdk.cluster.nag import acknowledge, acknowledge_managed_policies

# To a type checker, CDK's classes do not fit their own interfaces, so both are named.
EksCluster = aws_eks.ICluster | aws_eks.Cluster | aws_eks_v2.ICluster | aws_eks_v2.Cluster

# To change the default would upgrade live clusters unasked.
_DEFAULT_VERSION = "1.34"
_OLDEST_SUPPORTED_MINOR = 35


def is_eks_v1(cluster: EksCluster) -> bool:
    """Whether it is of `aws_eks` and not `aws_eks_v2`. An imported one has no telling class."""
    return hasattr(cluster, "kubectl_role")


def make_eks(
    scope: Construct,
    vpc: ec2.IVpc,
    subnets: Sequence[ec2.ISubnet],
    admin_role: iam.IRole | None,
    options: Mapping[str, Any],
) -> aws_eks_v2.Cluster:
    if "vpc" in options:
        raise ValueError(
            "eks_options has vpc. The nodes need it too, so give it to HyperPodCluster itself."
        )
    if len(subnets) < 2:
        raise ValueError(
            "EKS needs subnets in two zones, and vpc_subnets selects one subnet. "
            "To keep nodes in one zone, give their InstanceGroup its own subnets."
        )
    settings: dict[str, Any] = {
        "version": aws_eks_v2.KubernetesVersion.of(_DEFAULT_VERSION),
        "vpc": vpc,
        "vpc_subnets": [ec2.SubnetSelection(subnets=subnets)],
        # HyperPod brings the nodes, so neither Auto Mode nor a node group.
        "default_capacity_type": aws_eks_v2.DefaultCapacityType.NODEGROUP,
        "default_capacity": 0,
        "cluster_logging": list(aws_eks_v2.ClusterLoggingTypes),
        "masters_role": admin_role,
        **options,
    }
    if "kubectl_provider_options" not in settings:
        layer = KubectlV34Layer(scope, "KubectlLayer")
        settings["kubectl_provider_options"] = aws_eks_v2.KubectlProviderOptions(
            kubectl_layer=layer
        )
    cluster = aws_eks_v2.Cluster(scope, "Eks", **settings)
    _acknowledge_cdk_defaults(cluster)
    _warn_of_extended_support(scope, settings["version"].version)
    return cluster


def check_given_eks(cluster: EksCluster) -> None:
    """Refuse a cluster that HyperPod cannot join, or of which CDK knows too little."""
    if isinstance(cluster, aws_eks.Cluster) and cluster.authentication_mode not in (
        aws_eks.AuthenticationMode.API,
        aws_eks.AuthenticationMode.API_AND_CONFIG_MAP,
    ):
        raise ValueError(
            "eks_cluster authenticates by ConfigMap alone, and HyperPod's nodes join through "
            "access entries. Give it authentication_mode=AuthenticationMode.API_AND_CONFIG_MAP."
        )
    needed = ["vpc", "cluster_security_group_id", "open_id_connect_provider"]
    if not is_eks_v1(cluster):
        needed.append("kubectl_provider")
    if missing := [name for name in needed if not _knows(cluster, name)]:
        raise ValueError(
            f"eks_cluster has no {', '.join(missing)}. Give them where it is made or imported."
        )


def _warn_of_extended_support(scope: Construct, version: str) -> None:
    minor = version.removeprefix("1.")
    if minor.isdecimal() and int(minor) < _OLDEST_SUPPORTED_MINOR:
        Annotations.of(scope).add_warning_v2(
            "sagekeel:eks-version",
            f"Kubernetes {version} is past EKS's standard support, so the cluster costs more for "
            'each hour. Give eks_options={"version": aws_eks_v2.KubernetesVersion.'
            f"V1_{_OLDEST_SUPPORTED_MINOR}}}. That upgrades a cluster that exists, which EKS does "
            "one minor version at a time.",
        )


def _knows(cluster: EksCluster, name: str) -> bool:
    try:
        return getattr(cluster, name) is not None
    except RuntimeError:  # How an imported cluster says that it was not told.
        return False


def _acknowledge_cdk_defaults(cluster: aws_eks_v2.Cluster) -> None:
    acknowledge(
        cluster.node.find_child("Resource"),
        "EKS1",
        "As in AWS's HyperPod reference, kubectl reaches the API from outside the VPC, with IAM "
        "credentials. eks_options can make the endpoint private.",
    )
    acknowledge_managed_policies(
        cluster, "CDK attaches these to the EKS cluster's role and its kubectl provider's."
    )
    provider = cluster.node.find_child("KubectlProvider")
    handler = cast(aws_lambda.Function, provider.node.find_child("Handler"))
    acknowledge(handler, "L1", "CDK picks the runtime of its kubectl handler.")
    acknowledge(
        provider,
        "IAM5",
        "CDK's provider calls its own handler.",
        Resource=[f"{handler.function_arn}:*"],
    )
    for resource in cluster.node.find_all():
        if isinstance(resource, aws_eks_v2.CfnCluster | aws_lambda.CfnFunction):
            # CDK gives these a DependsOn that a reference already implies, which is harmless.
            resource.add_metadata("cfn-lint", {"config": {"ignore_checks": ["W3005"]}})
