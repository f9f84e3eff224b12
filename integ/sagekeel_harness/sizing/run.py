"""The whole of a sizing, within its time: one request, the sweep, and the check on the real sidecar."""

import asyncio
import time
from bisect import insort
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from sagekeel import RequestLimits, SagekeelError
from sagekeel.durations import format_duration
from sagekeel_harness.pods import Pod
from sagekeel_harness.pods.sockets import allow_open_files
from sagekeel_harness.sizing import search
from sagekeel_harness.sizing.figures import Check, Step
from sagekeel_harness.sizing.load import Sample, Target, closed_loop, new_session, open_loop, send
from sagekeel_harness.sizing.result import Sizing

OVERLOAD = 2
_SWEEP_SHARE = 0.7
_STEPS_IN_A_RUN = 24
_SHORTEST_STEP = 1.0
_SHORTEST_CHECK = 3.0
_SERVED_IN_A_CHECK = 200
_MOST_CHECKS = 5
_TOLERATED_LAG = 0.1

T = TypeVar("T")


def size(
    target: Target,
    goal: float,
    *,
    seconds: float,
    most: int,
    progress: Callable[[str], None] = lambda doing: None,
) -> Sizing:
    """Find the limits under which the p99 latency of served requests stays within `goal` seconds.

    It sends load for at most `seconds`, from at most `most` callers in the sweep. `progress` is told what it is doing.
    """
    allow_open_files(2 * (most + search.LARGEST_QUEUE))
    run = _Run(target, Sizing(target.shown_url, goal), seconds, progress)
    run.greet()
    run.sweep(most)
    if cap := search.best_cap(run.result.sweep, goal):
        run.check(cap)
    return run.result


class _Run:
    def __init__(
        self, target: Target, result: Sizing, seconds: float, progress: Callable[[str], None]
    ) -> None:
        self.result = result
        self._target, self._goal, self._seconds, self._progress = (
            target,
            result.goal,
            seconds,
            progress,
        )
        self._began = time.monotonic()
        self._longest_step = seconds / _STEPS_IN_A_RUN

    def greet(self) -> None:
        async def one_request() -> str:
            async with new_session() as session:
                return (await send(session, self._target)).problem

        self._progress("one request")
        problem = self._within(_SWEEP_SHARE, one_request())
        if problem is None:
            raise self._too_slow()
        if problem:
            raise SagekeelError(
                f"{self.result.url}: {problem}. Check the URL, --body and --header."
            )

    def sweep(self, most: int) -> None:
        steps, note = self.result.sweep, self.result.notes.append
        lone, failures, busy = Sample(), {}, []
        while concurrency := search.next_concurrency(steps, self._goal, most):
            self._progress(f"{concurrency} at once")
            shortest = min(_SHORTEST_STEP, self._longest_step)
            work = closed_loop(self._target, concurrency, shortest, self._longest_step, lone)
            if (sample := self._within(_SWEEP_SHARE, work)) is None:
                if not steps:
                    raise self._too_slow()
                note(
                    f"Time ran out at {concurrency} at once, before the sweep was done. Raise --time."
                )
                break
            if sample.lag > _TOLERATED_LAG:
                busy.append(concurrency)
            if concurrency == 1:
                lone = sample
            insort(
                steps,
                step := sample.step(concurrency, lone.spread),
                key=lambda step: step.concurrency,
            )
            if step.is_failing:
                failures[concurrency] = sample.failed[0]
        if failures:
            first = failures[min(failures)]
            hint = (
                " That is a sidecar's limit: measure the model's own port."
                if first.outcome == "refused"
                else ""
            )
            note(f"At {min(failures)} at once, requests failed: {first.problem}.{hint}")
        if busy:
            note(
                f"sagekeel was short of CPU at {', '.join(map(str, sorted(busy)))} at once, which makes those figures "
                "too low. Run it on a machine with a core to spare."
            )
        if (
            steps[-1].meets(self._goal)
            and steps[-1].concurrency >= most
            and not search.is_saturated(steps)
        ):
            note(f"Throughput was still growing at {most} at once. Raise --max-concurrency.")

    def check(self, cap: Step) -> None:
        """Offer twice the best throughput through the sidecar, and tighten the limits until they hold."""
        result = self.result
        limits: RequestLimits | None = search.limits_for(cap, self._goal)
        rate = OVERLOAD * max(step.throughput for step in result.sweep)
        for _ in range(_MOST_CHECKS):
            result.limits = limits
            if limits is None or (check := self._overload(limits, rate)) is None:
                return
            if check.meets(self._goal):
                result.check = check
                if check.offered < 0.75 * rate:
                    result.notes.append(
                        f"Only {check.offered:,.1f} of {rate:,.1f} requests a second were offered."
                    )
                return
            limits = search.tightened(limits, check, self._goal)
            if limits is None:
                break
        result.limits, result.check = None, check

    def _overload(self, limits: RequestLimits, rate: float) -> Check | None:
        cap, queue = limits.max_concurrent_requests, limits.max_queue_size
        note, url = self.result.notes.append, urlsplit(self._target.url)
        if url.scheme != "http":
            note(
                "The sidecar reaches its model over plain HTTP, so the check needs an http:// URL."
            )
            return None
        self._progress(f"overload: cap {cap}, queue {queue}")
        user, at, host = url.netloc.rpartition("@")
        with ExitStack() as stack:
            starting = time.monotonic()
            try:
                pod = stack.enter_context(Pod(limits, host, shed_late=False))
            except SagekeelError as error:
                note(str(error))
                return None
            self._began += (
                time.monotonic() - starting
            )  # An image's first build takes a minute, and sends no load.
            through = replace(
                self._target,
                url=url._replace(netloc=user + at + urlsplit(pod.url).netloc).geturl(),
                headers={"Host": host, **self._target.headers},
            )
            wanted = max(
                _SHORTEST_CHECK,
                min(OVERLOAD * _SERVED_IN_A_CHECK / rate, self._longest_step),
                self._goal,
            )
            seconds = min(
                wanted, (self._left(1) - min(self._goal, 2 * OVERLOAD * (cap + queue) / rate)) / 2
            )
            # With fewer arrivals than this, a check says nothing.
            check = (
                self._within(1, open_loop(through, rate, seconds, cap + queue))
                if seconds * rate >= 10
                else None
            )
        if check is None:
            note("Time ran out before the limits could be checked. Raise --time.")
        return check

    def _left(self, share: float) -> float:
        return self._began + share * self._seconds - time.monotonic()

    def _within(self, share: float, work: Coroutine[Any, Any, T]) -> T | None:
        """The work's result, or None if `share` of the run's time passes first."""
        try:
            return asyncio.run(asyncio.wait_for(work, self._left(share)))
        except TimeoutError:
            return None

    def _too_slow(self) -> SagekeelError:
        bound = format_duration(self._seconds)
        return SagekeelError(
            f"{self.result.url}: it answers too slowly to be measured in {bound}. Raise --time."
        )
