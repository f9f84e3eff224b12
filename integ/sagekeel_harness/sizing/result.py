"""What sizing found, as JSON and in words."""

from dataclasses import asdict, dataclass, field
from typing import Any

import yaml

from sagekeel import RequestLimits
from sagekeel.durations import format_duration
from sagekeel.problems import counted
from sagekeel_harness.sizing.figures import SAMPLES_FOR_A_P99, Check, SweepPoint
from sagekeel_harness.sizing.search import is_saturated


@dataclass
class Sizing:
    url: str
    goal: float
    sweep: list[SweepPoint] = field(default_factory=list)
    """Sorted by concurrency."""
    limits: RequestLimits | None = None
    """None if no setting meets the goal."""
    check: Check | None = None
    """The last run under overload; None if there was none."""
    samples: int = 0
    """How many served requests show that the limits meet the goal."""
    time_needed: int | None = None
    """If those are too few, the seconds in which a run would have enough."""
    notes: list[str] = field(default_factory=list)

    @property
    def met(self) -> bool | None:
        """None if there are too few samples to tell."""
        if self.limits is None:
            return False
        if self.samples < SAMPLES_FOR_A_P99:
            return None
        return True

    @property
    def verdict(self) -> str:
        goal = f"a p99 of {format_duration(self.goal)}"
        if self.limits is None:
            return self._why_not(goal)
        limits = f"cap of {self.limits.max_concurrent_requests}"
        limits += f" and a queue of {self.limits.max_queue_size}"
        if self.met is None:
            why = "time ran out before they could be checked"
            if self.samples:
                served = counted(self.samples, "served request")
                why = f"their check has {served}, and a p99 needs {SAMPLES_FOR_A_P99}"
            return (
                f"Too few samples to tell whether a {limits} meet {goal}: {why}. "
                f"A run with --time {self.time_needed} would do."
            )
        if self.check is None:
            return f"A {limits} should meet {goal}. That was not checked under overload."
        return f"A {limits} meet {goal}. {_overload(self.check)}"

    def to_json(self) -> dict[str, Any]:
        result = {
            "url": self.url,
            "latency_goal": self.goal,
            "sweep": [_rounded(point) for point in self.sweep],
            "saturated": is_saturated(self.sweep),
            "limits": None,
            "python": None,
            "yaml": None,
            "check": None,
            "met": self.met,
            "samples": self.samples,
            "time_needed": self.time_needed,
            "verdict": self.verdict,
            "notes": self.notes,
        }
        if self.limits:
            result["limits"] = self.limits.to_json()
            result["python"] = repr(self.limits)
            result["yaml"] = yaml.safe_dump({"requestLimits": self.limits.to_json()})
        if self.check:
            result["check"] = {**_rounded(self.check), "met": self.met}
        return result

    def _why_not(self, goal: str) -> str:
        if self.check:
            return f"No setting that was tried meets {goal}. {_overload(self.check)}"
        alone = self.sweep[0]
        if alone.is_failing:
            return (
                f"No setting meets {goal}: "
                f"{alone.errors} of a lone caller's {alone.requests} requests failed."
            )
        return (
            f"No setting meets {goal}: "
            f"a lone caller's is already {format_duration(alone.p99 or 0)}. "
            "Use a faster model or instance, or a longer goal."
        )


def _overload(check: Check) -> str:
    text = f"Offered {check.offered:,.1f} requests a second, the sidecar served {check.served:,}"
    if check.p99 is not None:
        text += f" with a p99 of {format_duration(check.p99)}"
    text += f" and refused {check.refused:,}."
    if check.errors:
        text += f" {check.errors} failed."
    return text


def _rounded(figures: SweepPoint | Check) -> dict[str, Any]:
    return {
        name: None if value is None else round(value, 5) for name, value in asdict(figures).items()
    }
