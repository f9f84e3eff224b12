"""Prints the definition of an SDK pipeline whose step has sagekeel's policies, read from stdin."""

import json
import socket
import sys
from importlib.metadata import version

from sagekeel import RetryPolicy

ROLE = "arn:aws:iam::123456789012:role/jobs"
IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/processor:1"


def refuse(*_):
    raise OSError("The SDK's telemetry and look-ups must stay on this machine.")


socket.getaddrinfo = refuse
socket.socket.connect = refuse

if version("sagemaker").startswith("2."):
    from sagemaker.processing import Processor
    from sagemaker.workflow.pipeline import Pipeline
    from sagemaker.workflow.pipeline_context import PipelineSession
    from sagemaker.workflow.steps import ProcessingStep
else:
    from sagemaker.core.processing import Processor
    from sagemaker.core.workflow.pipeline_context import PipelineSession
    from sagemaker.mlops.workflow.pipeline import Pipeline
    from sagemaker.mlops.workflow.steps import ProcessingStep

first, *others = map(RetryPolicy.from_json, json.load(sys.stdin))
session = PipelineSession(default_bucket="bucket")
session.default_bucket = lambda: "bucket"
session.sagemaker_config = {"SageMaker": {"PythonSDK": {"Modules": {"TelemetryOptOut": True}}}}
session.sagemaker_config["SchemaVersion"] = "1.0"
processor = Processor(
    role=ROLE,
    image_uri=IMAGE,
    instance_count=1,
    instance_type="ml.m5.xlarge",
    sagemaker_session=session,
)
step = ProcessingStep("Prepare", step_args=processor.run(), retry_policies=[first])
for policy in others:
    step.add_retry_policy(policy)
print(Pipeline("nightly", steps=[step], sagemaker_session=session).definition())
