import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel.inference import OverflowTransport, RetryBudget
from sagekeel.inference.overflow import LONGEST_WAIT, OverflowPolicy, is_overflow, retry_after

NOON = 1_800_014_400  # 15 Jan 2027 12:00:00 GMT


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            {
                "error": "Too many concurrent requests",
                "max_concurrent": 10,
                "max_queue_size": 5,
                "current": 10,
            },
            True,
        ),
        ({"error": "Too many concurrent requests"}, False),
        ({"error": {"message": "Too many concurrent requests"}, "max_concurrent": 1}, False),
        (["error", "max_concurrent"], False),
    ],
)
def test_only_the_documented_body_is_an_overflow(body, expected):
    assert is_overflow(body) is expected


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("2", 2),
        (" 0.5 ", 0.5),
        ("Fri, 15 Jan 2027 12:00:07 GMT", 7),
        ("Fri, 15 Jan 2027 11:00:00 GMT", 0),
        ("Fri, 15 Jan 99999 12:00:00 GMT", 0),
        *[(nonsense, 0) for nonsense in (None, "", "-1", "nan", "inf", "soon")],
    ],
)
def test_retry_after_is_seconds_or_a_date_and_nonsense_asks_for_nothing(header, seconds):
    assert retry_after(header, NOON) == seconds


@given(
    st.text()
    | st.from_regex(r"\w{3}, \d{1,3} Jan \d{1,25} \d+:\d+(:\d+)? (GMT|[+-]\d+)", fullmatch=True)
)
def test_any_retry_after_gives_a_finite_wait(header):
    assert 0 <= retry_after(header, NOON) < math.inf


@given(st.integers(0, 2000), st.floats(0, 60), st.floats(0, 100))
def test_a_wait_ends_before_the_callers_time_and_honours_a_longer_retry_after(
    retries, asked, time_left
):
    wait = OverflowPolicy(1500, 0.25, RetryBudget()).wait(retries, asked, time_left)
    if wait is None:
        assert retries >= 1500 or asked > LONGEST_WAIT or asked >= time_left
    else:
        assert retries < 1500
        assert 0 <= wait <= time_left
        assert wait >= asked or (asked <= 1 and asked > time_left / 2)


@given(st.integers(0, 2), st.sampled_from([0, 1]), st.floats(0.001, 100), st.floats(0, 100))
def test_after_the_sidecars_refusal_any_caller_retries_with_time_to_spare(
    retries, asked, time_left, backoff
):
    wait = OverflowPolicy(3, backoff, RetryBudget()).wait(retries, asked, time_left)
    assert wait <= 0.626 * time_left


def test_jitter_spreads_callers_even_at_the_longest_backoff():
    policy = OverflowPolicy(100, 0.25, RetryBudget(minimum=1000))
    waits = [policy.wait(50, 1, math.inf) for _ in range(200)]
    assert max(waits) - min(waits) > LONGEST_WAIT / 2


def test_the_budget_is_a_minimum_plus_a_share_of_recent_requests():
    now = 0
    budget = RetryBudget(ratio=0.1, minimum=2, window=10, clock=lambda: now)
    for _ in range(50):
        budget.note_request()
    assert sum(budget.take_retry() for _ in range(50)) == 7
    now = 10
    assert sum(budget.take_retry() for _ in range(50)) == 2


def test_a_retry_that_would_come_too_late_costs_no_budget():
    policy = OverflowPolicy(3, 0, RetryBudget(ratio=0, minimum=1))
    assert [policy.wait(0, 2, left) for left in (0.5, 5, 5)] == [None, 2, None]


@pytest.mark.parametrize("options", [{"max_retries": -1}, {"backoff": math.nan}, {"backoff": "1"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} is "):
        OverflowTransport(**options)


def test_importing_the_transport_imports_no_http_library():
    heavy = {"httpx", "httpx2", "anyio", "asyncio"}
    code = f"import sys, sagekeel.inference.transport; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
