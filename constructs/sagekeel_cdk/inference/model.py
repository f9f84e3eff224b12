"""Where a model's files are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_s3 as s3
lazy from aws_cdk.aws_fsx import IFileSystem

from sagekeel.inference.manifest.endpoint_config import CommitSha, HuggingFaceId
from sagekeel.inference.pod.storage import MODEL_VOLUME, Claims, Storage, downloaded
from sagekeel.nested import plain
from sagekeel.problems import shown
from sagekeel_cdk.inference.environment import SecretKey
from sagekeel_cdk.inference.option_checks import check_options


@dataclass(frozen=True)
class ModelSource:
    """Where a model's files are. Make one with a `from_*` method."""

    config: Mapping[str, Any]
    """An InferenceEndpointConfig's modelSourceConfig."""
    bucket: s3.IBucket | None = None
    volume: Mapping[str, Any] | None = None

    @classmethod
    def from_s3(
        cls, bucket: s3.IBucket | str, prefix: str = "", *, region: str | None = None
    ) -> ModelSource:
        """The folder `prefix` of a bucket, given as CDK's object or by name.

        Args:
            region: The bucket's. By default that of the object, or for a name that of the stack.
        """
        given = None if isinstance(bucket, str) else bucket
        name = bucket if isinstance(bucket, str) else getattr(bucket, "bucket_name", None)
        if not name or "/" in name:
            raise ValueError(
                f"from_s3: bucket is {shown(bucket)}; "
                "it must be a bucket or its bare name, with no s3://."
            )
        if not region:
            region = given.env.region if given else Aws.REGION
        storage = {"bucketName": name, "region": region}
        folder = _folder("from_s3", "prefix", prefix)
        return cls(_config("s3", s3Storage=storage, modelLocation=folder), bucket=given)

    @classmethod
    def from_fsx(
        cls,
        file_system: IFileSystem | str,
        path: str = "",
        *,
        dns_name: str | None = None,
        mount_name: str | None = None,
    ) -> ModelSource:
        """The folder `path` of an FSx for Lustre file system, given as CDK's object or by id.

        Args:
            dns_name: By default, the object's.
            mount_name: By default, the object's. An InferenceDeployment cannot do without it.
        """
        storage = {
            "fileSystemId": getattr(file_system, "file_system_id", file_system),
            "dnsName": dns_name or getattr(file_system, "dns_name", None),
            "mountName": mount_name or getattr(file_system, "mount_name", None),
        }
        check_options("from_fsx", file_system=(storage["fileSystemId"] or 0, str))
        return cls(
            _config("fsx", fsxStorage=storage, modelLocation=_folder("from_fsx", "path", path))
        )

    @classmethod
    def from_hugging_face(
        cls, model_id: str, *, commit_sha: str | None = None, token: SecretKey | None = None
    ) -> ModelSource:
        """A model of the Hugging Face Hub, which each pod downloads before it starts.

        Args:
            commit_sha: By default, the newest commit of the main branch.
            token: The Secret that holds the token for a gated or private model.
        """
        if not isinstance(token, SecretKey | None):
            raise ValueError(
                "from_hugging_face: token must be a SecretKey, which names a Kubernetes Secret. "
                "The token itself would be written into the template."
            )
        check_options(
            "from_hugging_face",
            model_id=(model_id or "", HuggingFaceId),
            commit_sha=(commit_sha, CommitSha),
        )
        model = {
            "modelId": model_id,
            "commitSHA": commit_sha,
            "tokenSecretRef": token and token.to_json(),
        }
        return cls(_config("huggingface", huggingFaceModel=model))

    @classmethod
    def from_volume(cls, volume: Mapping[str, Any]) -> ModelSource:
        """The root of a Kubernetes volume, such as `{"hostPath": {"path": "/opt/nvme/chat"}}`."""
        if not isinstance(volume, Mapping) or len(volume.keys() - {"name"}) != 1:
            raise ValueError(
                f"from_volume: volume is {shown(volume)}; "
                'it must have one source, as in {"hostPath": {...}}.'
            )
        return cls(_config("kubernetesVolume"), volume={"name": MODEL_VOLUME, **volume})

    @property
    def volume_name(self) -> str:
        return str(self.volume["name"]) if self.volume else MODEL_VOLUME


def model_list(subject: str, models: Sequence[ModelSource]) -> list[ModelSource]:
    """The option `previous_models`, checked."""
    if not isinstance(models, Sequence) or not all(
        isinstance(model, ModelSource) for model in models
    ):
        raise ValueError(f"{subject}: previous_models must be a list of ModelSource.")
    return list(models)


def storage_for(subject: str, model: ModelSource, claims: Claims, download_image: str) -> Storage:
    """How the pods of an InferenceDeployment get at `model`."""
    folder = model.config.get("modelLocation")
    if bucket := model.config.get("s3Storage"):
        if "," in (folder or ""):
            raise ValueError(
                f"{subject}: the model's prefix is {shown(folder)}; a mount's cannot hold a comma."
            )
        return claims.s3(bucket["bucketName"], bucket["region"], folder)
    if lustre := model.config.get("fsxStorage"):
        if "mountName" not in lustre:
            raise ValueError(
                f"{subject}: FSx cannot be mounted without its mount name. "
                "Give from_fsx mount_name."
            )
        file_system_id = lustre["fileSystemId"]
        host = lustre.get("dnsName") or f"{file_system_id}.fsx.{Aws.REGION}.{Aws.URL_SUFFIX}"
        return claims.fsx(file_system_id, host, lustre["mountName"], folder)
    if hub_model := model.config.get("huggingFaceModel"):
        return downloaded(hub_model, download_image)
    return Storage(dict(model.volume or {}))


def _config(source_type: str, **fields: object) -> Any:
    return plain({"modelSourceType": source_type, **fields})


def _folder(subject: str, option: str, path: str) -> str | None:
    check_options(subject, **{option: (path, str)})
    if "://" in (path or ""):
        raise ValueError(
            f"{subject}: {option} is {shown(path)}; it must be a bare folder, such as models/chat."
        )
    return (path or "").strip("/") or None
