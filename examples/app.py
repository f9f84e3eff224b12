"""A nightly pipeline that outlasts a capacity outage, and an endpoint with request limits.

`make demo` runs it on data/rows.csv, which is made up: label = 50 + 8a - 5b + 3c + noise.
"""

from pathlib import Path

from aws_cdk import App, Stack
from aws_cdk import aws_eks as eks
from aws_cdk import aws_s3 as s3
from aws_cdk.lambda_layer_kubectl_v34 import KubectlV34Layer

from sagekeel import ExceptionType, RequestLimits, RetryPolicy
from sagekeel_cdk import (
    Condition,
    ConditionStep,
    FailStep,
    InferenceEndpoint,
    ModelSource,
    ParameterFloat,
    Pipeline,
    ProcessingStep,
    RegisterModelStep,
    S3Prefix,
    TrainingStep,
)

JOBS = Path(__file__).parent / "jobs"
POLICIES = [
    RetryPolicy(
        [ExceptionType.SERVICE_FAULT, ExceptionType.THROTTLING],
        interval_seconds=10,
        expire_after_min=5,
    ),
    RetryPolicy([ExceptionType.RESOURCE_LIMIT], interval_seconds=60, expire_after_min=120),
    RetryPolicy(
        [ExceptionType.JOB_INTERNAL_ERROR, ExceptionType.CAPACITY_ERROR],
        interval_seconds=30,
        max_attempts=10,
    ),
]

app = App()
stack = Stack(app, "Example")
data = s3.Bucket.from_bucket_name(stack, "Data", "example-data")
registry = f"{stack.account}.dkr.ecr.{stack.region}.{stack.url_suffix}"
image = f"{registry}/jobs:1"

prepare = ProcessingStep(
    "Prepare",
    image=image,
    instance_type="ml.m5.xlarge",
    code=JOBS / "prepare.py",
    inputs={"raw": S3Prefix(data, "raw")},
    outputs=["train", "test"],
)
train = TrainingStep(
    "Train",
    image=image,
    instance_type="ml.g5.xlarge",
    code=JOBS / "train.py",
    inputs={"train": prepare.output("train")},
    hyperparameters={"epochs": 8},
    checkpoints=True,
    metrics={"train:rmse": r"rmse=([0-9.]+)"},
)
evaluate = ProcessingStep(
    "Evaluate",
    image=image,
    instance_type="ml.m5.xlarge",
    code=JOBS / "evaluate.py",
    inputs={"model": train.model_artifacts, "test": prepare.output("test")},
    outputs=["report"],
    property_files={"Report": "report/report.json"},
)
register = RegisterModelStep(
    "Register", group="nightly", image=image, model_data=train.model_artifacts
)
error = evaluate.json_get("Report", "metrics.rmse")
good_enough = ConditionStep(
    "GoodEnough",
    conditions=[Condition.less_than(error, ParameterFloat("MaxError", 5.0))],
    if_steps=[register],
    else_steps=[FailStep("Reject", "The model's error is too large.")],
)
Pipeline(
    stack,
    "Nightly",
    pipeline_name="nightly",
    steps=[prepare, train, evaluate, good_enough],
    retry_policies=POLICIES,
)

cluster = eks.Cluster.from_cluster_attributes(
    stack,
    "Cluster",
    cluster_name="hyperpod",
    kubectl_role_arn=f"arn:{stack.partition}:iam::{stack.account}:role/kubectl",
    kubectl_layer=KubectlV34Layer(stack, "Kubectl"),
)
InferenceEndpoint(
    stack,
    "Chat",
    name="chat",
    cluster=cluster,
    image=f"{registry}/chat-server:1",
    instance_type="ml.g5.8xlarge",
    model=ModelSource.from_s3(data, "models/chat"),
    request_limits=RequestLimits(
        max_concurrent_requests=10, max_queue_size=5, overflow_status_code=503
    ),
)

app.synth()
