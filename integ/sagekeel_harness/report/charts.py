"""The pages' charts, as inline SVG. Text stays text, so the browser's fonts show any language."""

import io
import math
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import accumulate
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sagekeel.lint.findings import printable
from sagekeel_harness.report.steps import StepRow

type Json = Mapping[str, Any]

# The legends in templates/ take their colours from here.
GREEN = "#1a7f5a"
RED = "#c9302c"
AMBER = "#e9a820"
BLUE = "#2563b0"
PALE_BLUE = "#b7d0ee"
GREY = "#6b7280"
PINK = "#f0b4b1"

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
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_WIDTH_INCHES = 9.6
_ROW_INCHES = 0.27
_CHARACTER_INCHES = 0.075
_THICK_BAR = 0.56
_THIN_BAR = 0.16
_LONGEST_LABEL = 36
_SECONDS_BY_UNIT = {"years": 31_557_600, "days": 86_400, "hours": 3600, "minutes": 60}
_STATUS_COLOURS = {"Succeeded": GREEN, "Failed": RED}


class _Span(NamedTuple):
    row: float
    start: float
    end: float


def _svg[**P](draw: Callable[P, Axes]) -> Callable[P, Markup]:
    """Draws in our style, whatever the user's matplotlibrc says, and gives the markup."""

    @wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> Markup:
        file = io.StringIO()
        with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
            # Missing from matplotlib's font, that is, and not from the browser's.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = draw(*args, **kwargs).figure
            assert isinstance(figure, Figure)
            figure.savefig(file, format="svg", metadata=_NO_METADATA)
        document = file.getvalue()
        return Markup(document[document.index("<svg") :])

    return render


@_svg
def timeline(steps: Sequence[StepRow]) -> Axes:
    """Each step's attempts, and the waits between them."""
    end = max(step.ended for step in steps)
    unit, unit_seconds = _unit_for(end)
    axes = _timeline_axes(steps, end / unit_seconds, unit)

    def span(row: int, start: float, end: float) -> _Span:
        return _Span(row, start / unit_seconds, end / unit_seconds)

    retry_waits = []
    skipped_attempts = []
    capacity_waits = []
    restarts = []
    attempts: dict[str, list[_Span]] = {RED: [], GREEN: [], GREY: []}  # In drawing order.
    for row, step in enumerate(steps):
        if step.retries:
            retry_waits.append(span(row, step.attempts[0].started, step.attempts[-1].started))
        if skipped := step.step.get("skipped_attempts"):
            skipped_attempts.append(span(row, skipped["from"], skipped["to"]))
        restarts += [span(row, restart["at"], restart["at"]) for restart in step.restarts]
        for attempt in step.attempts:
            colour = RED if attempt.error else _STATUS_COLOURS.get(step.step["status"], GREY)
            attempts[colour].append(span(row, attempt.started, attempt.ended))
            capacity_waits += [span(row, *wait) for wait in attempt.capacity_waits]

    _bars(axes, retry_waits, AMBER, _THIN_BAR)
    _bars(axes, skipped_attempts, PINK, _THICK_BAR)
    shortest_visible = end / unit_seconds / 200
    for colour, spans in attempts.items():
        _bars(axes, spans, colour, _THICK_BAR)
        too_short = [each for each in spans if each.end - each.start < shortest_visible]
        _marks(axes, too_short, colour, "x" if colour == RED else "o")
    _bars(axes, capacity_waits, PALE_BLUE, _THICK_BAR)
    above_bars = [each._replace(row=each.row - _THICK_BAR / 2) for each in restarts]
    _marks(axes, above_bars, RED, "v")
    return axes


@_svg
def burst(requests: Sequence[Json]) -> Axes:
    """When each request waited, ran or was refused."""
    axes = _axes(_WIDTH_INCHES, min(0.15 * len(requests) + 0.3, 4.5), left=0.7)
    last_ms = 1000 * max(request["ended"] for request in requests)
    _lay_out_rows(axes, len(requests), last_ms, "milliseconds (real)", first_row=1)
    axes.set_ylabel("request")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))

    def spans(outcomes: tuple[str, ...], start_key: str, end_key: str) -> list[_Span]:
        return [
            _Span(row, 1000 * request[start_key], 1000 * request[end_key])
            for row, request in enumerate(requests, 1)
            if request["outcome"] in outcomes
        ]

    height = 0.7 if len(requests) < 100 else 1
    _bars(axes, spans(("queued",), "sent", "started"), AMBER, height)
    _bars(axes, spans(("admitted", "queued"), "started", "ended"), GREEN, height)
    _marks(axes, spans(("refused",), "sent", "ended"), RED, "x")
    return axes


@_svg
def throughput(sweep: Sequence[Json], cap: int | None) -> Axes:
    axes = _sweep_axes(sweep, cap, "requests a second")
    _curve(axes, sweep, "throughput", BLUE)
    highest = max(point["throughput"] for point in sweep)
    axes.set_ylim(0, 1.15 * highest or 1)
    return axes


