"""Goodput against load, as a table and a plot."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.sidecar.proxies import PEERS, Proxy, Sidecar
from bench.sidecar.runs import Runner
from bench.sidecar.workloads import BURST, Storm
from bench.timing import table

LOADS = (0.5, 0.8, 1, 1.2, 1.5, 2, 3, 4)
_COLOURS = ("#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7")
_MARKERS = "os^vD"


def curve(runner: Runner, plot: Path | None) -> str:
    proxies: list[Proxy] = [Sidecar(), *PEERS]
    started = {
        str(proxy): [runner.storm(proxy, Storm(load, 0.25, (1,))) for load in LOADS]
        for proxy in proxies
    }
    goodput = {name: [each.goodput for each in runs] for name, runs in started.items()}
    burst = {name: runs[-1].served for name, runs in started.items()}
    if plot:
        _draw(goodput, burst).savefig(plot, dpi=130)
    rows = [
        [name, *(f"{share:.2f}" for share in (*goodput[name], burst[name]))] for name in started
    ]
    header = ["Goodput at load", *(f"{load:g}x" for load in LOADS), "Burst"]
    return f"{table(header, rows)}\n\n{runner.timekeeping()}"


def _draw(goodput: dict[str, list[float]], burst: dict[str, float]) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    lines, bars = figure.subplots(1, 2, width_ratios=(3, 2))
    for index, (name, shares) in enumerate(goodput.items()):
        (line,) = lines.plot(
            LOADS, shares, color=_COLOURS[index], marker=_MARKERS[index], label=name
        )
        if index == 0:
            line.set(linewidth=3, zorder=3)
        else:
            line.set(linewidth=1.3, markersize=5)
    lines.set(
        title="Overload, from callers who wait 1 s",
        xlabel="Load (1 is the model's capacity)",
        ylim=(0, 1.05),
    )
    lines.set_ylabel("Goodput: model time on answers that were read")
    lines.grid(alpha=0.25)
    lines.legend(frameon=False, loc="center right", bbox_to_anchor=(1, 0.68), fontsize=9)
    bars.bar_label(
        bars.barh(list(burst), list(burst.values()), color=_COLOURS), fmt="%.2f", padding=3
    )
    bars.set(title=f"Then {BURST} patient requests at once", xlabel="Share served", xlim=(0, 1.15))
    bars.invert_yaxis()
    for axes in (lines, bars):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
