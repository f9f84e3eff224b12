"""A RetryPolicy on the real SageMaker SDK's steps. Each version needs an environment of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from sagekeel import ExceptionType, RetryPolicy

NO_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
}
POLICIES = [
    RetryPolicy.surviving("4h"),
    RetryPolicy([ExceptionType.THROTTLING], max_attempts=0),
]


@pytest.mark.parametrize("sdk", ["sagemaker>=2,<3", "sagemaker>=3,<4"], ids=["2", "3"])
def test_the_sdk_writes_the_policies_into_its_definition(root, sdk):
    script = Path(__file__).with_name("sdk_pipeline.py")
    done = subprocess.run(
        ["uv", "run", "--quiet", "--isolated", "--no-project", "--with", sdk, "python", script],
        input=json.dumps([policy.to_json() for policy in POLICIES]),
        env=os.environ | NO_AWS | {"PYTHONPATH": str(root / "runtime")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    [step] = json.loads(done.stdout.splitlines()[-1])["Steps"]
    assert step["RetryPolicies"] == [policy.to_json() for policy in POLICIES]
