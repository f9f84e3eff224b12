"""How near each arm comes to one central queue: refusals, waits and the load that it carries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import geometric_mean, mean

from bench.fleet.arms import ALONE, ARMS, CENTRAL, PEERS, Arm, Shape
from bench.fleet.runs import Clients, Result, Run, Runner, p99_wait, refused_share
from bench.sidecar.traffic import Request
from bench.sidecar.workloads import log_normal, poisson_times
from bench.timing import table

_SECONDS = 20
_WARM_UP = 2


def _sigma_half(random: Random) -> float:
    return log_normal(random, 1, 0.5)


def _sigma_one(random: Random) -> float:
    # Cut at 20 times the mean, so that one request cannot hold up a whole wave.
    return min(log_normal(random, 1, 1), 20)


def _two_sizes(random: Random) -> float:
    """15% of the requests take 15 times as long as the others."""
    short = 1 / (0.85 + 0.15 * 15)
    return 15 * short if random.random() < 0.15 else short


_SPREADS: dict[str, Callable[[Random], float]] = {
    "sigma 0.5": _sigma_half,
    "sigma 1": _sigma_one,
    "two sizes": _two_sizes,
}


@dataclass(frozen=True)
class Workload:
    """Poisson arrivals from patient clients. A load of 1 is all that the models can do."""

    shape: Shape
    clients: Clients
    load: float
    spread: str
    service: float
    """The mean, in seconds."""

    def __str__(self) -> str:
        return f"{self.shape}, {self.clients}, load {self.load:g}, {self.spread}"

    def run(self, arm: Arm, seed: int) -> Run:
        """Every arm gets the same arrivals and service times for a seed."""
        random = Random(seed)
        rate = self.load * self.shape.all_slots / self.service
        requests = [
            Request(at, self.service * _SPREADS[self.spread](random), counted=at > _WARM_UP)
            for at in poisson_times(random, rate, 0, _WARM_UP + _SECONDS)
        ]
        return Run(arm, self.shape, requests, self.clients, seed)


WORKLOADS = (
    Workload(Shape(4, 4, 4), "keep-alive", 0.8, "two sizes", 0.15),
    Workload(Shape(4, 6, 3), "random", 0.9, "sigma 1", 0.2),
    Workload(Shape(4, 3, 0), "hot pod", 0.6, "sigma 0.5", 0.1),
    Workload(Shape(8, 4, 4), "random", 0.95, "sigma 1", 0.25),
    Workload(Shape(8, 2, 6), "hot pod", 0.85, "two sizes", 0.15),
    Workload(Shape(8, 5, 0), "keep-alive", 0.8, "sigma 0.5", 0.3),
    Workload(Shape(32, 2, 2), "random", 0.95, "sigma 1", 0.4),
    Workload(Shape(32, 3, 1), "keep-alive", 0.9, "sigma 0.5", 0.5),
    Workload(Shape(32, 1, 3), "hot pod", 0.85, "two sizes", 0.25),
)


def refusals_and_waits(runner: Runner, pods: Sequence[int]) -> str:
    """Each figure is of all the seeds' requests together."""
    workloads = [workload for workload in WORKLOADS if workload.shape.pods in pods]
    groups = [
        [workload.run(arm, seed) for arm in ARMS] for workload in workloads for seed in runner.seeds
    ]
    played = iter(runner.play(groups))
    rows = []
    for workload in workloads:
        by_seed = [next(played) for _ in runner.seeds]
        rows.append(_row(workload, dict(zip(ARMS, zip(*by_seed, strict=True), strict=True))))
    header = ["Pods x (slots, places)", "Service, ms", *ARMS, "Messages", "Refusals", "Wait"]
    return (
        f"{table(header, rows)}\n\n"
        "Each cell has the share refused and the p99 wait in ms. Messages are between peers, for "
        "each request. The last two columns hold peers to at most 0.5 points more refusals than "
        "the central HAProxy, and to 1.25 times its wait plus 0.15 of a service time.\n\n"
        f"{runner.timekeeping()}"
    )


