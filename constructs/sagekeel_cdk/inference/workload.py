"""An InferenceDeployment's pods, and the objects that keep them running."""

from collections.abc import Mapping
from typing import Any

from sagekeel.inference.kinds import DEPLOYMENT
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import plain, value_at
from sagekeel_cdk.inference.sidecar import SCRATCH_VOLUME
from sagekeel_cdk.inference.storage import Storage
from sagekeel_cdk.inference.target import Manifest
from sagekeel_nginx import ADMIN_PORT

# PyTorch's workers talk through /dev/shm, which a container gets only 64 MB of.
_SHARED_MEMORY = {"name": "shared-memory", "emptyDir": {"medium": "Memory"}}


def pod_spec(
    server: Mapping[str, Any],
    sidecar: Mapping[str, Any],
    storage: Storage,
    model_path: str,
    instance_type: str,
) -> dict[str, Any]:
    weights = {
        "name": storage.volume["name"],
        "mountPath": model_path,
        "subPath": storage.sub_path,
        "readOnly": storage.read_only,
    }
    mounts = [weights, {"name": _SHARED_MEMORY["name"], "mountPath": "/dev/shm"}]
    # Kubernetes signals an init container that keeps running only after the pod's other containers have exited.
    # So the model serves until the sidecar has drained, and no longer, with no sleep and no shell in its image.
    model = {"name": "model", **server, "restartPolicy": "Always", "volumeMounts": mounts}
    return {
        "initContainers": [*storage.init_containers, model],
        "containers": [sidecar],
        "volumes": [storage.volume, _SHARED_MEMORY, SCRATCH_VOLUME],
        "nodeSelector": {
            "node.kubernetes.io/instance-type": instance_type,
            "sagemaker.amazonaws.com/node-health-status": "Schedulable",
        },
        # A Service called vllm would otherwise set VLLM_PORT to a URL in every pod.
        "enableServiceLinks": False,
    }


def deployment(
    metadata: Mapping[str, Any],
    selector: Mapping[str, str],
    pod: Mapping[str, Any],
    replicas: int | None,
    fewest: int,
) -> Any:
    """`fewest` is the lowest count of pods: `replicas`, or the floor of whatever scales them."""
    annotations = {
        "kubectl.kubernetes.io/default-container": "model",
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(ADMIN_PORT),
    }
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": selector},
        # With no spare accelerator, a new pod starts only once an old one stops. A lone pod is not stopped for that.
        "strategy": {
            "rollingUpdate": {
                "maxSurge": 1,
                "maxUnavailable": int(is_number(fewest) and fewest > 1),
            }
        },
        "progressDeadlineSeconds": 3600,  # A large model takes longer to load than the default's ten minutes.
        "template": {"metadata": {"labels": selector, "annotations": annotations}, "spec": pod},
    }
    return plain({"apiVersion": "apps/v1", "kind": DEPLOYMENT, "metadata": metadata, "spec": spec})


def item_key(item: object) -> str:
    """What `kubectl patch` merges a pod's lists by. One volume may be mounted twice, so a mount goes by its path."""
    return str(value_at(item, "mountPath") or value_at(item, "name") or "")


def disruption_budget(metadata: Mapping[str, Any], selector: Mapping[str, str]) -> Manifest:
    # A pod that is not ready must not keep a faulty node from being replaced.
    spec = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": selector},
    }
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": metadata,
        "spec": spec,
    }
