"""What peers cost a request that finds a free slot, and a fleet that is idle."""

import time
from contextlib import ExitStack
from dataclasses import replace
from statistics import median, quantiles

from bench.fleet.arms import PEERS, Shape
from bench.sidecar import cost
from bench.sidecar.proxies import Running, instant_model
from bench.timing import table
from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod, peer_addresses
from sagekeel_harness.ports import LOOPBACK

_LIMITS = RequestLimits(64, 64)
_IDLE_SECONDS = 10


def cpu(rounds: int) -> str:
    """The loaded pod's own CPU time. It has more slots than there are connections."""
    script = cost.POST.format(200)
    with ExitStack() as stack:
        model = stack.enter_context(instant_model())
        upstream = f"{LOOPBACK}:{model.port}"
        addresses = stack.enter_context(peer_addresses(4))
        addresses[0] = replace(addresses[0], host=LOOPBACK)  # Where wrk sends its load.
        hosts = [address.host for address in addresses]
        fleet = [
            stack.enter_context(Pod(_LIMITS, upstream, "native", address=address, peers=hosts))
            for address in addresses
        ]
        lone = stack.enter_context(Pod(_LIMITS, upstream, "native"))
        with_peers = Running(fleet[0].port, fleet[0].pid)
        without = Running(lone.port, lone.pid)
        cost.pin(model, cost.LOAD_CORE)
        times: dict[Running, list[float]] = {with_peers: [], without: []}
        for pod in times:
            cost.pin(pod, cost.PROXY_CORE)
            cost.microseconds(pod, script)  # To warm up.
        order = list(times)
        for _ in range(rounds):
            order.reverse()
            for pod in order:
                times[pod].append(cost.microseconds(pod, script))
    ratios = [ours / alone for ours, alone in zip(times[with_peers], times[without], strict=True)]
    low, middle, high = quantiles(ratios)
    row = [
        "POST of 200 bytes",
        f"{median(times[with_peers]):.1f}",
        f"{median(times[without]):.1f}",
        f"{middle:.3f}x",
        f"{low:.3f} to {high:.3f}",
    ]
    header = ["CPU for a request, µs", "With peers", "Without", "Median ratio", "Quartiles"]
    return table(header, [row])


def idle() -> str:
    shape = Shape(8, 4, 4)
    with instant_model() as model, PEERS.before(shape, [model.port] * shape.pods) as fleet:
        before = fleet.total("sagekeel_peer_messages_total")
        time.sleep(_IDLE_SECONDS)
        messages = fleet.total("sagekeel_peer_messages_total") - before
    return f"{shape.pods} idle peers sent {messages:g} messages in {_IDLE_SECONDS} s."
