"""The Training step."""

from collections.abc import Sequence
from typing import Any, Unpack

from sagekeel_cdk.images import Image
from sagekeel_cdk.pipeline.expressions import Expression, Get, Number, Text, text_list
from sagekeel_cdk.pipeline.launch import folder_variables, launch_command, launcher_input
from sagekeel_cdk.pipeline.options import listed
from sagekeel_cdk.pipeline.request import InstanceTypes, RequestStep
from sagekeel_cdk.pipeline.training_job import (
    TRAINING_DEFAULTS,
    TRAINING_PATHS,
    TrainingJob,
    TrainingOptions,
)
lazy from sagekeel.pipeline import launcher


class TrainingStep(RequestStep):
    """Trains a model.

    Args:
        command: The program that runs the script; by default python3, bash or Rscript, by its
            suffix. Without `code`, the container's entry point.
        container_arguments: The command's arguments. By default a script gets the hyperparameters.
        keep_alive_seconds: Keep the instances this long afterwards, as a warm pool that the next
            matching job starts on at once. You pay for that time. By default they are released.
    """

    _TYPE = "Training"
    _PATHS = TRAINING_PATHS | {
        "command": "AlgorithmSpecification.ContainerEntrypoint",
        "container_arguments": "AlgorithmSpecification.ContainerArguments",
        "keep_alive_seconds": "ResourceConfig.KeepAlivePeriodInSeconds",
    }
    _DEFAULTS = TRAINING_DEFAULTS

    def __init__(
        self,
        name: str,
        *,
        image: Image | Expression,
        instance_type: InstanceTypes,
        command: Sequence[str] | None = None,
        container_arguments: Sequence[Any] | None = None,
        keep_alive_seconds: Number | None = None,
        **options: Unpack[TrainingOptions],
    ) -> None:
        command = listed("command", command, str)
        arguments: Sequence[Text] = text_list("container_arguments", container_arguments)
        torchrun = bool(options.get("torchrun"))
        if command and torchrun:
            raise ValueError(f"{name}: torchrun is the command. Leave one of the two out.")
        if command or arguments:
            if options.get("script_mode"):
                raise ValueError(
                    f"{name}: in script_mode the toolkit makes the command. Use hyperparameters."
                )
            options["script_mode"] = False
        job = TrainingJob(name, image, options)
        job_options = job.job_options()
        more_inputs = {}
        if job.code and not job.uses_toolkit:
            command, arguments = launch_command(
                job.code, command, arguments, job.hyperparameters, torchrun=torchrun
            )
            more_inputs[launcher.CHANNEL] = launcher_input()
            own_variables = job_options.get("environment") or {}
            job_options["environment"] = {**folder_variables(job.inputs), **own_variables}
        values = {
            **job.request_values(instance_type, **more_inputs),
            "command": command or None,
            "container_arguments": arguments or None,
            "keep_alive_seconds": keep_alive_seconds,
        }
        super().__init__(name, values, **job_options)
        self._job = job

    @property
    def model_artifacts(self) -> Get:
        """The S3 URI of the model.tar.gz."""
        return self.get("ModelArtifacts.S3ModelArtifacts")

    def metric(self, name: str) -> Get:
        """A metric's last value."""
        self._job.check_metric(name)
        return self.get(f"FinalMetricDataList['{name}'].Value")
