"""A rehearsal's result, for a person at a terminal."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.lint.findings import printable

_WIDTH = 40
_FIRST_ATTEMPTS, _LAST_ATTEMPTS = 9, 3
_OUTCOMES = {
    "admitted": ("█", "ran at once"),
    "queued": ("▒", "waited for a slot"),
    "refused": ("x", "were refused"),
}


def pipeline_lines(pipeline: Mapping[str, Any]) -> Iterator[str]:
    steps, duration = pipeline["steps"], pipeline["duration"]
    lines = [
        f"Pipeline {pipeline['name']}: {pipeline['status']} after {format_duration(duration)} of virtual time"
    ]
    if pipeline["faults"]:
        lines.append(f"Faults: {', '.join(pipeline['faults'])}")
    width = max((len(step["name"]) for step in steps), default=0)
    lines.append(f"  {'':{width}}  █ running  x failed  · waiting")
    for step in steps:
        lines.append(f"  {step['name']:{width}}  {_bar(step, duration)}  {_verdict(step)}")
        lines.extend(f"      {line}" for line in _details(step))
    if names := pipeline["not_started"]:
        lines.append(
            f"  Never started: {', '.join(names[:10])}{f' and {len(names) - 10} more' * (len(names) > 10)}"
        )
    lines.extend(f"  {note}" for note in pipeline["notes"])
    return map(printable, lines)


def endpoint_lines(endpoint: Mapping[str, Any]) -> Iterator[str]:
    requests = endpoint["requests"]
    lines = [
        f"Endpoint {endpoint['name']}: {endpoint['sent']} requests at once to one pod, on real nginx"
    ]
    for outcome, group in groupby(requests, key=lambda request: request["outcome"]):
        members, (mark, verb) = list(group), _OUTCOMES[outcome]
        numbers = "-".join(dict.fromkeys(str(members[end]["index"] + 1) for end in (0, -1)))
        statuses = ", ".join(sorted({str(request["status"]) for request in members}))
        bar = mark * max(1, len(members) * min(_WIDTH, len(requests)) // len(requests))
        lines.append(
            f"  requests {numbers:<9} {bar:<{min(_WIDTH, len(requests))}}  {len(members)} {verb}: HTTP {statuses}"
        )
    lines.append(f"  The model saw at most {endpoint['peak']} at once.")
    lines.extend(f"  {note}" for note in endpoint["notes"])
    return map(printable, lines)


def _verdict(step: Mapping[str, Any]) -> str:
    if step["outcome"] is not None:
        return f"{step['status']}: {str(step['outcome']).lower()}"
    return f"{step['status']}" + (
        f", {step['attempt_count']:,} attempts" if step["attempt_count"] > 1 else ""
    )


def _bar(step: Mapping[str, Any], duration: float) -> str:
    def cell(seconds: float | None) -> int:
        return min(
            _WIDTH - 1, int((duration if seconds is None else seconds) / (duration or 1) * _WIDTH)
        )

    attempts, cells = step["attempts"], [" "] * _WIDTH
    spans = [
        (
            "·",
            attempts[0]["started"],
            attempts[-1]["ended"] if step["status"] != "Executing" else None,
        )
    ]
    spans += [("█", attempt["started"], attempt["ended"]) for attempt in attempts]
    spans += [("x", attempt["ended"], attempt["ended"]) for attempt in attempts if attempt["error"]]
    if skipped := step["skipped_attempts"]:
        spans.append(("x", skipped["from"], skipped["to"]))
    if not attempts[-1]["error"]:
        spans.append(("█", attempts[-1]["ended"], attempts[-1]["ended"]))
    for mark, start, end in spans:
        cells[cell(start) : cell(end) + 1] = mark * (cell(end) + 1 - cell(start))
    return f"|{''.join(cells)}|"


def _details(step: Mapping[str, Any]) -> Iterator[str]:
    attempts, shown_up_to = step["attempts"], 0
    for index, attempt in enumerate(attempts if len(attempts) > 1 else []):
        if index < _FIRST_ATTEMPTS or index >= len(attempts) - _LAST_ATTEMPTS:
            if attempt["number"] > shown_up_to + 1:
                yield f"... {attempt['number'] - shown_up_to - 1:,} more"
            shown_up_to = attempt["number"]
            yield _attempt_line(
                attempt, attempts[index + 1] if index + 1 < len(attempts) else None, step["status"]
            )
    if skipped := step["skipped_attempts"]:
        yield f"Fast-forwarded {skipped['count']:,} failing attempts; the other {len(attempts)} were real calls."
    if step["failure_reason"]:
        yield step["failure_reason"]
    yield from step["notes"]


def _attempt_line(
    attempt: Mapping[str, Any], following: Mapping[str, Any] | None, status: str
) -> str:
    line = f"attempt {attempt['number']:<2,} at {format_duration(attempt['started']):<10}  "
    if attempt["ended"] is None:
        return line + "running"
    took = attempt["ended"] - attempt["started"]
    line += attempt["error"] or (
        "succeeded" if status == "Succeeded" and not following else "stopped"
    )
    line += f" after {format_duration(took)}" if took else ""
    if following and following["number"] == attempt["number"] + 1:
        line += f", waits {format_duration(following['started'] - attempt['ended'])}"
    return line
