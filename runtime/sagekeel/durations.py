"""Spans of time as people type and read them."""

import math
import re
from datetime import timedelta

from sagekeel.problems import shown

_WHOLE_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_UNITS = {**_WHOLE_UNITS, "ms": 0.001}
_YEAR = 365.25 * _UNITS["d"]
_NUMBER = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)"
_PART = f"{_NUMBER}(ms|[dhms])"

_ISO_DURATION = re.compile(
    f"P?(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    f"T?(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?"
)
_ISO_UNITS = (365 * 86_400, 30 * 86_400, 7 * 86_400, 86_400, 3_600, 60, 1)


def parse_duration(text: str) -> float:
    """The seconds in "500ms", "90s", "45m", "1.5h", "2d", "1h30m" or "1h 30m"."""
    if not re.fullmatch(f"{_PART}(?: ?{_PART}){{0,4}}", text.lower()):
        raise ValueError(
            f"{shown(text)} is not a duration; write a number and s, m, h or d, such as 45m."
        )
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text.lower()))


def parse_iso_duration(text: str) -> float:
    """The seconds in an ISO 8601 duration, such as "P30D" or "PT1H".

    Real definitions also leave out the P, or write in lower case: "30d", "T12H".
    """
    match = _ISO_DURATION.fullmatch(text.upper())
    if match is None or not any(match.groups()):
        raise ValueError(f"{shown(text)} is not an ISO 8601 duration, such as P30D or PT12H.")
    parts = zip(match.groups(default="0"), _ISO_UNITS, strict=True)
    return sum(float(number) * unit for number, unit in parts)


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
