"""How a pod gets at the model's files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sagekeel.inference.kinds import Manifest

MODEL_VOLUME = "model-weights"

# The model's id and commit come as arguments, so that no text of the user's is run.
_DOWNLOAD = (
    "import sys; from huggingface_hub import snapshot_download; "
    "snapshot_download(sys.argv[1], revision=sys.argv[2], local_dir=sys.argv[3])"
)
_DOWNLOAD_FOLDER = "/model"
# Kubernetes requires a size, and neither driver reads it.
_SIZE = {"storage": "1Gi"}


@dataclass(frozen=True)
class Storage:
    volume: dict[str, Any]
    sub_path: str | None = None
    read_only: bool = True
    objects: list[Manifest] = field(default_factory=list)
    """What must exist for the volume to mount."""
    source_digest: str | None = None
    """Tells these objects from those of another model."""
    init_containers: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Claims:
    """Makes the PersistentVolumes and claims of one workload."""

    name: str
    namespace: str
    digest: Callable[..., str]
    """Gives a short text that changes when its arguments do, which may hold tokens."""

    def s3(self, bucket: str, region: str, folder: str | None) -> Storage:
        # Without allow-other, only the user that made the mount can read it.
        options = ["allow-other", f"region {region}"]
        if folder:
            options.append(f"prefix {folder}/")
        source = {
            "accessModes": ["ReadOnlyMany"],
            "mountOptions": options,
            "csi": {"driver": "s3.csi.aws.com", "volumeAttributes": {"bucketName": bucket}},
        }
        return self._claim(source)

    def fsx(self, file_system_id: str, host: str, mount_name: str, folder: str | None) -> Storage:
        source = {
            # The driver has no read-only mode. The pod's mount is read-only all the same.
            "accessModes": ["ReadWriteMany"],
            "mountOptions": ["flock"],
            "csi": {
                "driver": "fsx.csi.aws.com",
                "volumeHandle": file_system_id,
                "volumeAttributes": {"dnsname": host, "mountname": mount_name},
            },
        }
        return self._claim(source, sub_path=folder)

    def _claim(self, source: dict[str, Any], sub_path: str | None = None) -> Storage:
        # A volume's source cannot change, so another source gets another name.
        digest = self.digest(self.namespace, self.name, source)
        name = f"{self.name}-{digest}"
        volume = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                **source,
                "csi": {"volumeHandle": name, **source["csi"]},
                "capacity": _SIZE,
                "storageClassName": "",
                "persistentVolumeReclaimPolicy": "Retain",
                "claimRef": {"name": name, "namespace": self.namespace},
            },
        }
        claim = {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": {
                "accessModes": source["accessModes"],
                "storageClassName": "",
                "volumeName": name,
                "resources": {"requests": _SIZE},
            },
        }
        return Storage(
            {"name": MODEL_VOLUME, "persistentVolumeClaim": {"claimName": name, "readOnly": True}},
            sub_path,
            objects=[volume, claim],
            source_digest=digest,
        )


def downloaded(hub_model: Mapping[str, Any], image: str) -> Storage:
    """A manifest's huggingFaceModel, which an init container fetches to the node's disk."""
    env: list[dict[str, Any]] = [
        {"name": "HF_HOME", "value": f"{_DOWNLOAD_FOLDER}/.cache/huggingface"}
    ]
    if secret := hub_model.get("tokenSecretRef"):
        env.append({"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": secret}})
    revision = hub_model.get("commitSHA", "main")
    download = {
        "name": "download",
        "image": image,
        "command": ["python3", "-c", _DOWNLOAD, hub_model["modelId"], revision, _DOWNLOAD_FOLDER],
        "env": env,
        "volumeMounts": [{"name": MODEL_VOLUME, "mountPath": _DOWNLOAD_FOLDER}],
    }
    volume = {"name": MODEL_VOLUME, "emptyDir": {}}
    return Storage(volume, read_only=False, init_containers=[download])
