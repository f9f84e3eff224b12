"""A job that waits for capacity survives only its wait, however long its policy lasts."""

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.lint.pipeline import check_pipeline

FOUR_HOURS = RetryPolicy.surviving("4h")
GPU = {"InstanceType": "ml.g5.xlarge", "InstanceCount": 1, "VolumeSizeInGB": 30}


def pending(seconds):
    stopping = {"MaxRuntimeInSeconds": 3600, "MaxPendingTimeInSeconds": seconds}
    return {"ResourceConfig": GPU, "StoppingCondition": stopping}


def spot(seconds):
    stopping = {"MaxRuntimeInSeconds": 3600, "MaxWaitTimeInSeconds": seconds}
    return {"EnableManagedSpotTraining": True, "StoppingCondition": stopping}


def problems_of(make, arguments, *policies):
    wait = {"Name": "Wait", "Type": "Integer", "DefaultValue": 3600}
    step = make.training("Train", *policies, arguments=arguments)
    return list(check_pipeline(make.pipeline(step, Parameters=[wait])))


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (pending(3600), "MaxPendingTimeInSeconds"),
        (pending({"Get": "Parameters.Wait"}), "MaxPendingTimeInSeconds"),
        (spot(3600), "MaxWaitTimeInSeconds"),
    ],
)
@pytest.mark.parametrize("policy", [FOUR_HOURS, RetryPolicy.surviving("4h", list(ExceptionType))])
def test_a_wait_shorter_than_the_policy_is_a_warning(make, arguments, key, policy):
    [problem] = problems_of(make, arguments, policy)
    assert problem.code.id == "SK115"
    assert "waits 1h" in problem.message
    assert f"Make {key} as long as the outage" in problem.message


@pytest.mark.parametrize("hours", [0.5, 1, 4, 48, 240])
def test_a_wait_as_long_as_the_outage_is_clean(make, hours):
    seconds = int(hours * 3600)
    assert problems_of(make, pending(seconds), RetryPolicy.surviving(seconds)) == []


def test_a_wait_that_is_not_known_or_has_no_capacity_policy_is_clean(make):
    quota = RetryPolicy.surviving("4h", [ExceptionType.RESOURCE_LIMIT])
    assert problems_of(make, pending(3600), quota) == []
    assert problems_of(make, pending("${Token[Wait]}"), FOUR_HOURS) == []
    assert problems_of(make, pending(-1.888e289), FOUR_HOURS) == []
