"""InferenceDeployment: a model in a plain Deployment, behind our sidecar."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from constructs import Construct

from sagekeel.inference.endpoint import variable_for
from sagekeel.inference.kinds import DEPLOYMENT, sidecar_path
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS, RequestLimits
from sagekeel.inference.manifest.kubernetes import (
    Count,
    DnsLabel,
    DnsName,
    Port,
    Probe,
    Resources,
    ServiceName,
)
from sagekeel.lint.manifest.deployment import LONGEST_SECONDS, HealthPath, Seconds, Size
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import merged, plain
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.images import Image, image_uri
from sagekeel_cdk.inference.environment import Environment, variables
from sagekeel_cdk.inference.exposure import LONGEST_IDLE_SECONDS, internal_load_balancer, service
from sagekeel_cdk.inference.model import ModelSource
from sagekeel_cdk.inference.nodes import architecture, model_resources
from sagekeel_cdk.inference.option_checks import check_options, expect
from sagekeel_cdk.inference.queue_scaling import QueueScaling
from sagekeel_cdk.inference.sidecar import build_image, sidecar_container
from sagekeel_cdk.inference.storage import storage_for
from sagekeel_cdk.inference.target import Cluster, Manifest, Target
from sagekeel_cdk.inference.workload import deployment, disruption_budget, item_key, pod_spec
from sagekeel_nginx import ADMIN_PORT, PORT

if TYPE_CHECKING:
    from aws_cdk.aws_certificatemanager import ICertificate

_AbsolutePath = Annotated[str, {"pattern": "^/.", "description": "an absolute path"}]
_MODEL_STOP_SECONDS = 30


class InferenceDeployment(Construct):
    """Writes a Deployment, its Service and a disruption budget, for Kubernetes 1.29 or later.

    The options that are not listed here are as in InferenceEndpoint.

    Args:
        health_path: The model's own. The pod is ready while it answers, and it is not counted against the limits.
        queue_timeout_seconds: How long a request may wait for a slot.
        drain_seconds: How long a request may still run once its pod is stopping, after any wait for a slot.
        max_body_size: Larger requests get a 413; by default 100m.
        shed_late: While queued callers are giving up, serve first those who can still be answered in time.
        sidecar_image: By default an image asset, built for the nodes' processor.
        download_image: Fetches a Hugging Face model, with python3 and huggingface_hub. By default, `image`.
        scaling: In place of `replicas`.
        load_balancer: Adds an internal Application Load Balancer. By default, only the cluster reaches the Service.
        certificate: From ACM, or its ARN. The load balancer then speaks HTTPS alone.
        overrides: Laid over the Deployment's spec last. Mappings merge, so do named list items, and None removes.
    """

    name: str
    namespace: str
    url: str
    """The Service's address inside the cluster."""
    manifests: list[Manifest]
    """Every object, in the order in which they are applied."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: Cluster,
        image: Image,
        model: ModelSource,
        instance_type: str,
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
        health_path: str = "/ping",
        startup_probe: Probe | None = None,
        readiness_probe: Probe | None = None,
        liveness_probe: Probe | None = None,
        service_account_name: str | None = None,
        queue_timeout_seconds: float = QUEUE_WAIT_SECONDS,
        drain_seconds: float = 300,
        max_body_size: str | None = None,
        shed_late: bool = True,
        sidecar_image: "Image | None" = None,
        download_image: "Image | None" = None,
        scaling: QueueScaling | None = None,
        load_balancer: bool = False,
        certificate: "ICertificate | str | None" = None,
        overrides: Mapping[str, Any] | None = None,
        suppress: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(scope, id)
        target = Target(self, cluster)
        expect(id, "model", model, ModelSource)
        limits = expect(
            id,
            "request_limits",
            RequestLimits() if request_limits is None else request_limits,
            RequestLimits,
        )
        target.check_nodes([instance_type])
        check_options(
            id,
            name=(name, ServiceName),
            namespace=(namespace or "", DnsLabel),
            replicas=(replicas, Count),
            command=(command, list[str]),
            args=(args, list[str]),
            port=(port or 0, Port),
            model_path=(model_path or "", _AbsolutePath),
            health_path=(health_path, HealthPath),
            startup_probe=(startup_probe, Probe),
            readiness_probe=(readiness_probe, Probe),
            liveness_probe=(liveness_probe, Probe),
            service_account_name=(service_account_name, DnsName),
            queue_timeout_seconds=(queue_timeout_seconds or 0, Seconds),
            drain_seconds=(drain_seconds or 0, Seconds),
            max_body_size=(max_body_size, Size),
            shed_late=(shed_late, bool),
            load_balancer=(load_balancer, bool),
            overrides=(overrides, object),
        )
        if port in (PORT, ADMIN_PORT):
            raise ValueError(
                f"{id}: port is {port}, where the sidecar listens. Move the model to another."
            )
        if scaling and replicas is not None:
            raise ValueError(
                f"{id}: replicas and scaling exclude each other. Use scaling's min_replicas."
            )
        if certificate and not load_balancer:
            raise ValueError(f"{id}: certificate needs load_balancer=True.")
        if download_image and "huggingFaceModel" not in model.config:
            raise ValueError(f"{id}: download_image is only for a Hugging Face model.")
        if (
            load_balancer
            and is_number(queue_timeout_seconds)
            and queue_timeout_seconds >= LONGEST_IDLE_SECONDS
        ):
            raise ValueError(
                f"{id}: queue_timeout_seconds is {queue_timeout_seconds}; behind a load balancer, it must be "
                f"less than {LONGEST_IDLE_SECONDS} s."
            )

        self.name, self.namespace = name or target.default_name(DEPLOYMENT), namespace
        self.url = f"http://{self.name}.{namespace}.svc"
        selector = {"app.kubernetes.io/name": self.name, "app.kubernetes.io/managed-by": "sagekeel"}
        metadata = {"name": self.name, "namespace": namespace, "labels": selector}
        request_seconds = _at_most(queue_timeout_seconds) + _at_most(drain_seconds)
        stop_delay = 20 if load_balancer else 5

        storage = storage_for(
            target, model, self.name, namespace, image_uri(download_image or image)
        )
        server = {
            "image": image_uri(image),
            "command": command,
            "args": args,
            "env": variables(id, environment),
            "resources": model_resources(id, resources, [instance_type]),
            "startupProbe": startup_probe,
            "readinessProbe": readiness_probe,
            "livenessProbe": liveness_probe,
        }
        settings = {
            "upstream": f"127.0.0.1:{port}",
            **asdict(limits),
            "queue_timeout": queue_timeout_seconds,
            "health_path": health_path,
            "shed_late": shed_late,
            "max_body_size": max_body_size,
        }
        sidecar = sidecar_container(
            image_uri(sidecar_image)
            if sidecar_image
            else build_image(self, architecture(instance_type)),
            {variable_for(key): value for key, value in plain(settings).items()},
            stop_delay,
        )
        pod = pod_spec(server, sidecar, storage, model_path, instance_type) | {
            "serviceAccountName": service_account_name,
            "terminationGracePeriodSeconds": stop_delay + request_seconds + _MODEL_STOP_SECONDS,
        }
        scalers = (
            expect(id, "scaling", scaling, QueueScaling).objects(id, metadata, limits)
            if scaling
            else []
        )
        fewest = scaling.min_replicas if scaling else 1 if replicas is None else replicas
        # With scaling there is no count here, or each deploy would undo KEDA's.
        workload = deployment(metadata, selector, pod, None if scaling else fewest, fewest)
        workload = plain(merged(workload, {"spec": overrides or {}}, item_key))
        if sidecar_path(workload) is None:
            raise ValueError(
                f"{id}: overrides removes the sidecar or its settings, so nothing would limit requests."
            )
        workload = target.checked(workload, suppress)

        beside = [
            *storage.objects,
            service(metadata, selector),
            disruption_budget(metadata, selector),
        ]
        if load_balancer:
            certificate_arn: Any = getattr(certificate, "certificate_arn", certificate)
            beside.append(internal_load_balancer(metadata, request_seconds, certificate_arn))
        self.manifests = [*beside, workload, *scalers]
        target.grant_model_read(model.config, model.bucket)
        target.apply([*beside, workload], prune=True)
        for scaler in (
            scalers
        ):  # kubectl prunes only its own kinds, so each of KEDA's is a resource by itself.
            target.apply([scaler])


def _at_most(seconds: float) -> int:
    """A time that only the deploy knows is allowed the most that it can be. A drained pod does not wait for it."""
    return LONGEST_SECONDS if is_unresolved(seconds) else math.ceil(seconds)
