import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.explain import explain_pipeline
from sagekeel.retry import JobFailed, retrying
from sagekeel_harness.aws.sagemaker.clock import VirtualClock

CAPACITY = [ExceptionType.CAPACITY_ERROR]
LASTING = ["Train:CAPACITY_ERROR"]


def test_five_retries_are_six_real_jobs_with_doubling_waits(run, make, local_aws, sagemaker):
    execution = run(
        make.training("Train", RetryPolicy(CAPACITY, 1, 2, max_attempts=5)), faults=LASTING
    )

    step = execution.steps["Train"]
    assert (execution.status, step.attempt_count, step.waits) == ("Failed", 6, [1, 2, 4, 8, 16])
    names = [attempt.job_name for attempt in step.attempts]
    listed = local_aws.client("sagemaker").list_training_jobs(SortOrder="Ascending")
    assert [job["TrainingJobName"] for job in listed["TrainingJobSummaries"]] == names
    assert len(set(names)) == 6
    for name in names:
        assert re.fullmatch("pipelines-[0-9a-z]{12}-Train-[0-9a-z]{10}", name)
        job = sagemaker.describe_training_job(TrainingJobName=name)
        assert (job["TrainingJobStatus"], job["FailureReason"][:14]) == ("Failed", "CapacityError:")


@pytest.mark.parametrize("kind", ExceptionType)
def test_max_attempts_of_zero_gives_one_attempt(run, make, kind):
    execution = run(
        make.training("Train", RetryPolicy([kind], max_attempts=0)), faults=[f"Train:{kind.name}"]
    )
    assert [attempt.error for attempt in execution.steps["Train"].attempts] == [kind]


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [
        ("THROTTLING", 6),
        ("SERVICE_FAULT", 6),
        ("RESOURCE_LIMIT", 1),
        ("CAPACITY_ERROR", 1),
        ("ALGORITHM_ERROR", 1),
    ],
)
def test_with_no_policy_only_call_faults_are_retried(run, make, fault, attempts):
    step = run(make.training(), faults=[f"Train:{fault}"]).steps["Train"]
    assert (step.status, step.attempt_count) == ("Failed", attempts)
    assert step.attempts[-1].error.endswith(fault)


def test_botocores_own_retries_do_not_use_up_a_fault(run, make):
    assert run(make.training(), faults=["Train:THROTTLING:3"]).steps["Train"].waits == [1, 2, 4]


def test_a_fixed_job_name_is_a_prefix_so_that_each_attempt_has_its_own(run, make):
    step = make.training("Train", RetryPolicy(CAPACITY), arguments={"TrainingJobName": "fixed"})
    execution = run(step, faults=["Train:CAPACITY_ERROR:2"])
    names = [attempt.job_name for attempt in execution.steps["Train"].attempts]
    assert len(set(names)) == 3
    assert all(name.startswith("fixed-") for name in names)


def test_an_outage_is_timed_from_the_steps_own_start(run, make):
    train = make.training(
        "Train", RetryPolicy(CAPACITY, 600, 1, max_attempts=10), DependsOn=["Prepare"]
    )
    step = run(make.processing(), train, faults=["Train:CAPACITY_ERROR:30m"]).steps["Train"]
    assert [(attempt.started, attempt.ended) for attempt in step.attempts][-2:] == [
        (1500, 1500),
        (2100, 2400),
    ]


def test_a_failure_after_the_expiry_is_not_retried_and_explain_foresees_it(run, make):
    step = make.training(
        "Train", RetryPolicy([ExceptionType.JOB_INTERNAL_ERROR], 60, expire_after_min=120)
    )
    execution = run(step, faults=["Train:JOB_INTERNAL_ERROR:1@3h"])
    assert execution.status == "Failed"
    assert execution.duration == 10_800
    assert execution.steps["Train"].attempt_count == 1
    [explained] = explain_pipeline(make.pipeline(step))
    assert "a failure that comes later is never retried" in explained["notes"][0]


def test_faults_on_one_step_strike_in_turn(run, make):
    step = make.training("Train", RetryPolicy(CAPACITY, 30))
    execution = run(step, faults=["Train:THROTTLING:1@5s", "*:CAPACITY_ERROR:1"])
    attempts = execution.steps["Train"].attempts
    assert [(attempt.started, attempt.error) for attempt in attempts] == [
        (0, "Step.THROTTLING"),
        (6, "SageMaker.CAPACITY_ERROR"),
        (36, None),
    ]


