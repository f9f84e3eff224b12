"""A seeded soak of peers that are killed, frozen and drained. It fails if a promise is broken."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from random import Random

from bench.fleet.arms import Shape
from bench.fleet.runs import running_models
from bench.sidecar.traffic import Caller, Model, Request
from bench.timing import table
from sagekeel_harness.pods import Address, Pod, peer_addresses
from sagekeel_harness.ports import LOOPBACK

_SHAPE = Shape(6, 3, 4)
_CLIENTS = 36
_FOREVER = 30
_SETTLING_SECONDS = 20
_FAULTS = ("killed", "frozen", "frozen, then killed", "drained")
_GAUGES = (
    "sagekeel_active_requests",
    "sagekeel_queued_requests",
    "sagekeel_relayed_requests",
    "sagekeel_abandoned_requests",
    "sagekeel_upload_bytes",
)


class _Fleet:
    """Peers, of which any can be struck, and then comes back at the same address."""

    def __init__(self, stack: ExitStack, models: Sequence[Model]) -> None:
        self._stack = stack
        self._models = models
        self.addresses: list[Address] = stack.enter_context(peer_addresses(_SHAPE.pods))
        self.pods: dict[int, Pod] = {}
        self.every_pod: list[Pod] = []

    def start(self, index: int) -> None:
        pod = Pod(
            _SHAPE.limits,
            f"{LOOPBACK}:{self._models[index].port}",
            "native",
            address=self.addresses[index],
            peers=[address.host for address in self.addresses],
        )
        self.pods[index] = self._stack.enter_context(pod)
        self.every_pod.append(pod)

    async def strike(self, index: int, fault: str, seconds: float) -> None:
        pod = self.pods[index]
        if fault.startswith("frozen"):
            pod.freeze()
            await asyncio.sleep(seconds)
        if fault == "frozen":
            pod.thaw()
            return
        if fault == "drained":
            pod.terminate()
            await asyncio.to_thread(pod.wait)
        else:
            await asyncio.to_thread(pod.kill)
        await asyncio.sleep(seconds)
        await asyncio.to_thread(self.start, index)

    def gauges(self) -> float:
        return sum(
            metrics[name] for metrics in map(Pod.metrics, self.pods.values()) for name in _GAUGES
        )


def _request(random: Random) -> Request:
    request = Request(
        service=random.choice((0, 0.01, 0.03, 0.1)),
        patience=_FOREVER,
        events=random.choice((0, 0, 3)),
        prefix=random.choice(("/", "/v1/")),
        resets=random.random() < 0.01,
    )
    if random.random() < 0.01:
        request.size = random.choice((50_000, 1_100_000))
    if random.random() < 0.05:
        request.patience = random.uniform(0.001, 0.1)
    return request


def soak(seconds: float, seed: int) -> str:
    return asyncio.run(_soak(seconds, Random(seed)))


async def _soak(seconds: float, random: Random) -> str:
    loop = asyncio.get_running_loop()
    numbers = itertools.count()
    requests: list[Request] = []
    never_served: list[Request] = []
    faults = Counter[str]()

    async def keep_calling(index: int) -> None:
        caller = Caller(fleet.addresses[index].port, models[0], fleet.addresses[index].host)
        while loop.time() < end:
            request = _request(random)
            requests.append(request)
            await caller.send(next(numbers), request)
            if index == 0 and request.outcome in (502, "cut off") and not request.seen:
                never_served.append(request)
            if request.outcome != 200:
                await asyncio.sleep(0.05)
        caller.hang_up()

    async def keep_striking(indexes: Sequence[int]) -> None:
        while loop.time() < end:
            await asyncio.sleep(random.uniform(0.2, 1.5))
            fault = random.choice(_FAULTS)
            faults[fault] += 1
            await fleet.strike(random.choice(indexes), fault, random.choice((0.05, 0.7, 2.5)))

    async with running_models(_SHAPE.pods) as models:
        with ExitStack() as stack:
            fleet = _Fleet(stack, models)
            for index in range(_SHAPE.pods):
                await asyncio.to_thread(fleet.start, index)
            end = loop.time() + seconds
            # The first pod is never struck, and has more clients than it has room for.
            homes = [0] * (_CLIENTS // 3)
            homes += random.choices(range(_SHAPE.pods), k=_CLIENTS - len(homes))
            await asyncio.gather(
                *map(keep_calling, homes), keep_striking((1, 2)), keep_striking((3, 4, 5))
            )
            give_up_at = loop.time() + _SETTLING_SECONDS
            while (gauges := fleet.gauges()) and loop.time() < give_up_at:
                await asyncio.sleep(0.1)
            await asyncio.sleep(2)  # Peers have this long to find the pods that came back.
            at_once = await _most_at_once(fleet, models, next(numbers))
    logs = (line for pod in fleet.every_pod for line in pod.log().splitlines())
    crashes = [line for line in logs if not line.startswith('{"time"') or "internal" in line]

    peak = max(model.peak for model in models)
    twice = sum(request.seen > 1 for request in requests)
    stranded = sum(each.patience == _FOREVER and each.outcome == "gave up" for each in requests)
    checks = [
        (f"Most at one model, of {_SHAPE.slots} slots", peak, peak <= _SHAPE.slots),
        ("Requests that models saw twice", twice, not twice),
        (f"Clients that waited {_FOREVER} s for nothing", stranded, not stranded),
        ("Sum of the gauges at the end", f"{gauges:g}", not gauges),
        (
            f"Slots that one pod then used, of {_SHAPE.all_slots}",
            at_once,
            at_once == _SHAPE.all_slots,
        ),
        ("Crashes and internal errors", len(crashes), not crashes),
    ]
    outcomes = Counter(request.outcome for request in requests)
    rows = [[f"Pods {fault}", count, ""] for fault, count in faults.items()]
    rows += [[f"Outcome: {name}", f"{count:,}", ""] for name, count in outcomes.most_common()]
    rows.append(["Lost at the healthy pod, on the way to a struck one", len(never_served), ""])
    rows += [[name, figure, "ok" if holds else "FAILED"] for name, figure, holds in checks]
    report = table([f"Soak of {len(requests):,} requests on {_SHAPE}", "", ""], rows)
    if not all(holds for _, _, holds in checks):
        raise SystemExit("\n".join([report, *crashes[:10]]))
    return report


async def _most_at_once(fleet: _Fleet, models: Sequence[Model], first_number: int) -> int:
    """Send one pod a request for every slot of the fleet. A slot that leaked leaves one waiting."""
    address = fleet.addresses[0]
    requests = [Request(service=2, patience=_FOREVER) for _ in range(_SHAPE.all_slots)]
    callers = [Caller(address.port, models[0], address.host) for _ in requests]
    await asyncio.gather(*map(Caller.send, callers, itertools.count(first_number), requests))
    for caller in callers:
        caller.hang_up()
    served = [request for request in requests if request.outcome == 200]
    first_end = min((request.ended for request in served), default=0)
    return sum(request.began < first_end for request in served)
