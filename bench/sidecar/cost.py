"""What the sidecar costs: CPU for a request, memory for open streams, and idle time between requests."""

import asyncio
import itertools
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from statistics import median

from bench.sidecar.proxies import (
    HAProxy,
    PlainNginx,
    Proxy,
    Running,
    Sidecar,
    cpu_seconds,
    instant_model,
    processes,
    resident_megabytes,
)
from bench.sidecar.traffic import Caller, Model, Request, play
from bench.sidecar.workloads import SLOTS
from bench.timing import table
from sagekeel_harness.pods.sockets import LOOPBACK

LOAD_CORE, PROXY_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
_CONNECTIONS = 32
_STREAMS = 1000
POST = 'wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"; wrk.body = string.rep("x", {})'
_CASES = {
    "GET": ("", _CONNECTIONS),
    "POST of 200 bytes": (POST.format(200), _CONNECTIONS),
    "POST of 200 bytes, queued for 10 slots": (POST.format(200), SLOTS),
    "POST of 256 kB": (POST.format(256_000), _CONNECTIONS),
}


def cpu(rounds: int) -> str:
    """Microseconds of the proxy's own CPU time. It has a core to itself, or the figures swing with its neighbours."""
    rows = []
    for name, (script, slots) in _CASES.items():
        proxies: list[Proxy] = [Sidecar(slots), PlainNginx(), HAProxy(slots)]
        with ExitStack() as stack:
            model = stack.enter_context(instant_model())
            running = [stack.enter_context(proxy.before(model.port)) for proxy in proxies]
            pin(model, LOAD_CORE)
            for each in running:
                pin(each, PROXY_CORE)
            _warm_up, *taken = (
                [microseconds(each, script) for each in running] for _ in range(rounds + 1)
            )
        ratios = (median(each[0] / each[peer] for each in taken) for peer in (1, 2))
        rows.append(
            [
                name,
                *(f"{median(each):.1f}" for each in zip(*taken, strict=True)),
                *(f"{r:.2f}x" for r in ratios),
            ]
        )
    return table(
        [
            "CPU for a request, µs",
            "sagekeel",
            "Plain nginx",
            "HAProxy",
            "Of nginx's",
            "Of HAProxy's",
        ],
        rows,
    )


def pin(program: Running, core: int) -> None:
    for pid in processes(program.pid):
        os.sched_setaffinity(pid, {core})


def microseconds(proxy: Running, script: str) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script, file=file, flush=True)
        before = cpu_seconds(proxy.pid)
        wrk = [
            "wrk",
            "-t1",
            f"-c{_CONNECTIONS}",
            "-d1s",
            "-s",
            file.name,
            f"http://{LOOPBACK}:{proxy.port}/v1/chat",
        ]
        report = subprocess.check_output(["taskset", "-c", str(LOAD_CORE), *wrk], text=True)
    if "Non-2xx" in report:
        raise RuntimeError(f"Some requests failed:\n{report}")
    return (
        (cpu_seconds(proxy.pid) - before) * 1e6 / int(re.findall(r"(\d+) requests in", report)[0])
    )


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
    numbers, loop = itertools.count(), asyncio.get_running_loop()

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
    return sum(request.time_within(start, end) for request in model.expected.values()) / (
        SLOTS * seconds
    )
