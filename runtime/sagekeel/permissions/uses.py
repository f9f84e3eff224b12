"""The things outside a pipeline that a SageMaker request names: data, images, keys and roles."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sagekeel.pipeline.expressions import is_expression

type Access = Literal[
    "read",
    "write",
    "delete",
    "image",
    "key",
    "role",
    "vpc",
    "function",
    "topic",
    "feature_group",
    "training_plan",
    "athena",
    "other",
]
"""What is done with the thing. For "other", sagekeel does not know what that takes."""


class Use(NamedTuple):
    access: Access
    value: Any
    """As the request has it, so perhaps an expression. For "other", the request's key."""


# The API gives a thing the same key in every request.
_ACCESS_BY_KEY: dict[str, Access] = {
    "S3Uri": "read",
    "FeatureSpecificationS3Uri": "read",
    "ManifestS3Uri": "read",
    "ModelDataUrl": "read",
    "SamplePayloadUrl": "read",
    "ShapBaselineUri": "read",
    "SuppliedBaselineConstraints": "read",
    "SuppliedBaselineStatistics": "read",
    "DestinationS3Uri": "write",
    "LargePayloadDeliveryS3Uri": "write",
    "OutputS3Uri": "write",
    "S3FailurePath": "write",
    "S3OutputPath": "write",
    "Image": "image",
    "ImageUri": "image",
    "RuleEvaluatorImage": "image",
    "TrainingImage": "image",
    "KmsKeyId": "key",
    "VolumeKmsKeyId": "key",
    "ExecutionRoleArn": "role",
    "RoleArn": "role",
    "ValidationRole": "role",
    "VpcConfig": "vpc",
    "RepositoryCredentialsProviderArn": "function",
    "TrainingRepositoryCredentialsProviderArn": "function",
    "ErrorTopic": "topic",
    "SuccessTopic": "topic",
    "FeatureGroupName": "feature_group",
    "TrainingPlanArn": "training_plan",
    "TrainingPlanArns": "training_plan",
    "AthenaDatasetDefinition": "athena",
}
_NOT_DERIVED = frozenset(
    {
        "DatasetSource",
        "HubAccessConfig",
        "MlflowConfig",
        "ModelPackageConfig",
        "RedshiftDatasetDefinition",
        "ServerlessJobConfig",
    }
)
_S3_URI_ACCESS: dict[str, tuple[Access, ...]] = {
    "S3Output": ("write",),
    "CheckpointConfig": ("write", "delete"),  # A checkpoint that the job deletes goes from S3 too.
}
"""The objects whose S3Uri is not only read."""
_FREE_FORM_MAPS = frozenset(
    {"Environment", "HyperParameters", "StaticHyperParameters", "CustomerMetadataProperties"}
)


def uses_in(step: Mapping[str, Any]) -> list[Use]:
    """Any JSON may be given: lint reports what is malformed."""
    found: list[Use] = []

    def walk(holder: Mapping[str, Any], holder_key: str) -> None:
        for key, value in holder.items():
            if value is None or key in _FREE_FORM_MAPS:
                continue
            entries = value if isinstance(value, list) else (value,)
            if key == "S3Uri" and holder_key in _S3_URI_ACCESS:
                found.extend(Use(access, value) for access in _S3_URI_ACCESS[holder_key])
            elif key in _ACCESS_BY_KEY:
                found.extend(Use(_ACCESS_BY_KEY[key], entry) for entry in entries)
            elif key in _NOT_DERIVED:
                found.append(Use("other", key))
            for entry in entries:
                if isinstance(entry, dict) and not is_expression(entry):
                    walk(entry, key)

    walk(step, "")
    return found