@_svg
def latency(sweep: Sequence[Json], cap: int | None, goal: float) -> Axes:
    axes = _sweep_axes(sweep, cap, "latency")
    _curve(axes, sweep, "p99", RED, marker="^")
    _curve(axes, sweep, "p50", BLUE)
    axes.axhline(goal, color=GREY, linestyle=":")
    label = f"goal {latency_text(goal)}"
    axes.text(0.01, goal, label, color=GREY, va="bottom", transform=axes.get_yaxis_transform())
    slowest = max(point["p99"] or 0 for point in sweep)
    axes.set_ylim(0, 1.15 * max(goal, slowest))
    axes.yaxis.set_major_formatter(lambda seconds, _: latency_text(seconds))
    return axes


def latency_text(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 0.9995:  # More would round to 1e+03 ms.
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.4g} s"


def _unit_for(seconds: float) -> tuple[str, int]:
    for unit, unit_seconds in _SECONDS_BY_UNIT.items():
        if seconds >= 3 * unit_seconds:
            return unit, unit_seconds
    return "seconds", 1


def _axes(width: float, height: float, *, left: float, top: float = 0.1) -> Axes:
    """Margins are set by hand, as matplotlib cannot measure text in the browser's fonts."""
    bottom = 0.5
    right = 0.25
    figure_height = height + top + bottom
    figure = Figure(figsize=(width, figure_height))
    inner_width = width - left - right
    return figure.add_axes(
        (left / width, bottom / figure_height, inner_width / width, height / figure_height)
    )


def _timeline_axes(steps: Sequence[StepRow], end: float, unit: str) -> Axes:
    labels = [_shortened(step.step["name"]) for step in steps]
    margin = 0.3 + _CHARACTER_INCHES * max(map(_columns, labels))
    axes = _axes(_WIDTH_INCHES, _ROW_INCHES * len(steps), left=margin, top=0.3)
    _lay_out_rows(axes, len(steps), end, f"{unit} from the start of the execution (virtual)")
    axes.tick_params(labeltop=len(steps) > 15)
    axes.set_yticks([])
    for row, label in enumerate(labels):  # Far quicker than tick labels, when there are hundreds.
        axes.text(-0.01, row, label, ha="right", va="center", transform=axes.get_yaxis_transform())
    return axes


def _lay_out_rows(axes: Axes, count: int, end: float, label: str, first_row: int = 0) -> None:
    end = end or 1
    axes.set_xlim(-0.01 * end, 1.01 * end)
    axes.set_ylim(first_row + count - 0.4, first_row - 0.6)
    axes.set_xlabel(label)
    axes.xaxis.set_major_formatter("{x:,.6g}")
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _bars(axes: Axes, spans: Sequence[_Span], colour: str, height: float) -> None:
    half = height / 2
    corners = [
        [(start, row - half), (start, row + half), (end, row + half), (end, row - half)]
        for row, start, end in spans
    ]
    axes.add_collection(PolyCollection(corners, facecolors=colour, linewidths=0), autolim=False)


def _marks(axes: Axes, spans: Sequence[_Span], colour: str, marker: str) -> None:
    """For what is too short to see as a bar."""
    starts = [span.start for span in spans]
    rows = [span.row for span in spans]
    axes.plot(
        starts, rows, marker, color=colour, markersize=5.5, markeredgewidth=1.5, clip_on=False
    )


def _sweep_axes(sweep: Sequence[Json], cap: int | None, label: str) -> Axes:
    axes = _axes(_WIDTH_INCHES / 2, 2.6, left=0.85)
    most = max(point["concurrency"] for point in sweep)
    axes.set_xscale("log", base=2)
    axes.set_xticks([2**power for power in range(math.ceil(math.log2(most)) + 1)])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set(xlabel="concurrent requests", ylabel=label, xlim=(0.85, 1.2 * most))
    axes.grid()
    if cap:
        axes.axvline(cap, color=GREEN, linestyle="--", linewidth=1)
        at_top = axes.get_xaxis_transform()
        axes.text(
            cap, 0.99, f"cap {cap}\u00a0", color=GREEN, ha="right", va="top", transform=at_top
        )
    return axes


def _curve(axes: Axes, sweep: Sequence[Json], key: str, colour: str, marker: str = "o") -> None:
    concurrencies = [point["concurrency"] for point in sweep]
    values = [math.nan if point[key] is None else point[key] for point in sweep]
    axes.plot(concurrencies, values, color=colour, marker=marker, markersize=4)


def _columns(text: str) -> int:
    """Chinese and the like take two columns a character."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _shortened(name: str) -> str:
    """Long names often differ only at the end, so the middle is what goes."""
    name = printable(name)
    if _columns(name) <= _LONGEST_LABEL:
        return name
    head = _characters_in_half_a_label(name)
    tail = _characters_in_half_a_label(name[::-1])
    return f"{name[:head]}…{name[-tail:]}"


def _characters_in_half_a_label(text: str) -> int:
    widths = accumulate(map(_columns, text))
    return sum(width < _LONGEST_LABEL // 2 for width in widths)
