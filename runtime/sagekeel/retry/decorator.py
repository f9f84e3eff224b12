"""Retry policies on users' own functions."""

import functools
import inspect
import logging
import random
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

from sagekeel.durations import format_duration
from sagekeel.problems import shown
from sagekeel.retry.classify import classify
from sagekeel.retry.clock import Clock, SystemClock
from sagekeel.retry.decision import Stop, decide
from sagekeel.retry.policy import ExceptionType, RetryPolicy

P = ParamSpec("P")
R = TypeVar("R")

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


def retrying(
    *policies: RetryPolicy,
    jitter: float = 0.0,
    classify: Callable[[Exception], ExceptionType | None] = classify,
    on_retry: Callable[[Retry], object] | None = None,
    cancel: threading.Event | None = None,
    clock: Clock | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Retry a function or coroutine as SageMaker retries a step. When the policies give up, the last error is raised.

    Args:
        policies: Only the exception types that these name are retried.
        jitter: From 0 to 1: each wait is shortened at random by up to this share.
        classify: Gives an exception's type. By default it knows boto3's errors and `JobFailed`.
        on_retry: Called before each wait. Each retry is also logged, as a warning of the logger `sagekeel.retry`.
        cancel: Once it is set, nothing more is retried, and a function's wait ends. To end a coroutine's wait,
            cancel its task.
        clock: The system's by default.
    """
    if not policies or not all(isinstance(policy, RetryPolicy) for policy in policies):
        raise ValueError("retrying takes one or more RetryPolicy objects, as in @retrying(policy).")
    if not isinstance(jitter, int | float) or not 0 <= jitter <= 1:
        raise ValueError(
            f"jitter is {shown(jitter)}; it is the share of a wait that may be cut, 0 to 1."
        )
    time = clock or SystemClock()
    now = time.now

    def wait_after(
        error: Exception, name: str, history: Counter[ExceptionType], started: float
    ) -> float | None:
        kind, elapsed = classify(error), now() - started
        decision = decide(policies, kind, history, elapsed)
        if kind is None or isinstance(decision, Stop) or cancelled():
            return None
        history[kind] += 1
        retry = Retry(
            name,
            history.total(),
            error,
            kind,
            decision.seconds * (1 - jitter * random.random()),
            elapsed,
        )
        _log.warning(
            "%s: attempt %d failed with %s; retrying in %s: %s",
            *(name, retry.attempt, kind, format_duration(retry.wait), error),
        )
        if on_retry:
            on_retry(retry)
        return retry.wait

    def cancelled() -> bool:
        return cancel is not None and cancel.is_set()

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        name = getattr(function, "__qualname__", repr(function))
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError(
                f"{name} is a generator, which fails after it returns; put retrying on what reads it."
            )

        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            started, history = now(), None
            while True:
                try:
                    return function(*args, **kwargs)
                except Exception as error:
                    history = history or Counter[ExceptionType]()
                    if (wait := wait_after(error, name, history, started)) is None:
                        raise
                    time.sleep(wait, cancel)
                    if cancelled():
                        raise

        async def call_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            started, history = now(), None
            while True:
                try:
                    return await function(*args, **kwargs)  # type: ignore[misc]
                except Exception as error:
                    history = history or Counter[ExceptionType]()
                    if (wait := wait_after(error, name, history, started)) is None:
                        raise
                    await time.sleep_async(wait)
                    if cancelled():
                        raise

        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )
        return cast(Callable[P, R], functools.wraps(function)(call_async if is_async else call))

    return decorate
