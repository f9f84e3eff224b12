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
from sagekeel.problems import counted
from sagekeel_harness.log_text import plain_log
from sagekeel_harness.report import charts
from sagekeel_harness.report.steps import StepRow


def rehearsal_page(result: Mapping[str, Any]) -> str:
    """The page for what `sagekeel rehearse --format json` prints."""
    pipelines = [
        (pipeline, [StepRow.of(step) for step in pipeline["steps"]])
        for pipeline in result["pipelines"]
    ]
    endpoints = result["endpoints"]
    return _render("rehearsal.html", result=result, pipelines=pipelines, endpoints=endpoints)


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


def _render(name: str, **values: object) -> str:
    template = _environment().get_template(name)
    return template.render(charts=charts, version=version("sagekeel"), **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "counted": counted,
        "duration": _duration,
        "latency": charts.latency_text,
        "log": plain_log,
        "number": _number,
    }
    return environment


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
