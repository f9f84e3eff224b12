"""How `run_job` ends when its job does not: it never leaves a job running unnamed."""

import signal
import subprocess
import sys
import threading

import pytest
from botocore.exceptions import ClientError

from sagekeel import RetryPolicy
from sagekeel.retry import JobFailed, run_job

RUN_A_JOB = """
import boto3
from sagekeel.retry import run_job

client = boto3.client("sagemaker")
client.meta.events.register(
    "after-call.sagemaker.DescribeTrainingJob", lambda **_: print("running", flush=True)
)
run_job(client, {request!r}, poll_seconds=600)
"""


def only_job(sagemaker):
    [job] = sagemaker.list_training_jobs()["TrainingJobSummaries"]
    return job["TrainingJobName"], job["TrainingJobStatus"]


@pytest.fixture
def long_job(local_aws, make):
    local_aws.clock.pause()
    local_aws.step("chat", duration="10h")
    return make.training_request(TrainingJobName="chat")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_job_names_it_and_still_ends_the_process(long_job, sagemaker, number):
    command = [sys.executable, "-c", RUN_A_JOB.format(request=long_job)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(number)
        _, log = process.communicate(timeout=60)
    name, status = only_job(sagemaker)
    assert process.returncode == -number
    assert status in ("Stopping", "Stopped")
    assert f"asked to stop the job {name}" in log


def cancel_with_failing_stops(local_aws, sagemaker, request, code, times):
    failures = [code] * times

    def fail(**_):
        if failures:
            raise ClientError({"Error": {"Code": failures.pop()}}, "StopTrainingJob")

    sagemaker.meta.events.register("before-call.sagemaker.StopTrainingJob", fail)
    cancel = threading.Event()
    local_aws.clock.call_at(100, cancel.set)
    with pytest.raises(JobFailed, match="cancelled") as caught:
        run_job(sagemaker, request, cancel=cancel, clock=local_aws.clock)
    [note] = caught.value.__notes__
    return note


def test_a_throttled_stop_is_tried_again(local_aws, sagemaker, long_job):
    note = cancel_with_failing_stops(local_aws, sagemaker, long_job, "ThrottlingException", 2)
    name, status = only_job(sagemaker)
    assert status in ("Stopping", "Stopped")
    assert note == f"SageMaker was asked to stop the job {name}."


def test_a_job_that_cannot_be_stopped_is_named(local_aws, sagemaker, long_job, caplog):
    note = cancel_with_failing_stops(local_aws, sagemaker, long_job, "AccessDeniedException", 1)
    name, status = only_job(sagemaker)
    assert status == "InProgress"
    assert f"{name} may still be running" in note
    assert note in caplog.messages


@pytest.mark.parametrize(
    ("instance_type", "waits", "more"),
    [
        ("ml.m5.xlarge", {"MaxWaitTimeInSeconds": 7200}, {"EnableManagedSpotTraining": True}),
        ("ml.g5.xlarge", {"MaxPendingTimeInSeconds": 7200}, {}),
    ],
    ids=["spot", "pending"],
)
def test_a_wait_that_runs_out_is_named_as_the_cause_and_not_retried(
    local_aws, sagemaker, make, instance_type, waits, more
):
    request = make.training_request(
        TrainingJobName="chat", StoppingCondition={"MaxRuntimeInSeconds": 3600, **waits}, **more
    )
    request["ResourceConfig"]["InstanceType"] = instance_type
    local_aws.fault("chat:CAPACITY_ERROR:5h")
    with pytest.raises(JobFailed, match="wait for capacity ran out"):
        run_job(sagemaker, request, RetryPolicy.surviving("6h"), clock=local_aws.clock)
    assert only_job(sagemaker)[1] == "Stopped"
