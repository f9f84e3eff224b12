"""InferenceDeployment: a model in a plain Deployment, behind our sidecar."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any

from constructs import Construct
lazy from aws_cdk.aws_certificatemanager import ICertificate

from sagekeel.inference.kinds import DEPLOYMENT, Manifest, sidecar_path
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
from sagekeel.inference.pod.deployment import ModelDeployment, Replicas
from sagekeel.inference.pod.networking import LONGEST_IDLE_SECONDS, peers_host
from sagekeel.inference.pod.sidecar import (
    DRAIN_SECONDS,
    STOP_DELAY_BEHIND_LOAD_BALANCER,
    STOP_DELAY_SECONDS,
    Sidecar,
)
from sagekeel.inference.pod.storage import Claims
from sagekeel.inference.variables import setting_in
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import merged, plain, value_at
from sagekeel.problems import shown
from sagekeel_cdk.images import Image, image_uri
from sagekeel_cdk.inference.environment import Environment, variables
from sagekeel_cdk.inference.model import ModelSource, model_list, storage_for
from sagekeel_cdk.inference.nodes import architecture, model_resources
from sagekeel_cdk.inference.option_checks import check_options, expect
from sagekeel_cdk.inference.queue_scaling import QueueScaling
from sagekeel_cdk.inference.rollout import deploy_workload
from sagekeel_cdk.inference.sidecar_options import build_image, variables_from
from sagekeel_cdk.inference.target import Cluster, Target
from sagekeel_nginx import ADMIN_PORT, PORT
from sagekeel_nginx.kinds import LONGEST_SECONDS
from sagekeel_nginx.settings import Option, variables_for

_AbsolutePath = Annotated[str, {"pattern": "^/.", "description": "an absolute path"}]
_Seconds = Annotated[float, {"minimum": 0.001, "maximum": LONGEST_SECONDS}]


class InferenceDeployment(Construct):
    """Writes a Deployment, its Service and a disruption budget, for Kubernetes 1.29 or later.

    The options that are not listed here are as in InferenceEndpoint.

    Args:
        health_path: The model's own. The pod is ready while it answers, and it takes no slot.
        model_metrics_path: Where Prometheus scrapes the model itself; None for nowhere.
        queue_timeout_seconds: How long a request may wait for a slot.
        drain_seconds: How long a request may still run once its pod is stopping, after that wait.
        peers: Whether pods share their slots. By default they do, if there can be several.
        sidecar_image: By default an image asset, built for the nodes' processor.
        download_image: Fetches a Hugging Face model, with python3 and huggingface_hub.
            By default, `image`.
        scaling: In place of `replicas`.
        load_balancer: Adds an internal Application Load Balancer. By default, only the cluster
            reaches the Service.
        certificate: From ACM, or its ARN. The load balancer then speaks HTTPS alone.
        overrides: Laid over the Deployment's spec last. Mappings merge, so do named list items,
            and None removes.
        wait: Hold each deploy until the pods are replaced and ready. By default, only a deploy
            that drops a model's volume waits, until that model's pods have stopped.
        sidecar_settings: The sidecar's other settings, named as its flags are, with `_seconds`
            after a time: `max_body_size`, `shed_late`, `priorities`, `model_timeout_seconds`...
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
        health_path: str = "/ping",
        model_metrics_path: str | None = "/metrics",
        startup_probe: Probe | None = None,
        readiness_probe: Probe | None = None,
        liveness_probe: Probe | None = None,
        service_account_name: str | None = None,
        queue_timeout_seconds: float = QUEUE_WAIT_SECONDS,
        drain_seconds: float = DRAIN_SECONDS,
        peers: bool | str | Sequence[str] | None = None,
        sidecar_image: Image | None = None,
        download_image: Image | None = None,
        scaling: QueueScaling | None = None,
        load_balancer: bool = False,
        certificate: ICertificate | str | None = None,
        overrides: Mapping[str, Any] | None = None,
        wait: bool = False,
        suppress: Mapping[str, str] | None = None,
        **sidecar_settings: Option | None,
    ) -> None:
        super().__init__(scope, id)
        target = Target(self, cluster)
        target.check_nodes([instance_type])
        expect(id, "model", model, ModelSource)
        previous_models = model_list(id, previous_models)
        limits = RequestLimits() if request_limits is None else request_limits
        expect(id, "request_limits", limits, RequestLimits)
        check_options(
            id,
            name=(name, ServiceName),
            namespace=(namespace or "", DnsLabel),
            replicas=(replicas, Count),
            command=(command, list[str]),
            args=(args, list[str]),
            port=(port or 0, Port),
            model_path=(model_path or "", _AbsolutePath),
            model_metrics_path=(model_metrics_path, _AbsolutePath),
            startup_probe=(startup_probe, Probe),
            readiness_probe=(readiness_probe, Probe),
            liveness_probe=(liveness_probe, Probe),
            service_account_name=(service_account_name, DnsName),
            drain_seconds=(drain_seconds or 0, _Seconds),
            load_balancer=(load_balancer, bool),
            overrides=(overrides, object),
            wait=(wait, bool),
        )
        if port in (PORT, ADMIN_PORT):
            raise ValueError(
                f"{id}: port is {port}, where the sidecar listens. Move the model to another."
            )
        if download_image and "huggingFaceModel" not in model.config:
            raise ValueError(f"{id}: download_image is only for a Hugging Face model.")
        _check_load_balancer(id, load_balancer, certificate, queue_timeout_seconds)

        self.name = name or target.default_name(DEPLOYMENT)
        self.namespace = namespace
        self.url = f"http://{self.name}.{namespace}.svc"
        pods = _replicas(id, replicas, scaling, overrides)

        settings = variables_for({"upstream": f"127.0.0.1:{port}", **asdict(limits)})
        settings |= variables_from(
            id,
            {
                "queue_timeout_seconds": queue_timeout_seconds,
                "health_path": health_path,
                "peers": self._peers(peers, pods),
                **_with_exempt_path(sidecar_settings, model_metrics_path),
            },
        )
        if model_metrics_path not in (setting_in(settings, "exempt_paths") or ()):
            model_metrics_path = None  # Each scrape would take a slot.
        sidecar = Sidecar(
            image=image_uri(sidecar_image or build_image(self, architecture(instance_type)), self),
            variables=settings,
            drain_seconds=drain_seconds,
            stop_delay_seconds=(
                STOP_DELAY_BEHIND_LOAD_BALANCER if load_balancer else STOP_DELAY_SECONDS
            ),
        )

        claims = Claims(self.name, namespace, target.digest)
        downloader = image_uri(download_image or image, self)
        previous = [storage_for(id, each, claims, downloader) for each in previous_models]
        plan = ModelDeployment(
            name=self.name,
            namespace=namespace,
            model={
                "image": image_uri(image, self),
                "command": command,
                "args": args,
                "env": variables(id, environment),
                "resources": model_resources(id, resources, [instance_type]),
                "startupProbe": startup_probe,
                "readinessProbe": readiness_probe,
                "livenessProbe": liveness_probe,
            },
            storage=storage_for(id, model, claims, downloader),
            model_path=model_path,
            instance_type=instance_type,
            sidecar=sidecar,
            replicas=pods,
            service_account_name=service_account_name,
            model_metrics_path=model_metrics_path,
            load_balancer=load_balancer,
            certificate_arn=_arn_of(certificate),
        )
        workload = target.checked(_overridden(id, plan.workload(), overrides or {}), suppress)
        volumes = {each.source_digest: each.objects for each in (plan.storage, *previous)}
        companions = [manifest for objects in volumes.values() for manifest in objects]
        companions += plan.companions()
        scalers = scaling.objects(id, plan.metadata, limits) if scaling else []
        self.manifests = [*companions, workload, *scalers]

        target.grant_models(model, previous_models)
        deploy_workload(
            target,
            plan,
            workload,
            companions=companions,
            scalers=scalers,
            previous=previous,
            wait=wait,
        )

    def _peers(self, peers: bool | str | Sequence[str] | None, pods: Replicas) -> Option | None:
        """The sidecar's setting: our headless Service, nothing, or the user's own hosts."""
        if peers is None:
            peers = pods.can_be_several
        if peers is True:
            return peers_host({"name": self.name, "namespace": self.namespace})
        return peers or None


