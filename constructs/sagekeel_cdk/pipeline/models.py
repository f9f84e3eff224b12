"""The steps that make a model, and run it over a data set."""

from typing import Literal, Unpack

from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Get, Text
from sagekeel_cdk.pipeline.inference_code import ModelOptions, ServingStep
from sagekeel_cdk.pipeline.locations import Location, data_uri, s3_data_source
from sagekeel_cdk.pipeline.render_context import image_value
from sagekeel_cdk.pipeline.request import JobOptions, RequestStep

_MODEL_PATHS = {
    "image": "PrimaryContainer.Image",
    "model_data": "PrimaryContainer.ModelDataUrl",
    "environment": "PrimaryContainer.Environment",
    "vpc": "VpcConfig",
    "network_isolation": "EnableNetworkIsolation",
    "role": "ExecutionRoleArn",
    "tags": "Tags",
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


class ModelStep(ServingStep):
    """Makes a SageMaker model, for a Transform step or an endpoint."""

    _TYPE = "Model"
    _PATHS = _MODEL_PATHS

    def __init__(
        self, name: str, *, image: Image | Expression, **options: Unpack[ModelOptions]
    ) -> None:
        model_uri, rest = self._take_model_options(name, options)
        super().__init__(name, {"image": image_value(image), "model_data": model_uri}, **rest)

    @property
    def model_name(self) -> Get:
        return self.get("ModelName")


class TransformStep(RequestStep):
    """Runs a model over a data set.

    Args:
        model: A Model step, or the name of a model.
        split_type: How to cut each file into records; with Line, answers are joined by line too.
            By default each file is one request.
        output: By default the pipeline's bucket, apart for each execution.
    """

    _TYPE = "Transform"
    _PATHS = _TRANSFORM_PATHS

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
        output: Location | None = None,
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
