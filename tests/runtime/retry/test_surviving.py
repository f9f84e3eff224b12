from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.retry.decision import Wait, decide
from sagekeel.retry.schedule import schedule

CAPACITY = ExceptionType.CAPACITY_ERROR
INTERNAL = ExceptionType.JOB_INTERNAL_ERROR
OUTAGES = st.integers(1, 10 * 86_400)


def resumes_at(policy, outage, time_to_fail=0):
    """When the first attempt after the outage starts; None if the policy gives up before."""
    now = 0
    retries = 0
    while now < outage:
        now += time_to_fail
        decision = decide([policy], CAPACITY, {CAPACITY: retries}, now)
        if not isinstance(decision, Wait):
            return None
        now += decision.seconds
        retries += 1
    return now


@given(OUTAGES, st.floats(0, 1))
def test_it_resumes_soon_after_any_outage_up_to_the_stated_one(longest, share):
    outage = longest * share
    policy = RetryPolicy.surviving(longest, [CAPACITY])
    assert resumes_at(policy, outage) - outage <= 30 + 0.01 * outage


@given(OUTAGES, st.floats(0, 1))
def test_with_internal_errors_it_resumes_within_a_twentieth(longest, share):
    outage = longest * share
    policy = RetryPolicy.surviving(longest, [CAPACITY, INTERNAL])
    assert resumes_at(policy, outage) - outage <= longest / 20 + 1


@given(st.integers(0, 30 * 60))
def test_it_survives_when_each_job_takes_a_while_to_fail(time_to_fail):
    assert resumes_at(RetryPolicy.surviving("4h"), 4 * 3600, time_to_fail) >= 4 * 3600


def test_an_internal_error_late_in_a_long_job_is_still_retried():
    policy = RetryPolicy.surviving("45m", [INTERNAL])
    assert decide([policy], INTERNAL, {}, elapsed=20 * 3600) == Wait(135)


def test_the_worst_lateness_is_the_longest_wait():
    doubling = RetryPolicy([CAPACITY], interval_seconds=30, max_attempts=4)
    shrinking = RetryPolicy([CAPACITY], interval_seconds=30, backoff_rate=0.5)
    assert schedule([doubling], CAPACITY).longest_wait == 240
    assert schedule([shrinking], CAPACITY).longest_wait == 30
    assert schedule([], CAPACITY).longest_wait == 0


def test_the_outage_may_be_text_seconds_or_a_timedelta():
    assert (
        len({RetryPolicy.surviving(outage) for outage in ("4h", 14_400, timedelta(hours=4))}) == 1
    )


@pytest.mark.parametrize(
    ("outage", "message"), [("11d", "at most 10d"), (0, "more than 0"), ("4", "not a duration")]
)
def test_an_outage_that_no_policy_can_cover_is_refused(outage, message):
    with pytest.raises(ValueError, match=message):
        RetryPolicy.surviving(outage)
