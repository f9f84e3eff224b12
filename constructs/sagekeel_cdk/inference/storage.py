"""How an InferenceDeployment's pods get at the model's files."""

from dataclasses import dataclass, field
from typing import Any

from aws_cdk import Aws

from sagekeel.problems import shown
from sagekeel_cdk.inference.environment import SecretKey, variables
from sagekeel_cdk.inference.model import MODEL_VOLUME, ModelSource
from sagekeel_cdk.inference.target import Manifest, Target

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
    init_containers: list[dict[str, Any]] = field(default_factory=list)


def storage_for(
    target: Target, model: ModelSource, name: str, namespace: str, download_image: str
) -> Storage:
    folder = model.config.get("modelLocation")
    if bucket := model.config.get("s3Storage"):
        if "," in (folder or ""):
            raise ValueError(
                f"{target.subject}: the model's prefix is {shown(folder)}; a mount's cannot hold a comma."
            )
        source = {
            "accessModes": ["ReadOnlyMany"],
            # Without allow-other, only the user that made the mount can read it.
            "mountOptions": [
                "allow-other",
                f"region {bucket['region']}",
                *([f"prefix {folder}/"] if folder else []),
            ],
            "csi": {
                "driver": "s3.csi.aws.com",
                "volumeAttributes": {"bucketName": bucket["bucketName"]},
            },
        }
        return _claimed(target, name, namespace, source)
    if lustre := model.config.get("fsxStorage"):
        if "mountName" not in lustre:
            raise ValueError(
                f"{target.subject}: FSx cannot be mounted without its mount name. Give from_fsx mount_name."
            )
        host = (
            lustre.get("dnsName") or f"{lustre['fileSystemId']}.fsx.{Aws.REGION}.{Aws.URL_SUFFIX}"
        )
        source = {
            "accessModes": [
                "ReadWriteMany"
            ],  # The driver has no read-only mode; the mount is read-only all the same.
            "mountOptions": ["flock"],
            "csi": {
                "driver": "fsx.csi.aws.com",
                "volumeHandle": lustre["fileSystemId"],
                "volumeAttributes": {"dnsname": host, "mountname": lustre["mountName"]},
            },
        }
        return _claimed(target, name, namespace, source, folder)
    if hub := model.config.get("huggingFaceModel"):
        token = {"HF_TOKEN": SecretKey(**hub["tokenSecretRef"])} if "tokenSecretRef" in hub else {}
        download = {
            "name": "download",
            "image": download_image,
            "command": [
                "python3",
                "-c",
                _DOWNLOAD,
                hub["modelId"],
                hub.get("commitSHA", "main"),
                _DOWNLOAD_FOLDER,
            ],
            "env": variables(
                target.subject, {"HF_HOME": f"{_DOWNLOAD_FOLDER}/.cache/huggingface", **token}
            ),
            "volumeMounts": [{"name": MODEL_VOLUME, "mountPath": _DOWNLOAD_FOLDER}],
        }
        return Storage(
            {"name": MODEL_VOLUME, "emptyDir": {}}, read_only=False, init_containers=[download]
        )
    return Storage(dict(model.volume or {}))


def _claimed(
    target: Target, name: str, namespace: str, source: dict[str, Any], sub_path: str | None = None
) -> Storage:
    # A volume's source cannot change. Another source gets another name, which also rolls the pods.
    unique = f"{name}-{target.digest(namespace, name, source)}"
    volume = {
        **source,
        "csi": {"volumeHandle": unique, **source["csi"]},
        "capacity": _SIZE,
        "storageClassName": "",
        "persistentVolumeReclaimPolicy": "Retain",
        "claimRef": {"name": unique, "namespace": namespace},
    }
    claim = {
        "accessModes": source["accessModes"],
        "storageClassName": "",
        "volumeName": unique,
        "resources": {"requests": _SIZE},
    }
    metadata = {"name": unique, "namespace": namespace}
    return Storage(
        {"name": MODEL_VOLUME, "persistentVolumeClaim": {"claimName": unique, "readOnly": True}},
        sub_path,
        objects=[
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": unique},
                "spec": volume,
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": metadata,
                "spec": claim,
            },
        ],
    )
