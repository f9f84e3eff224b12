"""The ways in to an InferenceDeployment's pods. Each leads to the sidecar, and none to the model."""

from collections.abc import Mapping
from typing import Any

from sagekeel_cdk.inference.sidecar import HTTP
from sagekeel_cdk.inference.target import Manifest
from sagekeel_nginx import ADMIN_PORT

LONGEST_IDLE_SECONDS = 4000
_LONGEST_DEREGISTRATION_SECONDS = 3600


def service(metadata: Mapping[str, Any], selector: Mapping[str, str]) -> Manifest:
    spec = {
        "type": "ClusterIP",
        "selector": selector,
        "ports": [{"name": HTTP, "port": 80, "targetPort": HTTP}],
    }
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def internal_load_balancer(
    metadata: Mapping[str, Any], request_seconds: int, certificate_arn: str | None
) -> Manifest:
    """An Ingress for AWS's controller. `request_seconds` is the longest that a request waits and then runs."""
    settings = {
        "scheme": "internal",
        "target-type": "ip",
        "listen-ports": '[{"HTTPS": 443}]' if certificate_arn else '[{"HTTP": 80}]',
        "certificate-arn": certificate_arn,
        "healthcheck-port": str(ADMIN_PORT),
        "healthcheck-path": "/ready",
        "load-balancer-attributes": f"idle_timeout.timeout_seconds={min(request_seconds, LONGEST_IDLE_SECONDS)}",
        "target-group-attributes": "load_balancing.algorithm.type=least_outstanding_requests,"
        f"deregistration_delay.timeout_seconds={min(request_seconds, _LONGEST_DEREGISTRATION_SECONDS)}",
    }
    annotations = {
        f"alb.ingress.kubernetes.io/{key}": value for key, value in settings.items() if value
    }
    route = {
        "path": "/",
        "pathType": "Prefix",
        "backend": {"service": {"name": metadata["name"], "port": {"name": HTTP}}},
    }
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {**metadata, "annotations": annotations},
        "spec": {"ingressClassName": "alb", "rules": [{"http": {"paths": [route]}}]},
    }
