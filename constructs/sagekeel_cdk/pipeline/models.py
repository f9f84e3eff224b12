"""The steps that make a model, register it, and run it over a data set."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Get, Text
from sagekeel_cdk.pipeline.locations import Location, data_uri, s3_data_source, s3_uri
from sagekeel_cdk.pipeline.request import JobOptions, RequestOptions, RequestStep, texts
from sagekeel_cdk.pipeline.step import present
from sagekeel_cdk.pipeline.supplies import supplied_image

_MODEL_PATHS = {
    "image": "PrimaryContainer.Image",
    "model_data": "PrimaryContainer.ModelDataUrl",
    "environment": "PrimaryContainer.Environment",
    "vpc": "VpcConfig",
    "network_isolation": "EnableNetworkIsolation",
    "role": "ExecutionRoleArn",
    "tags": "Tags",
}
# A package in a group cannot have tags of its own.
_PACKAGE_PATHS = {
    "group": "ModelPackageGroupName",
    "container": "InferenceSpecification.Containers",
    "content_types": "InferenceSpecification.SupportedContentTypes",
    "response_types": "InferenceSpecification.SupportedResponseMIMETypes",
    "inference_instance_types": "InferenceSpecification.SupportedRealtimeInferenceInstanceTypes",
    "transform_instance_types": "InferenceSpecification.SupportedTransformInstanceTypes",
    "approval_status": "ModelApprovalStatus",
    "evaluation": "ModelMetrics.ModelQuality.Statistics",
    "metadata": "CustomerMetadataProperties",
}
# A transform job runs with its model's role and network.
_TRANSFORM_PATHS = {
    "model": "ModelName",
    "data": "TransformInput.DataSource",
    "content_type": "TransformInput.ContentType",
    "split_type": "TransformInput.SplitType",
    "output": "TransformOutput.S3OutputPath",
    "accept": "TransformOutput.Accept",
    "assemble_with": "TransformOutput.AssembleWith",
    "encryption_key": "TransformOutput.KmsKeyId",
    "instance_type": "TransformResources.InstanceType",
    "instance_count": "TransformResources.InstanceCount",
    "volume_encryption_key": "TransformResources.VolumeKmsKeyId",
    "environment": "Environment",
    "tags": "Tags",
}


class ModelStep(RequestStep):
    """Makes a SageMaker model, for a Transform step or an endpoint.

    Args:
        model_data: The model.tar.gz, such as `train.model_artifacts`. By default the image holds the model.
    """

    _TYPE, _PATHS = "Model", _MODEL_PATHS

    def __init__(
        self,
        name: str,
        *,
        image: "Image | Expression",
        model_data: "Location | None" = None,
        **options: Unpack[RequestOptions],
    ) -> None:
        super().__init__(
            name, {"image": supplied_image(image), "model_data": _model_uri(model_data)}, **options
        )

    @property
    def model_name(self) -> Get:
        return self.get("ModelName")


class RegisterModelStep(RequestStep):
    """Adds a version to a group in the model registry. SageMaker makes the group if it is not there.

    Args:
        response_types: By default the same as `content_types`.
        evaluation: A JSON report to show as the model's quality.
        metadata: Your own keys and values, kept with the version.
    """

    _TYPE, _PATHS = "RegisterModel", _PACKAGE_PATHS

    def __init__(
        self,
        name: str,
        *,
        group: Text,
        image: "Image | Expression",
        model_data: "Location | None" = None,
        content_types: Sequence[Text] | None = None,
        response_types: Sequence[Text] | None = None,
        inference_instance_types: Sequence[Text] | None = None,
        transform_instance_types: Sequence[Text] | None = None,
        approval_status: Text = "PendingManualApproval",
        evaluation: "Location | None" = None,
        metadata: Mapping[str, Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> None:
        container = {
            "Image": supplied_image(image),
            "ModelDataUrl": _model_uri(model_data),
            "Environment": texts("environment", options.pop("environment", None)),
        }
        report = (
            None
            if evaluation is None
            else {"ContentType": "application/json", "S3Uri": s3_uri(evaluation)}
        )
        values = {
            "group": group,
            "container": [present(container)],
            "content_types": content_types,
            "response_types": response_types or content_types,
            "inference_instance_types": inference_instance_types,
            "transform_instance_types": transform_instance_types,
            "approval_status": approval_status,
            "evaluation": report,
            "metadata": texts("metadata", metadata),
        }
        super().__init__(name, values, **options)

    @property
    def model_package_arn(self) -> Get:
        return self.get("ModelPackageArn")


class TransformStep(RequestStep):
    """Runs a model over a data set.

    Args:
        model: A Model step, or the name of a model.
        split_type: How to cut each file into records; with Line, answers are joined by line too. By default each
            file is one request.
        output: By default the pipeline's bucket, apart for each execution.
    """

    _TYPE, _PATHS = "Transform", _TRANSFORM_PATHS

    def __init__(
        self,
        name: str,
        *,
        model: ModelStep | Text,
        instance_type: Text,
        data: Location,
        content_type: Text | None = None,
        split_type: Literal["Line", "RecordIO", "TFRecord"] | None = None,
        accept: Text | None = None,
        output: "Location | None" = None,
        **options: Unpack[JobOptions],
    ) -> None:
        values = {
            "model": model_name(model),
            "instance_type": instance_type,
            "instance_count": options.pop("instance_count", 1),
            "data": s3_data_source(data),
            "content_type": content_type,
            "split_type": split_type,
            "output": data_uri(output, name),
            "accept": accept,
            "assemble_with": "Line" if split_type == "Line" else None,
        }
        super().__init__(name, values, **options)

    @property
    def output_uri(self) -> Get:
        return self.get("TransformOutput.S3OutputPath")


def model_name(model: ModelStep | Text | None) -> Text | None:
    return model.model_name if isinstance(model, ModelStep) else model


def _model_uri(location: "Location | None") -> Any:
    return None if location is None else s3_uri(location)
