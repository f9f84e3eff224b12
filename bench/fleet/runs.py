"""Playing workloads against arms. Models mostly sleep, so many runs keep time side by side."""

import asyncio
import gc
import multiprocessing
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from random import Random
from typing import Literal

from bench.fleet.arms import Arm, Running, Shape, Sidecars
from bench.lateness import ON_TIME, timekeeping_verdict
from bench.sidecar.traffic import Caller, Model, Request
from sagekeel_harness.sizing.figures import percentile

HOT_SHARE = 0.4
_LONGEST_WAIT_FOR_OTHERS = 300
_MOST_TRIES = 2

type Clients = Literal["random", "keep-alive", "hot pod"]
"""How requests reach the fronts.

random: a new connection for each request, to a random front, as kube-proxy picks.
keep-alive: a pool of such connections, of which the one used last is used first.
hot pod: like random, but HOT_SHARE of the requests go to the first front besides its share.
"""


@dataclass(frozen=True)
class Run:
    arm: Arm
    shape: Shape
    requests: list[Request]
    clients: Clients
    seed: int

    @property
    def rate(self) -> float:
        return len(self.requests) / max(request.at for request in self.requests)


@dataclass(frozen=True)
class Result:
    requests: list[Request]
    start: float
    lateness: float
    """The p99 of how long after its time a request was sent."""
    peer_messages: float

    @property
    def is_late(self) -> bool:
        return self.lateness > ON_TIME

    @property
    def counted(self) -> list[Request]:
        return [request for request in self.requests if request.counted]


@asynccontextmanager
async def running_models(count: int) -> AsyncIterator[list[Model]]:
    """Models that share one list of expected requests, since any may get any request."""
    async with AsyncExitStack() as stack:
        models = [await stack.enter_async_context(Model.running()) for _ in range(count)]
        for model in models:
            model.expected = models[0].expected
        yield models


class Runner:
    """Plays runs in waves, each within `rate` requests a second, and keeps track of lateness."""

    def __init__(self, seeds: Sequence[int], rate: float) -> None:
        self.seeds = seeds
        self._rate = rate
        self._lateness: list[float] = []

    def play(self, groups: Sequence[Sequence[Run]]) -> list[list[Result]]:
        """A group in which any run did not keep time is played again, whatever its figures."""
        played: dict[int, list[Result]] = {}
        pending = list(range(len(groups)))
        for _ in range(_MOST_TRIES):
            results = self._play_once([groups[index] for index in pending])
            played |= zip(pending, results, strict=True)
            pending = [index for index in pending if any(each.is_late for each in played[index])]
            if not pending:
                break
        self._lateness += [result.lateness for group in played.values() for result in group]
        return list(played.values())

    def _play_once(self, groups: Sequence[Sequence[Run]]) -> list[list[Result]]:
        """The runs of one group are always in the same wave, so that they meet the same machine."""
        waves: list[list[Run]] = [[]]
        for group in groups:
            if waves[-1] and sum(run.rate for run in (*waves[-1], *group)) > self._rate:
                waves.append([])
            waves[-1] += group
        results = (result for wave in waves for result in _side_by_side(wave))
        return [[next(results) for _ in group] for group in groups]

    def timekeeping(self) -> str:
        lateness = self._lateness
        self._lateness = []
        return timekeeping_verdict(lateness)


_together: Barrier
"""In each process of a wave. Starting and stopping pods takes CPU, so nobody plays meanwhile."""


def _side_by_side(wave: Sequence[Run]) -> list[Result]:
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(len(wave), timeout=_LONGEST_WAIT_FOR_OTHERS)
    with ProcessPoolExecutor(len(wave), context, _join, (barrier,)) as pool:
        futures = [pool.submit(_run_in_wave, run) for run in wave]
    if failures := [
        error for future in futures if isinstance(error := future.exception(), Exception)
    ]:
        raise ExceptionGroup("A run failed, which broke off its wave.", failures)
    return [future.result() for future in futures]


def _join(barrier: Barrier) -> None:
    global _together
    _together = barrier
    gc.freeze()  # Or a collection would walk every other run's requests, and stall this one.


def _run_in_wave(run: Run) -> Result:
    try:
        return asyncio.run(_run(run))
    except BaseException:
        _together.abort()
        raise


async def _run(run: Run) -> Result:
    async with running_models(run.shape.pods) as models, AsyncExitStack() as stack:
        # In a thread, since the models answer health checks meanwhile.
        arm = run.arm.before(run.shape, [model.port for model in models])
        running = await asyncio.to_thread(stack.enter_context, arm)
        await asyncio.to_thread(_together.wait)
        start, lateness = await _play(run, running, models[0])
        await asyncio.to_thread(_together.wait)
        messages = 0.0
        if isinstance(run.arm, Sidecars) and run.arm.peers:
            messages = running.total("sagekeel_peer_messages_total")
    if any(request.seen > 1 for request in run.requests):
        raise RuntimeError(f"{run.arm} sent a request twice.")
    if isinstance(run.arm, Sidecars) and max(model.peak for model in models) > run.shape.slots:
        raise RuntimeError(f"{run.arm} passed a cap.")
    return Result(run.requests, start, lateness, messages)


async def _play(run: Run, running: Running, model: Model) -> tuple[float, float]:
    loop = asyncio.get_running_loop()
    random = Random(run.seed)
    idle: list[Caller] = []

    def connection() -> Caller:
        if idle:
            return idle.pop()
        host, port = random.choice(running.fronts)
        if run.clients == "hot pod" and random.random() < HOT_SHARE:
            host, port = running.fronts[0]
        return Caller(port, model, host)

    async def call(number: int, request: Request) -> None:
        caller = connection()
        await caller.send(number, request)
        if run.clients == "keep-alive" and caller.streams:
            idle.append(caller)
        else:
            caller.hang_up()

    start = loop.time()
    async with asyncio.TaskGroup() as calls:
        for number, request in enumerate(sorted(run.requests, key=lambda request: request.at)):
            if (early := start + request.at - loop.time()) > 0:
                await asyncio.sleep(early)
            calls.create_task(call(number, request))
    for caller in idle:
        caller.hang_up()
    # A burst is on time if its first request is, since the others cannot all go at that instant.
    lateness: dict[float, float] = {}
    for request in run.requests:
        lateness.setdefault(request.at, request.sent - start - request.at)
    return start, percentile(list(lateness.values()), 0.99) or 0


def refused_share(requests: Sequence[Request]) -> float:
    """Whatever was not served counts as refused."""
    return sum(request.outcome != 200 for request in requests) / len(requests)


def p99_wait(requests: Sequence[Request]) -> float:
    """From the sending of a served request to its arrival at a model."""
    waits = [request.began - request.sent for request in requests if request.outcome == 200]
    return percentile(waits, 0.99) or 0
