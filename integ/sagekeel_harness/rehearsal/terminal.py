"""A rehearsal's result, for a person at a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.lint.findings import printable
from sagekeel.problems import counted
from sagekeel_harness.log_text import plain_line

type Json = Mapping[str, Any]

_BAR_WIDTH = 40
_FIRST_ATTEMPTS = 9
_LAST_ATTEMPTS = 3
_MOST_NAMES = 10
_MOST_RESTARTS = 3
_LOG_LINES = 10
_RUNNING = "█"
_FAILED = "x"
_WAITING = "·"


def pipeline_lines(
    pipeline: Json, *, with_place: bool = False, with_logs: bool = True
) -> Iterator[str]:
    """`with_place` tells it from another pipeline of the same name."""
    steps = pipeline["steps"]
    duration = pipeline["duration"]
    title = f"Pipeline {pipeline['name']}"
    if with_place:
        title += f" ({_place(pipeline)})"
    lines = [f"{title}: {pipeline['status']} after {format_duration(duration)} of virtual time"]
    if pipeline["faults"]:
        lines.append(f"Faults: {', '.join(pipeline['faults'])}")
    width = max((len(step["name"]) for step in steps), default=0)
    lines.append(f"  {'':{width}}  {_RUNNING} running  {_FAILED} failed  {_WAITING} waiting")
    for step in steps:
        lines.append(f"  {step['name']:{width}}  |{_bar(step, duration)}|  {_verdict(step)}")
        lines.extend(f"      {line}" for line in _details(step))
        if with_logs and step["status"] == "Failed":
            lines.extend(f"      {line}" for line in _log_tail(step["attempts"][-1]))
    if names := pipeline["not_started"]:
        line = f"  Never started: {', '.join(names[:_MOST_NAMES])}"
        if len(names) > _MOST_NAMES:
            line += f" and {len(names) - _MOST_NAMES} more"
        lines.append(line)
    lines.extend(f"  {note}" for note in pipeline["notes"])
    not_judged = pipeline["not_judged"]
    lines.extend(f"  {note}" for note in not_judged[:_MOST_NAMES])
    if len(not_judged) > _MOST_NAMES:
        lines.append(f"  ... and {len(not_judged) - _MOST_NAMES:,} more; see --format json.")
    return map(printable, lines)


def _place(pipeline: Json) -> str:
    if pipeline["stack"]:
        return f"stack {pipeline['stack']}, account {pipeline['account']}"
    return str(pipeline["file"])


def _verdict(step: Json) -> str:
    status = step["status"]
    if step["outcome"] is not None:
        return f"{status}: {str(step['outcome']).lower()}"
    if step["cached_from"]:
        return f"{status}, from the cache"
    if step["attempt_count"] > 1:
        return f"{status}, {counted(step['attempt_count'], 'attempt')}"
    return str(status)


def _bar(step: Json, duration: float) -> str:
    """Later marks are drawn over earlier ones."""
    cells = [" "] * _BAR_WIDTH

    def cell_at(seconds: float | None) -> int:
        """None is the present."""
        if seconds is None:
            seconds = duration
        return min(_BAR_WIDTH - 1, int(seconds / (duration or 1) * _BAR_WIDTH))

    def draw(mark: str, start: float | None, end: float | None) -> None:
        for index in range(cell_at(start), cell_at(end) + 1):
            cells[index] = mark

    attempts = step["attempts"]
    last = attempts[-1]
    draw(_WAITING, attempts[0]["started"], None if step["status"] == "Executing" else last["ended"])
    for attempt in attempts:
        draw(_RUNNING, attempt["started"], attempt["ended"])
        for wait in attempt["capacity_waits"]:
            draw(_WAITING, wait["from"], wait["to"])
    for attempt in attempts:
        for restart in attempt["restarts"]:
            draw(_FAILED, restart["at"], restart["at"])
        if attempt["error"]:
            draw(_FAILED, attempt["ended"], attempt["ended"])
    if skipped := step["skipped_attempts"]:
        draw(_FAILED, skipped["from"], skipped["to"])
    if not last["error"]:
        draw(_RUNNING, last["ended"], last["ended"])
    return "".join(cells)


def _details(step: Json) -> Iterator[str]:
    attempts = step["attempts"]
    if len(attempts) > 1:
        yield from _attempt_lines(step)
    else:
        yield from _inside_job(attempts[0])
    if skipped := step["skipped_attempts"]:
        yield (
            f"Fast-forwarded {skipped['count']:,} failing attempts; "
            f"the other {len(attempts)} were real calls."
        )
    if metrics := step.get("metrics"):
        yield "Metrics: " + ", ".join(f"{name} = {value}" for name, value in metrics.items())
    if step["failure_reason"]:
        yield from step["failure_reason"].splitlines()
    yield from step["notes"]


def _attempt_lines(step: Json) -> Iterator[str]:
    """The first few attempts and the last few."""
    attempts = step["attempts"]
    last_shown = 0
    for index, attempt in enumerate(attempts):
        if _FIRST_ATTEMPTS <= index < len(attempts) - _LAST_ATTEMPTS:
            continue
        if left_out := attempt["number"] - last_shown - 1:
            yield f"... {left_out:,} more"
        last_shown = attempt["number"]
        following = attempts[index + 1] if index + 1 < len(attempts) else None
        yield _attempt_line(attempt, following, step["status"])
        yield from (f"    {line}" for line in _inside_job(attempt))


def _attempt_line(attempt: Json, following: Json | None, step_status: str) -> str:
    line = f"attempt {attempt['number']:<2,} at {format_duration(attempt['started']):<10}  "
    if attempt["ended"] is None:
        return line + "running"
    if attempt["error"]:
        line += attempt["error"]
    elif step_status == "Succeeded" and following is None:
        line += "succeeded"
    else:
        line += "stopped"
    if took := attempt["ended"] - attempt["started"]:
        line += f" after {format_duration(took)}"
    if following and following["number"] == attempt["number"] + 1:
        line += f", waits {format_duration(following['started'] - attempt['ended'])}"
    return line


def _inside_job(attempt: Json) -> Iterator[str]:
    """What the attempt's job went through by itself."""
    if waited := sum(wait["to"] - wait["from"] for wait in attempt["capacity_waits"]):
        yield f"waited {format_duration(waited)} for capacity"
    restarts = attempt["restarts"]
    for restart in restarts[:_MOST_RESTARTS]:
        yield f"{restart['cause']} at {format_duration(restart['at'])}: the same job starts again"
    if len(restarts) > _MOST_RESTARTS:
        yield f"... and {len(restarts) - _MOST_RESTARTS} times more"


def _log_tail(attempt: Json) -> Iterator[str]:
    lines = (attempt.get("log") or "").splitlines()
    if lines:
        yield "Its log ends:"
        yield from (f"  {plain_line(line)}" for line in lines[-_LOG_LINES:])
