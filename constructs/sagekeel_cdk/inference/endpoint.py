"""InferenceEndpoint: a model that AWS's operator runs, behind AWS's sidecar."""

from collections.abc import Mapping, Sequence
from typing import Any

from aws_cdk import RemovalPolicy
from constructs import Construct

from sagekeel.inference.kinds import ENDPOINT_CONFIG, Manifest
from sagekeel.inference.limits import RequestLimits
from sagekeel.inference.manifest.kubernetes import Probe, Resources
from sagekeel.inference.manifest.serving import RoutingAlgorithm, RoutingStrategy
from sagekeel.lint.manifest.schema import is_number
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.images import Image, image_uri
from sagekeel_cdk.inference.adopt import Source, as_applied, chosen_document, with_limits
from sagekeel_cdk.inference.environment import Environment, variables
from sagekeel_cdk.inference.kubectl import namespace_of
from sagekeel_cdk.inference.model import ModelSource, model_list
from sagekeel_cdk.inference.nodes import model_resources
from sagekeel_cdk.inference.operator_options import AutoScaling, KvCache, Tls, named_values
from sagekeel_cdk.inference.operator_spec import OperatorSpec, hand_to_operator
from sagekeel_cdk.inference.option_checks import check_options, expect
from sagekeel_cdk.inference.target import Cluster, Target


