"""What a job does by itself about capacity, before a retry policy sees a failure."""

import pytest

from sagekeel import ExceptionType, RetryPolicy

HOUR = 3600
ANYTHING = RetryPolicy(list(ExceptionType), 60, 1, max_attempts=20)


@pytest.fixture
def train(make):
    def train(*types, name="Train", limits=None, **arguments):
        resources = {"InstanceCount": 1, "VolumeSizeInGB": 30}
        if len(types) == 1:
            resources["InstanceType"] = types[0]
        else:
            resources["InstancePreferences"] = [{"InstanceType": each} for each in types]
        arguments |= {
            "ResourceConfig": resources,
            "StoppingCondition": {"MaxRuntimeInSeconds": HOUR, **(limits or {})},
        }
        return make.training(name, ANYTHING, arguments=arguments)

    return train


@pytest.fixture
def spot(train):
    def spot(**arguments):
        limits = {"MaxWaitTimeInSeconds": 3 * HOUR}
        return train("ml.m5.xlarge", limits=limits, EnableManagedSpotTraining=True, **arguments)

    return spot


def test_spot_that_never_comes_is_stopped_and_no_policy_retries_it(run, spot):
    execution = run(spot(), faults=["Train:CAPACITY_ERROR:4h"])
    step = execution.steps["Train"]
    assert (execution.status, step.attempt_count, execution.duration) == ("Failed", 1, 3 * HOUR)
    assert step.properties["TrainingJobStatus"] == "Stopped"
    assert step.properties["SecondaryStatus"] == "MaxWaitTimeExceeded"
    assert "FailureReason" not in step.properties


def test_a_wait_for_capacity_costs_no_retry_and_is_not_runtime(run, train, local_aws):
    local_aws.step("Train", duration="59m")
    step = train("ml.g5.xlarge", limits={"MaxPendingTimeInSeconds": 3 * HOUR})
    execution = run(step, faults=["Train:CAPACITY_ERROR:2h"])
    [attempt] = execution.steps["Train"].attempts
    assert (execution.status, execution.duration) == ("Succeeded", 2 * HOUR + 59 * 60)
    assert attempt.capacity_waits == [(0, 2 * HOUR)]
    job = execution.steps["Train"].properties
    ran_for = job["TrainingEndTime"] - job["TrainingStartTime"]
    assert ran_for.total_seconds() == pytest.approx(59 * 60, abs=0.01)


def test_on_spot_the_wait_limit_covers_the_run_too(run, spot, local_aws):
    local_aws.step("Train", duration="59m")
    execution = run(spot(), faults=["Train:CAPACITY_ERROR:150m"])
    assert (execution.status, execution.duration) == ("Failed", 3 * HOUR)


def test_a_pending_time_that_runs_out_is_taken_as_stopped(run, train):
    step = train("ml.g5.xlarge", limits={"MaxPendingTimeInSeconds": HOUR})
    step = run(step, faults=["Train:CAPACITY_ERROR:61m"]).steps["Train"]
    assert (step.status, step.attempt_count) == ("Failed", 1)
    assert "stopped is the worse case" in step.notes[0]


@pytest.mark.parametrize(
    ("instance_type", "limits"),
    [("ml.g5.xlarge", {}), ("ml.m5.xlarge", {"MaxPendingTimeInSeconds": HOUR})],
    ids=["no wait is stated", "a CPU type ignores it"],
)
def test_a_job_with_no_wait_fails_at_once_and_that_is_called_the_worst_case(
    run, train, instance_type, limits
):
    execution = run(train(instance_type, limits=limits), faults=["Train:CAPACITY_ERROR:5m"])
    step = execution.steps["Train"]
    assert (step.status, step.attempt_count, step.attempts[0].ended) == ("Succeeded", 6, 0)
    assert "That is the worst case" in step.notes[0]


def test_a_job_falls_back_to_its_next_instance_type(run, train):
    execution = run(train("ml.g6.xlarge", "ml.g5.xlarge"), faults=["ml.g6.*:CAPACITY_ERROR"])
    step = execution.steps["Train"]
    assert (step.status, step.attempt_count) == ("Succeeded", 1)
    assert step.attempts[0].instance_type == "ml.g5.xlarge"
    assert step.properties["ResourceConfig"]["SelectedInstanceType"] == "ml.g5.xlarge"


