"""The RegisterModel step."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from sagekeel.nested import merged
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.drift import CheckStep
from sagekeel_cdk.pipeline.expressions import Expression, Get, Text, texts
from sagekeel_cdk.pipeline.inference_code import ModelOptions, ServingStep
from sagekeel_cdk.pipeline.locations import Location, s3_uri
from sagekeel_cdk.pipeline.options import listed, present
from sagekeel_cdk.pipeline.render_context import image_value

# There are no tags: a version in a group has the group's.
_PATHS = {
    "group": "ModelPackageGroupName",
    "container": "InferenceSpecification.Containers",
    "content_types": "InferenceSpecification.SupportedContentTypes",
    "response_types": "InferenceSpecification.SupportedResponseMIMETypes",
    "inference_instance_types": "InferenceSpecification.SupportedRealtimeInferenceInstanceTypes",
    "transform_instance_types": "InferenceSpecification.SupportedTransformInstanceTypes",
    "approval_status": "ModelApprovalStatus",
    "evaluation": "ModelMetrics",
    "drift_baselines": "DriftCheckBaselines",
    "metadata": "CustomerMetadataProperties",
}
# Where a package keeps each file of each type of check: the section; the part of the baseline;
# the key in ModelMetrics; the key in DriftCheckBaselines.
_CHECK_FILES = {
    "DATA_QUALITY": [
        ("ModelDataQuality", "Statistics", "Statistics", "Statistics"),
        ("ModelDataQuality", "Constraints", "Constraints", "Constraints"),
    ],
    "MODEL_QUALITY": [
        ("ModelQuality", "Statistics", "Statistics", "Statistics"),
        ("ModelQuality", "Constraints", "Constraints", "Constraints"),
    ],
    "DATA_BIAS": [("Bias", "Constraints", "PreTrainingReport", "PreTrainingConstraints")],
    "MODEL_BIAS": [("Bias", "Constraints", "PostTrainingReport", "PostTrainingConstraints")],
    "MODEL_EXPLAINABILITY": [("Explainability", "Constraints", "Report", "Constraints")],
}


class RegisterModelStep(ServingStep):
    """Adds a version to a group in the model registry. SageMaker makes the group if it is missing.

    Args:
        response_types: By default the same as `content_types`.
        evaluation: A JSON report to show as the model's quality.
        drift_baselines: Check steps, at most one of each type. The version keeps their baselines,
            which later checks on the group compare with, and shows their results.
        metadata: Your own keys and values, kept with the version.
    """

    _TYPE = "RegisterModel"
    _PATHS = _PATHS

    def __init__(
        self,
        name: str,
        *,
        group: Text,
        image: Image | Expression,
        content_types: Sequence[Text] | None = None,
        response_types: Sequence[Text] | None = None,
        inference_instance_types: Sequence[Text] | None = None,
        transform_instance_types: Sequence[Text] | None = None,
        approval_status: Text = "PendingManualApproval",
        evaluation: Location | None = None,
        drift_baselines: Sequence[CheckStep] | None = None,
        metadata: Mapping[str, Any] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        model_uri, rest = self._take_model_options(name, options)
        container = {
            "Image": image_value(image),
            "ModelDataUrl": model_uri,
            "Environment": texts("environment", rest.pop("environment", None)),
        }
        checks = listed("drift_baselines", drift_baselines, CheckStep)
        metrics, baselines = _files_of_checks(name, checks)
        if evaluation is not None:
            metrics = merged(metrics, {"ModelQuality": {"Statistics": _json_file(evaluation)}})
        values = {
            "group": group,
            "container": [present(container)],
            "content_types": content_types,
            "response_types": response_types or content_types,
            "inference_instance_types": inference_instance_types,
            "transform_instance_types": transform_instance_types,
            "approval_status": approval_status,
            "evaluation": metrics or None,
            "drift_baselines": baselines or None,
            "metadata": texts("metadata", metadata),
        }
        super().__init__(name, values, **rest)

    @property
    def model_package_arn(self) -> Get:
        return self.get("ModelPackageArn")


def _files_of_checks(
    step_name: str, checks: Sequence[CheckStep]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The request's ModelMetrics and DriftCheckBaselines."""
    metrics: dict[str, Any] = {}
    baselines: dict[str, Any] = {}
    types = [check.check_type for check in checks]
    for check in checks:
        if types.count(check.check_type) > 1:
            raise ValueError(
                f"{step_name}: drift_baselines has several {check.check_type} checks; "
                "a version keeps one baseline of each type."
            )
        for section, part, metric_key, baseline_key in _CHECK_FILES[check.check_type]:
            calculated = check.get(f"CalculatedBaseline{part}")
            used = check.get(f"BaselineUsedForDriftCheck{part}")
            metrics.setdefault(section, {})[metric_key] = _json_file(calculated)
            baselines.setdefault(section, {})[baseline_key] = _json_file(used)
    return metrics, baselines


def _json_file(location: Location) -> dict[str, Any]:
    return {"ContentType": "application/json", "S3Uri": s3_uri(location)}
