"""The scikit-learn pipeline, written with the SageMaker SDK 2, in whose environment this runs.

    sdk_pipeline.py define        prints its definition
    sdk_pipeline.py run IMAGE     runs it in the SDK's local mode, and prints the seconds taken

Its code and data are in s3://inputs/ of local AWS, and its outputs go to s3://outputs/.
"""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import boto3
lazy from sagemaker.estimator import Estimator
lazy from sagemaker.model import Model
lazy from sagemaker.processing import ProcessingInput, ProcessingOutput, ScriptProcessor
lazy from sagemaker.transformer import Transformer
lazy from sagemaker.workflow.model_step import ModelStep
lazy from sagemaker.workflow.pipeline import Pipeline
lazy from sagemaker.workflow.pipeline_context import LocalPipelineSession, PipelineSession
lazy from sagemaker.workflow.steps import ProcessingStep, TrainingStep, TransformStep

ROLE = "arn:aws:iam::123456789012:role/jobs"
IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/scikit-learn:1"
ROOT = "/opt/ml/processing"
NO_TELEMETRY = {
    "SchemaVersion": "1.0",
    "SageMaker": {"PythonSDK": {"Modules": {"TelemetryOptOut": True}}},
}


def pipeline(session, image, instance_type):
    machine = {"instance_type": instance_type, "instance_count": 1, "sagemaker_session": session}

    def processing_step(name, inputs, outputs):
        processor = ScriptProcessor(ROLE, image, ["python3"], **machine)
        arguments = processor.run(
            f"s3://inputs/code/{name.lower()}.py",
            [ProcessingInput(uri, f"{ROOT}/{key}") for key, uri in inputs.items()],
            [ProcessingOutput(f"{ROOT}/{key}", f"s3://outputs/{key}", key) for key in outputs],
        )
        return ProcessingStep(name, arguments)

    prepare = processing_step("Prepare", {"raw": "s3://inputs/raw"}, ["train", "test", "features"])

    def prepared(name):
        return prepare.properties.ProcessingOutputConfig.Outputs[name].S3Output.S3Uri

    # The code is a channel, since the SDK's containers cannot reach S3 on this machine's loopback.
    hyperparameters = {
        "strength": 0.5,
        "sagemaker_program": '"train.py"',
        "sagemaker_submit_directory": '"/opt/ml/input/data/code"',
    }
    estimator = Estimator(
        image, ROLE, hyperparameters=hyperparameters, output_path="s3://outputs/model", **machine
    )
    channels = {"train": prepared("train"), "code": "s3://inputs/code/training"}
    train = TrainingStep("Train", estimator.fit(channels))
    artifacts = train.properties.ModelArtifacts.S3ModelArtifacts

    evaluate = processing_step(
        "Evaluate", {"model": artifacts, "test": prepared("test")}, ["report"]
    )
    model = Model(image, artifacts, ROLE, sagemaker_session=session)
    create = ModelStep("Model", model.create(instance_type))
    transformer = Transformer(
        create.properties.ModelName, output_path="s3://outputs/labels", accept="text/csv", **machine
    )
    transform = TransformStep(
        "Transform",
        transformer.transform(prepared("features"), content_type="text/csv", split_type="Line"),
    )
    steps = [prepare, train, evaluate, create, transform]
    return Pipeline("scikit-learn", steps=steps, sagemaker_session=session)


def define():
    session = PipelineSession(default_bucket="outputs", sagemaker_config=NO_TELEMETRY)
    return pipeline(session, IMAGE, "ml.m5.large").definition()


def run(image):
    session = LocalPipelineSession(boto3.Session(), default_bucket="outputs")
    session.sagemaker_config = NO_TELEMETRY
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        session.config = {"local": {"container_root": folder, "serving_port": port}}
        local = pipeline(session, image, "local")
        local.create(ROLE)
        try:
            start = time.perf_counter()
            execution = local.start()
            seconds = time.perf_counter() - start
        finally:
            remove_what_the_sdk_left(folder)
    if execution.status != "Succeeded":
        sys.exit(execution.failure_reason)
    return seconds


def remove_what_the_sdk_left(folder):
    """Its containers and network. Each job is a Compose project, in a folder of its own."""
    layout = '{{.Label "com.docker.compose.project.working_dir"}}'
    projects = subprocess.check_output(["docker", "ps", "--all", "--format", layout], text=True)
    for project in map(
        Path, projects.splitlines()
    ):  # The newest first; the oldest has the network.
        if project.is_relative_to(folder):
            down = ["docker-compose", "--project-name", project.name, "down"]
            subprocess.run(down, capture_output=True)


def allow_only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost"):
        raise RuntimeError(f"The SDK tried to reach {arguments[0]}.")


# The SDK sends telemetry as it is imported, which is why its imports are lazy.
sys.addaudithook(allow_only_loopback)
with redirect_stdout(sys.stderr):
    answer = {"define": define, "run": run}[sys.argv[1]](*sys.argv[2:])
print(answer)
