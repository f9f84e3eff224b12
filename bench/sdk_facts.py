"""What both sides of the comparison with the SageMaker SDK are given."""

from pathlib import Path

REGION = "us-east-1"
ACCOUNT = "123456789012"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/jobs"
BUCKET = "outputs"
DATA = "s3://inputs/prices"
SIZE = "ml.m5.xlarge"
SUBNET = "subnet-0123456789abcdef0"
SECURITY_GROUP = "sg-0123456789abcdef0"
KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab"
FUNCTION = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:score"
QUEUE = f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/approvals"

XGBOOST = f"683313688378.dkr.ecr.{REGION}.amazonaws.com/sagemaker-xgboost:1.7-1"
MONITOR = f"156813124566.dkr.ecr.{REGION}.amazonaws.com/sagemaker-model-monitor-analyzer"
CLARIFY = f"205585389593.dkr.ecr.{REGION}.amazonaws.com/sagemaker-clarify-processing:1.0"

PREPARE, TRAIN, EVALUATE = (
    str(Path(__file__).parent.parent / "examples" / "jobs" / f"{name}.py")
    for name in ("prepare", "train", "evaluate")
)
