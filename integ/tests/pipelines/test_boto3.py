import json
import subprocess
import sys

import pytest
from botocore.exceptions import ClientError

from sagekeel import ExceptionType, RetryPolicy, SagekeelError
from sagekeel.pipeline.step_types import step_type

POLICY = RetryPolicy([ExceptionType.CAPACITY_ERROR], 60, max_attempts=2)


@pytest.fixture
def start(local_aws, make, sagemaker):
    def start(*steps, **request):
        local_aws.add_pipeline(make.pipeline(*steps), "nightly")
        reply = sagemaker.start_pipeline_execution(PipelineName="nightly", **request)
        return {"PipelineExecutionArn": reply["PipelineExecutionArn"]}

    return start


def status(sagemaker, execution):
    return sagemaker.describe_pipeline_execution(**execution)["PipelineExecutionStatus"]


def rows(sagemaker, execution):
    pages = sagemaker.get_paginator("list_pipeline_execution_steps").paginate(
        **execution, SortOrder="Ascending", PaginationConfig={"PageSize": 1}
    )
    return {row["StepName"]: row for page in pages for row in page["PipelineExecutionSteps"]}


def test_a_failed_execution_is_described_as_aws_describes_one(start, sagemaker, local_aws, make):
    local_aws.fault("Train:CAPACITY_ERROR")
    execution = start(make.processing(), make.training("Train", POLICY, DependsOn=["Prepare"]))

    described = sagemaker.describe_pipeline_execution(**execution)
    assert described["PipelineExecutionStatus"] == "Failed"
    assert described["FailureReason"] == "Step failure: One or multiple steps failed."
    prepare, train = rows(sagemaker, execution).values()
    assert prepare["StepStatus"] == "Succeeded"
    assert prepare["AttemptCount"] == 1
    assert train["AttemptCount"] == 3
    assert train["FailureReason"].startswith("ClientError: CapacityError:")
    assert (train["EndTime"] - train["StartTime"]).total_seconds() == pytest.approx(180, abs=0.01)
    failed = sagemaker.list_training_jobs(StatusEquals="Failed")["TrainingJobSummaries"]
    assert len(failed) == 3
    assert failed[0]["TrainingJobArn"] == train["Metadata"]["TrainingJob"]["Arn"]
    tags = sagemaker.list_tags(ResourceArn=failed[0]["TrainingJobArn"])["Tags"]
    assert {"Key": "sagemaker:pipeline-step-name", "Value": "Train"} in tags
    listed = sagemaker.list_pipeline_executions(PipelineName="nightly")
    [summary] = listed["PipelineExecutionSummaries"]
    assert summary["PipelineExecutionStatus"] == "Failed"


def test_a_retry_runs_only_what_failed_and_what_follows(start, sagemaker, local_aws, make):
    local_aws.fault("Train:CAPACITY_ERROR:4")
    train = make.training("Train", POLICY, DependsOn=["Prepare"])
    after = make.training("After", DependsOn=["Train"])
    execution = start(make.processing(), train, after)
    assert status(sagemaker, execution) == "Failed"

    sagemaker.retry_pipeline_execution(**execution)

    assert status(sagemaker, execution) == "Succeeded"
    assert [row["AttemptCount"] for row in rows(sagemaker, execution).values()] == [1, 5, 1]
    with pytest.raises(ClientError, match="Only a failed or stopped execution"):
        sagemaker.retry_pipeline_execution(**execution)


def test_stop_ends_jobs_and_waits_and_a_retry_takes_them_up(start, sagemaker, local_aws, make):
    local_aws.fault("Train:CAPACITY_ERROR:1")
    execution = start(
        make.processing(),
        make.training("Train", POLICY),
        make.training("After", DependsOn=["Prepare"]),
    )

    sagemaker.stop_pipeline_execution(**execution)

    assert status(sagemaker, execution) == "Stopped"
    assert {name: row["StepStatus"] for name, row in rows(sagemaker, execution).items()} == {
        "Prepare": "Stopped",
        "Train": "Stopped",
    }
    [job] = sagemaker.list_processing_jobs()["ProcessingJobSummaries"]
    assert job["ProcessingJobStatus"] == "Stopped"
    assert len(sagemaker.list_training_jobs()["TrainingJobSummaries"]) == 1
    sagemaker.retry_pipeline_execution(**execution)
    assert (status(sagemaker, execution), len(rows(sagemaker, execution))) == ("Succeeded", 3)


def test_a_paused_clock_shows_an_execution_under_way(start, sagemaker, local_aws, make):
    local_aws.clock.pause()
    execution = start(make.training())
    local_aws.clock.advance(299)
    assert status(sagemaker, execution) == "Executing"
    assert rows(sagemaker, execution)["Train"]["StepStatus"] == "Executing"
    local_aws.clock.advance("1s")
    assert status(sagemaker, execution) == "Succeeded"


