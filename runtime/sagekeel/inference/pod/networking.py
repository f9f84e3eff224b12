"""The ways in to a model's pods. Each leads to the sidecar, and none to the model."""

from collections.abc import Mapping
from typing import Any
lazy from hashlib import sha256

from sagekeel.inference.kinds import Manifest
from sagekeel.inference.pod.sidecar import OWN_NAMESPACE, Sidecar, scrape_annotations
from sagekeel.nested import plain
from sagekeel.tokens import is_unresolved

LONGEST_IDLE_SECONDS = 4000
TARGET_READY_SECONDS = 60
"""How long a load balancer is given to register a ready pod and to find it healthy."""

_LONGEST_DEREGISTRATION_SECONDS = 3600
_LONGEST_SERVICE_NAME = 63


def service(
    metadata: Mapping[str, Any],
    selector: Mapping[str, str],
    sidecar: Sidecar,
    model_metrics_path: str | None,
) -> Manifest:
    """A pod can name one port to scrape, which is the sidecar's. So this names the model's."""
    if model_metrics_path:
        annotations = scrape_annotations(sidecar.port, model_metrics_path)
        metadata = {**metadata, "annotations": annotations}
    spec = {
        "type": "ClusterIP",
        "selector": selector,
        "ports": [{"name": sidecar.port_name, "port": 80, "targetPort": sidecar.port_name}],
    }
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def peers_service(
    metadata: Mapping[str, Any], selector: Mapping[str, str], sidecar: Sidecar
) -> Manifest:
    """A headless Service for the workload with `metadata`: its name resolves to the ready pods."""
    own_metadata = {
        "name": _peers_name(metadata["name"]),
        "namespace": metadata.get("namespace"),
        "labels": metadata.get("labels"),
    }
    spec = {
        "clusterIP": "None",
        "selector": selector,
        "ports": [
            {"name": "peer-requests", "port": sidecar.port},
            {"name": "peer-claims", "port": sidecar.admin_port},
        ],
    }
    return {"apiVersion": "v1", "kind": "Service", "metadata": plain(own_metadata), "spec": spec}


def peers_host(metadata: Mapping[str, Any]) -> str:
    """The name by which the pods of the workload with `metadata` find each other."""
    # The name also tells fleets apart, so it must hold the namespace even if the manifest does not.
    namespace = metadata.get("namespace") or OWN_NAMESPACE
    return f"{_peers_name(metadata['name'])}.{namespace}.svc"


def internal_load_balancer(
    metadata: Mapping[str, Any], sidecar: Sidecar, certificate_arn: str | None
) -> Manifest:
    """An Ingress for AWS's load balancer controller."""
    idle_seconds = min(sidecar.request_seconds, LONGEST_IDLE_SECONDS)
    deregistration_seconds = min(sidecar.request_seconds, _LONGEST_DEREGISTRATION_SECONDS)
    settings = {
        "scheme": "internal",
        "target-type": "ip",
        "listen-ports": '[{"HTTPS": 443}]' if certificate_arn else '[{"HTTP": 80}]',
        "certificate-arn": certificate_arn,
        "healthcheck-port": str(sidecar.admin_port),
        "healthcheck-path": "/ready",
        # Often, so that a new pod is healthy there well within TARGET_READY_SECONDS.
        "healthcheck-interval-seconds": "6",
        "healthcheck-timeout-seconds": "5",
        "healthy-threshold-count": "2",
        "unhealthy-threshold-count": "5",
        "load-balancer-attributes": f"idle_timeout.timeout_seconds={idle_seconds}",
        "target-group-attributes": (
            "load_balancing.algorithm.type=least_outstanding_requests,"
            f"deregistration_delay.timeout_seconds={deregistration_seconds}"
        ),
    }
    annotations = {
        f"alb.ingress.kubernetes.io/{key}": value for key, value in settings.items() if value
    }
    route = {
        "path": "/",
        "pathType": "Prefix",
        "backend": {"service": {"name": metadata["name"], "port": {"name": sidecar.port_name}}},
    }
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {**metadata, "annotations": annotations},
        "spec": {"ingressClassName": "alb", "rules": [{"http": {"paths": [route]}}]},
    }


def _peers_name(workload_name: str) -> str:
    """A Service's name is shorter than a workload's may be, has no dot and starts with a letter."""
    name = f"{workload_name}-peers"
    fits = len(name) <= _LONGEST_SERVICE_NAME and "." not in name and name[0].isalpha()
    if fits or is_unresolved(name):
        return name
    digest = sha256(workload_name.encode()).hexdigest()[:8]
    return f"peers-{workload_name.replace('.', '-')[:48]}-{digest}"
