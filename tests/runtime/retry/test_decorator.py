import asyncio
import threading

import pytest

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.retry import JobFailed, retrying
from sagekeel_harness.aws.sagemaker.clock import VirtualClock

POLICY = RetryPolicy([ExceptionType.CAPACITY_ERROR], interval_seconds=10, max_attempts=3)
HALF_A_DAY = RetryPolicy([ExceptionType.CAPACITY_ERROR], interval_seconds=43_200)


def failing(times):
    calls = []

    def function(value=None):
        calls.append(value)
        if len(calls) <= times:
            raise JobFailed(f"job-{len(calls)}", "CapacityError: none left")
        return value

    return function, calls


def test_a_function_is_retried_until_it_succeeds_and_each_retry_is_logged(caplog):
    clock, seen = VirtualClock(), []
    function, _ = failing(2)
    assert retrying(POLICY, clock=clock, on_retry=seen.append)(function)("done") == "done"
    assert [(retry.attempt, retry.wait, retry.elapsed) for retry in seen] == [
        (1, 10, 0),
        (2, 20, 10),
    ]
    assert clock.now() == 30
    assert "attempt 2 failed with SageMaker.CAPACITY_ERROR; retrying in 20s" in caplog.messages[1]


def test_the_last_real_error_is_raised_alone():
    with pytest.raises(JobFailed, match="job-4") as caught:
        retrying(POLICY, clock=VirtualClock())(failing(99)[0])()
    assert caught.value.__context__ is None


def test_each_call_counts_afresh():
    clock = VirtualClock()
    function, calls = failing(99)
    wrapped = retrying(POLICY, clock=clock)(function)
    for _ in range(2):
        with pytest.raises(JobFailed):
            wrapped()
    assert len(calls) == 8


def test_other_errors_pass_at_once_unless_the_caller_classifies_them():
    clock = VirtualClock()
    with pytest.raises(ZeroDivisionError):
        retrying(POLICY, clock=clock)(lambda: 1 / 0)()
    assert clock.now() == 0
    with pytest.raises(ZeroDivisionError):
        retrying(POLICY, clock=clock, classify=lambda _: ExceptionType.CAPACITY_ERROR)(
            lambda: 1 / 0
        )()
    assert clock.now() == 70


def test_a_coroutine_is_retried():
    clock, (function, _) = VirtualClock(), failing(3)

    @retrying(POLICY, clock=clock)
    async def fetch(value):
        return function(value)

    assert (asyncio.run(fetch(7)), clock.now(), fetch.__name__) == (7, 70, "fetch")


def test_cancelling_a_task_ends_its_wait():
    function, calls = failing(99)

    async def main():
        waiting = asyncio.Event()

        @retrying(HALF_A_DAY, on_retry=lambda _: waiting.set())
        async def fetch():
            function()

        task = asyncio.create_task(fetch())
        await waiting.wait()
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert len(calls) == 1


def test_an_event_ends_a_wait_of_centuries():
    cancel, errors = threading.Event(), iter(range(3))
    policy = RetryPolicy([ExceptionType.CAPACITY_ERROR], 1, 1e12, max_attempts=5)

    def on_retry(retry):
        if retry.wait > 1e11:
            threading.Timer(0.05, cancel.set).start()

    @retrying(policy, cancel=cancel, on_retry=on_retry)
    def function():
        raise JobFailed(f"job-{next(errors)}", "CapacityError: none left")

    with pytest.raises(JobFailed, match="job-1"):
        function()


def test_jitter_only_shortens_waits():
    seen = []
    policy = RetryPolicy([ExceptionType.CAPACITY_ERROR], 100, 1, max_attempts=20)
    retrying(policy, jitter=0.25, clock=VirtualClock(), on_retry=seen.append)(failing(20)[0])()
    assert len({retry.wait for retry in seen}) > 1
    assert all(75 <= retry.wait <= 100 for retry in seen)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: retrying(), "one or more RetryPolicy"),
        (lambda: retrying(print), "one or more RetryPolicy"),
        (lambda: retrying(POLICY, jitter=2), "jitter is 2"),
        (lambda: retrying(POLICY)(lambda: (yield)), "is a generator"),
    ],
)
def test_misuse_is_refused_at_once(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()


def plainly_decorated(function):
    return lambda *args: function(*args)


@pytest.mark.parametrize(
    "hide",
    [plainly_decorated, lambda fetch: lambda value: asyncio.ensure_future(fetch(value))],
    ids=["coroutine", "task"],
)
@pytest.mark.parametrize(("failures", "attempts"), [(3, 4), (99, 4)])
def test_a_coroutine_behind_a_plain_function_is_retried(hide, failures, attempts):
    clock = VirtualClock()
    function, calls = failing(failures)

    async def fetch(value):
        return function(value)

    async def main():
        retried = retrying(POLICY, clock=clock)(hide(fetch))
        return await asyncio.gather(retried(7), return_exceptions=True)

    [result] = asyncio.run(main())
    assert calls == [7] * attempts
    assert clock.now() == 70
    assert result == 7 if failures < attempts else isinstance(result, JobFailed)


def test_a_client_that_can_be_awaited_is_returned_as_it_is():
    class Pool:
        def __await__(self):
            yield

    pool = Pool()
    assert retrying(POLICY)(lambda: pool)() is pool
