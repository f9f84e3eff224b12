"""Valid inputs of any size, for the benchmarks to read."""

import json
from pathlib import Path
from typing import Any

import yaml

from sagekeel import ExceptionType, RetryPolicy

ROLE = "arn:aws:iam::123456789012:role/jobs"
IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/model:1"
POLICY = RetryPolicy(list(ExceptionType), interval_seconds=30, max_attempts=10)


def definition(steps: int) -> dict[str, Any]:
    """Processing and Training steps in turn, each reading what the one before it wrote."""
    made: list[dict[str, Any]] = []
    data: object = {"Get": "Parameters.Input"}
    for index in range(steps):
        name = f"Step{index}"
        if index % 2:
            kind = "Training"
            arguments = _training(data)
            output = "ModelArtifacts.S3ModelArtifacts"
        else:
            kind = "Processing"
            arguments = _processing(data)
            output = "ProcessingOutputConfig.Outputs['data'].S3Output.S3Uri"
        made.append(
            {
                "Name": name,
                "Type": kind,
                "Arguments": arguments,
                "RetryPolicies": [POLICY.to_json()],
            }
        )
        data = {"Get": f"Steps.{name}.{output}"}
    parameter = {"Name": "Input", "Type": "String", "DefaultValue": "s3://data/input"}
    return {"Version": "2020-12-01", "Parameters": [parameter], "Steps": made}


def manifest(name: str, cap: int = 10) -> dict[str, Any]:
    return {
        "apiVersion": "inference.sagemaker.aws.amazon.com/v1",
        "kind": "InferenceEndpointConfig",
        "metadata": {"name": name},
        "spec": {
            "modelName": name,
            "instanceType": "ml.g5.8xlarge",
            "modelSourceConfig": {
                "modelSourceType": "s3",
                "modelLocation": f"models/{name}",
                "s3Storage": {"bucketName": "models", "region": "us-east-1"},
            },
            "metrics": {"enabled": True},
            "worker": {
                "image": IMAGE,
                "modelInvocationPort": {"containerPort": 8080, "name": "http"},
                "modelVolumeMount": {"mountPath": "/opt/ml/model", "name": "weights"},
                "resources": {"limits": {"nvidia.com/gpu": "1"}},
                "requestLimits": {"maxConcurrentRequests": cap, "maxQueueSize": cap // 2},
            },
        },
    }


def write_definition(folder: Path, steps: int) -> Path:
    return _write(folder / f"definition-{steps}.json", json.dumps(definition(steps), indent=2))


def write_template(folder: Path, steps: int) -> Path:
    """As CDK writes one: the definition is joined from text and a reference in each step."""
    first, *others = json.dumps(definition(steps)).split(ROLE)
    parts = [first, *(part for text in others for part in ({"Fn::GetAtt": ["Role", "Arn"]}, text))]
    properties = {
        "PipelineName": "nightly",
        "RoleArn": ROLE,
        "PipelineDefinition": {"PipelineDefinitionBody": {"Fn::Join": ["", parts]}},
    }
    resources = {"Nightly": {"Type": "AWS::SageMaker::Pipeline", "Properties": properties}}
    return _write(folder / f"template-{steps}.json", json.dumps({"Resources": resources}, indent=1))


def write_manifests(folder: Path, count: int, cap: int = 10) -> Path:
    manifests = (manifest(f"chat{index}", cap) for index in range(count))
    return _write(
        folder / f"manifests-{count}-{cap}.yaml", yaml.dump_all(manifests, Dumper=yaml.CSafeDumper)
    )


def _write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def _machine() -> dict[str, Any]:
    return {"InstanceType": "ml.m5.xlarge", "InstanceCount": 1, "VolumeSizeInGB": 30}


def _processing(data: object) -> dict[str, Any]:
    source = {
        "S3Uri": data,
        "LocalPath": "/opt/ml/processing/in",
        "S3DataType": "S3Prefix",
        "S3InputMode": "File",
    }
    target = {
        "S3Uri": "s3://data/out",
        "LocalPath": "/opt/ml/processing/out",
        "S3UploadMode": "EndOfJob",
    }
    return {
        "RoleArn": ROLE,
        "AppSpecification": {"ImageUri": IMAGE},
        "ProcessingResources": {"ClusterConfig": _machine()},
        "ProcessingInputs": [{"InputName": "input", "S3Input": source}],
        "ProcessingOutputConfig": {"Outputs": [{"OutputName": "data", "S3Output": target}]},
    }


def _training(data: object) -> dict[str, Any]:
    source = {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": data}}
    return {
        "RoleArn": ROLE,
        "AlgorithmSpecification": {"TrainingImage": IMAGE, "TrainingInputMode": "File"},
        "ResourceConfig": _machine(),
        "InputDataConfig": [{"ChannelName": "train", "DataSource": source}],
        "OutputDataConfig": {"S3OutputPath": "s3://data/models"},
        "StoppingCondition": {"MaxRuntimeInSeconds": 3600},
        "HyperParameters": {"max_depth": "5", "eta": "0.2"},
    }
