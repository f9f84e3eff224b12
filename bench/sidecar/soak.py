"""A seeded soak with hang-ups, model resets and time-outs. It fails if a promise is broken."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from random import Random

from bench.sidecar.proxies import megabytes_in, resident_megabytes
from bench.sidecar.traffic import CANCEL_PATH, OTHER_PATH, Caller, Model, Request
from bench.timing import table
from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod
from sagekeel_harness.pods.pod import Runtime
from sagekeel_harness.ports import LOOPBACK

_LIMITS = RequestLimits(16, 32)
_CALLERS = 50
_MODEL_TIMEOUT = 0.2
_FOREVER = 30
_GROWTH_MEGABYTES = 3
_GAUGES = (
    "sagekeel_active_requests",
    "sagekeel_queued_requests",
    "sagekeel_abandoned_requests",
    "sagekeel_upload_bytes",
    "sagekeel_shedding",
)


def _requests(count: int, random: Random) -> Iterator[tuple[int, Request]]:
    for number in range(count):
        request = Request(
            service=random.choice((0, 0, 0, 0.002)),
            patience=_FOREVER,
            events=random.choice((0, 0, 2)),
            prefix=random.choice((CANCEL_PATH, OTHER_PATH)),
        )
        if random.random() < 0.2:
            objective = random.choice(("chat", "batch"))
            request.headers = f"x-llm-d-inference-objective: {objective}\r\nx-tenant: {number}\r\n"
        request.resets = random.random() < 0.02
        if random.random() < 0.002:
            request.service = _FOREVER * 2
        if random.random() < 0.01:
            request.size = 1_100_000 if random.random() < 0.05 else 50_000  # On disk, or in memory.
        # Hang-ups come in waves, so that shedding starts and stops.
        if random.random() < (0.4 if number % 2000 < 200 else 0.02):
            request.patience = random.uniform(0.001, 0.02)
            request.declared = random.random() < 0.5
        yield number, request


def _went_unanswered(request: Request) -> bool:
    """A stream that the model resets can only be cut off."""
    if request.patience != _FOREVER:
        return False
    if request.outcome == "cut off":
        return not request.events
    return request.outcome == "gave up"


def soak(count: int, runtime: Runtime) -> str:
    return asyncio.run(_soak(count, runtime))


async def _soak(count: int, runtime: Runtime) -> str:
    requests = _requests(count, Random(1))
    outcomes = Counter[object]()
    faults = Counter[str]()
    memory: list[float] = []

    async def keep_calling(caller: Caller) -> None:
        for number, request in requests:
            await caller.send(number, request)
            del model.expected[number]
            outcomes[request.outcome] += 1
            faults["unanswered"] += _went_unanswered(request)
            faults["twice"] += request.seen > 1
            if number % (count // 10) == 0:
                memory.append(await asyncio.to_thread(_megabytes, pod))
        caller.hang_up()

    async with Model.running() as model:
        with Pod(
            _LIMITS,
            f"{LOOPBACK}:{model.port}",
            runtime,
            model_timeout=_MODEL_TIMEOUT,
            queue_timeout=0.1,
            priorities={"chat": 1, "batch": -1},
            tenant_header="x-tenant",
        ) as pod:
            await asyncio.gather(*(keep_calling(Caller(pod.port, model)) for _ in range(_CALLERS)))
            memory.append(await asyncio.to_thread(_megabytes, pod))
            await asyncio.to_thread(pod.wait_for, active=0, queued=0)
            metrics = pod.metrics()
            foreign = [
                line
                for line in pod.log().splitlines()
                if not line.startswith('{"time"') or "internal" in line
            ]

    gauges = sum(metrics[name] for name in _GAUGES)
    growth = max(memory[2:]) - memory[2]
    checks = [
        (
            f"Most at the model, of {_LIMITS.max_concurrent_requests} slots",
            model.peak,
            model.peak <= _LIMITS.max_concurrent_requests,
        ),
        ("Callers who waited and got no answer", faults["unanswered"], not faults["unanswered"]),
        ("Requests that the model saw twice", faults["twice"], not faults["twice"]),
        ("Sum of the gauges at the end", f"{gauges:g}", not gauges),
        ("Crashes and internal errors", len(foreign), not foreign),
        (
            "MB of RSS after a fifth, and at most later",
            f"{memory[2]:.1f}, {memory[2] + growth:.1f}",
            growth < _GROWTH_MEGABYTES,
        ),
    ]
    rows = [[f"Outcome: {outcome}", f"{times:,}", ""] for outcome, times in outcomes.most_common()]
    rows += [[name, str(figure), "ok" if holds else "FAILED"] for name, figure, holds in checks]
    report = table([f"Soak of {count:,} requests", "", ""], rows)
    if not all(holds for _, _, holds in checks):
        raise SystemExit("\n".join([report, *foreign[:10]]))
    return report


def _megabytes(pod: Pod) -> float:
    if pod.runtime == "native":
        return resident_megabytes(pod.pid)
    only_nginx = "cat $(grep -ls ^Name:.nginx /proc/[0-9]*/status)"  # Health checks come and go.
    return megabytes_in(pod.container.exec_run(["sh", "-c", only_nginx]).output.decode())
