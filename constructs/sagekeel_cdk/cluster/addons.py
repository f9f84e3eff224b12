"""The EKS add-ons, up to the inference operator, with their roles."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aws_cdk import Aws, Fn, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk.aws_eks_v2 import CfnAddon
from constructs import Construct, IDependable

from sagekeel.nested import merged, plain
from sagekeel.problems import did_you_mean, shown
from sagekeel_cdk.cluster.grants import TLS_BUCKET_PREFIX
from sagekeel_cdk.cluster.load_balancer_policy import load_balancer_statements
from sagekeel_cdk.cluster.nag import acknowledge
from sagekeel_cdk.cluster.orchestrator import EksCluster
from sagekeel_cdk.cluster.roles import allow, service_account_role

S3_DRIVER = "aws-mountpoint-s3-csi-driver"
_FSX_DRIVER = "aws-fsx-csi-driver"
_POD_IDENTITY = "eks-pod-identity-agent"
_INFERENCE = "amazon-sagemaker-hyperpod-inference"
_NETWORKING = ("vpc-cni", "kube-proxy", "coredns")
_NAMES = (
    *_NETWORKING,
    _POD_IDENTITY,
    "metrics-server",
    "cert-manager",
    S3_DRIVER,
    _FSX_DRIVER,
    _INFERENCE,
)
_NAMESPACE = "hyperpod-inference-system"


@dataclass(frozen=True, kw_only=True)
class AddonSettings:
    """How one add-on is installed.

    Args:
        version: Such as "v1.18.2-eksbuild.2". By default, EKS picks one on the first deploy.
        values: Configuration values, laid over ours.
    """

    version: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)


class Addons(Construct):
    """Installs add-ons in stages.

    A user's EKS cluster keeps its own networking, and nothing on it is overwritten.
    """

    def __init__(
        self,
        scope: Construct,
        eks: EksCluster,
        *,
        own_cluster: bool,
        settings: Mapping[str, AddonSettings],
        existing: Sequence[str],
    ) -> None:
        super().__init__(scope, "Addons")
        self._eks = eks
        self._own_cluster = own_cluster
        self._settings = settings
        self._skipped = set(existing)
        if not own_cluster:
            self._skipped.update(_NETWORKING)
        self.roles: dict[str, iam.Role] = {}
        for name in (*settings, *existing):
            if name not in _NAMES:
                hint = did_you_mean(str(name), _NAMES)
                raise ValueError(
                    f"{shown(name)} is not one of the add-ons: {', '.join(_NAMES)}.{hint}"
                )
        if _INFERENCE in existing:
            raise ValueError(
                f"{_INFERENCE} serves one HyperPod cluster. "
                "To use it, call from_attributes instead."
            )
        for name, setting in settings.items():
            if not isinstance(setting, AddonSettings):
                raise ValueError(
                    f"addons[{shown(name)}] is {shown(setting)}; it must be an AddonSettings."
                )
            if name in self._skipped:
                raise ValueError(
                    f"addons has settings for {name}, which eks_cluster has already. "
                    "Set them there."
                )

    @property
    def allows_custom_service_accounts(self) -> bool:
        values = self._settings_of(_INFERENCE).values
        return values.get("enableCustomServiceAccounts") is True

    def before_nodes(self) -> list[Construct]:
        """The daemon sets, which a node needs as it joins, and which turn active without one."""
        addons = self._install("vpc-cni") + self._install("kube-proxy")
        if _POD_IDENTITY in self._skipped:
            return addons
        # Use CDK's own agent, or a service account of the user's would install a second.
        if agent := self._eks.eks_pod_identity_agent:
            resource: Any = agent.node.default_child
            if _POD_IDENTITY in self._settings:
                resource.addon_version = self._settings_of(_POD_IDENTITY).version
                resource.configuration_values = self._configuration(_POD_IDENTITY, {})
            return [*addons, resource]
        return addons + self._install(_POD_IDENTITY)

    def after_nodes(self, nodes: IDependable) -> list[Construct]:
        """What the operator needs. Each has pods, so without a node its install would hang."""
        dns = self._install("coredns", after=[nodes])
        if S3_DRIVER not in self._skipped:
            self._role("S3Driver", "kube-system:s3-csi-driver-sa")
        if _FSX_DRIVER not in self._skipped:
            self._role(
                "FsxDriver",
                "kube-system:fsx-csi-controller-sa",
                statements=[allow("fsx", "DescribeFileSystems")],
                why_wildcards="DescribeFileSystems takes no resource.",
            )
        roles = {S3_DRIVER: self.roles.get("S3Driver"), _FSX_DRIVER: self.roles.get("FsxDriver")}
        addons = []
        for name in ("metrics-server", "cert-manager", S3_DRIVER, _FSX_DRIVER):
            addons += self._install(name, after=[nodes, *dns], role=roles.get(name))
        return addons

    def inference(
        self, cluster_arn: str, tls_bucket: s3.IBucket, after: Sequence[IDependable]
    ) -> Construct:
        """The operator, with the load balancer controller and KEDA that come with it."""
        operator = self._role(
            "Operator",
            f"{_NAMESPACE}:hyperpod-inference-controller-manager",
            sagemaker_too=True,
            # The managed policy lets the operator pass only a role with this prefix to SageMaker.
            name=f"SageMakerHyperPodInference-{_unique_suffix(self)}",
            managed_policy="AmazonSageMakerHyperPodInferenceAccess",
        )
        gated_models = self._role(
            "GatedModels",
            "*:hyperpod-inference-service-account*",
            sagemaker_too=True,
            managed_policy="AmazonSageMakerHyperPodGatedModelAccess",
        )
        load_balancer = self._role(
            "LoadBalancer",
            f"{_NAMESPACE}:aws-load-balancer-controller",
            statements=load_balancer_statements(),
            why_wildcards=(
                "The controller makes its load balancers and security groups at run time. "
                "Where AWS's policy for it checks the controller's tag, so does this one."
            ),
        )
        keda = self._role(
            "Keda",
            f"{_NAMESPACE}:keda-operator",
            statements=[
                allow("cloudwatch", "GetMetricData GetMetricStatistics ListMetrics"),
                allow("aps", "QueryMetrics GetLabels GetSeries GetMetricMetadata"),
            ],
            why_wildcards=(
                "KEDA only reads metrics, from wherever an endpoint's autoscaling points it."
            ),
        )
        values: dict[str, Any] = {
            "executionRoleArn": operator.role_arn,
            "hyperpodClusterArn": cluster_arn,
            "tlsCertificateS3Bucket": tls_bucket.bucket_name,
            "jumpstartGatedModelDownloadRoleArn": gated_models.role_arn,
            "alb": {
                "enabled": True,
                "serviceAccount": {"create": True, "roleArn": load_balancer.role_arn},
            },
            "keda": {
                "enabled": True,
                "auth": {"aws": {"irsa": {"enabled": True, "roleArn": keda.role_arn}}},
            },
        }
        # From v2, the gateway is on by default and needs a role of its own. v1 refuses the key.
        if not str(self._settings_of(_INFERENCE).version).startswith("v1."):
            values["inferenceGateway"] = {"enabled": False}
        return self._install(_INFERENCE, after=after, values=values)[0]

    def _role(self, id: str, account: str, **options: Any) -> iam.Role:
        self.roles[id] = service_account_role(self, f"{id}Role", self._eks, account, **options)
        return self.roles[id]

    def _settings_of(self, name: str) -> AddonSettings:
        return self._settings.get(name, AddonSettings())

    def _configuration(self, name: str, ours: Mapping[str, Any]) -> str | None:
        """Our values with the user's laid over them, as JSON."""
        values = plain(merged(ours, self._settings_of(name).values))
        return Stack.of(self).to_json_string(values) if values else None

    def _install(
        self,
        name: str,
        *,
        after: Sequence[IDependable] = (),
        role: iam.IRole | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> list[Construct]:
        """The add-on, or nothing if the cluster has it already."""
        if name in self._skipped:
            return []
        addon = CfnAddon(
            self,
            name,
            cluster_name=self._eks.cluster_name,
            addon_name=name,
            addon_version=self._settings_of(name).version,
            configuration_values=self._configuration(name, values or {}),
            service_account_role_arn=role.role_arn if role else None,
            resolve_conflicts="OVERWRITE" if self._own_cluster else None,
        )
        addon.node.add_dependency(*after)
        return [addon]


def make_tls_bucket(scope: Construct) -> s3.Bucket:
    """Where the operator publishes certificates. Its managed policy covers only this prefix."""
    bucket = s3.Bucket(
        scope,
        "TlsBucket",
        bucket_name=f"{TLS_BUCKET_PREFIX}-{Aws.ACCOUNT_ID}-{_unique_suffix(scope)}",
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        enforce_ssl=True,
    )
    acknowledge(
        bucket,
        "S1",
        "It holds the endpoints' public certificates, so reads of it are not worth logging.",
    )
    return bucket


def _unique_suffix(scope: Construct) -> str:
    """17 characters that differ between constructs, and each time that a stack is created."""
    place = scope.node.path.removeprefix(Stack.of(scope).node.path)
    stack_guid = Fn.select(2, Fn.split("/", Aws.STACK_ID))
    of_place = hashlib.sha256(place.encode()).hexdigest()[:8]
    of_stack = Fn.select(0, Fn.split("-", stack_guid))
    return f"{of_place}-{of_stack}"
