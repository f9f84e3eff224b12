"""Spans of time as people type and read them."""

import math
import re
from datetime import timedelta

from sagekeel.problems import shown

_WHOLE_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_UNITS = {**_WHOLE_UNITS, "ms": 0.001}
_YEAR = 365.25 * _UNITS["d"]
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|[dhms])"


def parse_duration(text: str) -> float:
    """The seconds in "500ms", "90s", "45m", "1.5h", "2d", "1h30m" or "1h 30m"."""
    if not re.fullmatch(f"{_PART}(?: ?{_PART}){{0,4}}", text.lower()):
        raise ValueError(
            f"{shown(text)} is not a duration; write a number and s, m, h or d, such as 45m."
        )
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text.lower()))


def format_duration(seconds: float) -> str:
    """Such as "0.5s", "31s", "1h 3m 30s" or "718 years"."""
    if seconds >= 2 * _YEAR:
        return f"{seconds / _YEAR:,.4g} years"
    if seconds < 59.5:
        return f"{seconds:.3g}s"
    left = round(seconds)
    parts = []
    for unit, size in _WHOLE_UNITS.items():
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts)


def as_seconds(duration: float | str | timedelta) -> float:
    """Seconds, given as a number, a timedelta, or text for `parse_duration`."""
    if isinstance(duration, str):
        return parse_duration(duration)
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if not isinstance(duration, int | float) or not 0 <= duration < math.inf:
        raise ValueError(
            f'{shown(duration)} is not a duration; give seconds, 0 or more, or text such as "45m".'
        )
    return duration
