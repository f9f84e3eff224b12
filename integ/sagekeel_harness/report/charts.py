"""The pages' charts, as inline SVG. Text stays text, so the browser's fonts show any language."""

import io
import math
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import accumulate
from typing import Any, ParamSpec

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sagekeel.lint.findings import printable
from sagekeel_harness.report.steps import StepRow

# The legends in templates/ take their colours from here.
GREEN, RED, AMBER, BLUE, GREY, PINK = (
    "#1a7f5a",
    "#c9302c",
    "#e9a820",
    "#2563b0",
    "#6b7280",
    "#f0b4b1",
)

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sagekeel",  # The same result gives the same bytes.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c4c9d0",
    "axes.axisbelow": True,
    "axes.labelcolor": "#4b5563",
    "axes.formatter.useoffset": False,
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    "grid.color": "#e8eaed",
}
_WIDTH, _ROW = 9.6, 0.27  # inches
_LONGEST_LABEL = 36
_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86_400, 31_557_600
_UNITS = (("years", _YEAR), ("days", _DAY), ("hours", _HOUR), ("minutes", _MINUTE))

_Span = tuple[float, float, float]
"""A row, and where a bar in it starts and ends."""
_Arguments = ParamSpec("_Arguments")


def _svg(draw: Callable[_Arguments, Axes]) -> Callable[_Arguments, Markup]:
    """Draws in our style, whatever the user's matplotlibrc says, and gives the markup."""

    @wraps(draw)
    def render(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Markup:
        text = io.StringIO()
        with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing"
            )  # From matplotlib's font, not from the browser's.
            figure = draw(*args, **kwargs).figure
            assert isinstance(figure, Figure)
            figure.savefig(
                text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        return Markup(text.getvalue()[text.getvalue().index("<svg") :])

    return render


@_svg
def timeline(rows: Sequence[StepRow]) -> Axes:
    """Each step's attempts, and the waits between them."""
    end = max(row.ended for row in rows)
    unit, size = next(((unit, size) for unit, size in _UNITS if end >= 3 * size), ("seconds", 1))
    labels = [_shortened(row.step["name"]) for row in rows]
    axes = _axes(_WIDTH, _ROW * len(rows), left=0.3 + 0.075 * max(map(_columns, labels)), top=0.3)
    _rows(axes, len(rows), end / size, f"{unit} from the start of the execution (virtual)")
    axes.tick_params(labeltop=len(rows) > 15)
    axes.set_yticks([])
    for y, label in enumerate(labels):  # Far quicker than tick labels, when there are hundreds.
        axes.text(-0.01, y, label, ha="right", va="center", transform=axes.get_yaxis_transform())

    waits, skips = [], []
    attempts: dict[str, list[_Span]] = {
        RED: [],
        GREEN: [],
        GREY: [],
    }  # The outcome is drawn on top.
    for y, row in enumerate(rows):
        if row.retries:
            waits.append((y, row.attempts[0].started / size, row.attempts[-1].started / size))
        if skipped := row.step.get("skipped_attempts"):
            skips.append((y, skipped["from"] / size, skipped["to"] / size))
        for attempt in row.attempts:
            last_colour = {"Succeeded": GREEN, "Failed": RED}.get(row.step["status"], GREY)
            attempts[RED if attempt.error else last_colour].append(
                (y, attempt.started / size, attempt.ended / size)
            )
    _bars(axes, waits, AMBER, 0.16)
    _bars(axes, skips, PINK, 0.56)
    for colour, spans in attempts.items():
        _bars(axes, spans, colour, 0.56)
        _marks(axes, [span for span in spans if span[2] - span[1] < end / size / 200], colour)
    return axes


@_svg
def burst(requests: Sequence[Mapping[str, Any]]) -> Axes:
    """When each request waited, ran or was refused."""
    axes = _axes(_WIDTH, min(0.15 * len(requests) + 0.3, 4.5), left=0.7)
    _rows(
        axes,
        len(requests),
        1000 * max(request["ended"] for request in requests),
        "milliseconds (real)",
        first=1,
    )
    axes.set_ylabel("request")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))

    def spans(outcomes: tuple[str, ...], start: str, end: str) -> list[_Span]:
        chosen = (
            (y, request) for y, request in enumerate(requests, 1) if request["outcome"] in outcomes
        )
        return [(y, 1000 * request[start], 1000 * request[end]) for y, request in chosen]

    height = 0.7 if len(requests) < 100 else 1
    _bars(axes, spans(("queued",), "sent", "started"), AMBER, height)
    _bars(axes, spans(("admitted", "queued"), "started", "ended"), GREEN, height)
    _marks(axes, spans(("refused",), "sent", "ended"), RED)
    return axes


