"""Storm, then burst, on the real model. It needs a whole core, so the arms take turns."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

import openai

from bench.llama.arms import Arm, Outcome, ask, llama_server, sdk_client
from bench.sidecar.workloads import poisson_times
from bench.timing import table
from sagekeel_harness.sizing.figures import percentile

_SLOTS = 4
_LOAD = 2
_BURST = 40
_CALIBRATION_REQUESTS = 24
# These three are in service times: the mean time of a request while all slots are busy.
_PATIENCE = 4
_WARM_UP = 8
_STORM = 32
_ARMS = (Arm("sagekeel", 60), Arm("HAProxy", 60), Arm("HAProxy", 4), Arm("No proxy"))
_TOPICS = ("rain", "bridges", "tea", "owls", "chess", "trains", "salt", "violins", "maps", "wool")


@dataclass(frozen=True)
class _Answer:
    outcome: Outcome
    latency: float


def overload(model: Path, seed: int, *, stream: bool) -> str:
    rows = []
    for arm in _ARMS:
        # A server of its own, so that no arm inherits another's backlog.
        with llama_server(model, _SLOTS) as port, arm.before(port, _SLOTS) as front:
            capacity = asyncio.run(_capacity(port, stream))
            storm, burst = asyncio.run(_storm_then_burst(front.port, capacity, seed, stream))
        outcomes = Counter(answer.outcome for answer in storm)
        latencies = [answer.latency for answer in storm if answer.outcome == "answered"]
        p50 = percentile(latencies, 0.5)
        rows.append(
            [
                arm,
                f"{capacity:.1f}",
                f"{outcomes['answered'] / (_SLOTS * (_STORM - _WARM_UP)):.2f}",
                outcomes["answered"],
                outcomes["refused"],
                outcomes["timed out"],
                outcomes["error"],
                "-" if p50 is None else f"{p50:.1f}",
                f"{sum(answer.outcome == 'answered' for answer in burst)} of {len(burst)}",
            ]
        )
    header = [
        "Streamed" if stream else "Whole answers",
        "Capacity, a second",
        "Goodput",
        "In time",
        "Refused",
        "Timed out",
        "Errors",
        "p50, s",
        "Burst served",
    ]
    return table(header, rows)


def _question(random: Random) -> tuple[str, int]:
    """A prompt, and how many tokens of the answer are wanted."""
    return f"Write a long story about {random.choice(_TOPICS)}.", random.randint(4, 12)


async def _capacity(port: int, stream: bool) -> float:
    """Requests a second, with every slot busy."""
    random = Random(0)

    async def keep_asking(count: int) -> float:
        began = time.monotonic()
        for _ in range(count):
            if await ask(client, *_question(random), stream=stream) != "answered":
                raise RuntimeError("llama-server failed a request while it was being measured.")
        return count / (time.monotonic() - began)

    async with sdk_client(port) as pooled:
        # Or the SDK would now and then reuse a connection that llama.cpp is closing.
        client = pooled.with_options(default_headers={"Connection": "close"})
        await asyncio.gather(*(keep_asking(1) for _ in range(_SLOTS)))  # To warm up.
        each = _CALIBRATION_REQUESTS // _SLOTS
        return sum(await asyncio.gather(*(keep_asking(each) for _ in range(_SLOTS))))


async def _storm_then_burst(
    port: int, capacity: float, seed: int, stream: bool
) -> tuple[list[_Answer], list[_Answer]]:
    """Every arm gets the same requests, on a clock that is scaled to its server's capacity."""
    random = Random(seed)
    service = _SLOTS / capacity
    async with sdk_client(port) as client:
        storm = {
            at: _ask_later(client, _question(random), at * service, _PATIENCE * service, stream)
            for at in poisson_times(random, _LOAD * _SLOTS, 0, _STORM)
        }
        answers = dict(zip(storm, await asyncio.gather(*storm.values()), strict=True))
        burst = [_ask_later(client, _question(random), 0, 600, stream) for _ in range(_BURST)]
        # By when they ended, or the queue that drains after the storm would add to its goodput.
        counted = [
            answer
            for at, answer in answers.items()
            if _WARM_UP <= at + answer.latency / service < _STORM
        ]
        return counted, await asyncio.gather(*burst)


async def _ask_later(
    client: openai.AsyncOpenAI,
    question: tuple[str, int],
    delay: float,
    patience: float,
    stream: bool,
) -> _Answer:
    await asyncio.sleep(delay)
    began = time.monotonic()
    outcome: Outcome
    try:
        # The SDK's own time-out bounds each read, so it would let a late stream run on.
        async with asyncio.timeout(patience):
            outcome = await ask(client.with_options(timeout=patience), *question, stream=stream)
    except TimeoutError:
        outcome = "timed out"
    return _Answer(outcome, time.monotonic() - began)
