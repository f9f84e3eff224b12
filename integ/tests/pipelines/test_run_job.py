import threading

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.retry import JobFailed, run_job

POLICY = RetryPolicy([ExceptionType.CAPACITY_ERROR], 60, max_attempts=3)


@pytest.fixture
def train(local_aws, sagemaker, make):
    request = make.training_request(TrainingJobName="tune-chat")
    return lambda *policies, **options: run_job(
        sagemaker, request, policies, clock=local_aws.clock, **options
    )


def statuses(sagemaker):
    return [
        job["TrainingJobStatus"]
        for job in sagemaker.list_training_jobs(SortOrder="Ascending")["TrainingJobSummaries"]
    ]


def lose_replies(sagemaker, operation, times):
    """The call is carried out, and then the caller gets a time-out."""
    left = [times]

    def lose(**_):
        left[0] -= 1
        if left[0] >= 0:
            raise ReadTimeoutError(endpoint_url="local")

    sagemaker.meta.events.register(f"after-call.sagemaker.{operation}", lose)


def test_a_failed_job_is_started_again_under_a_new_name(train, local_aws, sagemaker):
    local_aws.fault("tune-chat:CAPACITY_ERROR:2")
    job = train(POLICY)
    assert job["TrainingJobName"].startswith("tune-chat-")
    assert statuses(sagemaker) == ["Failed", "Failed", "Completed"]
    assert local_aws.clock.now() == 60 + 120 + 300


def test_the_last_failure_is_raised_with_its_description(train, local_aws):
    local_aws.fault("tune-chat:CAPACITY_ERROR")
    with pytest.raises(JobFailed, match="CapacityError") as caught:
        train(POLICY)
    assert caught.value.description["TrainingJobStatus"] == "Failed"


def test_botocores_retries_do_not_multiply_the_policys_and_come_back_afterwards(
    train, local_aws, sagemaker, make
):
    local_aws.fault("tune-chat:THROTTLING:4")
    with pytest.raises(ClientError, match="ThrottlingException"):
        train(RetryPolicy([ExceptionType.THROTTLING], max_attempts=2))
    reply = sagemaker.create_training_job(**make.training_request(TrainingJobName="tune-chat"))
    assert reply["ResponseMetadata"]["RetryAttempts"] == 1


@pytest.mark.parametrize("lost_looks", [0, 1, 3])
def test_a_lost_reply_never_makes_a_second_job(train, sagemaker, lost_looks):
    lose_replies(sagemaker, "CreateTrainingJob", 1)
    lose_replies(sagemaker, "DescribeTrainingJob", lost_looks)
    assert train()["TrainingJobStatus"] == "Completed"
    assert statuses(sagemaker) == ["Completed"]


def test_a_job_that_cannot_be_seen_is_stopped_and_not_doubled(train, local_aws, sagemaker):
    local_aws.clock.pause()
    local_aws.step("tune-chat", duration="10h")
    lose_replies(sagemaker, "DescribeTrainingJob", 1000)
    with pytest.raises(ReadTimeoutError):
        train()
    assert statuses(sagemaker) == ["Stopped"]


def test_cancelling_stops_the_job(train, local_aws, sagemaker):
    local_aws.clock.pause()
    cancel = threading.Event()
    local_aws.clock.call_at(100, cancel.set)
    with pytest.raises(JobFailed, match="cancelled"):
        train(POLICY, cancel=cancel)
    assert statuses(sagemaker) == ["Stopped"]


def test_a_request_must_name_its_job(sagemaker, make):
    with pytest.raises(ValueError, match="TrainingJobName"):
        run_job(sagemaker, make.training_request())
