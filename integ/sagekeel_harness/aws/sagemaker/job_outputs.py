"""What a completed job leaves behind: keys in its description, and files that a test gave."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at
from sagekeel.pipeline.scope import property_file_uris, split_s3_uri
from sagekeel.pipeline.shapes import response_shape
from sagekeel.problems import did_you_mean, shown
from sagekeel.resources import AUTO_ML_JOB, TRAINING_JOB, TUNING_JOB, Resource
from sagekeel.sources import stand_ins
from sagekeel_harness.aws.storage import ensure_bucket

_MOST_TRIALS = 10


def result_keys(resource: Resource, job: Mapping[str, Any]) -> dict[str, Any]:
    """What SageMaker adds to the description of a job that has completed."""
    name = job[resource.name_key]
    if resource is TUNING_JOB:
        trials = trials_of(job)
        return {
            "BestTrainingJob": trials[0],
            "TrainingJobStatusCounters": {"Completed": len(trials)},
        }
    with suppress(LookupError):  # A fragment of a definition says nothing of where things go.
        folder = f"{job['OutputDataConfig']['S3OutputPath'].rstrip('/')}/{name}"
        if resource is TRAINING_JOB:
            return {"ModelArtifacts": {"S3ModelArtifacts": f"{folder}/output/model.tar.gz"}}
        if resource is AUTO_ML_JOB:
            return {"BestCandidate": _best_candidate(folder, name)}
    return {}


def trials_of(job: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The summaries of a tuning job's training jobs, best first. The jobs are not made."""
    limits = value_at(job, "HyperParameterTuningJobConfig", "ResourceLimits")
    count = min(value_at(limits, "MaxNumberOfTrainingJobs", default=1), _MOST_TRIALS)
    names = [f"{job[TUNING_JOB.name_key]}-{number:03}" for number in range(1, count + 1)]
    arn_start = job[TUNING_JOB.arn_key].partition(TUNING_JOB.arn_type)[0]
    return [
        {
            "TrainingJobName": name,
            "TrainingJobArn": f"{arn_start}{TRAINING_JOB.arn_type}/{name}",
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
    region: str,
) -> dict[str, Any]:
    """Write the outputs that name a property file or an S3 URI, and return the others.

    Those must be keys of the job's description.
    """
    files = property_file_uris(step, job)
    describe_keys = response_shape(resource.describe).members
    described = {}
    for name, value in outputs.items():
        if name in files or name.startswith("s3://"):
            bucket, key = split_s3_uri(files.get(name, name))
            ensure_bucket(bucket, region).put_object(bucket, key, json.dumps(value).encode())
        elif name in describe_keys:
            described[name] = value
        else:
            raise SagekeelError(
                f"{step.get('Name', job[resource.name_key])}: the output {shown(name)} is not one "
                f"of its property files, an S3 URI, or a key of {resource.describe}."
                f"{did_you_mean(name, [*files, *describe_keys])}"
            )
    return described


def _best_candidate(folder: str, job_name: str) -> dict[str, Any]:
    image = f"{stand_ins.ACCOUNT}.dkr.ecr.{stand_ins.REGION}.amazonaws.com/{stand_ins.WORD}:latest"
    model = {"Image": image, "ModelDataUrl": f"{folder}/model.tar.gz", "Environment": {}}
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
