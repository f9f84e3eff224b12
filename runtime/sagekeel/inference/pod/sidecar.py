"""Our sidecar as a container, and what a pod needs so that stopping it loses no request."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.inference.containers import DEFAULT_CONTAINER
from sagekeel.inference.kinds import Manifest
from sagekeel.inference.variables import setting_in
from sagekeel.nested import mapping_at
from sagekeel.tokens import is_unresolved
from sagekeel_nginx import IMAGE_VARIABLES, UID, WRITABLE_FOLDER, pre_stop_command
from sagekeel_nginx.kinds import LONGEST_SECONDS

CONTAINER_NAME = "sagekeel"
SCRATCH_VOLUME = "sagekeel-scratch"
SCRAPE = "prometheus.io/scrape"
SCRAPE_PORT = "prometheus.io/port"
OWN_NAMESPACE = "$(POD_NAMESPACE)"
"""In a setting, Kubernetes replaces this with the pod's namespace."""

DRAIN_SECONDS = 300
# Requests keep arriving until every proxy has heard that the pod is stopping.
STOP_DELAY_SECONDS = 5
STOP_DELAY_BEHIND_LOAD_BALANCER = 20
_MODEL_STOP_SECONDS = 30
_NAMESPACE_VARIABLE = {
    "name": "POD_NAMESPACE",
    "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}},
}


@dataclass(frozen=True, kw_only=True)
class Sidecar:
    image: str
    variables: Mapping[str, str]
    """Its SAGEKEEL_* settings."""
    drain_seconds: float = DRAIN_SECONDS
    """The longest that a request runs, after any wait for a slot."""
    stop_delay_seconds: int = STOP_DELAY_SECONDS
    port_name: str = "http"
    admin_port_name: str = "admin"

    @property
    def port(self) -> int:
        return int(setting_in(self.variables, "listen").port)

    @property
    def admin_port(self) -> int:
        return int(setting_in(self.variables, "admin_listen").port)

    @property
    def request_seconds(self) -> int:
        """The longest that a request waits and then runs."""
        queue_timeout = setting_in(self.variables, "queue_timeout")
        return _at_most(queue_timeout) + _at_most(self.drain_seconds)

    def grace_seconds_in(self, pod: Mapping[str, Any]) -> int:
        """The grace period that `pod` needs, or its own if that is longer."""
        needed = self.stop_delay_seconds + self.request_seconds + _MODEL_STOP_SECONDS
        return max(needed, int(pod.get("terminationGracePeriodSeconds") or 0))

    def container(self) -> dict[str, Any]:
        pre_stop = pre_stop_command(self.stop_delay_seconds)
        return {
            "name": CONTAINER_NAME,
            "image": self.image,
            "env": self._env(),
            "ports": [
                {"name": self.port_name, "containerPort": self.port},
                {"name": self.admin_port_name, "containerPort": self.admin_port},
            ],
            # The admin port takes no slot, so a full queue fails neither probe.
            "readinessProbe": self._probe("/ready", period=5, failures=3),
            "livenessProbe": self._probe("/live", period=10, failures=6),
            "lifecycle": {"preStop": {"exec": {"command": pre_stop}}},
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
            "volumeMounts": [{"name": SCRATCH_VOLUME, "mountPath": WRITABLE_FOLDER}],
        }

    def _env(self) -> list[dict[str, Any]]:
        env: list[dict[str, Any]] = []
        for name, text in {**IMAGE_VARIABLES, **self.variables}.items():
            if OWN_NAMESPACE in text:
                env.append(_NAMESPACE_VARIABLE)  # Only an earlier variable can be referred to.
            env.append({"name": name, "value": text})
        return env

    def _probe(self, path: str, period: int, failures: int) -> dict[str, Any]:
        return {
            "httpGet": {"path": path, "port": self.admin_port_name},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        }


def with_sidecar(template: Manifest, model_name: str, sidecar: Sidecar) -> Manifest:
    """A pod template with `sidecar` in front of its container `model_name`.

    The model becomes an init container that keeps running. Kubernetes signals such a container
    only after the others have exited, so the model serves until the sidecar has drained, and no
    longer, with no sleep and no shell in its image.
    """
    pod = template["spec"]
    init_containers = list(pod.get("initContainers") or ())
    containers = []
    for container in pod["containers"]:
        if container["name"] == model_name:
            init_containers.append({**container, "restartPolicy": "Always"})
        else:
            containers.append(container)

    # What the template says already is kept.
    annotations = dict(mapping_at(template, "metadata", "annotations"))
    annotations.setdefault(DEFAULT_CONTAINER, model_name)
    if SCRAPE not in annotations:
        annotations |= scrape_annotations(sidecar.admin_port)
    return {
        **template,
        "metadata": {**mapping_at(template, "metadata"), "annotations": annotations},
        "spec": {
            **pod,
            "initContainers": init_containers,
            "containers": [*containers, sidecar.container()],
            "volumes": [*(pod.get("volumes") or ()), {"name": SCRATCH_VOLUME, "emptyDir": {}}],
            "terminationGracePeriodSeconds": sidecar.grace_seconds_in(pod),
        },
    }


def scrape_annotations(port: int, path: str = "/metrics") -> dict[str, str]:
    """Tells Prometheus to scrape a pod, or each pod behind a Service."""
    annotations = {SCRAPE: "true", SCRAPE_PORT: str(port)}
    if path != "/metrics":
        annotations["prometheus.io/path"] = path
    return annotations


def _at_most(seconds: float | None) -> int:
    """A token is allowed the most that it can be. A drained pod does not use that time up."""
    if seconds is None or is_unresolved(seconds):
        return LONGEST_SECONDS
    return math.ceil(seconds)
