"""The training job that a Training step runs once, and a Tuning step many times."""

import re
from collections.abc import Mapping
from typing import Any, TypeGuard

from sagekeel.pipeline.images import built_in_algorithm, can_checkpoint, repository_of
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.container_image import ContainerImage
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.code import CHANNEL, Code, CodePath, code_of
from sagekeel_cdk.pipeline.expressions import Expression, Number, Text, as_text
from sagekeel_cdk.pipeline.hyperparameters import for_toolkit
from sagekeel_cdk.pipeline.launch import CHANNELS
from sagekeel_cdk.pipeline.locations import (
    Input,
    Inputs,
    Location,
    named_inputs,
    output_uri,
    s3_data_source,
)
from sagekeel_cdk.pipeline.options import mapped, present
from sagekeel_cdk.pipeline.render_context import Deferred, image_value
from sagekeel_cdk.pipeline.request import InstanceTypes, JobOptions

_HOUR = 3_600
_DAY = 86_400
_REGION = Deferred(lambda context: context.account.region)
# The repositories of AWS's framework images, such as huggingface-pytorch-training-neuronx.
_HAS_TOOLKIT = re.compile(
    r"(.*/)?(sagemaker-(xgboost|scikit-learn)"
    r"|(huggingface-)?(pytorch|tensorflow|mxnet|autogluon)(-trcomp)?-training[\w-]*)"
)
_HAS_NO_TORCHRUN = re.compile("xgboost|scikit-learn|tensorflow|mxnet")

TRAINING_PATHS = {
    "image": "AlgorithmSpecification.TrainingImage",
    "input_mode": "AlgorithmSpecification.TrainingInputMode",
    "metrics": "AlgorithmSpecification.MetricDefinitions",
    "hyperparameters": "HyperParameters",
    "instance_type": "ResourceConfig.InstanceType",
    "instance_types": "ResourceConfig.InstancePreferences",
    "instance_count": "ResourceConfig.InstanceCount",
    "volume_size_gb": "ResourceConfig.VolumeSizeInGB",
    "volume_encryption_key": "ResourceConfig.VolumeKmsKeyId",
    "max_runtime_seconds": "StoppingCondition.MaxRuntimeInSeconds",
    "max_wait_seconds": "StoppingCondition.MaxWaitTimeInSeconds",
    "max_pending_seconds": "StoppingCondition.MaxPendingTimeInSeconds",
    "spot": "EnableManagedSpotTraining",
    "checkpoints": "CheckpointConfig.S3Uri",
    "inputs": "InputDataConfig",
    "output": "OutputDataConfig.S3OutputPath",
    "encryption_key": "OutputDataConfig.KmsKeyId",
    "vpc": "VpcConfig",
    "network_isolation": "EnableNetworkIsolation",
    "environment": "Environment",
    "role": "RoleArn",
    "tags": "Tags",
}
TRAINING_DEFAULTS = {
    "instance_count": 1,
    "volume_size_gb": 30,
    "max_runtime_seconds": _DAY,
    "input_mode": "File",
}


class TrainingOptions(JobOptions, total=False):
    code: CodePath | None
    """A script or a folder to upload, or an s3:// URI. By default the image's own program runs."""
    entry_point: str | None
    """The script to run when `code` is a folder or an archive."""
    script_mode: bool | None
    """Whether the image has SageMaker's training toolkit, which then starts the script.

    By default, whether the image is named as one of AWS's framework images.
    """
    torchrun: bool | None
    """Start the script on every instance with torchrun, one process for each GPU."""
    inputs: Inputs | None
    """Each appears in /opt/ml/input/data/NAME."""
    hyperparameters: Mapping[str, Any] | None
    """A script gets them as --NAME VALUE. Text arrives as it is."""
    metrics: Mapping[str, str] | None
    """A regular expression that finds each in the log. XGBoost and built-ins have their own."""
    output: Location | None
    """Where the model goes. By default that is the pipeline's bucket."""
    spot: bool | None
    """Use spot instances. By default they are on demand."""
    max_wait_seconds: Number | None
    """How long a spot job may wait and run in all. By default twice `max_runtime_seconds`."""
    max_pending_seconds: Number | None
    """How long a job on accelerated instances may wait for capacity. By default AWS decides."""
    checkpoints: bool | Location | None
    """Where /opt/ml/checkpoints is kept between attempts; True is the pipeline's bucket."""


_OWN_OPTIONS = TrainingOptions.__optional_keys__ - JobOptions.__optional_keys__


