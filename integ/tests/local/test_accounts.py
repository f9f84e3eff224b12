"""Two stages in different accounts, whose stacks and pipelines have the same names."""

import json
import subprocess

import aws_cdk as cdk
import pytest

from sagekeel_cdk import Pipeline, TrainingStep

ACCOUNTS = {"Test": "111111111111", "Live": "222222222222"}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two cdk.out folders. Each stage's one step is named for its stage and the version."""
    folder = tmp_path_factory.mktemp("stages")
    for version in "12":
        app = cdk.App(outdir=str(folder / version))
        for name, account in ACCOUNTS.items():
            stage = cdk.Stage(app, name, env=cdk.Environment(account=account, region="us-east-1"))
            stack = cdk.Stack(stage, "Training", stack_name="training")
            image = f"{account}.dkr.ecr.us-east-1.amazonaws.com/trainer:1"
            step = TrainingStep(f"{name}{version}", image=image, instance_type="ml.m5.xlarge")
            Pipeline(stack, "Nightly", pipeline_name="nightly", steps=[step])
        app.synth()
    return folder


def step_names(aws):
    sagemaker = aws.client("sagemaker")
    names = []
    for summary in sagemaker.list_pipelines()["PipelineSummaries"]:
        pipeline = sagemaker.describe_pipeline(PipelineName=summary["PipelineName"])
        names += [step["Name"] for step in json.loads(pipeline["PipelineDefinition"])["Steps"]]
    return sorted(names)


def test_each_account_keeps_its_own_pipeline_through_an_update(versions, local_aws):
    local_aws.deploy(versions / "1")
    outputs = local_aws.deploy(versions / "2")

    assert outputs.keys() == {f"{account}/training" for account in ACCOUNTS.values()}
    assert step_names(local_aws) == ["Live2", "Test2"]
    for name, account in ACCOUNTS.items():
        execution = local_aws.run(f"{account}/nightly")
        assert execution.status == "Succeeded"
        assert list(execution.steps) == [f"{name}2"]


def test_the_cdk_cli_deploys_both_and_changes_only_the_one_it_is_told_to(
    versions, account, tmp_path
):
    def cdk_cli(version, *arguments):
        command = ["cdk", *arguments, "--no-ci", "--app", versions / version]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input="")
        assert done.returncode == 0, done.stderr

    cdk_cli("1", "deploy", "**")
    cdk_cli("2", "deploy", "Live/*")
    assert step_names(account) == ["Live2", "Test1"]

    cdk_cli("2", "destroy", "Test/*", "--force")
    assert step_names(account) == ["Live2"]
