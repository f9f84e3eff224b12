"""Rules on the steps that make no SageMaker request, and those that hold for any step."""

from .valid_steps import (
    CACHE,
    MODEL_NAME,
    TAG,
    step,
    training,
)


def new_cluster(**changes):
    return step("EMR", ClusterId=None, ClusterConfig={"Instances": {}} | changes)


BROKEN = [
    ("tag keys differ", "SK262", training(Tags=[TAG, TAG])),
    (
        "a cluster's id or its config, not both",
        "SK260",
        step("EMR", ClusterConfig={"Instances": {}}),
    ),
    ("a cluster's id or its config", "SK261", step("EMR", ClusterId=None)),
    ("an EMR step has work", "SK261", step("EMR", StepConfig=None)),
    ("the step names its cluster", "SK260", new_cluster(Name="n")),
    ("the step ends its cluster", "SK260", new_cluster(Instances={"TerminationProtected": False})),
    ("a new cluster has instances", "SK261", new_cluster(Instances=None, ReleaseLabel="emr-7.0.0")),
    (
        "groups or fleets",
        "SK260",
        new_cluster(Instances={"InstanceGroups": [{}], "InstanceFleets": [{}]}),
    ),
    ("an application's id or its config", "SK261", step("EMRServerless", ApplicationId=None)),
    ("an EMR Serverless step has work", "SK261", step("EMRServerless", JobConfig=None)),
    ("a function is named by its ARN", "SK263", step("Lambda", {"FunctionArn": "score"})),
    ("a function takes single values", "SK263", step("Lambda", rows=[1])),
    ("a cache expires", "SK201", step("Training", {"CacheConfig": {"Enabled": True}})),
    ("a model is never cached", "SK270", step("Model", {"CacheConfig": CACHE})),
    (
        "a new model misses the cache",
        "SK270",
        step("Model"),
        step("Transform", {"CacheConfig": CACHE}, ModelName=MODEL_NAME),
    ),
    (
        "an execution's id misses the cache",
        "SK270",
        step(
            "Training",
            {"CacheConfig": CACHE},
            Environment={"RUN": {"Get": "Execution.PipelineExecutionId"}},
        ),
    ),
]
VALID = [
    [new_cluster()],
    [step("Lambda", {"Arguments": None})],
    [
        step(
            "Training",
            {"CacheConfig": CACHE},
            OutputDataConfig={"S3OutputPath": {"Get": "Execution.PipelineExecutionId"}},
        )
    ],
]