class TrainingJob:
    """A step's training options, on their way to becoming its request."""

    def __init__(self, step_name: str, image: Image | Expression, options: TrainingOptions) -> None:
        self._step_name = step_name
        self._image = image
        self._options = options
        self.inputs = named_inputs(options.get("inputs"))
        self.hyperparameters = mapped("hyperparameters", options.get("hyperparameters"))
        self.uses_toolkit = self._uses_toolkit()
        self.code = code_of(
            options.get("code"), options.get("entry_point"), self.inputs, packed=self.uses_toolkit
        )
        if options.get("torchrun"):
            self._check_torchrun()

    def request_values(self, instance_type: InstanceTypes, **more_inputs: Input) -> dict[str, Any]:
        """The request's values, by option."""
        options = self._options
        inputs = dict(self.inputs)
        if self.code:
            # As a channel, because under network isolation the toolkit could not fetch it.
            inputs[CHANNEL] = Input(self.code.uri, mode="File")
        inputs |= more_inputs
        metrics = mapped("metrics", options.get("metrics"))
        return {
            "image": image_value(self._image),
            "instance_type": instance_type,
            "hyperparameters": self._sent_hyperparameters() or None,
            "metrics": [{"Name": name, "Regex": regex} for name, regex in metrics.items()] or None,
            "inputs": [_channel(name, source) for name, source in inputs.items()] or None,
            "output": output_uri(options.get("output"), self._step_name),
            "spot": options.get("spot"),
            "max_pending_seconds": options.get("max_pending_seconds"),
            **self._time_limits(),
            "checkpoints": self._checkpoints(),
        }

    def job_options(self) -> dict[str, Any]:
        """The options that any job takes."""
        return {key: value for key, value in self._options.items() if key not in _OWN_OPTIONS}

    def sent_value(self, name: str, value: Any) -> Text:
        """One value of a hyperparameter, as the request has it."""
        return for_toolkit(name, value) if self.uses_toolkit else as_text(value)

    def check_metric(self, metric: object) -> None:
        """A job with `metrics` reports only those, and AWS's own, such as validation:auc."""
        declared = self._options.get("metrics")
        if not declared or self._options.get("arguments"):
            return
        if not isinstance(metric, str) or ":" in metric or metric in declared:
            return
        if not any(map(is_unresolved, [metric, *declared])):
            raise ValueError(
                f"{self._step_name} has no metric {metric!r}. "
                f"Its metrics are {', '.join(declared)}."
            )

    @property
    def _repository(self) -> str:
        """Empty for an image that is not given by name."""
        if isinstance(self._image, ContainerImage):
            return self._image.repository
        return repository_of(self._image) if isinstance(self._image, str) else ""

    def _uses_toolkit(self) -> bool:
        script_mode = self._options.get("script_mode")
        has_script = "sagemaker_program" in self.hyperparameters or self._options.get("code")
        if self._repository.endswith("sagemaker-xgboost") and not has_script:
            return False  # It is the built-in algorithm then, which decodes nothing.
        if script_mode is None:
            return _HAS_TOOLKIT.fullmatch(self._repository) is not None
        return script_mode

    def _check_torchrun(self) -> None:
        if self.code is None or not self.code.is_python:
            raise ValueError(f"{self._step_name}: torchrun needs a Python script as code.")
        if self.uses_toolkit and _HAS_NO_TORCHRUN.search(self._repository):
            raise ValueError(
                f"{self._step_name}: torchrun needs a PyTorch image, not {self._repository}."
            )

    def _sent_hyperparameters(self) -> dict[str, Any]:
        sent = {name: self.sent_value(name, value) for name, value in self.hyperparameters.items()}
        if self.code and self.uses_toolkit:
            return sent | self._toolkit_settings(self.code)
        return sent

    def _toolkit_settings(self, code: Code) -> dict[str, Any]:
        settings = {
            "sagemaker_program": code.script,
            "sagemaker_submit_directory": f"{CHANNELS}/{CHANNEL}/{code.file_name}",
            "sagemaker_region": _REGION,  # The toolkit overwrites AWS_REGION with it.
        }
        if self._options.get("torchrun"):
            settings["sagemaker_torch_distributed_enabled"] = "true"
        return settings

    def _time_limits(self) -> dict[str, Any]:
        wait = self._options.get("max_wait_seconds")
        runtime = self._options.get("max_runtime_seconds")
        if not self._options.get("spot"):
            return {"max_wait_seconds": wait}
        is_held_to_an_hour = self._cannot_checkpoint()
        if is_held_to_an_hour and runtime is None:
            runtime = min(wait, _HOUR) if _is_plain_number(wait) else _HOUR
        if wait is None:
            wait = 2 * self._plain_runtime(runtime or _DAY)
            if is_held_to_an_hour:
                wait = min(wait, _HOUR)
        return {"max_runtime_seconds": runtime, "max_wait_seconds": wait}

    def _cannot_checkpoint(self) -> bool:
        """SageMaker gives such a built-in algorithm only an hour on spot, its wait included."""
        algorithm = built_in_algorithm(self._image) if isinstance(self._image, str) else None
        return algorithm is not None and not can_checkpoint(algorithm)

    def _plain_runtime(self, runtime: Number) -> float:
        if not _is_plain_number(runtime):
            raise ValueError(
                f"{self._step_name}: max_runtime_seconds is not a plain number, so spot needs "
                "max_wait_seconds."
            )
        return runtime

    def _checkpoints(self) -> Any:
        match self._options.get("checkpoints"):
            case None | False:
                return None
            case True:
                return output_uri(None, self._step_name, "checkpoints")
            case location:
                return output_uri(location)


def _is_plain_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not is_unresolved(value)


def _channel(name: str, source: Input) -> dict[str, Any]:
    if source.path is not None:
        raise ValueError(
            f"The input {name} has a path, but a training job always puts it in "
            f"{CHANNELS}/{name}. Leave it out."
        )
    channel = {
        "ChannelName": name,
        "DataSource": s3_data_source(source.location, S3DataDistributionType=source.distribution),
        "ContentType": source.content_type,
        "InputMode": source.mode,
    }
    return present(channel)
