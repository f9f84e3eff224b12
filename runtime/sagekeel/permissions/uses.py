"""The things outside a pipeline that a SageMaker request names: data, images, keys and roles."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sagekeel.pipeline.expressions import is_expression

type Access = Literal["read", "write", "image", "key", "role", "vpc"]


class Use(NamedTuple):
    access: Access
    value: Any
    """As the request has it, so perhaps an expression."""


# The API gives a thing the same key in every request.
_ACCESS_BY_KEY: dict[str, Access] = {
    "S3Uri": "read",
    "ModelDataUrl": "read",
    "FeatureSpecificationS3Uri": "read",
    "SuppliedBaselineStatistics": "read",
    "SuppliedBaselineConstraints": "read",
    "S3OutputPath": "write",
    "DestinationS3Uri": "write",
    "Image": "image",
    "ImageUri": "image",
    "TrainingImage": "image",
    "RuleEvaluatorImage": "image",
    "KmsKeyId": "key",
    "VolumeKmsKeyId": "key",
    "RoleArn": "role",
    "ExecutionRoleArn": "role",
    "VpcConfig": "vpc",
}
_S3_URI_ACCESS: dict[str, Access] = {"S3Output": "write", "CheckpointConfig": "write"}
"""The objects whose S3Uri is not only read."""
_FREE_FORM_MAPS = (
    "Environment",
    "HyperParameters",
    "StaticHyperParameters",
    "CustomerMetadataProperties",
)


def uses_in(step: Mapping[str, Any]) -> list[Use]:
    """Any JSON may be given: lint reports what is malformed."""
    found: list[Use] = []

    def walk(holder: Mapping[str, Any], holder_key: str) -> None:
        for key, value in holder.items():
            if value is None or key in _FREE_FORM_MAPS:
                continue
            if key == "S3Uri" and holder_key in _S3_URI_ACCESS:
                found.append(Use(_S3_URI_ACCESS[holder_key], value))
            elif key in _ACCESS_BY_KEY:
                found.append(Use(_ACCESS_BY_KEY[key], value))
            elif isinstance(value, dict | list):
                children = value if isinstance(value, list) else [value]
                for child in children:
                    if isinstance(child, dict) and not is_expression(child):
                        walk(child, key)

    walk(step, "")
    return found
