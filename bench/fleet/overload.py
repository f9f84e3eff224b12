"""A fleet in overload: storm then burst, and interactive requests under a flood of batch work."""

from random import Random
from statistics import median

from bench.fleet.arms import (
    ALONE,
    CENTRAL,
    OBJECTIVE_HEADER,
    PEERS,
    REPLICATED,
    Arm,
    Central,
    Replicated,
    Shape,
    Sidecars,
)
from bench.fleet.runs import Clients, Result, Run, Runner, p99_wait, refused_share
from bench.sidecar.traffic import Request
from bench.sidecar.workloads import SLOTS, Storm, log_normal, poisson_times
from bench.timing import table

# Twice the slots and places of the one pod in bench.sidecar, under two of its storms at once.
_STORMS: tuple[tuple[Shape, Clients, Storm, str], ...] = (
    (Shape(4, 5, 100), "random", Storm(2, 0.25, (1,)), "/v1/"),
    (Shape(10, 2, 40), "hot pod", Storm(2.5, 0.5, (0.9, 1.4)), "/"),
    (Shape(5, 4, 80), "keep-alive", Storm(2.2, 0.4, (1.1,), streamed=True), "/v1/"),
)
_CENTRALS = (CENTRAL, Central(queue=100), Central(queue=20), Central(wait="500ms"))
_STORM_ARMS: tuple[Arm, ...] = (PEERS, *_CENTRALS, REPLICATED, ALONE)


def storm_then_burst(runner: Runner) -> str:
    """Goodput in the storm / the share of the burst that is served. A score is the worse one."""
    rows = []
    for shape, clients, storm, prefix in _STORMS:
        groups = [
            [
                Run(arm, shape, _storm(storm, shape, prefix, seed), clients, seed)
                for arm in _STORM_ARMS
            ]
            for seed in runner.seeds
        ]
        row: list[object] = [f"{shape}, {clients}, {storm}, at {prefix}"]
        scores = {}
        for arm, results in zip(_STORM_ARMS, zip(*runner.play(groups), strict=True), strict=True):
            goodput = [_goodput(result, storm, shape) for result in results]
            served = [1 - refused_share(result.counted) for result in results]
            row.append(f"{median(goodput):.2f} / {median(served):.2f}")
            scores[arm] = median(map(min, goodput, served, strict=True))
        best_central = max(scores[arm] for arm in _CENTRALS)
        rows.append([*row, f"{scores[PEERS]:.2f}", f"{scores[PEERS] / best_central:.2f}x"])
    header = ["Fleet and storm", *_STORM_ARMS, "Peers' score", "Of the best central"]
    return f"{table(header, rows)}\n\n{runner.timekeeping()}"


def _storm(storm: Storm, shape: Shape, prefix: str, seed: int) -> list[Request]:
    random = Random(seed)
    requests = []
    for _ in range(shape.all_slots // SLOTS):
        requests += storm.requests(random, declared=False)
    for request in requests:
        request.prefix = prefix
    return requests


def _goodput(result: Result, storm: Storm, shape: Shape) -> float:
    opens, closes = (result.start + moment for moment in storm.window)
    served = (request for request in result.requests if request.outcome == 200)
    useful = sum(request.time_within(opens, closes) for request in served)
    return useful / (shape.all_slots * (closes - opens))


_FLOODS: tuple[tuple[Shape, Clients], ...] = (
    (Shape(4, 4, 8), "keep-alive"),
    (Shape(8, 2, 4), "hot pod"),
    (Shape(8, 4, 16), "random"),
)
_FLOOD_SERVICE = 0.4
_FLOOD_SECONDS = 20
_RANKS = frozendict(priorities="chat=10,batch=-10")
_FLOOD_ARMS: tuple[Arm, ...] = (
    Sidecars(peers=True, options=_RANKS),
    Central(ranked=True),
    Replicated(_RANKS),
    Sidecars(peers=False, options=_RANKS),
)


def batch_flood(runner: Runner) -> str:
    """Of the interactive requests: the share served, and the p99 wait in mean service times."""
    rows = []
    for shape, clients in _FLOODS:
        groups = [
            [Run(arm, shape, _flood(shape, seed), clients, seed) for arm in _FLOOD_ARMS]
            for seed in runner.seeds
        ]
        cells = []
        for results in zip(*runner.play(groups), strict=True):
            chats = [request for result in results for request in result.counted]
            served = sum(request.outcome == 200 for request in chats)
            cells.append(f"{served:,} of {len(chats):,}, {p99_wait(chats) / _FLOOD_SERVICE:.2f}")
        rows.append([f"{shape}, {clients}", *cells])
    return f"{table(['Pods x (slots, places)', *_FLOOD_ARMS], rows)}\n\n{runner.timekeeping()}"


def _flood(shape: Shape, seed: int) -> list[Request]:
    random = Random(seed)
    capacity = shape.all_slots / _FLOOD_SERVICE
    return [
        Request(
            at,
            log_normal(random, _FLOOD_SERVICE, 0.5),
            headers=f"{OBJECTIVE_HEADER}: {objective}\r\n",
            counted=objective == "chat",
        )
        for objective, load in (("batch", 3), ("chat", 0.3))
        for at in poisson_times(random, load * capacity, 0, _FLOOD_SECONDS)
    ]
