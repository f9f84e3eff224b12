"""The Training step, and the training job that a Tuning step runs many times."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from sagekeel.tokens import is_unresolved
from sagekeel_cdk.container_image import ContainerImage
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.code import CHANNEL, Code, CodePath, code_of
from sagekeel_cdk.pipeline.expressions import Expression, Get, Number, Text
from sagekeel_cdk.pipeline.locations import (
    Input,
    Inputs,
    Location,
    named_inputs,
    output_uri,
    s3_data_source,
)
from sagekeel_cdk.pipeline.processing import argument_list
from sagekeel_cdk.pipeline.request import JobOptions, RequestStep, texts
from sagekeel_cdk.pipeline.step import listed, present
from sagekeel_cdk.pipeline.supplies import Supplied, supplied_image

_CHANNELS = "/opt/ml/input/data"
_DAY = 86_400
_REGION = Supplied(lambda supplies: supplies.account.region)
# AWS's framework images: sagemaker-xgboost, pytorch-training, huggingface-pytorch-training-neuronx and the like.
_HAS_TOOLKIT = re.compile(
    r"/(sagemaker-(xgboost|scikit-learn)|(huggingface-)?(pytorch|tensorflow|mxnet|autogluon)(-trcomp)?-training[\w-]*)"
    r"([:@]|$)"
)

TRAINING_PATHS = {
    "image": "AlgorithmSpecification.TrainingImage",
    "input_mode": "AlgorithmSpecification.TrainingInputMode",
    "metrics": "AlgorithmSpecification.MetricDefinitions",
    "command": "AlgorithmSpecification.ContainerEntrypoint",
    "container_arguments": "AlgorithmSpecification.ContainerArguments",
    "hyperparameters": "HyperParameters",
    "instance_type": "ResourceConfig.InstanceType",
    "instance_count": "ResourceConfig.InstanceCount",
    "volume_size_gb": "ResourceConfig.VolumeSizeInGB",
    "volume_encryption_key": "ResourceConfig.VolumeKmsKeyId",
    "max_runtime_seconds": "StoppingCondition.MaxRuntimeInSeconds",
    "max_wait_seconds": "StoppingCondition.MaxWaitTimeInSeconds",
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
    """A script or a folder to upload, or an s3:// URI of one. By default the image's own algorithm runs."""
    entry_point: str | None
    """The script to run when `code` is a folder or an archive."""
    script_mode: bool | None
    """Whether the image has SageMaker's training toolkit, which then starts the script. By default, whether the image
    is named as one of AWS's framework images."""
    inputs: "Inputs | None"
    """Each appears in /opt/ml/input/data/NAME."""
    hyperparameters: Mapping[str, Any] | None
    """Each becomes a string, as the API needs; a script gets them as --NAME VALUE."""
    metrics: Mapping[str, str] | None
    """For each metric, a regular expression that finds it in the logs. Built-in algorithms have their own."""
    output: "Location | None"
    """Where the model goes. By default that is the pipeline's bucket."""
    spot: bool | None
    """Use spot instances. By default they are on demand."""
    max_wait_seconds: Number | None
    """How long a spot job may wait and run in all. By default twice `max_runtime_seconds`."""
    checkpoints: "bool | Location | None"
    """Where /opt/ml/checkpoints is kept between attempts; True is the pipeline's bucket. By default it is not."""


class TrainingStep(RequestStep):
    """Trains a model.

    Args:
        command: The program that runs the script; by default python3, bash or Rscript, by its suffix.
            Without `code`, the container's entry point.
        container_arguments: The command's arguments. By default a script gets the hyperparameters.
    """

    _TYPE, _PATHS, _DEFAULTS = "Training", TRAINING_PATHS, TRAINING_DEFAULTS

    def __init__(
        self,
        name: str,
        *,
        image: "Image | Expression",
        instance_type: Text,
        command: Sequence[str] | None = None,
        container_arguments: Sequence[Any] | None = None,
        **options: Unpack[TrainingOptions],
    ) -> None:
        command, arguments = listed("command", command, str), argument_list(container_arguments)
        if command or arguments:
            if options.get("script_mode"):
                raise ValueError(
                    f"{name}: in script_mode the toolkit makes the command. Use hyperparameters."
                )
            options["script_mode"] = False
        values, script, rest = training_job(name, image, instance_type, options)
        self._options = options
        if script:  # Do what the toolkit would, so that the same script runs in any image.
            command = script.launcher(f"{_CHANNELS}/{CHANNEL}", command)
            flags = [
                part
                for key, value in (values["hyperparameters"] or {}).items()
                for part in (f"--{key}", value)
            ]
            arguments = arguments or flags
            rest["environment"] = {
                **_toolkit_environment(values["inputs"]),
                **(rest.get("environment") or {}),
            }
        super().__init__(
            name,
            values | {"command": command or None, "container_arguments": arguments or None},
            **rest,
        )

    @property
    def model_artifacts(self) -> Get:
        """The S3 URI of the model.tar.gz."""
        return self.get("ModelArtifacts.S3ModelArtifacts")

    def metric(self, name: str) -> Get:
        """A metric's last value."""
        check_metric(self.name, name, self._options)
        return self.get(f"FinalMetricDataList['{name}'].Value")


