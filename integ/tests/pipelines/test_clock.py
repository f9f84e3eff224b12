"""The virtual clock moves no further than the code that uses it would have waited."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.retry import JobFailed, retrying, run_job
from sagekeel_harness.aws.sagemaker.clock import VirtualClock

THREE_RETRIES = RetryPolicy([ExceptionType.CAPACITY_ERROR], 30, 2, max_attempts=3)
RETRY_TIMES = [0, 30, 90, 210]


def test_a_look_at_one_job_does_not_move_the_clock_to_anothers_end(local_aws, sagemaker, make):
    local_aws.step("unrelated", duration="10h")
    local_aws.fault("mine:CAPACITY_ERROR:45m")
    sagemaker.create_training_job(**make.training_request(TrainingJobName="unrelated"))
    request = make.training_request(TrainingJobName="mine")
    with pytest.raises(JobFailed, match="CapacityError"):
        run_job(sagemaker, request, THREE_RETRIES, clock=local_aws.clock)
    assert local_aws.clock.now() == 210


def test_a_look_at_one_execution_leaves_a_longer_one_running(local_aws, sagemaker, make):
    local_aws.step("Slow", duration="10h")
    local_aws.add_pipeline(make.pipeline(make.training("Slow")), "slow")
    local_aws.add_pipeline(make.pipeline(make.training("Quick")), "quick")
    sagemaker.start_pipeline_execution(PipelineName="slow")
    local_aws.run("quick")
    assert [each.status for each in local_aws.executions] == ["Executing", "Succeeded"]
    assert local_aws.clock.now() == 300


def always_out_of_capacity(clock):
    return retrying(THREE_RETRIES, clock=clock, classify=lambda _: ExceptionType.CAPACITY_ERROR)


def test_coroutines_that_share_the_clock_each_make_all_their_attempts_on_time():
    clock = VirtualClock()
    times = [[], [], []]

    @always_out_of_capacity(clock)
    async def attempt(index):
        for _ in range(index * 5):  # Each is busy for a different number of turns.
            await asyncio.sleep(0)
        times[index].append(clock.now())
        raise JobFailed("job", "")

    async def together():
        await asyncio.gather(*map(attempt, range(3)), return_exceptions=True)

    asyncio.run(together())
    assert times == [RETRY_TIMES] * 3


def test_threads_that_share_the_clock_each_make_all_their_attempts_on_time():
    clock = VirtualClock()
    times = [[], [], []]
    all_started = threading.Barrier(3)

    @always_out_of_capacity(clock)
    def attempt(index):
        times[index].append(clock.now())
        raise JobFailed("job", "")

    def work(index):
        all_started.wait(60)
        attempt(index)

    with ThreadPoolExecutor(3) as pool:
        for index in range(3):
            pool.submit(work, index)
    assert times == [RETRY_TIMES] * 3


def test_one_threads_long_job_does_not_carry_another_past_its_outage(local_aws, sagemaker, make):
    local_aws.step("long", duration="10h")
    local_aws.fault("mine:CAPACITY_ERROR:45m")
    long_job_exists = threading.Event()
    both_started = threading.Barrier(2)
    sagemaker.meta.events.register(
        "before-call.sagemaker.DescribeTrainingJob", lambda **_: long_job_exists.set()
    )

    def train(name):
        both_started.wait(60)
        if name == "mine":
            long_job_exists.wait(60)
        request = make.training_request(TrainingJobName=name)
        try:
            run_job(sagemaker, request, THREE_RETRIES, clock=local_aws.clock)
        except JobFailed:
            return "failed", local_aws.clock.now()
        return "completed", local_aws.clock.now()

    with ThreadPoolExecutor(2) as pool:
        endings = list(pool.map(train, ["long", "mine"]))
    assert endings == [("completed", 36_000), ("failed", 210)]


def test_a_child_process_of_work_can_call_sagemaker(run, make, local_aws):
    program = (
        "import boto3, sys; client = boto3.client('sagemaker');"
        "print(client.describe_training_job(TrainingJobName=sys.argv[1])['TrainingJobStatus'])"
    )
    seen = []

    def work(request):
        command = [sys.executable, "-c", program, request["TrainingJobName"]]
        seen.append(subprocess.check_output(command, text=True, timeout=120))

    local_aws.step("Train", work=work)
    execution = run(make.training())
    assert (execution.status, execution.duration, seen) == ("Succeeded", 300, ["InProgress\n"])


def test_work_can_start_a_job_of_its_own_and_wait_for_it(run, make, local_aws, sagemaker):
    def work(_):
        request = make.training_request(TrainingJobName="child")
        return {"status": run_job(sagemaker, request, clock=local_aws.clock)["TrainingJobStatus"]}

    local_aws.step("Notify", work=work)
    execution = run(make.function(status="String"))
    assert execution.steps["Notify"].properties["OutputParameters"] == {"status": "Completed"}
    assert execution.duration == 300


def test_the_work_of_independent_steps_runs_side_by_side(run, make, local_aws):
    both_running = threading.Barrier(2)
    local_aws.step("*", work=lambda _: both_running.wait(60) and None)
    assert run(make.training("A"), make.training("B")).status == "Succeeded"
