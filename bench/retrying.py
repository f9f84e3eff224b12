"""What `retrying` and tenacity each add to a call that succeeds."""

import asyncio
from collections.abc import Awaitable, Callable

import tenacity

from bench.timing import interleaved, table
from sagekeel import ExceptionType, RetryPolicy
from sagekeel.retry import JobFailed, retrying

CALLS = 20_000

ours = retrying(RetryPolicy([ExceptionType.CAPACITY_ERROR]))
theirs = tenacity.retry(
    retry=tenacity.retry_if_exception_type(JobFailed),
    wait=tenacity.wait_exponential(),
    stop=tenacity.stop_after_attempt(6),
    reraise=True,
)


def function() -> None:
    pass


async def coroutine() -> None:
    pass


def calling(target: Callable[[], None]) -> Callable[[], None]:
    def loop() -> None:
        for _ in range(CALLS):
            target()

    return loop


def awaiting(target: Callable[[], Awaitable[None]]) -> Callable[[], None]:
    async def loop() -> None:
        for _ in range(CALLS):
            await target()

    return lambda: asyncio.run(loop())


def row(label: str, *cases: Callable[[], None]) -> list[str]:
    seconds = interleaved(dict(zip(("bare", "ours", "theirs"), cases, strict=True)), rounds=9)
    we_add, they_add = (
        (seconds[name] - seconds["bare"]) / CALLS * 1e6 for name in ("ours", "theirs")
    )
    return [label, f"{we_add:.2f} µs", f"{they_add:.2f} µs", f"{we_add / they_add:.3f}"]


if __name__ == "__main__":
    rows = [
        row("function", calling(function), calling(ours(function)), calling(theirs(function))),
        row(
            "coroutine", awaiting(coroutine), awaiting(ours(coroutine)), awaiting(theirs(coroutine))
        ),
    ]
    print(table(["Added to one call of a", "`retrying`", "tenacity", "Ratio"], rows))
