"""Users who press "stop generating": ten of them share four slots, and nobody leaves the queue."""

import asyncio
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from random import Random
from statistics import median, quantiles

from bench.sidecar.proxies import HAProxy, Proxy, Sidecar
from bench.sidecar.traffic import CANCEL_PATH, OTHER_PATH, Caller, Model, Request
from bench.sidecar.workloads import log_normal
from bench.timing import table

_USERS = 10
_SLOTS = 4
_SECONDS = 20
_TIME_FOR_OTHER_RUNS_TO_START = 8
_STOPPED_SHARE = 0.25
_SAME_MOMENT = 0.02
"""Requests that were sent closer together than this have no order."""


def stop_generating(pool: Executor, seeds: Sequence[int], baselines: Sequence[Sidecar]) -> str:
    arms: dict[str, tuple[Proxy, str]] = {
        "sagekeel": (Sidecar(_SLOTS), CANCEL_PATH),
        "sagekeel, outside /v1/": (Sidecar(_SLOTS), OTHER_PATH),
        "FIFO": (Sidecar(_SLOTS, shed_late=False), CANCEL_PATH),
        "HAProxy": (HAProxy(_SLOTS), CANCEL_PATH),
        **{str(each): (replace(each, slots=_SLOTS), CANCEL_PATH) for each in baselines},
    }
    started = {
        name: [pool.submit(_run_in_a_process, proxy, path, seed) for seed in seeds]
        for name, (proxy, path) in arms.items()
    }
    rows = []
    for name, futures in started.items():
        runs = [future.result() for future in futures]
        p99 = median(_p99_wait(requests) for requests in runs)
        rows.append([name, sum(map(len, runs)), sum(map(_overtaken, runs)), f"{p99:.2f}"])
    return table(["", "Streams", "Overtaken", "p99 to the first event, s"], rows)


def _run_in_a_process(proxy: Proxy, path: str, seed: int) -> list[Request]:
    return asyncio.run(_run(proxy, path, Random(seed)))


async def _run(proxy: Proxy, path: str, random: Random) -> list[Request]:
    numbers = itertools.count()
    loop = asyncio.get_running_loop()

    async def chat(caller: Caller, end: float) -> None:
        while loop.time() < end:
            request = Request(service=log_normal(random), events=10, prefix=path)
            if random.random() < _STOPPED_SHARE:
                request.stops_after = random.uniform(0.1, 0.8) * request.service
            await caller.send(next(numbers), request)
        caller.hang_up()

    async with Model.running() as model:
        with proxy.before(model.port) as running:
            await asyncio.sleep(_TIME_FOR_OTHER_RUNS_TO_START)
            end = loop.time() + _SECONDS
            await asyncio.gather(*(chat(Caller(running.port, model), end) for _ in range(_USERS)))
    return list(model.expected.values())


def _p99_wait(requests: list[Request]) -> float:
    return quantiles((request.began - request.sent for request in requests), n=100)[-1]


def _overtaken(requests: list[Request]) -> int:
    """How many reached the model after a request that was sent later."""
    return sum(
        any(
            other.sent > request.sent + _SAME_MOMENT and other.began < request.began - _SAME_MOMENT
            for other in requests
        )
        for request in requests
    )
