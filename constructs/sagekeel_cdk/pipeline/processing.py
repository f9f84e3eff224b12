"""The Processing step."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from sagekeel.problems import shown
from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.code import CHANNEL, CodePath, code_of
from sagekeel_cdk.pipeline.expressions import Expression, Get, Text, as_text, json_path
from sagekeel_cdk.pipeline.locations import Input, Inputs, Location, data_uri, named_inputs, s3_uri
from sagekeel_cdk.pipeline.request import JobOptions, RequestStep
from sagekeel_cdk.pipeline.step import listed
from sagekeel_cdk.pipeline.supplies import supplied_image

INPUTS = "/opt/ml/processing/input"
OUTPUTS = "/opt/ml/processing/output"

_CLUSTER = "ProcessingResources.ClusterConfig"
PROCESSING_PATHS = {
    "image": "AppSpecification.ImageUri",
    "command": "AppSpecification.ContainerEntrypoint",
    "container_arguments": "AppSpecification.ContainerArguments",
    "instance_type": f"{_CLUSTER}.InstanceType",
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
        code: A script or a folder to upload, or an s3:// URI of a script or a .tar.gz. By default the image's own
            entry point runs.
        entry_point: The script to run when `code` is a folder or an archive.
        command: The program that runs the script; by default python3, bash or Rscript, by its suffix.
            Without `code`, the container's entry point.
        inputs: Each appears in /opt/ml/processing/input/NAME.
        outputs: What the job writes to /opt/ml/processing/output/NAME. A mapping also says where each goes in S3;
            by default that is the pipeline's bucket, apart for each execution.
        property_files: JSON files for `json_get`, as a name and "OUTPUT/FILE".
    """

    _TYPE, _PATHS, _DEFAULTS = "Processing", PROCESSING_PATHS, PROCESSING_DEFAULTS

    def __init__(
        self,
        name: str,
        *,
        image: "Image | Expression",
        instance_type: Text,
        code: CodePath | None = None,
        entry_point: str | None = None,
        command: Sequence[str] | None = None,
        container_arguments: Sequence[Any] | None = None,
        inputs: "Inputs | None" = None,
        outputs: "Sequence[str] | Mapping[str, Location | None] | None" = None,
        property_files: Mapping[str, str] | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        self.name = name
        sources, command = named_inputs(inputs), listed("command", command, str)
        if script := code_of(code, entry_point, sources):
            sources[CHANNEL] = Input(script.uri)
            command = script.launcher(f"{INPUTS}/{CHANNEL}", command)
        self._outputs = (
            outputs
            if isinstance(outputs, Mapping)
            else dict.fromkeys(listed("outputs", outputs, str))
        )
        self._property_files = property_files or {}
        values = {
            "image": supplied_image(image),
            "instance_type": instance_type,
            "command": command or None,
            "container_arguments": argument_list(container_arguments),
            "inputs": [
                processing_input(key, source, f"{INPUTS}/{key}") for key, source in sources.items()
            ]
            or None,
            "outputs": [
                processing_output(key, data_uri(destination, name, key), f"{OUTPUTS}/{key}")
                for key, destination in self._outputs.items()
            ]
            or None,
        }
        files = [self._property_file(*entry) for entry in self._property_files.items()]
        super().__init__(name, values, {"PropertyFiles": files or None}, **options)

    def output(self, name: str) -> Get:
        """The S3 URI of one of `outputs`."""
        declared = self._declared("output", name, self._outputs)
        return self.get(f"ProcessingOutputConfig.Outputs['{declared}'].S3Output.S3Uri")

    def json_get(self, property_file: str, path: str) -> Expression:
        """The value at `path`, such as metrics.mse, in one of `property_files`."""
        file = self.get(
            f"PropertyFiles.{self._declared('property file', property_file, self._property_files)}"
        )
        return Expression({"Std:JsonGet": {"PropertyFile": file, "Path": json_path(path)}})

    def _property_file(self, name: str, place: str) -> dict[str, str]:
        output, _, file = place.partition("/")
        if not file:
            raise ValueError(
                f"{self.name}: property_files has {shown(place)}; it must be OUTPUT/FILE."
            )
        declared = self._declared("output", output, self._outputs)
        return {"PropertyFileName": name, "OutputName": declared, "FilePath": file}


def argument_list(arguments: Sequence[Any] | None) -> list[Text] | None:
    return [
        as_text(argument) for argument in listed("container_arguments", arguments, object)
    ] or None


def processing_input(name: str, source: Input, folder: str) -> dict[str, Any]:
    if source.content_type is not None:
        raise ValueError(
            f"The input {name} has a content_type, which a processing job cannot use. Leave it out."
        )
    s3_input = {
        "S3Uri": s3_uri(source.location),
        "LocalPath": folder,
        "S3DataType": "S3Prefix",
        "S3InputMode": source.mode or "File",
        "S3DataDistributionType": source.distribution,
    }
    return {"InputName": name, "S3Input": s3_input}


def processing_output(name: str, uri: Any, folder: str) -> dict[str, Any]:
    return {
        "OutputName": name,
        "S3Output": {"S3Uri": uri, "LocalPath": folder, "S3UploadMode": "EndOfJob"},
    }
