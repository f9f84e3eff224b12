"""Lists the deployed pipelines with plain boto3, which `sagekeel local` points at local AWS."""

import json

import boto3

sagemaker = boto3.client("sagemaker")
for summary in sagemaker.list_pipelines()["PipelineSummaries"]:
    pipeline = sagemaker.describe_pipeline(PipelineName=summary["PipelineName"])
    steps = json.loads(pipeline["PipelineDefinition"])["Steps"]
    names = ", ".join(step["Name"] for step in steps)
    print(f"{pipeline['PipelineArn']} is {pipeline['PipelineStatus']}: {names}")
