"""InferenceEndpoint: a model that AWS's operator runs, behind AWS's sidecar."""

from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from sagekeel.inference.kinds import ENDPOINT_CONFIG
from sagekeel.inference.limits import RequestLimits
from sagekeel.inference.manifest.kubernetes import Probe, Resources
from sagekeel.inference.manifest.serving import RoutingAlgorithm, RoutingStrategy
from sagekeel.lint.manifest.schema import is_number
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.images import Image, image_uri
from sagekeel_cdk.inference.adopt import Source, as_applied, chosen_document, with_limits
from sagekeel_cdk.inference.environment import Environment, variables
from sagekeel_cdk.inference.model import ModelSource
from sagekeel_cdk.inference.nodes import model_resources
from sagekeel_cdk.inference.operator_options import AutoScaling, KvCache, Tls, named_values
from sagekeel_cdk.inference.operator_spec import OperatorSpec
from sagekeel_cdk.inference.option_checks import check_options, expect
from sagekeel_cdk.inference.target import Cluster, Manifest, Target


class InferenceEndpoint(Construct):
    """Writes an InferenceEndpointConfig. A bad value raises ValueError. What is left out takes the operator's default.

    Args:
        instance_type: The nodes to run on. Give this, `instance_types` (in order of preference) or `node_affinity`.
        request_limits: For each pod. By default there are none.
        name: The Kubernetes object's. By default, made from this construct's id, its path and the stack's name.
        namespace: It must exist.
        resources: The model container's. By default, one GPU or Neuron device if the instance type has them.
        port: Where the model listens.
        model_path: Where the container finds the model's files.
        health_path: What the load balancer asks of the model; by default /ping.
        invocation_path: Where the SageMaker endpoint sends requests; by default /invocations.
        model_name: The SageMaker model's. By default, `name`.
        endpoint_name: Also registers a SageMaker endpoint of this name, with `tags`. By default there is none.
        prefetch: Copy the model into the node's memory before the server starts.
        routing_strategy: Turns on the operator's router. It cannot be added to an endpoint that exists.
        routing_algorithm: The load balancer's; by default least_outstanding_requests.
        overrides: Laid over the spec last, for fields that have no option. Mappings merge, and None removes a key.
        wait: Hold the deploy until the operator reports the endpoint as complete, and fail it after 14 minutes.
        suppress: Reasons for keeping warnings quiet, by lint code.
    """

    name: str
    namespace: str
    manifest: Manifest
    """The object as it is applied."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: Cluster,
        image: Image,
        model: ModelSource,
        instance_type: str | None = None,
        instance_types: Sequence[str] | None = None,
        node_affinity: Mapping[str, Any] | None = None,
        request_limits: RequestLimits | None = None,
        name: str | None = None,
        namespace: str = "default",
        replicas: int | None = None,
        resources: Resources | None = None,
        environment: Environment | None = None,
        command: Sequence[str] | None = None,
        args: Sequence[str] | None = None,
        port: int = 8080,
        model_path: str = "/opt/ml/model",
        health_path: str | None = None,
        startup_probe: Probe | None = None,
        readiness_probe: Probe | None = None,
        liveness_probe: Probe | None = None,
        service_account_name: str | None = None,
        invocation_path: str | None = None,
        model_name: str | None = None,
        endpoint_name: str | None = None,
        tags: Mapping[str, str] | None = None,
        prefetch: bool | None = None,
        auto_scaling: AutoScaling | None = None,
        tls: Tls | None = None,
        routing_strategy: RoutingStrategy | None = None,
        routing_algorithm: RoutingAlgorithm | None = None,
        kv_cache: KvCache | None = None,
        overrides: Mapping[str, Any] | None = None,
        wait: bool = False,
        suppress: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(scope, id)
        target = Target(self, cluster)
        expect(id, "model", model, ModelSource)
        check_options(
            id, instance_types=(instance_types, list[str]), invocation_path=(invocation_path, str)
        )
        if sum(map(bool, (instance_type, instance_types, node_affinity))) != 1:
            raise ValueError(
                f"{id}: give exactly one of instance_type, instance_types and node_affinity."
            )
        nodes = [instance_type] if instance_type else instance_types or []
        target.check_nodes(nodes)
        limits = (
            None
            if request_limits is None
            else expect(id, "request_limits", request_limits, RequestLimits)
        )
        name = target.default_name(ENDPOINT_CONFIG) if name is None else name

        spec = OperatorSpec(target)
        spec.put(
            {
                "modelName": ("model_name", model_name or name),
                "endpointName": ("endpoint_name", endpoint_name),
                "tags": ("tags", named_values(tags)),
                "invocationEndpoint": (
                    "invocation_path",
                    invocation_path and invocation_path.removeprefix("/"),
                ),
                "instanceType": ("instance_type", instance_type),
                "instanceTypes": ("instance_types", instance_types),
                "nodeAffinity": ("node_affinity", node_affinity),
                "replicas": ("replicas", replicas),
                "modelSourceConfig.prefetchEnabled": ("prefetch", prefetch),
                "modelSourceConfig": ("model", model.config),
                "kubernetes.volumes": ("model", model.volume and [model.volume]),
                "kubernetes.serviceAccountName": ("service_account_name", service_account_name),
                "worker.image": ("image", image_uri(image)),
                "worker.command": ("command", command),
                "worker.args": ("args", args),
                "worker.environmentVariables": ("environment", variables(id, environment)),
                "worker.resources": ("resources", model_resources(id, resources, nodes)),
                "worker.modelInvocationPort.containerPort": ("port", port),
                "worker.modelVolumeMount.name": ("model", model.volume_name),
                "worker.modelVolumeMount.mountPath": ("model_path", model_path),
                "worker.probes.startupProbe": ("startup_probe", startup_probe),
                "worker.probes.readinessProbe": ("readiness_probe", readiness_probe),
                "worker.probes.livenessProbe": ("liveness_probe", liveness_probe),
                "worker.requestLimits": ("request_limits", limits and limits.to_json()),
                "loadBalancer.healthCheckPath": ("health_path", health_path),
                "loadBalancer.routingAlgorithm": ("routing_algorithm", routing_algorithm),
                # The sidecar that enforces the limits comes only with metrics.
                "metrics.enabled": ("spec.metrics.enabled", True if limits else None),
                "metrics.modelMetrics.port": ("port", _metrics_port(port)),
            }
        )
        spec.put_serving(auto_scaling, tls, routing_strategy, kv_cache)
        self._deploy(
            target,
            spec.manifest(ENDPOINT_CONFIG, name, namespace, overrides, suppress),
            wait,
            model,
        )

    @staticmethod
    def from_manifest(
        scope: Construct,
        id: str,
        manifest: Source,
        *,
        cluster: Cluster,
        request_limits: RequestLimits | None = None,
        name: str | None = None,
        wait: bool = False,
        suppress: Mapping[str, str] | None = None,
    ) -> "InferenceEndpoint":
        """Adopt an InferenceEndpointConfig or a JumpStartModel, from a YAML or JSON file or a mapping.

        Args:
            request_limits: Replace the manifest's own. Nothing else changes, but for what they need: v1, and metrics.
            name: Which object to take, from a file that holds several.
        """
        endpoint = _Adopted(scope, id)
        target = Target(endpoint, cluster)
        document = chosen_document(id, manifest, name)
        adopted = as_applied(document.data)
        if request_limits is not None:
            adopted = with_limits(
                id, adopted, expect(id, "request_limits", request_limits, RequestLimits)
            )
        endpoint._deploy(
            target, target.checked(adopted, suppress, problems=document.problems), wait
        )
        return endpoint

    def _deploy(
        self, target: Target, manifest: Manifest, wait: bool, model: ModelSource | None = None
    ) -> None:
        target.hand_to_operator(manifest, wait, model.bucket if model else None)
        self.manifest = manifest
        self.name = manifest["metadata"]["name"]
        self.namespace = manifest["metadata"].get("namespace", "default")


def _metrics_port(port: int) -> int | None:
    """The operator scrapes 8080 wherever the model listens, unless it is told. It takes no port below 1024."""
    return (
        port if is_unresolved(port) or (is_number(port) and port >= 1024 and port != 8080) else None
    )


class _Adopted(InferenceEndpoint):
    def __init__(self, scope: Construct, id: str) -> None:
        Construct.__init__(self, scope, id)