def test_the_parallelism_limit_holds(start, local_aws, sagemaker, make):
    steps = [make.training(f"T{index}") for index in range(5)]
    execution = start(*steps, ParallelismConfiguration={"MaxParallelExecutionSteps": 2})
    assert status(sagemaker, execution) == "Succeeded"
    starts = [run.attempts[0].started for run in local_aws.executions[0].steps.values()]
    assert starts == [0, 0, 300, 300, 600]


def test_a_repeated_start_is_one_execution(start, sagemaker, make):
    first = start(make.training(), ClientRequestToken="t" * 32)
    again = sagemaker.start_pipeline_execution(PipelineName="nightly", ClientRequestToken="t" * 32)
    assert again["PipelineExecutionArn"] == first["PipelineExecutionArn"]


def test_what_aws_would_refuse_is_refused(start, sagemaker, make):
    with pytest.raises(ClientError, match="SK103: Train: MaxAttempts is 99"):
        start(
            make.training(RetryPolicies=[{"ExceptionType": ["Step.THROTTLING"], "MaxAttempts": 99}])
        )
    with pytest.raises(sagemaker.exceptions.ResourceNotFound):
        sagemaker.start_pipeline_execution(PipelineName="nightly")
    with pytest.raises(ClientError, match='no parameter "Size"'):
        start(make.training(), PipelineParameters=[{"Name": "Size", "Value": "1"}])
    sagemaker.create_training_job(TrainingJobName="once", **make.training_request())
    with pytest.raises(sagemaker.exceptions.ResourceInUse):
        sagemaker.create_training_job(TrainingJobName="once", **make.training_request())


@pytest.fixture
def approval(start, local_aws, make):
    """An execution that waits at a callback, and a function that reads the callback's queue."""
    sqs = local_aws.client("sqs")
    url = sqs.create_queue(QueueName="approvals")["QueueUrl"]
    callback = {
        "Name": "Approve",
        "Type": "Callback",
        "Arguments": {"job": {"Get": "Steps.Train.TrainingJobStatus"}},
        "SqsQueueUrl": url,
        "OutputParameters": [{"OutputName": "votes", "OutputType": "Integer"}],
    }
    enough = {
        "Type": "GreaterThan",
        "LeftValue": {"Get": "Steps.Approve.OutputParameters['votes']"},
        "RightValue": 1,
    }
    execution = start(make.training(), callback, make.condition(enough))
    return execution, lambda: json.loads(sqs.receive_message(QueueUrl=url)["Messages"][0]["Body"])


def test_a_callback_waits_for_its_result(approval, sagemaker):
    execution, receive = approval
    message = receive()
    assert message["arguments"] == {"job": "Completed"}
    assert status(sagemaker, execution) == "Executing"
    metadata = rows(sagemaker, execution)["Approve"]["Metadata"]
    assert metadata["Callback"]["CallbackToken"] == message["token"]

    votes = [{"Name": "votes", "Value": "2"}]
    sagemaker.send_pipeline_execution_step_success(
        CallbackToken=message["token"], OutputParameters=votes
    )

    assert rows(sagemaker, execution)["Check"]["Metadata"] == {"Condition": {"Outcome": "True"}}
    with pytest.raises(sagemaker.exceptions.ConflictException):
        sagemaker.send_pipeline_execution_step_failure(CallbackToken=message["token"])


def test_an_answer_that_lacks_an_output_fails_the_step_that_reads_it(approval, sagemaker):
    execution, receive = approval
    misspelt = [{"Name": "vote", "Value": "2"}]
    sagemaker.send_pipeline_execution_step_success(
        CallbackToken=receive()["token"], OutputParameters=misspelt
    )
    reason = rows(sagemaker, execution)["Check"]["FailureReason"]
    assert "nothing for Steps.Approve.OutputParameters['votes']" in reason


def test_a_callback_can_fail(approval, sagemaker):
    execution, receive = approval
    sagemaker.send_pipeline_execution_step_failure(
        CallbackToken=receive()["token"], FailureReason="Vetoed"
    )
    assert status(sagemaker, execution) == "Failed"
    assert rows(sagemaker, execution)["Approve"]["FailureReason"] == "Vetoed"


def test_a_stop_tells_the_callbacks_consumer_and_waits_for_it(approval, sagemaker):
    execution, receive = approval
    token = receive()["token"]
    sagemaker.stop_pipeline_execution(**execution)
    assert (receive()["status"], status(sagemaker, execution)) == ("Stopping", "Stopping")
    sagemaker.send_pipeline_execution_step_success(CallbackToken=token)
    assert status(sagemaker, execution) == "Stopped"


