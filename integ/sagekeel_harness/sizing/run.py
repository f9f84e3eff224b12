"""A whole sizing, within its time: one request, the sweep, and the check on the real sidecar."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from sagekeel import RequestLimits, SagekeelError
from sagekeel.durations import format_duration
from sagekeel_harness.pods import Pod
from sagekeel_harness.pods.sockets import allow_open_files
from sagekeel_harness.sizing import search
from sagekeel_harness.sizing.client import Answer, Client, Target, shuffled_turns
from sagekeel_harness.sizing.figures import SAMPLES_FOR_A_P99, Check, SweepPoint
from sagekeel_harness.sizing.load import Sample, closed_loop, open_loop
from sagekeel_harness.sizing.result import Sizing

OVERLOAD = 2
_SWEEP_SHARE = 0.7
_POINTS_IN_A_RUN = 24
_SHORTEST_POINT = 1.0
_FEWEST_IN_A_POINT = 16
_SHORTEST_CHECK = 3.0
_SERVED_IN_A_CHECK = 200
_MOST_CHECKS = 5
_TOLERATED_LAG = 0.1


def size(
    target: Target,
    goal: float,
    *,
    seconds: float,
    most: int,
    progress: Callable[[str], None] = lambda doing: None,
) -> Sizing:
    """Find the limits under which the p99 latency of served requests stays within `goal` seconds.

    It sends load for at most `seconds`, from at most `most` clients in the sweep. `progress` is
    told what it is doing.
    """
    allow_open_files(2 * (most + search.LARGEST_QUEUE))
    run = _Run(target, goal, seconds, progress)
    run.greet()
    run.sweep(most)
    run.check()
    return run.result


class _NoSidecar(Exception):
    """The check cannot be run. The message says why."""


class _Run:
    def __init__(
        self, target: Target, goal: float, seconds: float, progress: Callable[[str], None]
    ) -> None:
        self.result = Sizing(target.shown_url, goal)
        self._target = target
        self._goal = goal
        self._seconds = seconds
        self._progress = progress
        self._note = self.result.notes.append
        self._began = time.monotonic()
        self._longest_point = seconds / _POINTS_IN_A_RUN
        self._turns = shuffled_turns(len(target.bodies))
        self._lone = Sample()

    def greet(self) -> None:
        async def one_request() -> Answer:
            async with Client(self._target, self._turns) as client:
                return await client.send()

        self._progress("one request")
        answer = self._within(_SWEEP_SHARE, one_request())
        if answer is None:
            raise self._too_slow()
        if answer.problem:
            raise SagekeelError(
                f"{self.result.url}: {answer.problem}. Check the URL, --body and --header."
            )

    def sweep(self, most: int) -> None:
        samples: dict[int, Sample] = {}
        # Every request of the mix is sent, if there is time, so that no rare slow one is missed.
        fewest = max(_FEWEST_IN_A_POINT, len(self._target.bodies))
        while concurrency := search.next_concurrency(self.result.sweep, self._goal, most):
            sample = self._measure(concurrency, fewest, self._longest_point, _SWEEP_SHARE)
            if sample is not None:
                samples[concurrency] = sample
            elif samples:
                self._note(
                    f"Time ran out at {concurrency} at once, before the sweep was done. "
                    "Raise --time."
                )
                break
            else:
                raise self._too_slow()
        self._note_what_limited_the_sweep(samples, most)

    def check(self) -> None:
        """Choose limits, and show that they meet the goal: under overload, if that can be done."""
        cap = search.best_cap(self.result.sweep, self._goal)
        if cap is None:
            return
        try:
            self._check_under_overload(cap)
        except _NoSidecar as why:
            self._note(str(why))
            self._check_without_sidecar()
        if self.result.met is None:
            self.result.time_needed = self._time_needed(cap)

    def _measure(
        self, concurrency: int, fewest: int, longest: float, share: float
    ) -> Sample | None:
        """Put a point into the sweep, unless `share` of the run's time passes first."""
        self._progress(f"{concurrency} at once")
        load = closed_loop(
            Client(self._target, self._turns),
            concurrency,
            self._lone,
            shortest=min(_SHORTEST_POINT, longest),
            longest=longest,
            fewest=fewest,
        )
        sample = self._within(share, load)
        if sample is None:
            return None
        if concurrency == 1:
            self._lone = sample
        points = {point.concurrency: point for point in self.result.sweep}
        points[concurrency] = sample.point(concurrency, self._lone.spread)
        self.result.sweep = [points[key] for key in sorted(points)]
        return sample

    def _note_what_limited_the_sweep(self, samples: dict[int, Sample], most: int) -> None:
        sweep = self.result.sweep
        failing = [point.concurrency for point in sweep if point.is_failing]
        if failing:
            failure = samples[failing[0]].failed[0]
            text = f"At {failing[0]} at once, requests failed: {failure.problem}."
            if failure.outcome == "refused":
                text += " That is a sidecar's limit: measure the model's own port."
            self._note(text)
        lagging = [str(key) for key in sorted(samples) if samples[key].lag > _TOLERATED_LAG]
        if lagging:
            self._note(
                f"sagekeel was short of CPU at {', '.join(lagging)} at once, which makes those "
                "figures too low. Run it on a machine with a core to spare."
            )
        last = sweep[-1]
        if last.concurrency >= most and last.meets(self._goal) and not search.is_saturated(sweep):
            self._note(f"Throughput was still growing at {most} at once. Raise --max-concurrency.")

    def _check_under_overload(self, cap: SweepPoint) -> None:
        """Offer the sidecar twice the best throughput, and tighten the limits until they hold."""
        result = self.result
        rate = OVERLOAD * max(point.throughput for point in result.sweep)
        limits = search.limits_for(cap, self._goal)
        for _ in range(_MOST_CHECKS):
            check = self._overload(limits, rate)
            if check is None:
                result.limits = limits
                return
            if not check.misses(self._goal):
                result.limits = limits
                result.check = check
                result.samples = check.served
                if result.met and check.offered < 0.75 * rate:
                    self._note(
                        f"Only {check.offered:,.1f} of {rate:,.1f} requests a second were offered."
                    )
                return
            tighter = search.tightened(limits, check, self._goal)
            if tighter is None:
                break
            limits = tighter
        result.check = check

    def _check_without_sidecar(self) -> None:
        """Measure the cap again, long enough for a p99. If it then misses, take the next best."""
        measured_again = set()
        while cap := search.best_cap(self.result.sweep, self._goal):
            if cap.served >= SAMPLES_FOR_A_P99 or cap.concurrency in measured_again:
                self.result.limits = search.limits_for(cap, self._goal)
                self.result.samples = cap.served
                return
            measured_again.add(cap.concurrency)
            longest = max(self._left(1) - 3 * cap.concurrency / cap.throughput, 0)
            self._measure(cap.concurrency, SAMPLES_FOR_A_P99 + 1, longest, 1)

    def _overload(self, limits: RequestLimits, rate: float) -> Check | None:
        """One check of these limits, or None if there is no time for it."""
        url = urlsplit(self._target.url)
        if url.scheme != "http":
            raise _NoSidecar(
                "The sidecar reaches its model over plain HTTP, so the check needs an http:// URL."
            )
        cap = limits.max_concurrent_requests
        queue = limits.max_queue_size
        self._progress(f"overload: cap {cap}, queue {queue}")
        user, at, host = url.netloc.rpartition("@")
        with ExitStack() as stack:
            starting = time.monotonic()
            try:
                pod = stack.enter_context(Pod(limits, host, shed_late=False))
            except SagekeelError as error:
                raise _NoSidecar(str(error)) from None
            # An image's first build takes a minute, and sends no load.
            self._began += time.monotonic() - starting
            through_pod = replace(
                self._target,
                url=url._replace(netloc=user + at + urlsplit(pod.url).netloc).geturl(),
                headers={"Host": host, **self._target.headers},
            )
            throughput = rate / OVERLOAD
            longest = self._left(1) - 2 * (cap + queue) / throughput  # The rest is for the drain.
            if longest <= 0:
                return None
            usual = min(_SERVED_IN_A_CHECK / throughput, self._longest_point)
            load = open_loop(
                Client(through_pod, self._turns),
                rate,
                self._goal,
                shortest=min(max(_SHORTEST_CHECK, usual, self._goal), longest / 2),
                longest=longest,
                head_start=cap + queue,
            )
            return self._within(1, load)

    def _time_needed(self, cap: SweepPoint) -> int:
        """Whole minutes, in seconds, of which the share after the sweep gives enough samples."""
        room = cap.concurrency + search.limits_for(cap, self._goal).max_queue_size
        # With no queue, slots idle between arrivals for up to a third of the time.
        requests = 1.5 * SAMPLES_FOR_A_P99 + 3 * room
        seconds = requests / cap.throughput / (1 - _SWEEP_SHARE)
        return 60 * math.ceil(max(seconds, 2 * self._seconds) / 60)

    def _left(self, share: float) -> float:
        return self._began + share * self._seconds - time.monotonic()

    def _within[T](self, share: float, work: Coroutine[Any, Any, T]) -> T | None:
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
