import json
import socket
import sys
import threading
from contextlib import suppress

import pytest

from sagekeel_harness.aws.account import LocalAccount

IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/trainer:1"
SERVICES = ("S3", "STS", "SAGEMAKER", "CLOUDFORMATION", "ECR", "SSM", "IAM", "SQS")
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
ADDRESS_VARIABLES = (
    "AWS_ENDPOINT_URL",
    *(f"AWS_ENDPOINT_URL_{service}" for service in SERVICES),
    *PROXY_VARIABLES,
    *map(str.lower, PROXY_VARIABLES),
    "CDK_PROXY",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT",
    "TEST_SERVER_MODE_ENDPOINT",
)


class Decoy:
    """A loopback port that stands for all that the user's environment names. It notes callers."""

    def __init__(self, folder):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._received = []
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.marker = folder / "credential-process-ran"
        config = folder / "config"
        credentials = folder / "credentials"
        settings = (
            "region = us-east-1\n"
            f"endpoint_url = {self.url}\n"
            f"credential_process = touch {self.marker}\n"
        )
        config.write_text(f"[default]\n{settings}[profile production]\n{settings}")
        credentials.write_text(
            "[production]\naws_access_key_id = AKIAIOSFODNN7EXAMPLE\naws_secret_access_key = x\n"
        )
        self.environment = {
            "AWS_ACCESS_KEY_ID": "AKIAIOSFODNN7EXAMPLE",
            "AWS_SECRET_ACCESS_KEY": "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
            "AWS_SESSION_TOKEN": "real-looking",
            "AWS_PROFILE": "production",
            "AWS_REGION": "us-east-1",
            "AWS_CONFIG_FILE": str(config),
            "AWS_SHARED_CREDENTIALS_FILE": str(credentials),
            "TEST_SERVER_MODE": "true",
            "NO_PROXY": "",
            "no_proxy": "",
            **dict.fromkeys(ADDRESS_VARIABLES, self.url),
        }

    def heard(self):
        """The start of each connection so far. One of our own flushes those still queued."""
        with socket.create_connection(self._listener.getsockname()) as flush:
            flush.sendall(b"flush")
            flush.recv(1)
        heard = [text for text in self._received if text != b"flush"]
        if self.marker.exists():
            heard.append(b"process")
        return heard

    def close(self):
        with socket.create_connection(self._listener.getsockname()) as last:
            last.sendall(b"close")
        self._thread.join()
        self._listener.close()

    def _accept(self):
        while self._received[-1:] != [b"close"]:
            with self._listener.accept()[0] as connection:
                connection.settimeout(30)
                self._received.append(b"")
                with suppress(OSError):
                    self._received[-1] = connection.recv(200)


@pytest.fixture
def decoy(tmp_path_factory):
    decoy = Decoy(tmp_path_factory.mktemp("decoy"))
    yield decoy
    decoy.close()


@pytest.fixture
def account():
    with LocalAccount("us-east-1") as account:
        yield account


@pytest.fixture(scope="session")
def sagekeel():
    return [sys.executable, "-m", "sagekeel_cli"]


@pytest.fixture
def cdk_out(tmp_path):
    """Writes a cdk.out whose stacks, which deploy in the order given, have these templates."""

    def write(environment="aws://unknown-account/unknown-region", tags=None, **templates):
        artifacts = {}
        for name, template in templates.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(template))
            artifacts[name] = {
                "type": "aws:cloudformation:stack",
                "environment": environment,
                "dependencies": list(artifacts),
                "properties": {"templateFile": f"{name}.json", "tags": tags or {}},
            }
        (tmp_path / "manifest.json").write_text(json.dumps({"artifacts": artifacts}))
        return tmp_path

    return write


@pytest.fixture(scope="session")
def definition():
    def with_step(name="Train"):
        arguments = {
            "AlgorithmSpecification": {
                "TrainingImage": "123456789012.dkr.ecr.us-east-1.amazonaws.com/trainer:1",
                "TrainingInputMode": "File",
            },
            "OutputDataConfig": {"S3OutputPath": "s3://bucket/models"},
            "ResourceConfig": {
                "InstanceType": "ml.m5.xlarge",
                "InstanceCount": 1,
                "VolumeSizeInGB": 30,
            },
            "RoleArn": "arn:aws:iam::123456789012:role/job",
            "StoppingCondition": {"MaxRuntimeInSeconds": 3600},
        }
        return json.dumps(
            {
                "Version": "2020-12-01",
                "Steps": [{"Name": name, "Type": "Training", "Arguments": arguments}],
            }
        )

    return with_step
