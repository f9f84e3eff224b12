"""A command's JSON result as an HTML page. Everything but our own charts is escaped."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from sagekeel.durations import format_duration
from sagekeel.errors import SagekeelError
from sagekeel_harness.report import charts
from sagekeel_harness.report.steps import StepRow


def rehearsal_page(result: Mapping[str, Any]) -> str:
    """The page for what `sagekeel rehearse --format json` prints."""
    pipelines = [
        (each, [StepRow.of(step) for step in each["steps"]]) for each in result.get("pipelines", ())
    ]
    return _render(
        "rehearsal.html", result=result, pipelines=pipelines, endpoints=result.get("endpoints", ())
    )


def sizing_page(result: Mapping[str, Any]) -> str:
    """The page for what `sagekeel size --format json` prints."""
    return _render("sizing.html", result=result)


def write_page(path: str | os.PathLike[str], page: str) -> None:
    """Save a page, making its folder if need be. Raises SagekeelError."""
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise SagekeelError(f"{path}: The page could not be written: {error.strerror}.") from None


def _render(template: str, **values: object) -> str:
    return (
        _environment()
        .get_template(template)
        .render(charts=charts, version=version("sagekeel"), **values)
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "duration": _duration,
        "latency": charts.latency_text,
        "number": _number,
    }
    return environment


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
