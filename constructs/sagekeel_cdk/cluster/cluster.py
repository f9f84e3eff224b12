"""HyperPodCluster: the network, EKS, the chart, the nodes and the add-ons, in that order."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from aws_cdk import Names
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk.aws_sagemaker import CfnCluster
from constructs import Construct, DependencyGroup, IDependable

from sagekeel.problems import shown
from sagekeel_cdk.cluster.addons import S3_DRIVER, Addons, AddonSettings, make_tls_bucket
from sagekeel_cdk.cluster.chart import built_chart, install_chart
from sagekeel_cdk.cluster.grants import bucket_listing, folder_reading, grant, tls_management
from sagekeel_cdk.cluster.instance_groups import InstanceGroup, check_groups, check_name, vpc_config
from sagekeel_cdk.cluster.network import (
    make_vpc,
    node_security_group,
    private_subnets,
    security_group_rules,
)
from sagekeel_cdk.cluster.orchestrator import EksCluster, check_given_eks, make_eks
from sagekeel_cdk.cluster.roles import node_role
from sagekeel_cdk.objects import refuse_names


class HyperPodCluster(Construct):
    """A SageMaker HyperPod cluster on EKS, with the inference operator installed.

    Args:
        instance_groups: The nodes. At least one must be x86, for the operator.
        dependencies_chart: The folder of AWS's HyperPodHelmChart, after `helm dependency update`.
        chart_values: Values for that chart, laid over ours.
        cluster_name: By default, made from the stack's name and this construct's path.
        vpc: By default, a new one in two zones, or `eks_cluster`'s.
        vpc_subnets: By default, the VPC's private subnets.
        eks_cluster: Of `aws_eks` or `aws_eks_v2`, made or imported. By default, a new one.
        admin_role: Who may use kubectl on a new EKS cluster. By default, only the deploy.
        eks_options: More options of `aws_eks_v2.Cluster` for a new one, such as `version`.
        addons: Versions and values, by add-on name.
        existing_addons: The add-ons that `eks_cluster` has already, which are left alone.
        model_reader_roles: More roles for `grant_model_read` to grant to, such as that of an
            existing S3 driver.
        node_recovery: Whether HyperPod reboots or replaces a faulty node.
    """

    eks_cluster: EksCluster
    tls_bucket: s3.IBucket | None
    inference_ready: IDependable
    """Depend on this to be deployed after the operator, and deleted before it."""
    instance_types: Sequence[str] = ()
    """Those of its groups; none for an imported cluster."""
    allows_custom_service_accounts: bool = False
    """Whether its operator is known to let an endpoint name a service account."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        instance_groups: Sequence[InstanceGroup],
        dependencies_chart: str | os.PathLike[str],
        chart_values: Mapping[str, Any] | None = None,
        cluster_name: str | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        eks_cluster: EksCluster | None = None,
        admin_role: iam.IRole | None = None,
        eks_options: Mapping[str, Any] | None = None,
        addons: Mapping[str, AddonSettings] | None = None,
        existing_addons: Sequence[str] = (),
        model_reader_roles: Sequence[iam.IRole] = (),
        node_recovery: bool = True,
    ) -> None:
        super().__init__(scope, id)
        # Use CloudFormation's OIDC provider, not CDK's custom resource, whatever the app's flags.
        self.node.set_context("@aws-cdk/aws-eks:useNativeOidcProvider", True)
        check_groups(self, instance_groups)
        if cluster_name is None:
            cluster_name = Names.unique_resource_name(self, max_length=63, separator="-").lower()
        check_name("cluster_name", cluster_name)
        chart_folder = built_chart(dependencies_chart)
        _check_eks_choice(
            eks_cluster, existing_addons, vpc, admin_role=admin_role, eks_options=eks_options
        )
        refuse_names({"admin_role": admin_role})
        if S3_DRIVER in existing_addons and not model_reader_roles:
            raise ValueError(
                f"existing_addons has {S3_DRIVER}, so give its role in model_reader_roles."
            )

        if eks_cluster:
            vpc = eks_cluster.vpc
        elif vpc is None:
            vpc = make_vpc(self)
        subnets = private_subnets(vpc, vpc_subnets)
        eks = eks_cluster or make_eks(self, vpc, subnets, admin_role, eks_options or {})
        self.eks_cluster = eks
        installer = Addons(
            self, eks, own_cluster=not eks_cluster, settings=addons or {}, existing=existing_addons
        )

        self.security_group = node_security_group(self, vpc)
        # EKS's own group opens the way to the control plane and the internet. The load balancer
        # controller also finds it by its tag, and adds its rules there.
        group_ids = [self.security_group.security_group_id, eks.cluster_security_group_id]
        all_subnets = [*subnets, *(subnet for group in instance_groups for subnet in group.subnets)]
        self.node_role = node_role(self, eks, all_subnets, group_ids)

        # NodeProvisioningMode stays unset: in continuous mode, a cluster is in service before it
        # has any node. SageMaker makes the nodes' access entry itself.
        self.resource = CfnCluster(
            self,
            "Resource",
            cluster_name=cluster_name,
            orchestrator={"eks": {"clusterArn": eks.cluster_arn}},
            vpc_config=vpc_config(subnets, group_ids),
            instance_groups=[group.render(self.node_role, group_ids) for group in instance_groups],
            node_recovery="Automatic" if node_recovery else "None",
        )
        self.resource.node.add_dependency(
            install_chart(self, eks, chart_folder, chart_values or {}),
            *installer.before_nodes(),
            *self._grant_scripts(instance_groups),
            *security_group_rules(self.security_group),
            *(subnet.internet_connectivity_established for subnet in all_subnets),
        )

        self.cluster_name = cluster_name
        self.instance_types = list(dict.fromkeys(group.instance_type for group in instance_groups))
        self.cluster_arn = self.resource.attr_cluster_arn
        self.tls_bucket = make_tls_bucket(self)
        prerequisites = installer.after_nodes(self.resource)
        self.inference_ready = installer.inference(self.cluster_arn, self.tls_bucket, prerequisites)
        self.allows_custom_service_accounts = installer.allows_custom_service_accounts
        self.addon_roles: Mapping[str, iam.Role] = installer.roles
        self._operators: Sequence[iam.IRole] = [installer.roles["Operator"]]
        readers = [
            role for name, role in installer.roles.items() if name in ("S3Driver", "Operator")
        ]
        self._model_readers: Sequence[iam.IRole] = [*readers, *model_reader_roles]

    @staticmethod
    def from_attributes(
        scope: Construct,
        id: str,
        *,
        eks_cluster: EksCluster,
        tls_bucket: s3.IBucket | None = None,
        operator_role: iam.IRole | None = None,
        model_reader_roles: Sequence[iam.IRole] = (),
    ) -> HyperPodCluster:
        """A cluster that exists already, with its inference operator.

        Args:
            tls_bucket: Where the operator publishes certificates. By default, the operator decides.
            operator_role: For `grant_tls` to grant to. Without it, that grants nothing.
            model_reader_roles: For `grant_model_read`, likewise. The S3 driver's role is the one
                that mounts models.
        """
        cluster = _ImportedCluster(scope, id)
        cluster.eks_cluster = eks_cluster
        cluster.tls_bucket = tls_bucket
        cluster.inference_ready = DependencyGroup()
        cluster._operators = [operator_role] if operator_role else []
        cluster._model_readers = model_reader_roles
        return cluster

    def grant_model_read(
        self, bucket: s3.IBucket, prefix: str = "", *, scope: Construct | None = None
    ) -> Construct:
        """Let the cluster read the model at `prefix`. Depend on the result to wait for the grant.

        Args:
            scope: Where the policy goes; by default, the cluster. For a bucket in a later stack,
                give that stack.
        """
        return grant(
            scope or self, "ModelRead", self._model_readers, folder_reading(bucket, prefix)
        )

    def grant_model_listing(self, bucket: s3.IBucket, *, scope: Construct) -> Construct:
        """Let the cluster list a model's bucket, and read nothing in it."""
        return grant(scope, "ModelRead", self._model_readers, [bucket_listing(bucket)])

    def grant_tls(
        self,
        *,
        certificate_arn: str | None = None,
        hosted_zone_id: str | None = None,
        output_uri: str | None = None,
        scope: Construct | None = None,
    ) -> Construct:
        """Let the operator use your certificate, keep records in a zone, or publish to a bucket."""
        statements = tls_management(certificate_arn, hosted_zone_id, output_uri)
        return grant(scope or self, "TlsGrant", self._operators, statements)

    def _grant_scripts(self, groups: Sequence[InstanceGroup]) -> list[Construct]:
        """AWS's managed policy reads lifecycle scripts only from buckets named sagemaker-*."""
        grants: list[Construct] = []
        for group in groups:
            if script := group.script:
                bucket = s3.Bucket.from_bucket_name(self, f"Scripts{len(grants)}", script["bucket"])
                statements = folder_reading(bucket, script["folder"])
                grants.append(grant(self, "ScriptRead", [self.node_role], statements))
        return grants


class _ImportedCluster(HyperPodCluster):
    def __init__(self, scope: Construct, id: str) -> None:
        Construct.__init__(self, scope, id)


def _check_eks_choice(
    eks_cluster: EksCluster | None,
    existing_addons: Sequence[str],
    vpc: ec2.IVpc | None,
    **for_new_eks: object,
) -> None:
    if isinstance(existing_addons, str):
        raise ValueError(
            f"existing_addons must be a list of names, such as [{shown(existing_addons)}]."
        )
    if eks_cluster is None:
        if existing_addons:
            raise ValueError("existing_addons needs eks_cluster: a new EKS cluster has no add-ons.")
        return
    check_given_eks(eks_cluster)
    given = [name for name, value in for_new_eks.items() if value]
    if vpc and vpc.vpc_id != eks_cluster.vpc.vpc_id:
        given.append("another vpc")
    if given:
        raise ValueError(
            f"{' and '.join(given)} cannot be given with eks_cluster, which has its own."
        )
