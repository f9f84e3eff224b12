import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.retry.decision import Stop, Wait, decide
from sagekeel.retry.schedule import Outage, SkippedAttempts, fast_forward, never_expires, schedule

CAPACITY, INTERNAL, THROTTLING = (
    ExceptionType.CAPACITY_ERROR,
    ExceptionType.JOB_INTERNAL_ERROR,
    ExceptionType.THROTTLING,
)


def test_max_attempts_counts_retries():
    assert schedule([RetryPolicy([CAPACITY], 1, 2, max_attempts=5)], CAPACITY).starts == (
        0,
        1,
        3,
        7,
        15,
        31,
    )


@pytest.mark.parametrize("limit", ["max_attempts", "expire_after_min"])
def test_zero_means_never(limit):
    assert isinstance(decide([RetryPolicy([CAPACITY], **{limit: 0})], CAPACITY, {}, 0), Stop)


def test_an_error_at_the_expiry_is_not_retried_but_one_just_before_gets_its_whole_wait():
    policies = [RetryPolicy([CAPACITY], 600, expire_after_min=1)]
    assert decide(policies, CAPACITY, {}, 59.9) == Wait(600)
    assert isinstance(decide(policies, CAPACITY, {}, 60), Stop)


def test_each_policy_counts_its_own_retries_over_all_its_types():
    policies = [RetryPolicy([CAPACITY, INTERNAL], 10, 2, 3), RetryPolicy([THROTTLING], 1, 2, 3)]
    history = {CAPACITY: 1, INTERNAL: 1}
    assert decide(policies, CAPACITY, history, 0) == Wait(40)
    assert decide(policies, THROTTLING, history, 0) == Wait(1)


def test_the_first_policy_that_names_a_type_wins():
    policies = [RetryPolicy([CAPACITY], 7), RetryPolicy([CAPACITY, INTERNAL], 100)]
    assert decide(policies, CAPACITY, {}, 0) == Wait(7)
    assert decide(policies, INTERNAL, {CAPACITY: 3}, 0) == Wait(100)


@pytest.mark.parametrize("error", [None, INTERNAL])
def test_what_no_policy_names_is_not_retried(error):
    assert isinstance(decide([RetryPolicy([CAPACITY])], error, {}, 0), Stop)


def test_a_wait_too_large_for_a_float_stops():
    assert (
        schedule([RetryPolicy([CAPACITY], 1, 1e300, 20)], CAPACITY).reason
        == "the next wait would never end"
    )


def test_ten_days_of_retries_each_second_are_counted_exactly():
    plan = schedule([RetryPolicy([CAPACITY], 1, 1, expire_after_min=14_400)], CAPACITY)
    assert (plan.attempts, plan.last_start, len(plan.starts)) == (864_001, 864_000, 100)


@pytest.mark.parametrize(("interval", "rate"), [(0, 2), (10, 0.5), (10, 0)])
def test_waits_that_never_reach_the_expiry_are_found_out(interval, rate):
    policy = RetryPolicy([CAPACITY], interval, rate, expire_after_min=1)
    assert never_expires(policy)
    assert schedule([policy], CAPACITY).attempts is None


def test_shrinking_waits_can_still_reach_the_expiry():
    policy = RetryPolicy([CAPACITY], 40, 0.5, expire_after_min=1)
    assert not never_expires(policy)
    assert schedule([policy], CAPACITY).starts == (0, 40, 60)


@given(
    interval=st.integers(1, 50),
    rate=st.sampled_from([1, 1.001, 1.03, 1.7]),
    expiry=st.integers(1, 30),
    takes=st.sampled_from([0, 0.25, 7]),
    attempts=st.integers(1, 3000),
    window=st.integers(1, 3000),
)
def test_a_leap_lands_where_deciding_one_by_one_does(
    interval, rate, expiry, takes, attempts, window
):
    policies = [RetryPolicy([CAPACITY], interval, rate, expire_after_min=expiry)]
    count, now = 0, 0.0
    while count < attempts and now < window + 0.1:
        decision = decide(policies, CAPACITY, {CAPACITY: count}, now + takes)
        if isinstance(decision, Stop):
            break
        count, now = count + 1, now + takes + decision.seconds
    assert fast_forward(
        policies, Outage(CAPACITY, takes, attempts, window + 0.1), {}, 0
    ) == SkippedAttempts(count, pytest.approx(now))