def test_a_fault_on_the_step_itself_covers_all_its_types(run, train):
    step = train("ml.g6.xlarge", "ml.g5.xlarge")
    assert run(step, faults=["Train:CAPACITY_ERROR:2"]).steps["Train"].attempt_count == 3


def test_the_quota_must_cover_a_fallback_type_too(run, train):
    step = train("ml.g6.xlarge", "ml.g5.xlarge")
    attempts = run(step, faults=["ml.g5.*:RESOURCE_LIMIT:1"]).steps["Train"].attempts
    assert [attempt.error for attempt in attempts] == ["SageMaker.RESOURCE_LIMIT", None]


def test_an_outage_of_a_type_is_one_for_all_steps_timed_from_the_executions_start(run, train):
    first = train("ml.m5.xlarge", name="Cpu")
    late = train("ml.g5.2xlarge", name="Late") | {"DependsOn": ["Cpu"]}
    execution = run(
        first, train("ml.g5.xlarge", name="Early"), late, faults=["ML.G5.*:CAPACITY_ERROR:10m"]
    )
    last_starts = {name: step.attempts[-1].started for name, step in execution.steps.items()}
    assert last_starts == {"Cpu": 0, "Early": 600, "Late": 600}
    assert execution.steps["Late"].attempt_count == 6


def test_a_job_that_waits_starts_when_the_test_ends_the_outage(run, spot, local_aws):
    local_aws.clock.pause()
    execution = run(spot(), faults=["Train:CAPACITY_ERROR"])
    local_aws.clock.advance("1h")
    local_aws.clear_faults()
    local_aws.clock.advance("1h")
    assert (execution.status, execution.duration) == ("Succeeded", HOUR + 300)


@pytest.mark.parametrize(("failures", "attempts"), [(2, 1), (3, 2)])
def test_a_jobs_own_retry_strategy_comes_before_the_policy(run, train, failures, attempts):
    step = train("ml.m5.xlarge", RetryStrategy={"MaximumRetryAttempts": 2})
    step = run(step, faults=[f"Train:JOB_INTERNAL_ERROR:{failures}@1m"]).steps["Train"]
    assert (step.status, step.attempt_count) == ("Succeeded", attempts)
    assert [restart.at for restart in step.attempts[0].restarts] == [60, 120]


def test_the_runtime_limit_spans_a_jobs_own_retries(run, train, local_aws):
    local_aws.step("Train", duration="40m")
    step = train("ml.m5.xlarge", RetryStrategy={"MaximumRetryAttempts": 2})
    execution = run(step, faults=["Train:JOB_INTERNAL_ERROR:1@30m"])
    assert (execution.status, execution.duration) == ("Failed", HOUR)


@pytest.mark.parametrize(
    ("arguments", "minutes"),
    [({}, 50), ({"CheckpointConfig": {"S3Uri": "s3://results/checkpoints"}}, 30)],
    ids=["from the start", "from its checkpoint"],
)
def test_an_interrupted_spot_job_starts_again_as_the_same_job(
    run, spot, local_aws, sagemaker, arguments, minutes
):
    local_aws.step("Train", duration="30m")
    execution = run(spot(**arguments), faults=["Train:SPOT_INTERRUPTION:1@20m"])
    assert (execution.status, execution.duration) == ("Succeeded", minutes * 60)
    assert len(sagemaker.list_training_jobs()["TrainingJobSummaries"]) == 1
    transitions = execution.steps["Train"].properties["SecondaryStatusTransitions"]
    assert "Interrupted" in [each["Status"] for each in transitions]


@pytest.mark.parametrize("moment", ["", "@1s"])
def test_interruptions_without_end_use_up_the_wait(run, spot, moment):
    execution = run(spot(), faults=[f"Train:SPOT_INTERRUPTION{moment}"])
    assert (execution.status, execution.duration) == ("Failed", 3 * HOUR)


def test_the_terminal_shows_waits_and_restarts(command, spot, make):
    faults = ["--fault=Train:CAPACITY_ERROR:1h", "--fault=Train:SPOT_INTERRUPTION:1@2m"]
    status, out, _ = command("rehearse", make.pipeline(spot()), *faults)
    assert status == 0
    assert "waited 1h for capacity" in out
    assert "SPOT_INTERRUPTION at 1h 2m: the same job starts again" in out
