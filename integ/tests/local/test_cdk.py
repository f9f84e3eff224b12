"""A real CDK app, deployed by the real CDK CLI under `sagekeel local`, and in process."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from botocore.config import Config


@pytest.fixture(scope="module")
def versions(tmp_path_factory, definition):
    folder = tmp_path_factory.mktemp("app")
    subprocess.run(
        [sys.executable, Path(__file__).with_name("lifecycle_app.py"), definition()],
        cwd=folder,
        check=True,
    )
    return folder


@pytest.fixture
def environment(sagekeel, decoy, tmp_path):
    """What `sagekeel local --kubernetes` gives a command, where everything names the decoy."""
    docker = tmp_path / "docker"
    docker.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/docker-calls\n')
    docker.chmod(0o755)
    users = (
        os.environ
        | decoy.environment
        | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    )
    (tmp_path / "cdk.json").write_text(json.dumps({"profile": "production", "proxy": decoy.url}))
    script = (
        "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
    )
    command = [*sagekeel, "local", "--kubernetes", "--", sys.executable, "-c", script]
    with subprocess.Popen(
        command, env=users, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as local:
        yield json.loads(local.stdout.readline())


def metadata(sagemaker):
    described = sagemaker.describe_pipeline(PipelineName="nightly")
    return json.loads(described["PipelineDefinition"])["Metadata"]


def test_the_cdk_cli_creates_updates_and_destroys_and_nothing_leaves_the_machine(
    versions, environment, decoy, tmp_path
):
    def run(*command, status=0):
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, input=""
        )
        assert done.returncode == status, done.stderr
        return done

    def cdk(verb, version, *more, status=0):
        # With CI set, the CDK CLI would log to standard output.
        return run(
            "cdk", verb, "**", "--no-ci", "--app", versions / version, *more, status=status
        ).stderr

    def config_maps():
        listing = run("kubectl", "get", "configmaps", "--namespace=ml", "--output=json")
        items = json.loads(listing.stdout)["items"]
        return {item["metadata"]["name"]: item["data"]["version"] for item in items}

    session = boto3.Session("local", "local", region_name=environment["AWS_REGION"])
    sagemaker = session.client(
        "sagemaker", endpoint_url=environment["AWS_ENDPOINT_URL"], config=Config(proxies={})
    )

    cdk("deploy", "v1")
    assert metadata(sagemaker)["version"] == "1"
    assert config_maps() == {"settings": "1", "release-1": "1"}

    cdk("deploy", "v2")
    assert metadata(sagemaker)["version"] == "2"
    assert config_maps() == {"settings": "2", "release-2": "2"}

    assert cdk("deploy", "v2").count("(no changes)") == 3

    assert 'strict decoding error: unknown field "dta"' in cdk("deploy", "v3", status=1)
    assert config_maps() == {"settings": "2", "release-2": "2"}

    cdk("destroy", "v2", "--force")
    assert (sagemaker.list_pipelines()["PipelineSummaries"], config_maps()) == ([], {})

    assert not (tmp_path / "docker-calls").exists()
    assert decoy.heard() == []


def test_deploy_in_process_handles_stages_nested_stacks_references_and_assets(versions, local_aws):
    outputs = local_aws.deploy(
        SimpleNamespace(synth=lambda: SimpleNamespace(directory=str(versions / "v1")))
    )

    assert outputs["Training"] == {"Name": "nightly"}
    s3 = local_aws.client("s3")
    bucket, key = metadata(local_aws.client("sagemaker"))["code"].removeprefix("s3://").split("/")
    with zipfile.ZipFile(io.BytesIO(s3.get_object(Bucket=bucket, Key=key)["Body"].read())) as code:
        assert code.read("train.py") == b"print('training')\n"
    (shared,) = {manifest["data"]["bucket"] for manifest in local_aws.manifests}
    found = local_aws.client("s3", "cn-north-1").head_bucket(Bucket=shared)
    assert found["BucketRegion"] == "cn-north-1"

    local_aws.deploy(versions / "v2")
    assert metadata(local_aws.client("sagemaker"))["version"] == "2"