def _arn_of(certificate: ICertificate | str | None) -> str | None:
    if isinstance(certificate, str | None):
        return certificate
    return certificate.certificate_arn


def _check_load_balancer(
    subject: str, load_balancer: bool, certificate: object, queue_timeout: float
) -> None:
    if certificate and not load_balancer:
        raise ValueError(f"{subject}: certificate needs load_balancer=True.")
    if load_balancer and is_number(queue_timeout) and queue_timeout >= LONGEST_IDLE_SECONDS:
        raise ValueError(
            f"{subject}: queue_timeout_seconds is {queue_timeout}; behind a load balancer, "
            f"it must be less than {LONGEST_IDLE_SECONDS} s."
        )


def _replicas(
    subject: str,
    replicas: int | None,
    scaling: QueueScaling | None,
    overrides: Mapping[str, Any] | None,
) -> Replicas:
    overridden = value_at(overrides, "replicas")
    if isinstance(overridden, int | float):
        replicas = overridden  # type: ignore[assignment]  # A number token is a float.
    if not scaling:
        count = 1 if replicas is None else replicas
        return Replicas(count, count)
    expect(subject, "scaling", scaling, QueueScaling)
    if replicas is not None:
        raise ValueError(
            f"{subject}: replicas and scaling exclude each other. Use scaling's min_replicas."
        )
    return Replicas(scaling.min_replicas, scaling.max_replicas, autoscaled=True)


def _with_exempt_path(
    settings: Mapping[str, Option | None], path: str | None
) -> Mapping[str, Option | None]:
    """`settings`, with `path` added to the default exempt paths unless the user has set those."""
    defaults = setting_in({}, "exempt_paths")
    if path is None or path in defaults or settings.get("exempt_paths") is not None:
        return settings
    return {**settings, "exempt_paths": [*defaults, path]}


def _overridden(subject: str, workload: Manifest, overrides: Mapping[str, Any]) -> Manifest:
    for key in ("containers", "initContainers"):
        # Two of one name would merge into one, before lint could see them.
        listed = plain(value_at(overrides, "template", "spec", key))
        names = Counter(map(_item_key, listed if isinstance(listed, list) else ()))
        for name, count in names.items():
            if name and count > 1:
                raise ValueError(f"{subject}: overrides has {shown(name)} twice in {key}.")
    result: Manifest = plain(merged(workload, {"spec": overrides}, _item_key))
    if sidecar_path(result) is None:
        raise ValueError(
            f"{subject}: overrides removes the sidecar or its settings, "
            "so nothing would limit requests."
        )
    return result


def _item_key(item: object) -> str:
    """What `kubectl patch` merges a pod's lists by. A volume may be mounted at two paths."""
    return str(value_at(item, "mountPath") or value_at(item, "name") or "")
