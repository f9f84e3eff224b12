"""JumpStartModel: a model of SageMaker JumpStart's hub, which AWS's operator runs."""

from collections.abc import Mapping
from typing import Any

from constructs import Construct

from sagekeel.inference.kinds import JUMPSTART
from sagekeel.inference.manifest.serving import RoutingStrategy
from sagekeel.lint.manifest.operator import JUMPSTART_HAS_NO_LIMITS
from sagekeel_cdk.inference.environment import variables
from sagekeel_cdk.inference.operator_options import AutoScaling, KvCache, Tls
from sagekeel_cdk.inference.operator_spec import OperatorSpec, hand_to_operator
from sagekeel_cdk.inference.target import Cluster, Target


class JumpStartModel(Construct):
    """Writes a JumpStartModel. The options that are not listed here are as in InferenceEndpoint.

    Args:
        model_version: By default, the operator chooses.
        accept_eula: Whether you accept the licence of a gated model.
        request_limits: Always an error, since the operator has no limits for this kind.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: Cluster,
        model_id: str,
        instance_type: str,
        model_version: str | None = None,
        accept_eula: bool = False,
        name: str | None = None,
        namespace: str = "default",
        replicas: int | None = None,
        environment: Mapping[str, str | float | bool] | None = None,
        endpoint_name: str | None = None,
        auto_scaling: AutoScaling | None = None,
        tls: Tls | None = None,
        routing_strategy: RoutingStrategy | None = None,
        kv_cache: KvCache | None = None,
        overrides: Mapping[str, Any] | None = None,
        wait: bool = False,
        suppress: Mapping[str, str] | None = None,
        request_limits: None = None,
    ) -> None:
        if request_limits is not None:
            raise ValueError(f"{id}: {JUMPSTART_HAS_NO_LIMITS}")
        super().__init__(scope, id)
        target = Target(self, cluster)
        target.check_nodes([instance_type])
        spec = OperatorSpec(target)
        spec.put("model.modelId", model_id=model_id)
        spec.put("model.modelVersion", model_version=model_version)
        spec.put("model.acceptEula", accept_eula=accept_eula)
        spec.put("server.instanceType", instance_type=instance_type)
        spec.put("replicas", replicas=replicas)
        spec.put("environmentVariables", environment=variables(id, environment))
        spec.put("sageMakerEndpoint.name", endpoint_name=endpoint_name)
        spec.put_serving(auto_scaling, tls, routing_strategy, kv_cache)
        self.name = target.default_name(JUMPSTART) if name is None else name
        self.namespace = namespace
        manifest = spec.manifest(JUMPSTART, self.name, namespace, overrides, suppress)
        self.manifest = hand_to_operator(target, manifest, wait=wait)
