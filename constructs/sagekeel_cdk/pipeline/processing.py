"""The Processing step."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from sagekeel.problems import shown
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.code import CHANNEL, CodePath, code_of
from sagekeel_cdk.pipeline.expressions import Expression, Get, Text, json_path, text_list
from sagekeel_cdk.pipeline.locations import (
    Input,
    Inputs,
    Location,
    Output,
    data_uri,
    named_inputs,
    s3_uri,
)
from sagekeel_cdk.pipeline.options import listed
from sagekeel_cdk.pipeline.render_context import image_value
from sagekeel_cdk.pipeline.request import InstanceTypes, JobOptions, RequestStep

type Outputs = Sequence[str] | Mapping[str, Location | Output | None]

INPUTS = "/opt/ml/processing/input"
OUTPUTS = "/opt/ml/processing/output"

_CLUSTER = "ProcessingResources.ClusterConfig"
PROCESSING_PATHS = {
    "image": "AppSpecification.ImageUri",
    "command": "AppSpecification.ContainerEntrypoint",
    "container_arguments": "AppSpecification.ContainerArguments",
    "instance_type": f"{_CLUSTER}.InstanceType",
    "instance_types": f"{_CLUSTER}.InstancePreferences",
    "instance_count": f"{_CLUSTER}.InstanceCount",
    "volume_size_gb": f"{_CLUSTER}.VolumeSizeInGB",
    "volume_encryption_key": f"{_CLUSTER}.VolumeKmsKeyId",
    "max_runtime_seconds": "StoppingCondition.MaxRuntimeInSeconds",
    "inputs": "ProcessingInputs",
    "outputs": "ProcessingOutputConfig.Outputs",
    "encryption_key": "ProcessingOutputConfig.KmsKeyId",
    "vpc": "NetworkConfig.VpcConfig",
    "network_isolation": "NetworkConfig.EnableNetworkIsolation",
    "environment": "Environment",
    "role": "RoleArn",
    "tags": "Tags",
}
PROCESSING_DEFAULTS = {"instance_count": 1, "volume_size_gb": 30}


class ProcessingStep(RequestStep):
    """Runs a container over data in S3.

    Args:
        code: A script or a folder to upload, or an s3:// URI of a script or a .tar.gz. By default
            the image's own entry point runs.
        entry_point: The script to run when `code` is a folder or an archive.
        command: The program that runs the script; by default python3, bash or Rscript, by its
            suffix. Without `code`, the container's entry point.
        inputs: Each appears in /opt/ml/processing/input/NAME, unless its Input has a path.
        outputs: What the job writes to /opt/ml/processing/output/NAME. A mapping also gives each
            a location in S3, or an Output.
        property_files: JSON files for `json_get`, as a name and "OUTPUT/FILE".
    """

    _TYPE = "Processing"
    _PATHS = PROCESSING_PATHS
    _DEFAULTS = PROCESSING_DEFAULTS

    def __init__(
        self,
        name: str,
        *,
        image: Image | Expression,
        instance_type: InstanceTypes,
        code: CodePath | None = None,
        entry_point: str | None = None,
        command: Sequence[str] | None = None,
        container_arguments: Sequence[Any] | None = None,
        inputs: Inputs | None = None,
        outputs: Outputs | None = None,
        property_files: Mapping[str, str] | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        self.name = name
        self._outputs = _named_outputs(outputs)
        self._property_files = property_files or {}
        sources = named_inputs(inputs)
        command = listed("command", command, str)
        if script := code_of(code, entry_point, sources):
            sources[CHANNEL] = Input(script.uri)
            command = command or script.default_command()
            command = script.container_entrypoint(f"{INPUTS}/{CHANNEL}", command)
        input_entries = [processing_input(key, source) for key, source in sources.items()]
        output_entries = [self._output_entry(key, output) for key, output in self._outputs.items()]
        values = {
            "image": image_value(image),
            "instance_type": instance_type,
            "command": command or None,
            "container_arguments": text_list("container_arguments", container_arguments) or None,
            "inputs": input_entries or None,
            "outputs": output_entries or None,
        }
        files = [self._property_file(key, place) for key, place in self._property_files.items()]
        super().__init__(name, values, {"PropertyFiles": files or None}, **options)

    def output(self, name: str) -> Get:
        """The S3 URI of one of `outputs`."""
        self._check_declared("output", name, self._outputs)
        return self.get(f"ProcessingOutputConfig.Outputs['{name}'].S3Output.S3Uri")

    def json_get(self, property_file: str, path: str) -> Expression:
        """The value at `path`, such as metrics.mse, in one of `property_files`."""
        self._check_declared("property file", property_file, self._property_files)
        file = self.get(f"PropertyFiles.{property_file}")
        return Expression({"Std:JsonGet": {"PropertyFile": file, "Path": json_path(path)}})

    def _output_entry(self, name: str, output: Output) -> dict[str, Any]:
        uri = data_uri(output.location, self.name, name)
        return processing_output(name, uri, output.path or f"{OUTPUTS}/{name}")

    def _property_file(self, name: str, place: str) -> dict[str, str]:
        output, _, file = place.partition("/")
        if not file:
            raise ValueError(
                f"{self.name}: property_files has {shown(place)}; it must be OUTPUT/FILE."
            )
        self._check_declared("output", output, self._outputs)
        return {"PropertyFileName": name, "OutputName": output, "FilePath": file}


def processing_input(name: str, source: Input) -> dict[str, Any]:
    if source.content_type is not None:
        raise ValueError(
            f"The input {name} has a content_type, which a processing job cannot use. Leave it out."
        )
    s3_input = {
        "S3Uri": s3_uri(source.location),
        "LocalPath": source.path or f"{INPUTS}/{name}",
        "S3DataType": "S3Prefix",
        "S3InputMode": source.mode or "File",
        "S3DataDistributionType": source.distribution,
    }
    return {"InputName": name, "S3Input": s3_input}


def processing_output(name: str, uri: Any, folder: Text) -> dict[str, Any]:
    return {
        "OutputName": name,
        "S3Output": {"S3Uri": uri, "LocalPath": folder, "S3UploadMode": "EndOfJob"},
    }


def _named_outputs(outputs: Outputs | None) -> dict[str, Output]:
    if not isinstance(outputs, Mapping):
        return dict.fromkeys(listed("outputs", outputs, str), Output())
    return {
        name: given if isinstance(given, Output) else Output(given)
        for name, given in outputs.items()
    }
