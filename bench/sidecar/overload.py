"""Storm then burst, and the workloads in which shedding or holding a slot could do harm."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from bench.sidecar.proxies import PEERS, Sidecar
from bench.sidecar.runs import Runner, Runs
from bench.sidecar.traffic import CANCEL_PATH, OTHER_PATH
from bench.sidecar.workloads import (
    HARMS,
    HELD_OUT,
    MILD_STORMS,
    STORMS,
    VARIANTS,
    Storm,
    patient_among_hasty,
)
from bench.timing import table

_STORM = "Load, spread, patience"
_PATHS = {"under /v1/": CANCEL_PATH, "elsewhere": OTHER_PATH}


def storms(runner: Runner, *, streamed: bool) -> str:
    """The peers read no time-out header, so they run only without one."""
    chosen = [replace(storm, streamed=streamed) for storm in STORMS]
    ours = {storm: _undeclared_and_declared(runner, storm) for storm in chosen}
    theirs = {storm: [runner.storm(peer, storm) for peer in PEERS] for storm in chosen}
    rows = []
    for storm in chosen:
        our_worst = min(runs.score for runs in ours[storm])
        their_best = max(runs.score for runs in theirs[storm])
        rows.append([storm, *_cells(ours[storm] + theirs[storm]), f"{our_worst / their_best:.2f}x"])
    header = [_STORM, "sagekeel", "sagekeel, declared", *PEERS, "Score against the best peer"]
    return _report(runner, header, rows)


def paths_and_streams(runner: Runner) -> str:
    started = {
        storm: [
            runner.storm(Sidecar(), replace(storm, streamed=streamed), path)
            for streamed in (False, True)
            for path in _PATHS.values()
        ]
        for storm in STORMS + MILD_STORMS
    }
    columns = [f"{answer}, {path}" for answer in ("Whole", "Streamed") for path in _PATHS]
    return _report(runner, [_STORM, *columns], _rows(started))


def variants(runner: Runner) -> str:
    started = {storm: _undeclared_and_declared(runner, storm) for storm in VARIANTS + HELD_OUT}
    return _report(runner, [_STORM, "sagekeel", "sagekeel, declared"], _rows(started))


def holding(runner: Runner) -> str:
    """Goodput lost outside the cancel paths, on a model that would have cancelled."""
    started = {
        storm: [runner.storm(Sidecar(), storm, path) for path in _PATHS.values()]
        for storm in (Storm(load, sigma, (1,)) for sigma in (0.25, 0.8, 1.2) for load in (1.2, 2))
    }
    rows = [[storm, *(f"{runs.goodput:.3f}" for runs in row)] for storm, row in started.items()]
    return _report(runner, [_STORM, "Hang-ups passed on", "Slots held"], rows)


def harms(runner: Runner, baselines: Sequence[Sidecar]) -> str:
    """The share served, with shedding off and on."""
    arms = {
        "FIFO": (Sidecar(shed_late=False), CANCEL_PATH),
        "sagekeel": (Sidecar(), CANCEL_PATH),
        "sagekeel, outside /v1/": (Sidecar(), OTHER_PATH),
        **{str(baseline): (baseline, CANCEL_PATH) for baseline in baselines},
    }
    overloads = {
        f"Overload of {load}; half wait 1 s and half 10 s": partial(patient_among_hasty, load)
        for load in (1.2, 2)
    }
    started = {
        name: [runner.start(proxy, workload, path) for proxy, path in arms.values()]
        for name, workload in (HARMS | overloads).items()
    }
    rows = []
    for name, row in started.items():
        served = [f"{runs.served:.3f}" for runs in row]
        if name in overloads:
            rows.append([f"{name}: the patient", *served])
            rows.append([f"{name}: all", *(f"{runs.served_of_all:.3f}" for runs in row)])
        else:
            rows.append([name, *served])
    return _report(runner, ["Workload", *arms], rows)


def _undeclared_and_declared(runner: Runner, storm: Storm) -> list[Runs]:
    return [runner.storm(Sidecar(), storm, declared=declared) for declared in (False, True)]


def _cells(row: Iterable[Runs]) -> list[str]:
    """Goodput / the share of the burst that was served."""
    return [f"{runs.goodput:.3f} / {runs.served:.2f}" for runs in row]


def _rows(started: Mapping[Storm, list[Runs]]) -> list[list[object]]:
    return [[storm, *_cells(row)] for storm, row in started.items()]


def _report(runner: Runner, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return f"{table(header, rows)}\n\n{runner.timekeeping()}"
