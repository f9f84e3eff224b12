"""Seeded workloads for a model with ten slots. Times are in seconds; a load of 1 is capacity."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from bench.sidecar.traffic import Request

SLOTS = 10
QUEUE = 200
SERVICE = 0.2
BURST = 150


def poisson_times(random: Random, rate: float, start: float, end: float) -> Iterator[float]:
    while (start := start + random.expovariate(rate)) < end:
        yield start


def log_normal(random: Random, mean: float = SERVICE, sigma: float = 0.25) -> float:
    return random.lognormvariate(math.log(mean) - sigma**2 / 2, sigma)


def _batch(random: Random, at: float, size: int, mean: float = SERVICE) -> list[Request]:
    return [Request(at, log_normal(random, mean)) for _ in range(size)]


@dataclass(frozen=True)
class Storm:
    """Poisson arrivals from callers who give up, then a burst of patient ones.

    Every time, `patience` too, is stated for a 200 ms model, and scales with `service`.
    """

    load: float
    sigma: float
    patience: tuple[float, ...]
    service: float = SERVICE
    streamed: bool = False
    clump: int = 1
    """How many requests arrive together."""

    def __str__(self) -> str:
        patience = " or ".join(f"{seconds * self.scale:g}" for seconds in self.patience)
        notes = [f"{self.load:g}x", f"sigma {self.sigma:g}", f"{patience} s"]
        if self.service != SERVICE:
            notes.append(f"{self.service:g} s model")
        if self.streamed:
            notes.append("streamed")
        if self.clump > 1:
            notes.append(f"in clumps of {self.clump}")
        return ", ".join(notes)

    @property
    def scale(self) -> float:
        return self.service / SERVICE

    @property
    def window(self) -> tuple[float, float]:
        """The part of the storm in which goodput is measured."""
        return 3 * self.scale, 11 * self.scale

    def requests(self, random: Random, declared: bool) -> list[Request]:
        end = self.window[1]
        storm = [
            Request(
                at,
                log_normal(random, self.service, self.sigma),
                random.choice(self.patience) * self.scale,
                declared,
                events=4 if self.streamed else 0,
                counted=False,
            )
            for at in poisson_times(random, self.load * SLOTS / self.service / self.clump, 0, end)
            for _ in range(self.clump)
        ]
        last_has_left = end + (max(self.patience) + 0.1) * self.scale
        return storm + _batch(random, last_has_left, BURST, self.service)


STORMS = (
    Storm(2, 0.25, (1,)),
    Storm(2, 0.8, (1,)),
    Storm(4, 0.5, (0.8, 1.5)),
    Storm(2, 0.25, (0.6, 1, 2)),
)
MILD_STORMS = (Storm(1.6, 0.25, (1,)), Storm(1.2, 0.25, (1,)))
VARIANTS = (Storm(2, 0.25, (1,), service=0.05), Storm(2, 0.25, (1,), service=2))
# These were not used to choose the shedding rule or its constants. Keep it so.
HELD_OUT = (
    Storm(1.6, 0.4, (1.2,)),
    Storm(3, 0.6, (0.9, 1.3, 2.5)),
    Storm(7, 0.3, (0.7,)),
    Storm(2.5, 0.35, (1.1,), clump=8),
    Storm(3, 0.1, (0.5, 1.8), service=0.5, streamed=True),
)


def _mostly_quick(random: Random) -> list[Request]:
    rate = 0.85 * SLOTS / (0.9 * 0.02 + 0.1 * 3)
    return [
        Request(at, 3 if random.random() < 0.1 else 0.02, 4, True)
        for at in poisson_times(random, rate, 0, 24)
    ]


def _after_an_overload(random: Random) -> list[Request]:
    storm = [
        Request(at, log_normal(random), 1, counted=False) for at in poisson_times(random, 100, 0, 6)
    ]
    return storm + _batch(random, 10, BURST)


def _batches(random: Random) -> list[Request]:
    return [request for at in range(0, 20, 4) for request in _batch(random, at, 100)]


def _beside_hasty_callers(random: Random) -> list[Request]:
    hasty = [
        Request(at, log_normal(random), 0.3, counted=False)
        for at in poisson_times(random, 11, 0, 20)
    ]
    return _batches(random) + hasty


def _beside_one_hasty_caller(random: Random) -> list[Request]:
    return _batches(random) + [
        Request(4.2, log_normal(random), 0.1, counted=False) for _ in range(20)
    ]


def _model_speeds_up(random: Random) -> list[Request]:
    slow = [Request(at, 3, counted=False) for at in poisson_times(random, 2.5, 0, 8)]
    return slow + [
        Request(at, log_normal(random, 0.05), 2, True) for at in range(14, 24, 2) for _ in range(60)
    ]


def _long_streams(random: Random) -> list[Request]:
    arrivals = poisson_times(random, 0.8 * SLOTS / 3, 0, 60)
    return [Request(at, 3, 2, True, events=6, patient_once_begun=True) for at in arrivals]


def _cancelled_streams(random: Random) -> list[Request]:
    requests = [Request(at, 1, events=5) for at in (0, 10, 20) for _ in range(80)]
    for request in requests:
        if random.random() < 0.4:
            request.patience = random.uniform(0.5, 3)
            request.counted = False
    return requests


def _below_capacity(declared: bool) -> Callable[[Random], list[Request]]:
    return lambda random: [
        Request(at, log_normal(random, sigma=0.8), 1, declared)
        for at in poisson_times(random, 40, 0, 20)
    ]


HARMS: dict[str, Callable[[Random], list[Request]]] = {
    "90% take 20 ms and 10% take 3 s; load 0.85; declared 4 s": _mostly_quick,
    "An overload, a quiet spell, then 150 patient requests": _after_an_overload,
    "Patient batches of 100 every 4 s, beside 11 a second who wait 0.3 s": _beside_hasty_callers,
    "The same batches; one caller sends 20 that wait 0.1 s, once": _beside_one_hasty_caller,
    "A 3 s model becomes 50 ms; 60 requests every 2 s; declared 2 s": _model_speeds_up,
    "3 s streams at load 0.8; a declared 2 s bounds only the first byte": _long_streams,
    "80 one-second streams every 10 s; 40% cancel after 0.5 to 3 s": _cancelled_streams,
    "Load 0.8, sigma 0.8, 1 s": _below_capacity(declared=False),
    "Load 0.8, sigma 0.8, 1 s, declared": _below_capacity(declared=True),
}
"""Where shedding could do harm. The figure is the share of counted requests that are served."""


def patient_among_hasty(load: float, random: Random) -> list[Request]:
    """A lasting overload. Half of the callers wait 1 s; the others, who are counted, 10 s."""
    waits = (
        (at, random.choice((1, 10))) for at in poisson_times(random, load * SLOTS / SERVICE, 0, 30)
    )
    return [
        Request(at, log_normal(random), patience, counted=patience == 10) for at, patience in waits
    ]
