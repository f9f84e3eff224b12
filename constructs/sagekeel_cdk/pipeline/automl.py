"""The AutoML step."""

from typing import Literal, Unpack

from sagekeel_cdk.pipeline.expressions import Get, Number, Text, TextGet
from sagekeel_cdk.pipeline.locations import Location, output_uri, s3_data_source
from sagekeel_cdk.pipeline.options import present
from sagekeel_cdk.pipeline.request import RequestOptions, RequestStep

_PATHS = {
    "data": "InputDataConfig",
    "output": "OutputDataConfig.S3OutputPath",
    "encryption_key": "OutputDataConfig.KmsKeyId",
    "problem_type": "ProblemType",
    "metric": "AutoMLJobObjective.MetricName",
    "mode": "AutoMLJobConfig.Mode",
    "max_candidates": "AutoMLJobConfig.CompletionCriteria.MaxCandidates",
    "total_runtime_seconds": "AutoMLJobConfig.CompletionCriteria.MaxAutoMLJobRuntimeInSeconds",
    "volume_encryption_key": "AutoMLJobConfig.SecurityConfig.VolumeKmsKeyId",
    "vpc": "AutoMLJobConfig.SecurityConfig.VpcConfig",
    "role": "RoleArn",
    "tags": "Tags",
}
_BEST = "BestCandidate.InferenceContainers[0]"
_MODEL_VARIABLES = (
    "MODEL_NAME",
    "SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT",
    "SAGEMAKER_SUBMIT_DIRECTORY",
    "SAGEMAKER_INFERENCE_SUPPORTED",
    "SAGEMAKER_INFERENCE_OUTPUT",
    "SAGEMAKER_PROGRAM",
)


class AutoMLStep(RequestStep):
    """Has Autopilot find a model for tabular data, in ensembling mode.

    That is the only mode that a pipeline can run.

    Args:
        target: The column to predict.
        validation_data: By default Autopilot splits `data`.
        problem_type: Give it together with `metric`. By default Autopilot infers both.
    """

    _TYPE = "AutoML"
    _PATHS = _PATHS

    def __init__(
        self,
        name: str,
        *,
        data: Location,
        target: Text,
        validation_data: Location | None = None,
        content_type: Text | None = None,
        problem_type: Literal["BinaryClassification", "MulticlassClassification", "Regression"]
        | None = None,
        metric: Text | None = None,
        max_candidates: Number | None = None,
        total_runtime_seconds: Number | None = None,
        output: Location | None = None,
        **options: Unpack[RequestOptions],
    ) -> None:
        columns = present({"TargetAttributeName": target, "ContentType": content_type})
        channels = present({"training": data, "validation": validation_data})
        values = {
            "data": [
                {"ChannelType": kind, "DataSource": s3_data_source(location), **columns}
                for kind, location in channels.items()
            ],
            "output": output_uri(output, name),
            "problem_type": problem_type,
            "metric": metric,
            "mode": "ENSEMBLING",
            "max_candidates": max_candidates,
            "total_runtime_seconds": total_runtime_seconds,
        }
        super().__init__(name, values, **options)

    @property
    def model_image(self) -> Get:
        """The image that serves the best model."""
        return self.get(f"{_BEST}.Image")

    @property
    def model_artifacts(self) -> Get:
        """The S3 URI of the best model."""
        return self.get(f"{_BEST}.ModelDataUrl")

    @property
    def model_environment(self) -> dict[str, Get]:
        """The environment that `model_image` needs."""
        return {
            name: TextGet(f"Steps.{self.name}.{_BEST}.Environment['{name}']")
            for name in _MODEL_VARIABLES
        }