def test_ten_days_at_rate_two_are_21_attempts(run, make):
    execution = run(
        make.training("Train", RetryPolicy(CAPACITY, 1, 2, expire_after_min=14_400)), faults=LASTING
    )
    assert (execution.steps["Train"].attempt_count, execution.duration) == (21, 2**20 - 1)


@pytest.mark.parametrize(
    ("fault", "status", "attempts"),
    [("", "Failed", 864_001), (":5000", "Succeeded", 5001), (":2d", "Succeeded", 172_801)],
)
def test_a_long_run_of_failures_is_fast_forwarded_to_its_true_end(
    run, make, fault, status, attempts
):
    policy = RetryPolicy(CAPACITY, 1, 1, expire_after_min=14_400)
    execution = run(make.training("Train", policy), faults=[f"Train:CAPACITY_ERROR{fault}"])
    step = execution.steps["Train"]
    assert step.status == status
    assert step.attempt_count == attempts
    assert step.attempts[-1].started == attempts - 1
    assert (len(step.attempts), step.skipped.count) == (101, attempts - 101)


def test_fast_forward_stops_where_a_test_ends_the_outage(run, make, local_aws):
    local_aws.clock.pause()
    execution = run(
        make.training("Train", RetryPolicy(CAPACITY, 1, 1, expire_after_min=14_400)), faults=LASTING
    )
    local_aws.clock.advance("1h")
    local_aws.clear_faults()
    local_aws.clock.advance("1h")
    assert (execution.status, execution.duration) == ("Succeeded", 3601 + 300)


def test_waits_that_never_add_up_end_with_a_message(run, make):
    policy = RetryPolicy(CAPACITY, 0, expire_after_min=5)
    step = run(make.training("Train", policy), faults=LASTING).steps["Train"]
    assert step.status == "Failed"
    assert "never to ExpireAfterMin (5)" in step.notes[-1]


@pytest.mark.parametrize("rate", [2, 10])
def test_waits_of_centuries_break_nothing(run, make, sagemaker, rate):
    execution = run(
        make.training("Train", RetryPolicy(CAPACITY, 43_200, rate, max_attempts=20)), faults=LASTING
    )
    assert execution.steps["Train"].waits[-1] == pytest.approx(43_200 * rate**19)
    listed = sagemaker.list_pipeline_execution_steps(PipelineExecutionArn=execution.arn)
    [row] = listed["PipelineExecutionSteps"]
    assert row["EndTime"].year > 3000


policies = st.builds(
    lambda types, interval, rate, limit: RetryPolicy(types, interval, rate, **limit),
    st.lists(st.sampled_from(ExceptionType), min_size=1, max_size=3),
    st.integers(0, 90) | st.integers(0, 43_200),
    st.sampled_from([0, 0.5, 1, 2]) | st.floats(0, 5),
    st.fixed_dictionaries({"max_attempts": st.integers(0, 20)})
    | st.fixed_dictionaries({"expire_after_min": st.integers(0, 120)}),
)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(policies, min_size=1, max_size=2))
@example([RetryPolicy(CAPACITY, 2, 1.001, expire_after_min=60)])
def test_explain_the_executor_and_retrying_agree(local_aws, make, caplog, policies):
    caplog.set_level("ERROR")
    error = policies[-1].exception_types[0]
    name = f"p{len(local_aws.executions)}"
    definition = make.pipeline(make.training("Train", *policies))
    (explained,) = [
        row for row in explain_pipeline(definition)[0]["retries"] if row["exception_type"] == error
    ]

    local_aws.clear_faults()
    local_aws.fault(f"Train:{error.name}")
    local_aws.add_pipeline(definition, name)
    step = local_aws.run(name).steps["Train"]

    clock = VirtualClock()
    calls = []

    @retrying(*policies, clock=clock, classify=lambda _: error if len(calls) < 10_000 else None)
    def always_fails():
        calls.append(clock.now())
        raise JobFailed("job", "")

    with pytest.raises(JobFailed):
        always_fails()

    def near(expected):
        return pytest.approx(expected, rel=1e-6, abs=1e-2)

    times = [0, *explained["retry_times"]][:100]
    assert [attempt.started for attempt in step.attempts[:100]] == near(times)
    assert calls[:100] == near(times)
    if explained["attempts"] is None:
        assert len(calls) == 10_000
        assert step.notes[-1] == f"Not retried: {explained['ends_because']}."
    else:
        assert step.attempt_count == explained["attempts"]
        assert len(calls) == min(explained["attempts"], 10_000)
        assert step.attempts[-1].started == near(explained["longest_outage"])