def _row(workload: Workload, results: dict[Arm, tuple[Result, ...]]) -> list[object]:
    refused = {}
    wait = {}
    for arm in ARMS:
        requests = [request for result in results[arm] for request in result.counted]
        refused[arm] = refused_share(requests)
        wait[arm] = p99_wait(requests)
    messages = mean(result.peer_messages / len(result.requests) for result in results[PEERS])
    return [
        workload,
        f"{workload.service * 1000:.0f}",
        *(f"{refused[arm]:.1%}, {wait[arm] * 1000:,.0f}" for arm in ARMS),
        f"{messages:.1f}",
        verdict(refused[PEERS] <= refused[CENTRAL] + 0.005),
        verdict(wait[PEERS] <= 1.25 * wait[CENTRAL] + 0.15 * workload.service),
    ]


def verdict(holds: bool) -> str:
    return "ok" if holds else "MISSED"


_SHAPES = (Shape(8, 10, 5), Shape(8, 4, 4), Shape(8, 4, 0), Shape(8, 1, 2))
_TOLERATED_REFUSALS = 0.01
_HALVINGS = 4


class _Bisection:
    """Finds the load at which an arm refuses 1%.

    Each round has the same arrivals, with longer or shorter service times. So refusals rise
    smoothly with the load, and the last two rounds around 1% can be interpolated.
    """

    def __init__(self, arm: Arm, shape: Shape, seed: int) -> None:
        self.arm = arm
        self.shape = shape
        self.seed = seed
        self._low = 0.1
        self._high = 1.1
        self._refused = {self._low: 0.0, self._high: 0.1}

    @property
    def _middle(self) -> float:
        return (self._low + self._high) / 2

    def next_run(self) -> Run:
        # A small fleet gets fewer requests, or its service time would be near a message's.
        rate = min(120, 8 * self.shape.all_slots)
        service = self._middle * self.shape.all_slots / rate
        workload = Workload(self.shape, "random", self._middle, "sigma 1", service)
        return workload.run(self.arm, self.seed)

    def narrow(self, result: Result) -> None:
        self._refused[self._middle] = refused_share(result.counted)
        if self._refused[self._middle] <= _TOLERATED_REFUSALS:
            self._low = self._middle
        else:
            self._high = self._middle

    @property
    def load(self) -> float:
        below = self._refused[self._low]
        above = self._refused[self._high]
        share = (_TOLERATED_REFUSALS - below) / (above - below)
        return self._low + share * (self._high - self._low)


def load_carried(runner: Runner) -> str:
    """The load at 1% refusals: the mean of the seeds."""
    groups = [
        [_Bisection(arm, shape, seed) for arm in ARMS] for shape in _SHAPES for seed in runner.seeds
    ]
    searches = [search for group in groups for search in group]
    for _ in range(_HALVINGS):
        played = runner.play([[search.next_run() for search in group] for group in groups])
        results = [result for group in played for result in group]
        for search, result in zip(searches, results, strict=True):
            search.narrow(result)
    loads: dict[object, dict[Arm, float]] = {
        shape: {
            arm: mean(each.load for each in searches if (each.shape, each.arm) == (shape, arm))
            for arm in ARMS
        }
        for shape in _SHAPES
    }
    loads["Geometric mean"] = {
        arm: geometric_mean(loads[shape][arm] for shape in _SHAPES) for arm in ARMS
    }
    rows = [
        [
            name,
            *(f"{load[arm]:.2f}" for arm in ARMS),
            f"{load[PEERS] / load[CENTRAL]:.2f}x",
            f"{load[PEERS] / load[ALONE]:.2f}x",
        ]
        for name, load in loads.items()
    ]
    header = ["Pods x (slots, places)", *ARMS, "Peers, of central", "Peers, of alone"]
    return f"{table(header, rows)}\n\n{runner.timekeeping()}"
