"""Whatever the user's environment names is a decoy on loopback here, and it must hear nothing."""

import io
import json
import os
import socket
import subprocess
import sys
import urllib.request
import zipfile
from contextlib import suppress
from urllib.parse import urlsplit

import boto3
import botocore.session
import httpx
import pytest
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError
from botocore.httpsession import URLLib3Session

from sagekeel import RequestLimits
from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.account import LocalAccount
from sagekeel_harness.aws.gateway import path_style
from sagekeel_harness.pods import Call, Reply, wait_until
from sagekeel_harness.pods.sockets import reserved_port


@pytest.fixture
def users_machine(decoy, monkeypatch):
    for name, value in decoy.environment.items():
        monkeypatch.setenv(name, value)
    return decoy


def test_the_decoy_hears_a_client_that_is_not_isolated(users_machine):
    sts = boto3.Session().client("sts", config=Config(retries={"max_attempts": 0}))
    with pytest.raises(BotoCoreError):
        sts.get_caller_identity()
    assert len(users_machine.heard()) == 1


def test_the_fixture_sends_nothing_to_what_the_environment_names(
    users_machine, request, definition
):
    made_at_import = boto3.Session().client("sagemaker")
    aws = request.getfixturevalue("local_aws")

    role = "arn:aws:iam::123456789012:role/pipeline"
    made_at_import.create_pipeline(
        PipelineName="nightly", PipelineDefinition=definition(), RoleArn=role
    )
    aws.run("nightly")
    boto3.resource("s3").create_bucket(Bucket="data")

    assert len(boto3.client("sagemaker").list_training_jobs()["TrainingJobSummaries"]) == 1
    assert users_machine.heard() == []


def test_a_child_process_inherits_local_aws(users_machine):
    with LocalAccount() as account:
        script = "import boto3; boto3.client('s3').create_bucket(Bucket='from-child')"
        subprocess.run([sys.executable, "-c", script], check=True)
        (bucket,) = account.client("s3").list_buckets()["Buckets"]
        assert bucket["Name"] == "from-child"
    assert users_machine.heard() == []


def test_an_older_clients_credentials_are_never_refreshed(users_machine):
    refreshes = []
    session = botocore.session.get_session()
    session._credentials = DeferredRefreshableCredentials(
        lambda: refreshes.append(1), "container-role"
    )
    sts = session.create_client("sts")
    with LocalAccount() as account:
        assert sts.get_caller_identity()["Account"] == account.account_id
    assert (refreshes, users_machine.heard()) == ([], [])


def test_a_client_with_its_own_endpoint_and_a_china_region_stays_local(decoy, account):
    sts = boto3.client("sts", region_name="cn-north-1", endpoint_url=decoy.url)
    assert sts.get_caller_identity()["Arn"].startswith("arn:aws-cn:")
    assert decoy.heard() == []


def test_no_registry_password_is_given_out_even_at_an_address_that_moto_takes_for_aws(
    decoy, account
):
    ecr = boto3.client("ecr", endpoint_url=f"{decoy.url}/ecr.amazonaws.com/")
    with pytest.raises(ClientError, match="no registry to log in to"):
        ecr.get_authorization_token()
    assert decoy.heard() == []


@pytest.mark.parametrize(
    ("service", "call"),
    [
        ("braket", lambda client: client.search_devices(filters=[])),
        ("cloudformation", lambda c: c.list_stack_sets()),
    ],
)
def test_what_is_not_simulated_is_an_error_that_says_so(decoy, account, service, call):
    with pytest.raises(ClientError, match=f"NotSimulated.*{service}"):
        call(boto3.client(service, endpoint_url=decoy.url))
    assert decoy.heard() == []