class InferenceEndpoint(Construct):
    """Writes an InferenceEndpointConfig.

    A bad value raises ValueError. What is left out takes the operator's default.

    Args:
        instance_type: The nodes to run on. Give this, `instance_types` (in order of preference)
            or `node_affinity`.
        request_limits: For each pod. By default there are none.
        previous_models: Models to keep readable, for pods that still run them or a roll-back.
        name: The Kubernetes object's. By default, made from this construct's id, its path and
            the stack's name.
        namespace: It must exist.
        replicas: By default 1. With `auto_scaling`, the count is left to the autoscaler.
        resources: The model container's. By default, one GPU or Neuron device if the instance
            type has them.
        port: Where the model listens.
        model_path: Where the container finds the model's files.
        health_path: What the load balancer asks of the model; by default /ping.
        invocation_path: Where the SageMaker endpoint sends requests; by default /invocations.
        model_name: The SageMaker model's. By default, `name`.
        endpoint_name: Also registers a SageMaker endpoint of this name, with `tags`.
        prefetch: Copy the model into the node's memory before the server starts.
        routing_strategy: Turns on the operator's router. It cannot be added to an endpoint that
            exists.
        routing_algorithm: The load balancer's; by default least_outstanding_requests.
        idle_timeout_seconds: How long the load balancer lets a request be silent; by default 60.
            It needs an operator newer than 3.2.
        overrides: Laid over the spec last, for fields that have no option. Mappings merge, and
            None removes a key.
        wait: Hold the deploy until the operator reports this version as complete.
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
        previous_models: Sequence[ModelSource] = (),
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
        idle_timeout_seconds: int | None = None,
        kv_cache: KvCache | None = None,
        overrides: Mapping[str, Any] | None = None,
        wait: bool = False,
        suppress: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(scope, id)
        target = Target(self, cluster)
        expect(id, "model", model, ModelSource)
        previous_models = model_list(id, previous_models)
        check_options(
            id,
            instance_types=(instance_types, list[str]),
            invocation_path=(invocation_path, str),
        )
        if sum(map(bool, (instance_type, instance_types, node_affinity))) != 1:
            raise ValueError(
                f"{id}: give exactly one of instance_type, instance_types and node_affinity."
            )
        nodes = [instance_type] if instance_type else instance_types or []
        target.check_nodes(nodes)
        if name is None:
            name = target.default_name(ENDPOINT_CONFIG)
        if invocation_path:
            invocation_path = invocation_path.removeprefix("/")

        spec = OperatorSpec(target)
        spec.put("modelName", model_name=model_name or name)
        spec.put("endpointName", endpoint_name=endpoint_name)
        spec.put("tags", tags=named_values(tags))
        spec.put("invocationEndpoint", invocation_path=invocation_path)
        spec.put("instanceType", instance_type=instance_type)
        spec.put("instanceTypes", instance_types=instance_types)
        spec.put("nodeAffinity", node_affinity=node_affinity)
        spec.put("replicas", replicas=replicas)
        spec.put("modelSourceConfig.prefetchEnabled", prefetch=prefetch)
        spec.put("modelSourceConfig", model=model.config)
        if model.volume:
            spec.put("kubernetes.volumes", model=[model.volume])
        spec.put("kubernetes.serviceAccountName", service_account_name=service_account_name)
        spec.put("worker.image", image=image_uri(image, self))
        spec.put("worker.command", command=command)
        spec.put("worker.args", args=args)
        spec.put("worker.environmentVariables", environment=variables(id, environment))
        spec.put("worker.resources", resources=model_resources(id, resources, nodes))
        spec.put("worker.modelInvocationPort.containerPort", port=port)
        spec.put("worker.modelVolumeMount.name", model=model.volume_name)
        spec.put("worker.modelVolumeMount.mountPath", model_path=model_path)
        spec.put("worker.probes.startupProbe", startup_probe=startup_probe)
        spec.put("worker.probes.readinessProbe", readiness_probe=readiness_probe)
        spec.put("worker.probes.livenessProbe", liveness_probe=liveness_probe)
        if request_limits is not None:
            expect(id, "request_limits", request_limits, RequestLimits)
            spec.put("worker.requestLimits", request_limits=request_limits.to_json())
        spec.put("loadBalancer.healthCheckPath", health_path=health_path)
        spec.put("loadBalancer.routingAlgorithm", routing_algorithm=routing_algorithm)
        spec.put("loadBalancer.idleTimeoutSeconds", idle_timeout_seconds=idle_timeout_seconds)
        if request_limits is not None:
            # The sidecar that enforces the limits comes only with metrics.
            spec.put("metrics", metrics={"enabled": True})
        spec.put("metrics.modelMetrics.port", port=_metrics_port(port))
        spec.put_serving(auto_scaling, tls, routing_strategy, kv_cache)

        manifest = spec.manifest(ENDPOINT_CONFIG, name, namespace, overrides, suppress)
        self._describe(
            hand_to_operator(
                target, manifest, wait=wait, model=model, previous_models=previous_models
            )
        )

    @staticmethod
    def from_manifest(
        scope: Construct,
        id: str,
        manifest: Source,
        *,
        cluster: Cluster,
        request_limits: RequestLimits | None = None,
        previous_models: Sequence[ModelSource] = (),
        name: str | None = None,
        removal_policy: RemovalPolicy = RemovalPolicy.RETAIN,
        wait: bool = False,
        suppress: Mapping[str, str] | None = None,
    ) -> InferenceEndpoint:
        """Adopt an InferenceEndpointConfig or a JumpStartModel, from a file or a mapping.

        Args:
            request_limits: Replace the manifest's own, and bring what they need: v1, and metrics.
            name: Which object to take, from a file that holds several.
            removal_policy: By default the object outlives this construct and a failed deploy,
                since it was there before.
        """
        endpoint = _Adopted(scope, id)
        target = Target(endpoint, cluster)
        expect(id, "removal_policy", removal_policy, RemovalPolicy)
        document = chosen_document(id, manifest, name)
        adopted = as_applied(document.data)
        if request_limits is not None:
            expect(id, "request_limits", request_limits, RequestLimits)
            adopted = with_limits(id, adopted, request_limits)
        applied = hand_to_operator(
            target,
            target.checked(adopted, suppress, problems=document.problems),
            wait=wait,
            previous_models=model_list(id, previous_models),
            adopt=True,
            removal_policy=removal_policy,
        )
        endpoint._describe(applied)
        return endpoint

    def _describe(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.name = manifest["metadata"]["name"]
        self.namespace = namespace_of(manifest)


def _metrics_port(port: int) -> int | None:
    """Unless it is told another, the operator scrapes 8080. It takes no port below 1024."""
    if is_unresolved(port) or (is_number(port) and port >= 1024 and port != 8080):
        return port
    return None


class _Adopted(InferenceEndpoint):
    def __init__(self, scope: Construct, id: str) -> None:
        Construct.__init__(self, scope, id)
