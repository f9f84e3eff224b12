"""Sending the user's request: alone, from a fixed number of callers, and at a fixed rate."""

import asyncio
import json
import math
import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

import aiohttp

from sagekeel.inference.overflow import is_overflow
from sagekeel.lint.findings import printable
from sagekeel_harness.sizing.figures import TOLERATED_ERRORS, Check, Step, percentile

_FEWEST_REQUESTS = 16
_FEWEST_ROUNDS = 2
_LARGEST_CLUMP = 32
_TICK = 0.02
_TIMER_SLACK = 0.002
_PRECISION = 0.025
"""The standard error of a step's throughput at which it may end."""


@dataclass(frozen=True)
class Target:
    """A model server and the request to measure it with. Latency runs to the answer's last byte, or to its first."""

    url: str
    body: bytes = b"{}"
    headers: Mapping[str, str] = field(
        default_factory=lambda: {"Content-Type": "application/json"}, repr=False
    )
    method: str = "POST"
    first_byte: bool = False

    @property
    def shown_url(self) -> str:
        """Without a password or a query, since results are shared."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


@dataclass(frozen=True)
class Answer:
    outcome: Literal["served", "refused", "error"]
    latency: float
    duration: float
    problem: str = ""


def _now() -> float:
    return asyncio.get_running_loop().time()


def new_session() -> aiohttp.ClientSession:
    """It ignores proxy variables, which would have it measure the proxy. The run's own bound is its time-out."""
    return aiohttp.ClientSession(
        # Idle connections are dropped before any common server drops them, or reusing one would count as an error.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


async def send(session: aiohttp.ClientSession, target: Target) -> Answer:
    began = _now()
    try:
        async with session.request(
            target.method,
            target.url,
            data=target.body or None,
            headers=target.headers,
            allow_redirects=False,
        ) as response:
            first = await response.content.readany()
            first_byte = _now() - began
            rest = await response.content.read()
    except (aiohttp.ClientError, OSError, UnicodeError) as error:
        # aiohttp's text for a malformed answer quotes the URL, whose query may be a secret.
        reason = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        return Answer("error", 0, _now() - began, " ".join(reason.split()) or type(error).__name__)
    duration = _now() - began
    if 200 <= response.status < 300:
        return Answer("served", first_byte if target.first_byte else duration, duration)
    text = (first + rest)[:300].decode("utf-8", "replace")
    problem = printable(f"it answered {response.status}: {' '.join(text.split())}".strip(": "))
    with suppress(ValueError):
        if is_overflow(json.loads(text)):
            return Answer("refused", 0, duration, problem)
    return Answer("error", 0, duration, problem)


class Sample:
    """The answers of one step, with running sums that tell when there are enough of them."""

    def __init__(self) -> None:
        self.served: list[Answer] = []
        self.failed: list[Answer] = []
        self.lag = 0.0
        """The share of the step for which this process was behind with its own work."""
        self._sum = self._squares = 0.0

    def add(self, answer: Answer) -> None:
        if answer.outcome == "served":
            self.served.append(answer)
            self._sum += answer.duration
            self._squares += answer.duration**2
        else:
            self.failed.append(answer)

    @property
    def is_failing(self) -> bool:
        return len(self.failed) > 3 + 5 * TOLERATED_ERRORS * len(self.served)

    @property
    def mean(self) -> float:
        return self._sum / len(self.served) if self.served else 0

    @property
    def spread(self) -> float:
        """The durations' standard deviation over their mean."""
        return (
            math.sqrt(max(self._squares * len(self.served) / self._sum**2 - 1, 0))
            if self._sum
            else 0
        )

    def step(self, concurrency: int, spread: float) -> Step:
        latencies = [answer.latency for answer in self.served]
        busy = self._sum + sum(answer.duration for answer in self.failed)
        # Little's law. Unlike a count of answers in a window, it does not jump when they come in waves.
        throughput = concurrency * len(self.served) / busy if busy else 0
        p50, p99 = percentile(latencies, 0.5), percentile(latencies, 0.99)
        requests = len(self.served) + len(self.failed)
        uncertainty = max(spread, self.spread) / math.sqrt(requests)
        return Step(concurrency, throughput, p50, p99, requests, len(self.failed), uncertainty)


async def closed_loop(
    target: Target, concurrency: int, shortest: float, longest: float, lone: Sample
) -> Sample:
    """Keep `concurrency` requests open for between `shortest` and about `longest` seconds.

    `lone` is what a lone caller saw. It shows the model's own spread, which waiting inside the model evens out.
    """
    sample = Sample()
    began = _now()
    counted = counting = 0
    is_sampling = True

    def has_enough() -> bool:
        elapsed = _now() - began
        wanted = max(
            _FEWEST_REQUESTS,
            _FEWEST_ROUNDS * concurrency,
            (max(lone.spread, sample.spread) / _PRECISION) ** 2,
        )
        return (elapsed >= shortest and counted >= wanted) or (
            elapsed >= longest and counted >= max(concurrency, 3)
        )

    async def caller(index: int) -> None:
        nonlocal counted, counting, is_sampling
        # Callers who start together are answered together, and the model idles while they queue to send again.
        await asyncio.sleep(lone.mean * index / concurrency)
        # The first finds a cold connection and an empty model, so only its failure counts.
        if (first := await send(session, target)).outcome != "served":
            sample.add(first)
        while is_sampling := is_sampling and not (has_enough() or sample.is_failing):
            counted, counting = counted + 1, counting + 1
            sample.add(await send(session, target))
            counting -= 1
        while (
            counting and not sample.is_failing
        ):  # The last that count must meet as many others as the first did.
            await send(session, target)

    late = 0.0
    async with new_session() as session, asyncio.TaskGroup() as group:
        callers = {group.create_task(caller(index)) for index in range(concurrency)}
        while callers:
            due = _now() + _TICK
            _, callers = await asyncio.wait(callers, timeout=_TICK)
            late += max(_now() - due - _TIMER_SLACK, 0)
    sample.lag = late / (_now() - began)
    return sample


async def open_loop(target: Target, rate: float, seconds: float, head_start: int) -> Check:
    """Poisson arrivals for `seconds`. First come `head_start` requests at once, to fill the queue, uncounted."""
    arrivals = random.Random(0)
    async with new_session() as session, asyncio.TaskGroup() as group:
        for _ in range(head_start):
            group.create_task(send(session, target))
        began, due = _now(), 0.0
        sent: list[asyncio.Task[Answer]] = []
        while (elapsed := _now() - began) < seconds:
            # Catch up after a late wake, but not without bound: a generator that cannot keep up offers less.
            for _ in range(_LARGEST_CLUMP):
                if due <= elapsed:
                    sent.append(group.create_task(send(session, target)))
                    due += arrivals.expovariate(rate)
            await asyncio.sleep(min(due, seconds) - elapsed)
    outcomes = [task.result().outcome for task in sent]
    latencies = [task.result().latency for task in sent if task.result().outcome == "served"]
    return Check(
        offered=len(sent) / elapsed,
        throughput=len(latencies) / elapsed,
        sent=len(sent),
        served=len(latencies),
        refused=outcomes.count("refused"),
        errors=outcomes.count("error"),
        p50=percentile(latencies, 0.5),
        p99=percentile(latencies, 0.99),
    )
