"""Whether a load generator kept time. A run that did not has measured the machine."""

from collections.abc import Sequence

ON_TIME = 0.02
"""The seconds by which a run's requests may be sent late, at the p99."""


def timekeeping_verdict(lateness: Sequence[float]) -> str:
    """A sentence on some runs, given the lateness of each."""
    if late := sum(seconds > ON_TIME for seconds in lateness):
        return (
            f"NOT VALID: {late} of {len(lateness)} runs were late. "
            "Lower --rate, or quieten the machine."
        )
    worst = max(lateness) * 1000
    return f"In every run, 99% of requests were sent within {worst:.0f} ms of their time."
