"""Our sidecar as a container of a pod."""

from collections.abc import Mapping
from typing import Any

from aws_cdk import aws_ecr_assets as assets
from constructs import Construct

from sagekeel_cdk.inference.environment import variables
from sagekeel_nginx import ADMIN_PORT, CONTEXT, PORT, UID, WRITABLE_FOLDER

SCRATCH_VOLUME = {"name": "sagekeel-scratch", "emptyDir": {}}
HTTP, ADMIN = "http", "admin"
"""The names of its ports."""


def build_image(scope: Construct, architecture: str) -> str:
    """An image asset for the nodes' processor, whatever machine runs `cdk deploy`."""
    platform = assets.Platform.custom(f"linux/{architecture}")
    return assets.DockerImageAsset(
        scope, "SidecarImage", directory=str(CONTEXT), platform=platform
    ).image_uri


def sidecar_container(
    image: str, settings: Mapping[str, Any], stop_delay_seconds: int
) -> dict[str, Any]:
    addresses = {"SAGEKEEL_LISTEN": f":{PORT}", "SAGEKEEL_ADMIN_LISTEN": f":{ADMIN_PORT}"}
    return {
        "name": "sagekeel",
        "image": image,
        "env": variables("sidecar", {**addresses, **settings}),
        "ports": [
            {"name": HTTP, "containerPort": PORT},
            {"name": ADMIN, "containerPort": ADMIN_PORT},
        ],
        # The admin port takes no slot, so a full queue neither marks the pod unready nor restarts it.
        "readinessProbe": _probe("/ready", period=5, failures=3),
        "livenessProbe": _probe("/live", period=10, failures=6),
        # Requests keep arriving until every proxy has heard that the pod is stopping.
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(stop_delay_seconds)]}}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": UID,
            "runAsGroup": UID,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [{"name": SCRATCH_VOLUME["name"], "mountPath": WRITABLE_FOLDER}],
    }


def _probe(path: str, period: int, failures: int) -> dict[str, Any]:
    return {
        "httpGet": {"path": path, "port": ADMIN},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
