"""Storm then burst, and the workloads in which shedding could do harm. Runs mostly wait, so many go at once."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import replace
from functools import partial
from random import Random
from statistics import median
from typing import NamedTuple

from bench.sidecar.proxies import PEERS, Proxy, Sidecar
from bench.sidecar.traffic import Model, Request, play
from bench.sidecar.workloads import HARMS, SLOTS, Storm, patient_among_hasty
from bench.timing import table

_ON_TIME = 0.02
_ATTEMPTS = 3


class Result(NamedTuple):
    goodput: float
    """The model's time on answers that arrived in time, over all its slots' time in the window, idle or not."""
    served: float
    """The share of the counted requests."""
    served_of_all: float
    lateness: float


def _run(proxy: Proxy, requests: list[Request], window: tuple[float, float]) -> Result:
    async def run() -> tuple[float, float]:
        async with Model.running() as model:
            with proxy.before(model.port) as running:
                return await play(requests, running.port, model)

    start, lateness = asyncio.run(run())
    opens, closes = start + window[0], start + window[1]
    served = [request for request in requests if request.outcome == 200]
    useful = sum(request.time_within(opens, closes) for request in served)
    counted = sum(request.counted for request in served) / sum(
        request.counted for request in requests
    )
    return Result(
        useful / (SLOTS * (closes - opens)), counted, len(served) / len(requests), lateness
    )


def _run_on_time(proxy: Proxy, requests: list[Request], window: tuple[float, float]) -> Result:
    """A run whose requests went out late measured a busy machine, so it is repeated, whatever its figures."""
    for _ in range(_ATTEMPTS):
        result = _run(proxy, [replace(request) for request in requests], window)
        if result.lateness <= _ON_TIME:
            break
    return result


class Runs:
    """The runs of one workload on one proxy, one for each seed."""

    def __init__(self, futures: list[Future[Result]]) -> None:
        self.futures = futures

    def median(self, figure: Callable[[Result], float]) -> float:
        return median(figure(future.result()) for future in self.futures)

    @property
    def goodput(self) -> float:
        return self.median(lambda result: result.goodput)

    @property
    def served(self) -> float:
        return self.median(lambda result: result.served)

    @property
    def score(self) -> float:
        return self.median(lambda result: min(result.goodput, result.served))


class Runner:
    """Starts runs side by side, as long as their requests a second together stay within `rate`."""

    def __init__(self, pool: ProcessPoolExecutor, seeds: Sequence[int], rate: float) -> None:
        self.pool, self.seeds, self.rate = pool, seeds, rate
        self.started: dict[Future[Result], float] = {}

    def start(
        self,
        proxy: Proxy,
        workload: Callable[[Random], list[Request]],
        window: tuple[float, float] = (0, 1),
    ) -> Runs:
        futures = []
        for seed in self.seeds:
            requests = workload(Random(seed))
            rate = len(requests) / max(request.at for request in requests)
            while running := {
                future: its for future, its in self.started.items() if not future.done()
            }:
                if sum(running.values()) + rate <= self.rate:
                    break
                wait(running, return_when=FIRST_COMPLETED)
            futures.append(self.pool.submit(_run_on_time, proxy, requests, window))
            self.started[futures[-1]] = rate
        return Runs(futures)

    def storm(self, proxy: Proxy, storm: Storm, declared: bool = False) -> Runs:
        return self.start(proxy, lambda random: storm.requests(random, declared), storm.window)

    def timekeeping(self) -> str:
        lateness = [future.result().lateness for future in self.started]
        self.started.clear()
        if late := sum(seconds > _ON_TIME for seconds in lateness):
            return f"NOT VALID: {late} of {len(lateness)} runs were late. Lower --rate, or quieten the machine."
        return f"In every run, 99% of requests were sent within {max(lateness) * 1000:.0f} ms of their time."


def storms(runner: Runner, rows: Iterable[Storm], peers: Sequence[Proxy] = PEERS) -> str:
    """Goodput / share of the burst. The peers read no time-out header, so they run once."""
    started = {
        storm: [runner.storm(Sidecar(), storm, declared) for declared in (False, True)]
        + [runner.storm(peer, storm) for peer in peers]
        for storm in rows
    }
    header = ["Load, spread, patience", "sagekeel", "sagekeel, declared", *map(str, peers)]
    lines = []
    for storm, runs in started.items():
        line = [str(storm), *(f"{each.goodput:.3f} / {each.served:.2f}" for each in runs)]
        if peers:
            line.append(
                f"{min(each.score for each in runs[:2]) / max(each.score for each in runs[2:]):.2f}x"
            )
        lines.append(line)
    return f"{table(header + ['Score against the best peer'] * bool(peers), lines)}\n\n{runner.timekeeping()}"


def harms(runner: Runner) -> str:
    """The share served, with shedding off and on."""
    both = (Sidecar(shed_late=False), Sidecar())
    started = {
        name: [runner.start(proxy, workload) for proxy in both] for name, workload in HARMS.items()
    }
    mixed = {
        load: [runner.start(proxy, partial(patient_among_hasty, load)) for proxy in both]
        for load in (1.2, 2)
    }
    lines = [[name, *(f"{each.served:.3f}" for each in runs)] for name, runs in started.items()]
    for load, runs in mixed.items():
        name = f"Overload of {load}; half wait 1 s and half 10 s"
        lines.append([f"{name}: the patient", *(f"{each.served:.3f}" for each in runs)])
        lines.append(
            [
                f"{name}: all",
                *(f"{each.median(lambda result: result.served_of_all):.3f}" for each in runs),
            ]
        )
    return f"{table(['Workload', *map(str, both)], lines)}\n\n{runner.timekeeping()}"
