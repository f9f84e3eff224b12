"""Two kinds of load: a fixed number of clients (closed loop), and a fixed rate (open loop)."""

import asyncio
import math
from collections import Counter
from random import Random

from sagekeel_harness.sizing.client import Answer, Client, now
from sagekeel_harness.sizing.figures import (
    SAMPLES_FOR_A_P99,
    TOLERATED_ERRORS,
    Check,
    SweepPoint,
    percentile,
)

_FEWEST_ROUNDS = 2
_LARGEST_CLUMP = 32
_TICK = 0.02
_TIMER_SLACK = 0.002
_PRECISION = 0.025
"""The relative standard error of throughput at which a closed loop may end."""


class Sample:
    """The answers of one closed loop, with running sums that tell when there are enough."""

    def __init__(self) -> None:
        self.served: list[Answer] = []
        self.failed: list[Answer] = []
        self.lag = 0.0
        """The share of the time for which this process was behind with its own work."""
        self._sum = 0.0
        self._sum_of_squares = 0.0

    def add(self, answer: Answer) -> None:
        if answer.outcome == "served":
            self.served.append(answer)
            self._sum += answer.duration
            self._sum_of_squares += answer.duration**2
        else:
            self.failed.append(answer)

    @property
    def is_failing(self) -> bool:
        """Whether so many have failed that there is no point in going on."""
        return len(self.failed) > 3 + 5 * TOLERATED_ERRORS * len(self.served)

    @property
    def mean(self) -> float:
        if not self.served:
            return 0
        return self._sum / len(self.served)

    @property
    def spread(self) -> float:
        """The durations' standard deviation over their mean."""
        if not self.mean:
            return 0
        variance = self._sum_of_squares / len(self.served) - self.mean**2
        return math.sqrt(max(variance, 0)) / self.mean

    def point(self, concurrency: int, spread: float) -> SweepPoint:
        latencies = [answer.latency for answer in self.served]
        requests = len(self.served) + len(self.failed)
        busy = self._sum + sum(answer.duration for answer in self.failed)
        # Little's law. Unlike a count of answers in a window, it is steady when they come in waves.
        throughput = concurrency * len(self.served) / busy if busy else 0
        return SweepPoint(
            concurrency,
            throughput,
            p50=percentile(latencies, 0.5),
            p99=percentile(latencies, 0.99),
            requests=requests,
            errors=len(self.failed),
            uncertainty=max(spread, self.spread) / math.sqrt(requests),
        )


async def closed_loop(
    client: Client, concurrency: int, lone: Sample, *, shortest: float, longest: float, fewest: int
) -> Sample:
    """Keep `concurrency` requests open, for `shortest` seconds and `fewest` requests or more.

    It ends soon after `longest` seconds, whatever it has by then. `lone` is what a lone client
    saw. That shows the model's own spread, which waiting inside the model evens out.
    """
    sample = Sample()
    began = now()
    counted = 0
    counted_in_flight = 0
    is_sampling = True

    def has_enough() -> bool:
        elapsed = now() - began
        if elapsed >= longest and counted >= max(concurrency, 3):
            return True
        for_precision = (max(lone.spread, sample.spread) / _PRECISION) ** 2
        wanted = max(fewest, _FEWEST_ROUNDS * concurrency, for_precision)
        return elapsed >= shortest and counted >= wanted

    async def keep_sending(index: int) -> None:
        nonlocal counted, counted_in_flight, is_sampling
        # Clients that start together are answered together, and then the model idles.
        await asyncio.sleep(lone.mean * index / concurrency)
        # The first finds a cold connection and an empty model, so only its failure counts.
        first = await client.send()
        if first.outcome != "served":
            sample.add(first)
        while is_sampling and not has_enough() and not sample.is_failing:
            counted += 1
            counted_in_flight += 1
            sample.add(await client.send())
            counted_in_flight -= 1
        is_sampling = False
        # The last requests that count must meet as many others as the first did.
        while counted_in_flight and not sample.is_failing:
            await client.send()

    late = 0.0
    async with client, asyncio.TaskGroup() as group:
        senders = {group.create_task(keep_sending(index)) for index in range(concurrency)}
        while senders:
            due = now() + _TICK
            _, senders = await asyncio.wait(senders, timeout=_TICK)
            late += max(now() - due - _TIMER_SLACK, 0)
    sample.lag = late / (now() - began)
    return sample


async def open_loop(
    client: Client, rate: float, goal: float, *, shortest: float, longest: float, head_start: int
) -> Check:
    """Poisson arrivals, until they show whether the p99 is within `goal`, or `longest` passes.

    First come `head_start` requests at once, which fill the queue and are not counted.
    """
    arrivals = Random(0)
    outcomes = Counter[str]()
    latencies: list[float] = []
    misses = 0

    async def send_and_count() -> None:
        nonlocal misses
        answer = await client.send()
        outcomes[answer.outcome] += 1
        if answer.outcome == "served":
            latencies.append(answer.latency)
        if answer.outcome == "error" or answer.latency > goal:
            misses += 1

    def is_over(elapsed: float) -> bool:
        is_settled = len(latencies) >= SAMPLES_FOR_A_P99 or misses > 1
        return elapsed >= longest or (elapsed >= shortest and is_settled)

    async with client, asyncio.TaskGroup() as group:
        for _ in range(head_start):
            group.create_task(client.send())
        began = now()
        due = 0.0
        while not is_over(elapsed := now() - began):
            # Catch up after a late wake, within a bound: a generator that lags offers less.
            for _ in range(_LARGEST_CLUMP):
                if due <= elapsed:
                    group.create_task(send_and_count())
                    due += arrivals.expovariate(rate)
            await asyncio.sleep(min(due, longest) - elapsed)
    return Check(
        offered=outcomes.total() / elapsed,
        throughput=len(latencies) / elapsed,
        sent=outcomes.total(),
        served=len(latencies),
        refused=outcomes["refused"],
        errors=outcomes["error"],
        p50=percentile(latencies, 0.5),
        p99=percentile(latencies, 0.99),
    )