def training_job(
    name: str, image: "Image | Expression", instance_type: Text, options: TrainingOptions
) -> tuple[dict[str, Any], Code | None, dict[str, Any]]:
    """The request's values by option; the code, if no toolkit will start it; and the options that are left."""
    sources = named_inputs(options.get("inputs"))
    hyperparameters: dict[str, Any] = texts("hyperparameters", options.get("hyperparameters")) or {}
    script_mode = options.get("script_mode")
    if script_mode is None:
        uri = f"/{image.repository}" if isinstance(image, ContainerImage) else image
        script_mode = isinstance(uri, str) and bool(_HAS_TOOLKIT.search(uri))
    if script := code_of(
        options.get("code"), options.get("entry_point"), sources, packed=script_mode
    ):
        # As a channel, because under network isolation the toolkit could not fetch it.
        sources[CHANNEL] = Input(script.uri, mode="File")
        if script_mode:
            hyperparameters["sagemaker_program"] = script.script
            hyperparameters["sagemaker_submit_directory"] = (
                f"{_CHANNELS}/{CHANNEL}/{script.file_name}"
            )
            hyperparameters["sagemaker_region"] = (
                _REGION  # The toolkit overwrites AWS_REGION with it.
            )
    values = {
        "image": supplied_image(image),
        "instance_type": instance_type,
        "hyperparameters": hyperparameters or None,
        "metrics": [
            {"Name": key, "Regex": regex} for key, regex in (options.get("metrics") or {}).items()
        ]
        or None,
        "inputs": [_channel(key, source) for key, source in sources.items()] or None,
        "output": output_uri(options.get("output"), name),
        "spot": options.get("spot"),
        "max_wait_seconds": _max_wait(name, options),
        "checkpoints": _checkpoints(name, options),
    }
    own = TrainingOptions.__annotations__.keys() - JobOptions.__annotations__.keys()
    return (
        values,
        None if script_mode else script,
        {key: value for key, value in options.items() if key not in own},
    )


def check_metric(step: str, metric: object, options: TrainingOptions) -> None:
    """A job with `metrics` reports only those, and any of AWS's own image, whose names are like validation:auc."""
    declared = {} if options.get("arguments") else options.get("metrics") or {}
    if not isinstance(metric, str) or ":" in metric or any(map(is_unresolved, [metric, *declared])):
        return
    if declared and metric not in declared:
        raise ValueError(f"{step} has no metric {metric!r}. Its metrics are {', '.join(declared)}.")


def _channel(name: str, source: Input) -> dict[str, Any]:
    data = s3_data_source(source.location, S3DataDistributionType=source.distribution)
    return present(
        {
            "ChannelName": name,
            "DataSource": data,
            "ContentType": source.content_type,
            "InputMode": source.mode,
        }
    )


def _toolkit_environment(channels: list[dict[str, Any]]) -> dict[str, str]:
    names = [channel["ChannelName"] for channel in channels if channel["ChannelName"] != CHANNEL]
    folders = {
        f"SM_CHANNEL_{re.sub('[.-]', '_', name).upper()}": f"{_CHANNELS}/{name}" for name in names
    }
    return {"SM_MODEL_DIR": "/opt/ml/model", "SM_OUTPUT_DATA_DIR": "/opt/ml/output/data", **folders}


def _max_wait(name: str, options: TrainingOptions) -> Any:
    wait, runtime = options.get("max_wait_seconds"), options.get("max_runtime_seconds") or _DAY
    if not options.get("spot"):
        if wait is not None:
            raise ValueError(f"{name}: max_wait_seconds has no effect without spot=True.")
        return None
    if not isinstance(runtime, int | float) or is_unresolved(runtime):
        if wait is None:
            raise ValueError(
                f"{name}: max_runtime_seconds is not a plain number, so spot needs max_wait_seconds."
            )
    elif wait is None:
        return 2 * runtime
    elif isinstance(wait, int | float) and not is_unresolved(wait) and wait < runtime:
        raise ValueError(
            f"{name}: max_wait_seconds is {wait}; SageMaker needs {runtime} or more, the job's runtime."
        )
    return wait


def _checkpoints(name: str, options: TrainingOptions) -> Any:
    place = options.get("checkpoints")
    if place is True and options.get("cache_for"):
        raise ValueError(
            f"{name}: checkpoints=True gives each execution its own prefix, which is part of the cache key, "
            "so cache_for would never find a run. Leave one out, or give checkpoints a fixed location."
        )
    if place is None or place is False:
        return None
    return output_uri(None if place is True else place, name, "checkpoints")