@_svg
def throughput(sweep: Sequence[Mapping[str, Any]], cap: int | None) -> Axes:
    axes = _sweep_axes(sweep, cap, "requests a second")
    _curve(axes, sweep, "throughput", BLUE)
    axes.set_ylim(0, 1.15 * max(point["throughput"] for point in sweep) or 1)
    return axes


@_svg
def latency(sweep: Sequence[Mapping[str, Any]], cap: int | None, goal: float) -> Axes:
    axes = _sweep_axes(sweep, cap, "latency")
    _curve(axes, sweep, "p99", RED, marker="^")
    _curve(axes, sweep, "p50", BLUE)
    axes.axhline(goal, color=GREY, linestyle=":")
    axes.text(
        0.01,
        goal,
        f"goal {latency_text(goal)}",
        color=GREY,
        va="bottom",
        transform=axes.get_yaxis_transform(),
    )
    axes.set_ylim(0, 1.15 * max(goal, *(point["p99"] or 0 for point in sweep)))
    axes.yaxis.set_major_formatter(lambda seconds, _: latency_text(seconds))
    return axes


def latency_text(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.4g} s"


def _axes(width: float, height: float, *, left: float, top: float = 0.1) -> Axes:
    """Margins are set by hand: matplotlib cannot measure text that only the browser has a font for."""
    bottom, right = 0.5, 0.25
    whole = height + top + bottom
    return Figure(figsize=(width, whole)).add_axes(
        (left / width, bottom / whole, (width - left - right) / width, height / whole)
    )


def _rows(axes: Axes, count: int, end: float, label: str, first: int = 0) -> None:
    end = end or 1
    axes.set(xlim=(-0.01 * end, 1.01 * end), ylim=(first + count - 0.4, first - 0.6), xlabel=label)
    axes.xaxis.set_major_formatter("{x:,.6g}")
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _bars(axes: Axes, spans: Sequence[_Span], colour: str, height: float) -> None:
    half = height / 2
    corners = [
        [(start, y - half), (start, y + half), (end, y + half), (end, y - half)]
        for y, start, end in spans
    ]
    axes.add_collection(PolyCollection(corners, facecolors=colour, linewidths=0), autolim=False)


def _marks(axes: Axes, spans: Sequence[_Span], colour: str) -> None:
    """For what is too short to see as a bar."""
    x, y = [start for _, start, _ in spans], [y for y, _, _ in spans]
    axes.plot(
        x,
        y,
        "x" if colour == RED else "o",
        color=colour,
        markersize=5.5,
        markeredgewidth=1.5,
        clip_on=False,
    )


def _sweep_axes(sweep: Sequence[Mapping[str, Any]], cap: int | None, label: str) -> Axes:
    axes = _axes(_WIDTH / 2, 2.6, left=0.85)
    most = max(point["concurrency"] for point in sweep)
    axes.set_xscale("log", base=2)
    axes.set_xticks([2**power for power in range(math.ceil(math.log2(most)) + 1)])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set(xlabel="concurrent requests", ylabel=label, xlim=(0.85, 1.2 * most))
    axes.grid()
    if cap:
        axes.axvline(cap, color=GREEN, linestyle="--", linewidth=1)
        axes.text(
            cap,
            0.99,
            f"cap {cap}\u00a0",
            color=GREEN,
            ha="right",
            va="top",
            transform=axes.get_xaxis_transform(),
        )
    return axes


def _curve(
    axes: Axes, sweep: Sequence[Mapping[str, Any]], key: str, colour: str, marker: str = "o"
) -> None:
    values = [math.nan if point[key] is None else point[key] for point in sweep]
    axes.plot(
        [point["concurrency"] for point in sweep], values, color=colour, marker=marker, markersize=4
    )


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _shortened(name: str) -> str:
    """Long names often differ only at the end, so the middle is what goes."""
    name = printable(name)
    if _columns(name) <= _LONGEST_LABEL:
        return name
    head, tail = (
        sum(width < _LONGEST_LABEL // 2 for width in accumulate(map(_columns, chars)))
        for chars in (name, name[::-1])
    )
    return f"{name[:head]}…{name[-tail:]}"
