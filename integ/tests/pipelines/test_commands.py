import io
import json

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel_cli import main

CAPACITY = [ExceptionType.CAPACITY_ERROR]
FRAGMENT = {
    "Steps": [
        {
            "Name": "Train",
            "Type": "Training",
            "RetryPolicies": [{"ExceptionType": ["SageMaker.CAPACITY_ERROR"]}],
        }
    ]
}


def test_the_json_result_has_the_designed_keys(command, make):
    definition = make.pipeline(make.training("Train", RetryPolicy(CAPACITY, 30)))
    status, result, _ = command(
        "rehearse", definition, "--fault", "Train:capacity_error:1", "--format", "json"
    )
    (pipeline,) = result["pipelines"]
    assert status == 0
    assert pipeline["name"] == "nightly"
    assert pipeline["status"] == "Succeeded"
    assert result["endpoints"] == []
    assert [(a["started"], a["ended"], a["error"]) for a in pipeline["steps"][0]["attempts"]] == [
        (0, 0, "SageMaker.CAPACITY_ERROR"),
        (30, 330, None),
    ]


def test_a_public_pipeline_shows_its_retries(shared_data, sagekeel):
    file = shared_data / "pipelines/property-file.json"
    status, out, _ = sagekeel("rehearse", file, "--fault", "*:THROTTLING:2")
    assert status == 0
    assert (out.count("Succeeded, 3 attempts"), out.count("Step.THROTTLING, waits 2s")) == (3, 3)


def test_a_pasted_fragment_is_rehearsed_and_explained_from_standard_input(monkeypatch, capsys):
    for arguments, status, words in (
        (["rehearse", "-", "--fault", "Train:CAPACITY_ERROR"], 1, "Failed, 6 attempts"),
        (["explain", "-"], 0, "Survives an outage of 31s: 5 retries, at 1s, 3s, 7s, 15s, 31s."),
    ):
        monkeypatch.setattr(
            "sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(FRAGMENT).encode()))
        )
        assert main(arguments) == status
        assert words in capsys.readouterr().out


def test_864000_retries_make_a_short_output_that_admits_the_fast_forward(command, make):
    definition = make.pipeline(
        make.training("Train", RetryPolicy(CAPACITY, 1, 1, expire_after_min=14_400))
    )
    status, out, _ = command("rehearse", definition, "--fault", "Train:CAPACITY_ERROR")
    assert status == 1
    assert len(out.splitlines()) < 25
    assert "Failed, 864,001 attempts" in out
    assert "Fast-forwarded 863,900" in out
    assert "864,000 retries" in command("explain", definition)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fault", "train:THROTTLING"], "Did you mean Train?"),
        (["--fault", "Train:OUTAGE"], "The types are"),
        (
            ["--fault", "Reject:CAPACITY_ERROR"],
            "is a Fail step, which cannot fail with CAPACITY_ERROR",
        ),
        (["--assume", "Train=true"], "only a Condition step"),
        (["--parameter", "Size=1"], 'no parameter "Size"'),
    ],
)
def test_a_flag_that_fits_nothing_is_refused(command, make, flags, message):
    status, out, err = command("rehearse", make.pipeline(make.training(), make.fail()), *flags)
    assert (status, out) == (2, "")
    assert message in err


def test_parameters_and_assumptions_choose_the_branch(command, make):
    depth = {"Type": "GreaterThan", "LeftValue": {"Get": "Parameters.Depth"}, "RightValue": 3}
    metric = {"Get": "Steps.Train.FinalMetricDataList[0].Value"}
    good = make.condition(
        {"Type": "Equals", "LeftValue": metric, "RightValue": 1}, [], [make.fail()], name="Good"
    )
    definition = make.pipeline(
        make.condition(depth, [make.training()]),
        good,
        Parameters=[{"Name": "Depth", "Type": "Integer"}],
    )
    status, out, _ = command("rehearse", definition)
    assert status == 0
    assert "Assumed 1 for the parameter Depth" in out
    assert "Never started: Train" in out
    status, out, _ = command(
        "rehearse", definition, "--parameter", "Depth=4", "--assume", "Good=FALSE"
    )
    assert status == 1
    assert "Not good enough" in out


def test_a_definition_that_aws_would_refuse_is_not_rehearsed(command, make):
    definition = make.pipeline(make.training(arguments={"RoleArn": "<YOUR ROLE HERE, PLEASE>"}))
    status, result, err = command("rehearse", definition, "--format", "json")
    assert status == 1
    assert result["pipelines"] == []
    assert result["errors"][0]["code"] == "SK223"
    assert "SK223" in err
    status, result, _ = command("explain", definition, "--format", "json")
    assert (status, result["pipelines"][0]["steps"][0]["retries"][0]["longest_outage"]) == (1, 31)


def test_users_text_cannot_drive_the_terminal(command, make):
    _, out, _ = command("rehearse", make.pipeline(make.fail(message="\x1b[2J失败")))
    assert "\\x1b[2J失败" in out


@pytest.mark.parametrize(
    ("name", "words"),
    [("explain", "request 16 and later"), ("rehearse", "5 were refused: HTTP 503")],
)
def test_an_endpoint_is_explained_and_rehearsed(command, name, words):
    worker = {
        "image": "server:1",
        "modelInvocationPort": {"containerPort": 8080},
        "modelVolumeMount": {"name": "weights"},
        "resources": {},
        "requestLimits": {
            "maxConcurrentRequests": 10,
            "maxQueueSize": 5,
            "overflowStatusCode": 503,
        },
    }
    source = {"modelSourceType": "s3", "s3Storage": {"bucketName": "models", "region": "us-east-1"}}
    manifest = {
        "apiVersion": "inference.sagemaker.aws.amazon.com/v1",
        "kind": "InferenceEndpointConfig",
        "metadata": {"name": "chat"},
        "spec": {
            "modelName": "chat",
            "instanceType": "ml.g5.8xlarge",
            "modelSourceConfig": source,
            "worker": worker,
        },
    }
    status, out, _ = command(name, manifest)
    assert status == 0
    assert words in out


def test_a_deploy_time_value_is_told_of_only_where_it_can_change_the_result(command, make):
    policy = {"ExceptionType": ["SageMaker.CAPACITY_ERROR"], "MaxAttempts": "RETRIES"}
    body = json.dumps(
        make.pipeline(make.training(arguments={"RoleArn": "${Role.Arn}"}, RetryPolicies=[policy]))
    )
    properties = {
        "PipelineDefinition": {
            "PipelineDefinitionBody": {"Fn::Sub": body.replace('"RETRIES"', "${Retries}")}
        }
    }
    template = {
        "Parameters": {"Retries": {"Type": "Number", "Default": 2}},
        "Resources": {
            "Role": {"Type": "AWS::IAM::Role"},
            "P": {"Type": "AWS::SageMaker::Pipeline", "Properties": properties},
        },
    }
    _, result, _ = command(
        "rehearse", template, "--fault", "Train:CAPACITY_ERROR", "--format", "json"
    )
    (pipeline,) = result["pipelines"]
    assert pipeline["steps"][0]["attempt_count"] == 3
    assert [note.partition(" ")[0] for note in pipeline["notes"]] == ["Retries"]
