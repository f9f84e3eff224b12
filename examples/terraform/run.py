"""Runs the deployed pipeline to its end with plain boto3, and prints each step's last attempt."""

import sys
import time

import boto3

sagemaker = boto3.client("sagemaker")
arn = sagemaker.start_pipeline_execution(PipelineName="nightly")["PipelineExecutionArn"]

status = "Executing"
while status == "Executing":
    time.sleep(1)
    execution = sagemaker.describe_pipeline_execution(PipelineExecutionArn=arn)
    status = execution["PipelineExecutionStatus"]

steps = sagemaker.list_pipeline_execution_steps(PipelineExecutionArn=arn, SortOrder="Ascending")
for step in steps["PipelineExecutionSteps"]:
    print(f"{step['StepName']}: {step['StepStatus']} on attempt {step['AttemptCount']}")
sys.exit(0 if status == "Succeeded" else 1)
