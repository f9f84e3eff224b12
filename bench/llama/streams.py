"""Streams that must all queue, from clients who send again as soon as they are answered."""

import asyncio
from collections import Counter
from pathlib import Path

from bench.llama.arms import Arm, Outcome, ask, llama_server, sdk_client
from bench.timing import table

_SLOTS = 2
_CLIENTS = 6
_ARMS = (Arm("sagekeel", 8), Arm("HAProxy", 8), Arm("No proxy"))


def queued_streams(model: Path, count: int) -> str:
    rows = []
    with llama_server(model, _SLOTS) as port:
        for arm in _ARMS:
            with arm.before(port, _SLOTS) as front:
                outcomes = asyncio.run(_stream(front.port, count))
                give_ups = "-"
                if front.pod:
                    give_ups = f"{front.pod.metrics()['sagekeel_give_ups_total']:g}"
            rows.append([arm, f"{outcomes['answered']:,}", count - outcomes["answered"], give_ups])
    title = f"{count:,} streams from {_CLIENTS} clients, {_SLOTS} slots"
    return table([title, "Whole", "Failed", "Counted as giving up"], rows)


async def _stream(port: int, count: int) -> Counter[Outcome]:
    outcomes = Counter[Outcome]()
    turns = iter(range(count))

    async def keep_asking() -> None:
        for _ in turns:
            outcome = await ask(client, "Count to ten.", 3, stream=True)
            outcomes[outcome] += 1

    async with sdk_client(port) as client:
        await asyncio.gather(*(keep_asking() for _ in range(_CLIENTS)))
    return outcomes
