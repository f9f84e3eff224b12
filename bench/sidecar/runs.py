"""Plays workloads against proxies. A run mostly waits, so many go at once, each in a process."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import replace
from random import Random
from statistics import median
from typing import NamedTuple

from bench.lateness import ON_TIME, timekeeping_verdict
from bench.sidecar.proxies import Proxy
from bench.sidecar.traffic import CANCEL_PATH, Model, Request, play
from bench.sidecar.workloads import SLOTS, Storm

type Window = tuple[float, float]

_ATTEMPTS = 3


class Result(NamedTuple):
    goodput: float
    """The model's time on answers that arrived in time, over all its slots' time in the window."""
    served: float
    """The share of the counted requests."""
    served_of_all: float
    lateness: float


def _run(proxy: Proxy, requests: list[Request], window: Window) -> Result:
    async def run() -> tuple[float, float]:
        async with Model.running() as model:
            with proxy.before(model.port) as running:
                return await play(requests, running.port, model)

    start, lateness = asyncio.run(run())
    opens, closes = (start + moment for moment in window)
    served = [request for request in requests if request.outcome == 200]
    useful = sum(request.time_within(opens, closes) for request in served)
    counted = [request for request in requests if request.counted]
    return Result(
        goodput=useful / (SLOTS * (closes - opens)),
        served=sum(request.outcome == 200 for request in counted) / len(counted),
        served_of_all=len(served) / len(requests),
        lateness=lateness,
    )


def _run_on_time(proxy: Proxy, requests: list[Request], window: Window) -> Result:
    """A run whose requests went out late measured a busy machine, so it is repeated."""
    for _ in range(_ATTEMPTS):
        result = _run(proxy, [replace(request) for request in requests], window)
        if result.lateness <= ON_TIME:
            break
    return result


class Runs:
    """The runs of one workload on one proxy, one for each seed. Each figure is their median."""

    def __init__(self, futures: list[Future[Result]]) -> None:
        self._futures = futures

    @property
    def goodput(self) -> float:
        return self._median(lambda result: result.goodput)

    @property
    def served(self) -> float:
        return self._median(lambda result: result.served)

    @property
    def served_of_all(self) -> float:
        return self._median(lambda result: result.served_of_all)

    @property
    def score(self) -> float:
        return self._median(lambda result: min(result.goodput, result.served))

    def _median(self, figure: Callable[[Result], float]) -> float:
        return median(figure(future.result()) for future in self._futures)


class Runner:
    """Starts runs side by side, as long as their requests a second together stay within `rate`."""

    def __init__(self, pool: ProcessPoolExecutor, seeds: Sequence[int], rate: float) -> None:
        self._seeds = seeds
        self._pool = pool
        self._rate = rate
        self._rates: dict[Future[Result], float] = {}

    def start(
        self,
        proxy: Proxy,
        workload: Callable[[Random], list[Request]],
        path: str = CANCEL_PATH,
        window: Window = (0, 1),
    ) -> Runs:
        futures = []
        for seed in self._seeds:
            requests = [replace(request, prefix=path) for request in workload(Random(seed))]
            rate = len(requests) / max(request.at for request in requests)
            self._wait_for_room(rate)
            future = self._pool.submit(_run_on_time, proxy, requests, window)
            self._rates[future] = rate
            futures.append(future)
        return Runs(futures)

    def storm(
        self, proxy: Proxy, storm: Storm, path: str = CANCEL_PATH, *, declared: bool = False
    ) -> Runs:
        return self.start(
            proxy, lambda random: storm.requests(random, declared), path, storm.window
        )

    def timekeeping(self) -> str:
        """A sentence on whether the runs since the last call kept time."""
        lateness = [future.result().lateness for future in self._rates]
        self._rates.clear()
        return timekeeping_verdict(lateness)

    def _wait_for_room(self, rate: float) -> None:
        while running := [future for future in self._rates if not future.done()]:
            if rate + sum(self._rates[future] for future in running) <= self._rate:
                return
            wait(running, return_when=FIRST_COMPLETED)
