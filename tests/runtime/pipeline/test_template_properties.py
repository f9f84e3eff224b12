"""The properties of an AWS::SageMaker::Pipeline resource, around its definition."""

import pytest

from sagekeel.lint.pipeline.template import resource_problems
from sagekeel.nested import merged

TAG = {"Key": "team", "Value": "a"}
PROPERTIES = {
    "PipelineName": "nightly",
    "RoleArn": "${Token[Role.Arn]}",
    "PipelineDefinition": {"PipelineDefinitionBody": "{}"},
    "ParallelismConfiguration": {"MaxParallelExecutionSteps": "2"},
    "Tags": [{"Key": "year", "Value": 2027}],
}


LOCATION = {"Bucket": "b", "Key": "k"}


def in_s3(**changes):
    definition = {
        "PipelineDefinitionBody": None,
        "PipelineDefinitionS3Location": LOCATION | changes,
    }
    return {"PipelineDefinition": definition}


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({}, []),
        ({"RoleArn": None}, ["SK202"]),
        ({"PipelineName": "my pipeline"}, ["SK223"]),
        ({"PipelineDisplayName": "My pipeline"}, ["SK223"]),
        ({"Description": "a"}, ["SK280"]),
        ({"ParallelismConfiguration": {"MaxParallelExecutionSteps": 0}}, ["SK223"]),
        ({"Tags": {"team": "a"}}, ["SK222"]),
        ({"Tags": [TAG, TAG]}, ["SK262"]),
        ({"PipelineDefinition": {"PipelineDefinitionS3Location": LOCATION}}, ["SK260"]),
        (in_s3(ETag="e"), []),
        (in_s3(Key=None), ["SK202"]),
        (in_s3(VersionId="v"), ["SK280"]),
    ],
)
def test_a_templates_own_properties_are_checked(changes, codes):
    problems = resource_problems(merged(PROPERTIES, changes))
    assert [problem.code.id for problem in problems] == codes
