"""What a completed job leaves behind: the keys that it adds to its description, and its property files."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import required_at
from sagekeel.pipeline.scope import property_file_uris, split_s3_uri
from sagekeel.pipeline.shapes import response_shape
from sagekeel.problems import did_you_mean, shown
from sagekeel.resources import AUTO_ML_JOB, TRAINING_JOB, TUNING_JOB, Resource

_MOST_TRIALS = 10


def products(resource: Resource, job: Mapping[str, Any]) -> dict[str, Any]:
    name = job[resource.name_key]
    with suppress(LookupError):  # A fragment of a definition says nothing of where things go.
        if resource is TRAINING_JOB:
            return {
                "ModelArtifacts": {
                    "S3ModelArtifacts": f"{_output_path(job)}/{name}/output/model.tar.gz"
                }
            }
        if resource is TUNING_JOB:
            trials = trials_of(job)
            return {
                "BestTrainingJob": trials[0],
                "TrainingJobStatusCounters": {"Completed": len(trials)},
            }
        if resource is AUTO_ML_JOB:
            return {"BestCandidate": _candidate(f"{_output_path(job)}/{name}", name)}
    return {}


def trials_of(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The summaries of a tuning job's training jobs, best first. The jobs themselves are not made."""
    count = 1
    with suppress(LookupError):
        count = required_at(
            job, ("HyperParameterTuningJobConfig", "ResourceLimits", "MaxNumberOfTrainingJobs")
        )
    names = (
        f"{job[TUNING_JOB.name_key]}-{index + 1:03}" for index in range(min(count, _MOST_TRIALS))
    )
    prefix = job[TUNING_JOB.arn_key].partition(TUNING_JOB.arn_type)[0] + TRAINING_JOB.arn_type
    return [
        {
            "TrainingJobName": name,
            "TrainingJobArn": f"{prefix}/{name}",
            "TrainingJobStatus": "Completed",
            "CreationTime": job["CreationTime"],
            "TunedHyperParameters": {},
        }
        for name in names
    ]


def deliver(
    outputs: Mapping[str, Any],
    resource: Resource,
    job: Mapping[str, Any],
    step: Mapping[str, Any],
    s3: Any,
) -> dict[str, Any]:
    """Write the outputs that name a property file or an S3 URI, and return those that belong in the description."""
    files, keys = property_file_uris(step, job), response_shape(resource.describe).members
    described = {}
    for name, value in outputs.items():
        if name in files or name.startswith("s3://"):
            bucket, key = split_s3_uri(files.get(name, name))
            with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
                region = s3.meta.region_name
                where = (
                    {}
                    if region == "us-east-1"
                    else {"CreateBucketConfiguration": {"LocationConstraint": region}}
                )
                s3.create_bucket(Bucket=bucket, **where)
            s3.put_object(Bucket=bucket, Key=key, Body=json.dumps(value).encode())
        elif name in keys:
            described[name] = value
        else:
            raise SagekeelError(
                f"{step.get('Name', job[resource.name_key])}: the output {shown(name)} is not one of its property "
                f"files, an S3 URI, or a key of {resource.describe}.{did_you_mean(name, [*files, *keys])}"
            )
    return described


def _output_path(job: Mapping[str, Any]) -> str:
    return str(job["OutputDataConfig"]["S3OutputPath"]).rstrip("/")


def _candidate(folder: str, job_name: str) -> dict[str, Any]:
    model = {"Image": "stand-in", "ModelDataUrl": f"{folder}/model.tar.gz", "Environment": {}}
    reports = {
        "Explainability": f"{folder}/explainability",
        "ModelInsights": f"{folder}/model-insights",
    }
    return {
        "CandidateName": f"{job_name}-001",
        "CandidateStatus": "Completed",
        "InferenceContainers": [model],
        "CandidateProperties": {"CandidateArtifactLocations": reports},
    }