def test_invoking_a_function_does_not_call_docker(decoy, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", decoy.url.replace("http", "tcp"))
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("index.py", "def handler(event, context): pass")
    with LocalAccount() as account:
        created = account.client("iam").create_role(RoleName="role", AssumeRolePolicyDocument="{}")
        functions = account.client("lambda")
        functions.create_function(
            FunctionName="f",
            Runtime="python3.12",
            Role=created["Role"]["Arn"],
            Handler="index.handler",
            Code={"ZipFile": code.getvalue()},
        )
        assert functions.invoke(FunctionName="f")["StatusCode"] == 200
    assert decoy.heard() == []


@pytest.mark.parametrize("command", ["lint", "explain", "rehearse"])
def test_commands_send_nothing_to_what_the_environment_names(
    decoy, sagekeel, tmp_path, definition, command
):
    (tmp_path / "pipeline.json").write_text(definition())
    (tmp_path / "endpoint.yaml").write_text(ENDPOINT)
    done = subprocess.run(
        [*sagekeel, command, tmp_path], env=os.environ | decoy.environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert decoy.heard() == []


def test_pods_and_their_callers_send_nothing_to_what_the_environment_names(users_machine, request):
    service = request.getfixturevalue("start_service")(RequestLimits(1))
    assert service.pods[0].send().status == 200
    assert httpx.post(service.url, json={}).status_code == 200
    assert users_machine.heard() == []


def test_size_sends_nothing_to_what_the_environment_names(decoy, sagekeel, scripted_model):
    scripted_model.reply = Reply(latency=0.02)
    command = [
        *sagekeel,
        "size",
        scripted_model.url,
        "--latency=5",
        "--max-concurrency=1",
        "--time=20",
        "--format=json",
    ]
    done = subprocess.run(command, env=os.environ | decoy.environment, capture_output=True)
    assert json.loads(done.stdout)["check"]["served"] > 0, done.stderr
    assert decoy.heard() == []


def test_the_sidecar_sends_nothing_to_what_the_environment_names(decoy, sagekeel, scripted_model):
    with reserved_port() as port, reserved_port() as admin_port:
        ports = {"listen": port, "admin-listen": admin_port, "upstream": scripted_model.port}
        command = [
            *sagekeel,
            "sidecar",
            *(f"--{flag}=127.0.0.1:{number}" for flag, number in ports.items()),
        ]
        with subprocess.Popen(command, env=os.environ | decoy.environment) as sidecar:
            try:
                wait_until(lambda: is_served(port), "the sidecar to serve")
            finally:
                sidecar.terminate()
    assert decoy.heard() == []


def is_served(port):
    with suppress(ConnectionError):
        return Call(port, "POST", "/invocations", b"{}").status == 200


def test_leaving_puts_the_process_back_as_it_was(users_machine, monkeypatch):
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", session := boto3.Session())
    environment = dict(os.environ)
    send = URLLib3Session.send
    with pytest.raises(ZeroDivisionError), LocalAccount() as account:  # noqa: PT012
        port = urlsplit(account.serve()["AWS_ENDPOINT_URL"]).port
        boto3.client("s3").create_bucket(Bucket="data")
        raise ZeroDivisionError

    assert dict(os.environ) == environment
    assert boto3.DEFAULT_SESSION is session
    assert URLLib3Session.send is send
    socket.create_server(("127.0.0.1", port)).close()
    with account:
        assert account.client("s3").list_buckets()["Buckets"] == []


def test_it_refuses_to_be_used_closed_or_twice_at_once(account):
    with pytest.raises(SagekeelError, match="already running"), LocalAccount():
        pass
    with pytest.raises(SagekeelError, match="not running"):
        LocalAccount().client("s3")


def test_an_object_put_in_process_is_the_same_over_http(account):
    s3 = account.client("s3")
    where = {"Bucket": "data", "Key": "a b/模型+%41?.txt"}
    s3.create_bucket(Bucket="data")
    s3.upload_fileobj(io.BytesIO(b"weights"), **where, ExtraArgs={"Metadata": {"run_id": "7"}})
    with urllib.request.urlopen(s3.generate_presigned_url("get_object", where)) as response:
        assert (response.read(), response.headers["x-amz-meta-run_id"]) == (b"weights", "7")


@pytest.mark.parametrize(
    "url", ["//my.data.s3.example/key", "//my.data.s3-west.example/key", "//s3.example/my.data/key"]
)
def test_a_bucket_is_found_in_the_host_name_or_the_path(url):
    assert path_style(url) == "/my.data/key"


ENDPOINT = """
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata: {name: chat}
spec:
  modelName: chat
  instanceType: ml.g5.8xlarge
  modelSourceConfig:
    modelSourceType: s3
    modelLocation: chat
    s3Storage: {bucketName: models, region: us-east-1}
  worker:
    image: model
    modelInvocationPort: {containerPort: 8080}
    modelVolumeMount: {name: weights}
    resources: {}
    requestLimits: {maxConcurrentRequests: 2, maxQueueSize: 1}
"""
