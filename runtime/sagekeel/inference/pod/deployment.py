"""A Deployment that runs a model on HyperPod's nodes, and the objects that go with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.inference.kinds import DEPLOYMENT, MIN_REPLICAS, Manifest
from sagekeel.inference.pod import networking
from sagekeel.inference.pod.sidecar import Sidecar, with_sidecar
from sagekeel.inference.pod.storage import Storage
from sagekeel.nested import plain
from sagekeel.tokens import is_unresolved
from sagekeel_nginx.settings import BY_NAME

MODEL_LABEL = "sagekeel/model"
"""On a pod that mounts a claim of ours: that claim's `source_digest`."""

USUAL_UNAVAILABLE = "25%"
SMALL_FLEET = 4
"""With fewer pods than this, Kubernetes rounds USUAL_UNAVAILABLE down to none."""
SMALL_FLEET_UNAVAILABLE = "50%"
"""One pod of two or three, and none of one."""

_MODEL_CONTAINER = "model"
_PEERS = BY_NAME["peers"].variable
# PyTorch's workers talk through /dev/shm, of which a container gets only 64 MB.
_SHARED_MEMORY = {"name": "shared-memory", "emptyDir": {"medium": "Memory"}}
# A large model takes longer to load than the default's ten minutes.
_PROGRESS_DEADLINE_SECONDS = 3600


@dataclass(frozen=True)
class Replicas:
    fewest: int
    most: int
    autoscaled: bool = False

    @property
    def can_be_several(self) -> bool:
        return is_unresolved(self.most) or self.most > 1

    @property
    def max_unavailable(self) -> int | str:
        """How many pods an update may stop before their successors are ready.

        With no spare accelerator, a new pod starts only once an old one stops. A lone pod is not
        stopped for that.
        """
        if not is_unresolved(self.fewest) and self.fewest > 1:
            return 1
        if not self.can_be_several:
            return 0
        if not is_unresolved(self.most) and self.most < SMALL_FLEET:
            return SMALL_FLEET_UNAVAILABLE
        return USUAL_UNAVAILABLE


@dataclass(frozen=True, kw_only=True)
class ModelDeployment:
    name: str
    namespace: str
    model: Mapping[str, Any]
    """The model's container, without its name and its mounts."""
    storage: Storage
    model_path: str
    instance_type: str
    sidecar: Sidecar
    replicas: Replicas
    service_account_name: str | None = None
    model_metrics_path: str | None = None
    load_balancer: bool = False
    certificate_arn: str | None = None

    @property
    def selector(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name, "app.kubernetes.io/managed-by": "sagekeel"}

    @property
    def metadata(self) -> dict[str, Any]:
        return {"name": self.name, "namespace": self.namespace, "labels": self.selector}

    def workload(self) -> Manifest:
        metadata = self.metadata
        spec: dict[str, Any] = {}
        if self.replicas.autoscaled:
            # With a count in the spec, each deploy would undo the autoscaler's.
            metadata["annotations"] = {MIN_REPLICAS: str(self.replicas.fewest)}
        else:
            spec["replicas"] = self.replicas.fewest
        if self.load_balancer:
            spec["minReadySeconds"] = networking.TARGET_READY_SECONDS
        rolling_update = {"maxSurge": 1, "maxUnavailable": self.replicas.max_unavailable}
        spec |= {
            "selector": {"matchLabels": self.selector},
            "strategy": {"rollingUpdate": rolling_update},
            "progressDeadlineSeconds": _PROGRESS_DEADLINE_SECONDS,
            "template": with_sidecar(self._model_pod(), _MODEL_CONTAINER, self.sidecar),
        }
        return {
            "apiVersion": "apps/v1",
            "kind": DEPLOYMENT,
            "metadata": metadata,
            "spec": plain(spec),
        }

    def companions(self) -> list[Manifest]:
        """The objects that lead to the pods and protect them."""
        objects = [
            networking.service(self.metadata, self.selector, self.sidecar, self.model_metrics_path),
            self._disruption_budget(),
        ]
        if self.sidecar.variables.get(_PEERS) == networking.peers_host(self.metadata):
            objects.insert(0, networking.peers_service(self.metadata, self.selector, self.sidecar))
        if self.load_balancer:
            objects.append(
                networking.internal_load_balancer(self.metadata, self.sidecar, self.certificate_arn)
            )
        return objects

    def _model_pod(self) -> Manifest:
        weights = {
            "name": self.storage.volume["name"],
            "mountPath": self.model_path,
            "subPath": self.storage.sub_path,
            "readOnly": self.storage.read_only,
        }
        shared_memory = {"name": _SHARED_MEMORY["name"], "mountPath": "/dev/shm"}
        model = {"name": _MODEL_CONTAINER, **self.model, "volumeMounts": [weights, shared_memory]}
        return {
            "metadata": {"labels": {**self.selector, MODEL_LABEL: self.storage.source_digest}},
            "spec": {
                "initContainers": self.storage.init_containers,
                "containers": [model],
                "volumes": [self.storage.volume, _SHARED_MEMORY],
                "nodeSelector": {
                    "node.kubernetes.io/instance-type": self.instance_type,
                    "sagemaker.amazonaws.com/node-health-status": "Schedulable",
                },
                # A Service called vllm would otherwise set VLLM_PORT to a URL in every pod.
                "enableServiceLinks": False,
                "serviceAccountName": self.service_account_name,
            },
        }

    def _disruption_budget(self) -> Manifest:
        return {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": self.metadata,
            "spec": {
                "maxUnavailable": 1,
                # A pod that is not ready must not keep a faulty node from being replaced.
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
                "selector": {"matchLabels": self.selector},
            },
        }
