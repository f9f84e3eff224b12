"""Retry policies on users' own functions."""

import functools
import inspect
import logging
import random
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast
lazy import asyncio

from sagekeel.durations import format_duration
from sagekeel.problems import shown
from sagekeel.retry.classify import classify
from sagekeel.retry.clock import Clock, SystemClock
from sagekeel.retry.decision import Stop, decide
from sagekeel.retry.policy import ExceptionType, RetryPolicy

_log = logging.getLogger("sagekeel.retry")


@dataclass(frozen=True)
class Retry:
    """One failure that is about to be retried."""

    name: str
    attempt: int
    """The attempt that failed, from 1."""
    error: Exception
    exception_type: ExceptionType
    wait: float
    elapsed: float


def retrying[**P, R](
    *policies: RetryPolicy,
    jitter: float = 0.0,
    classify: Callable[[Exception], ExceptionType | None] = classify,
    on_retry: Callable[[Retry], object] | None = None,
    cancel: threading.Event | None = None,
    clock: Clock | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Retry a function or coroutine as SageMaker retries a step.

    When the policies give up, the last error is raised.

    Args:
        policies: Only the exception types that these name are retried.
        jitter: From 0 to 1: each wait is shortened at random by up to this share.
        classify: Gives an exception's type. By default it knows boto3's errors and `JobFailed`.
        on_retry: Called before each wait. Each retry is also logged, as a warning of the logger
            `sagekeel.retry`.
        cancel: Once it is set, nothing more is retried, and a function's wait ends. To end a
            coroutine's wait, cancel its task.
        clock: The system's by default.
    """
    if not policies or not all(isinstance(policy, RetryPolicy) for policy in policies):
        raise ValueError("retrying takes one or more RetryPolicy objects, as in @retrying(policy).")
    if not isinstance(jitter, int | float) or not 0 <= jitter <= 1:
        raise ValueError(
            f"jitter is {shown(jitter)}; it is the share of a wait that may be cut, 0 to 1."
        )

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        name = getattr(function, "__qualname__", repr(function))
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError(
                f"{name} is a generator, which fails after it returns; "
                "put retrying on what reads it."
            )
        rules = _Rules(name, policies, jitter, classify, on_retry, cancel, clock or SystemClock())
        wrap = _wrap_coroutine_function if _is_coroutine_function(function) else _wrap_function
        return cast(Callable[P, R], functools.wraps(function)(wrap(function, rules)))

    return decorate


@dataclass(frozen=True)
class _Rules:
    """How one function is retried."""

    name: str
    policies: Sequence[RetryPolicy]
    jitter: float
    classify: Callable[[Exception], ExceptionType | None]
    on_retry: Callable[[Retry], object] | None
    cancel: threading.Event | None
    clock: Clock

    @property
    def is_cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()

    def wait_after(
        self, error: Exception, history: Counter[ExceptionType], started: float
    ) -> float | None:
        """The seconds to wait before the next attempt, or None to give up. Counts the retry."""
        exception_type = self.classify(error)
        elapsed = self.clock.now() - started
        decision = decide(self.policies, exception_type, history, elapsed)
        if exception_type is None or isinstance(decision, Stop) or self.is_cancelled:
            return None
        history[exception_type] += 1
        attempt = history.total()
        wait = decision.seconds * (1 - self.jitter * random.random())
        _log.warning(
            "%s: attempt %d failed with %s; retrying in %s: %s",
            self.name,
            attempt,
            exception_type,
            format_duration(wait),
            error,
        )
        if self.on_retry:
            self.on_retry(Retry(self.name, attempt, error, exception_type, wait, elapsed))
        return wait


def _is_coroutine_function(function: Callable[..., object]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _wrap_function(function: Callable[..., Any], rules: _Rules) -> Callable[..., Any]:
    now = rules.clock.now

    def call(*args: Any, **kwargs: Any) -> Any:
        started = now()
        history = None  # Made at the first failure, so that a call that succeeds stays cheap.
        while True:
            try:
                result = function(*args, **kwargs)
                break
            except Exception as error:
                history = history or Counter[ExceptionType]()
                wait = rules.wait_after(error, history, started)
                if wait is None:
                    raise
                rules.clock.sleep(wait, rules.cancel)
                if rules.is_cancelled:
                    raise
        if hasattr(result, "__await__"):
            call_again = functools.partial(function, *args, **kwargs)
            return _retried_when_awaited(result, call_again, rules, history)
        return result

    return call


def _retried_when_awaited(
    result: Any, call_again: Callable[[], Any], rules: _Rules, history: Counter[Any] | None
) -> Any:
    """A lambda or a plain decorator can hide a coroutine, which fails only when it is awaited."""
    if not (inspect.iscoroutine(result) or asyncio.isfuture(result)):
        return result  # A client or a pool that can be awaited is a value, and not an attempt.
    unused = [result]

    def attempt() -> Any:
        return unused.pop() if unused else call_again()

    retried = _wrap_coroutine_function(attempt, rules, history)()
    if asyncio.isfuture(result):
        task = result.get_loop().create_task(retried)
        task.add_done_callback(lambda _: result.cancel())  # In case it was cancelled unstarted.
        return task
    return retried


def _wrap_coroutine_function(
    function: Callable[..., Any],
    rules: _Rules,
    earlier_failures: Counter[ExceptionType] | None = None,
) -> Callable[..., Any]:
    now = rules.clock.now

    async def call(*args: Any, **kwargs: Any) -> Any:
        started = now()
        history = earlier_failures
        while True:
            try:
                return await function(*args, **kwargs)
            except Exception as error:
                history = history or Counter[ExceptionType]()
                wait = rules.wait_after(error, history, started)
                if wait is None:
                    raise
                await rules.clock.sleep_async(wait)
                if rules.is_cancelled:
                    raise

    return call
