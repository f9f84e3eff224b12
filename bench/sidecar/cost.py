"""What the sidecar costs: CPU for a request, memory for streams, and slots that stand idle."""

import asyncio
import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from bench.sidecar.proxies import (
    HAProxy,
    PlainNginx,
    Proxy,
    Running,
    Sidecar,
    cpu_seconds,
    instant_model,
    instant_streaming_model,
    resident_megabytes,
)
from bench.sidecar.traffic import Caller, Model, Request, play
from bench.sidecar.workloads import SLOTS
from bench.timing import table
from sagekeel_harness.pods.native import process_tree
from sagekeel_harness.ports import LOOPBACK

LOAD_CORE = min(os.sched_getaffinity(0))
PROXY_CORE = max(os.sched_getaffinity(0))
POST = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = string.rep("x", {})
"""

_CONNECTIONS = 32
_STREAMS = 1000


class _Case(NamedTuple):
    script: str = POST.format(200)
    slots: int = _CONNECTIONS
    path: str = "/v1/chat"
    streamed: bool = False


_CASES = {
    "GET": _Case(script=""),
    "POST of 200 bytes": _Case(),
    "POST of 200 bytes, queued for 10 slots": _Case(slots=SLOTS),
    "POST of 200 bytes, outside /v1/": _Case(path="/invocations"),
    "POST of 200 bytes, outside /v1/, queued": _Case(slots=SLOTS, path="/invocations"),
    "POST of 256 kB": _Case(script=POST.format(256_000)),
    "A stream of one event": _Case(streamed=True),
}


def cpu(rounds: int, baselines: Sequence[Sidecar]) -> str:
    """The proxy's own CPU time, and the median of the sidecar's ratio to it in each round."""
    rows = []
    for name, case in _CASES.items():
        proxies: list[Proxy] = [Sidecar(case.slots), PlainNginx(), HAProxy(case.slots)]
        proxies += [replace(baseline, slots=case.slots) for baseline in baselines]
        ours, *others = _interleave(proxies, case, rounds)
        row = [name, f"{median(ours):.1f}"]
        for theirs in others:
            ratio = median(our / their for our, their in zip(ours, theirs, strict=True))
            row.append(f"{median(theirs):.1f} ({ratio:.2f}x)")
        rows.append(row)
    return table(["CPU for a request, µs", "sagekeel", "Plain nginx", "HAProxy", *baselines], rows)


def _interleave(proxies: list[Proxy], case: _Case, rounds: int) -> list[tuple[float, ...]]:
    """For each proxy, its microseconds in each round."""
    with ExitStack() as stack:
        model = stack.enter_context(instant_streaming_model() if case.streamed else instant_model())
        running = [stack.enter_context(proxy.before(model.port)) for proxy in proxies]
        # Unless a proxy has a core to itself, its figures swing with its neighbours.
        pin(model, LOAD_CORE)
        for each in running:
            pin(each, PROXY_CORE)
        _warm_up, *taken = (
            [microseconds(each, case.script, case.path) for each in running]
            for _ in range(rounds + 1)
        )
    return list(zip(*taken, strict=True))


def pin(program: Running, core: int) -> None:
    for pid in process_tree(program.pid):
        os.sched_setaffinity(pid, {core})


def microseconds(proxy: Running, script: str, path: str = "/v1/chat") -> float:
    url = f"http://{LOOPBACK}:{proxy.port}{path}"
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script, file=file, flush=True)
        before = cpu_seconds(proxy.pid)
        wrk = ["wrk", "-t1", f"-c{_CONNECTIONS}", "-d1s", "-s", file.name, url]
        report = subprocess.check_output(["taskset", "-c", str(LOAD_CORE), *wrk], text=True)
    if "Non-2xx" in report:
        raise RuntimeError(f"Some requests failed:\n{report}")
    (requests,) = re.findall(r"(\d+) requests in", report)
    return (cpu_seconds(proxy.pid) - before) * 1e6 / int(requests)


def memory(rounds: int) -> str:
    idle, loaded = zip(*(asyncio.run(_megabytes()) for _ in range(rounds)), strict=True)
    rows = [
        ["Idle", f"{median(idle):.1f}"],
        [f"{_STREAMS:,} open streams", f"{median(loaded):.1f}"],
    ]
    return table(["Summed RSS of the entry point, master and worker", "MB"], rows)


async def _megabytes() -> tuple[float, float]:
    streams = [Request(number / _STREAMS, 3, events=6, size=200) for number in range(_STREAMS)]
    async with Model.running() as model:
        with Sidecar(_STREAMS).before(model.port) as sidecar:
            samples = [resident_megabytes(sidecar.pid)]
            playing = asyncio.create_task(play(streams, sidecar.port, model))
            while not (await asyncio.wait([playing], timeout=0.1))[0]:
                samples.append(resident_megabytes(sidecar.pid))
    if model.peak != _STREAMS or any(stream.outcome != 200 for stream in streams):
        raise RuntimeError(
            f"The streams were not all open at once and answered; the peak was {model.peak}."
        )
    return samples[0], max(samples)


def busy(rounds: int) -> str:
    taken = [(asyncio.run(_busy(Sidecar())), asyncio.run(_busy(HAProxy()))) for _ in range(rounds)]
    shares = [f"{median(each):.1%}" for each in zip(*taken, strict=True)]
    row = [
        "A 20 ms model and a standing queue",
        *shares,
        f"{median(ours / peer for ours, peer in taken):.1%}",
    ]
    return table(["Slots busy", "sagekeel", "HAProxy", "Of HAProxy's"], [row])


async def _busy(proxy: Proxy, seconds: float = 2) -> float:
    numbers = itertools.count()
    loop = asyncio.get_running_loop()

    async def keep_calling(caller: Caller) -> None:
        while loop.time() < end:
            await caller.send(next(numbers), Request(service=0.02))
        caller.hang_up()

    async with Model.running() as model:
        with proxy.before(model.port) as running:
            start = loop.time() + 0.2
            end = start + seconds
            await asyncio.gather(
                *(keep_calling(Caller(running.port, model)) for _ in range(5 * SLOTS))
            )
    worked = sum(request.time_within(start, end) for request in model.expected.values())
    return worked / (SLOTS * seconds)