def test_another_process_sees_the_same_over_http(local_aws, make):
    local_aws.add_pipeline(make.pipeline(make.training("Train", POLICY)), "nightly")
    local_aws.fault("Train:CAPACITY_ERROR:2")
    program = """
import boto3
client = boto3.client("sagemaker")
arn = client.start_pipeline_execution(PipelineName="nightly")["PipelineExecutionArn"]
(row,) = client.list_pipeline_execution_steps(PipelineExecutionArn=arn)["PipelineExecutionSteps"]
print(row["StepStatus"], row["AttemptCount"])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Succeeded 3\n"


def test_a_pipeline_cannot_be_deleted_while_it_runs(start, sagemaker, make):
    execution = start(make.training())
    with pytest.raises(ClientError, match="running executions cannot be deleted"):
        sagemaker.delete_pipeline(PipelineName="nightly")
    assert status(sagemaker, execution) == "Succeeded"
    sagemaker.delete_pipeline(PipelineName="nightly")
    with pytest.raises(sagemaker.exceptions.ResourceNotFound):
        status(sagemaker, execution)


def test_a_retry_that_is_sent_again_with_its_token_is_made_once(start, sagemaker, local_aws, make):
    local_aws.fault("Train:ALGORITHM_ERROR")
    execution = start(make.training())
    for token, attempts in [("a" * 32, 2), ("a" * 32, 2), ("b" * 32, 3)]:
        sagemaker.retry_pipeline_execution(**execution, ClientRequestToken=token)
        assert rows(sagemaker, execution)["Train"]["AttemptCount"] == attempts


def test_a_start_runs_the_version_that_its_alias_or_id_names(start, sagemaker, make):
    start(make.training("Old"))
    pipeline_arn = sagemaker.update_pipeline(
        PipelineName="nightly", PipelineDefinition=json.dumps(make.pipeline(make.training("New")))
    )["PipelineArn"]
    sagemaker.update_pipeline_version(
        PipelineArn=pipeline_arn,
        PipelineVersionId=1,
        PipelineVersionAliasOperations={"Add": ["stable"]},
    )

    def steps_of(**version):
        reply = sagemaker.start_pipeline_execution(PipelineName="nightly", **version)
        return list(rows(sagemaker, {"PipelineExecutionArn": reply["PipelineExecutionArn"]}))

    assert steps_of() == ["New"]
    assert steps_of(PipelineVersionAlias="stable") == steps_of(PipelineVersionId=1) == ["Old"]
    with pytest.raises(sagemaker.exceptions.ResourceNotFound):
        steps_of(PipelineVersionAlias="stale")
    with pytest.raises(ClientError, match="not both"):
        steps_of(PipelineVersionAlias="stable", PipelineVersionId=1)


@pytest.mark.parametrize(("value", "message"), [("", "is empty"), ("x" * 1025, "1,025 characters")])
def test_an_empty_or_overlong_parameter_is_refused(local_aws, make, value, message):
    declared = [{"Name": "Note", "Type": "String", "DefaultValue": "none"}]
    local_aws.add_pipeline(make.pipeline(make.training(), Parameters=declared))
    with pytest.raises(SagekeelError, match=message):
        local_aws.run(parameters={"Note": value})


def test_a_refused_call_reads_as_on_aws(start, sagemaker, local_aws, make):
    local_aws.fault("Train:RESOURCE_LIMIT")
    reason = rows(sagemaker, start(make.training()))["Train"]["FailureReason"]
    assert reason.startswith("ClientError: Failed to invoke sagemaker:CreateTrainingJob. Error Det")


def test_a_job_that_lint_would_refuse_is_refused_by_the_same_rule(sagemaker, make):
    request = make.training_request(TrainingJobName="spot", EnableManagedSpotTraining=True)
    [problem] = step_type("Training").request_problems(request)
    with pytest.raises(ClientError, match="ValidationException") as caught:
        sagemaker.create_training_job(**request)
    assert problem.message in str(caught.value)


def test_a_rule_across_fields_is_applied_once_parameters_have_values(run, make):
    limits = {"MaxRuntimeInSeconds": 7200, "MaxWaitTimeInSeconds": {"Get": "Parameters.Wait"}}
    execution = run(
        make.training(arguments={"EnableManagedSpotTraining": True, "StoppingCondition": limits}),
        Parameters=[{"Name": "Wait", "Type": "Integer", "DefaultValue": 9000}],
        values={"Wait": 60},
    )
    assert "MaxWaitTimeInSeconds" in execution.steps["Train"].failure_reason


def test_a_jobs_tags_can_be_listed_and_added_to(run, make, sagemaker):
    execution = run(make.training())
    arn = execution.steps["Train"].properties["TrainingJobArn"]
    sagemaker.add_tags(ResourceArn=arn, Tags=[{"Key": "team", "Value": "churn"}])
    values = [tag["Value"] for tag in sagemaker.list_tags(ResourceArn=arn)["Tags"]]
    assert sorted(values) == sorted([execution.arn, "Train", "churn"])


def test_a_wrong_kind_of_argument_is_refused_with_the_right_one(local_aws):
    with pytest.raises(ValueError, match=r"run\(parameters="):
        local_aws.run({"Epochs": 2})
    with pytest.raises(ValueError, match="it must be a CDK App"):
        local_aws.deploy({"Resources": {}})
