"""Default retry policies, written into a definition's JSON text so that nothing else changes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sagekeel.durations import format_duration
from sagekeel.explain import explain_pipeline
from sagekeel.nested import value_at
from sagekeel.pipeline.definition import walk_steps, with_default_policies
from sagekeel.pipeline.step_types import STEP_TYPES, type_of
from sagekeel.problems import Path
from sagekeel.retry.policy import ExceptionType, RetryPolicy
from sagekeel.sources.json_positions import Positions

_KEY = "RetryPolicies"


def policies_surviving(outage: float) -> list[RetryPolicy]:
    """Policies that outlast such an outage of any type.

    Internal errors get their own, since sharing one would make the others resume later.
    """
    internal = ExceptionType.JOB_INTERNAL_ERROR
    others = [error for error in ExceptionType if error is not internal]
    return [RetryPolicy.surviving(outage, others), RetryPolicy.surviving(outage, [internal])]


def add_retries(text: str, policies: Sequence[RetryPolicy]) -> str:
    """The JSON text of a definition, with `policies` added as `Pipeline` adds its defaults."""
    definition = json.loads(text)
    positions = Positions(text)
    edits = []
    for path, step in walk_steps(with_default_policies(definition, policies), in_loops=True):
        own_count = len(value_at(definition, *path, _KEY) or [])
        if added := (step.get(_KEY) or [])[own_count:]:
            edits.append(_edit_for(text, positions, path, added))

    parts = []
    copied_to = 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        parts += [text[copied_to : edit.start], edit.text]
        copied_to = edit.end
    return "".join([*parts, text[copied_to:]])


def steps_without_policies(definition: Mapping[str, Any]) -> Iterator[str]:
    """A sentence for each step that does work, but that default policies pass over."""
    for _, step in walk_steps(definition, in_loops=True):
        kind = type_of(step)
        if kind.retries == "unsupported" and kind.does_work:
            yield (
                f"{step['Name']} cannot take a policy: SageMaker takes none on a step of type "
                f"{kind.name}. Retry in its own code, with sagekeel.retry.retrying."
            )
        elif kind.name not in STEP_TYPES:
            yield f"{step['Name']} was given no policy: sagekeel knows no type {kind.name}."
        elif kind.retries == "disputed":
            yield (
                f"{step['Name']} was given no policy: AWS's sources do not agree that a step of "
                f"type {kind.name} takes one."
            )


def steps_that_give_up(definition: Mapping[str, Any], outage: float) -> Iterator[str]:
    """A sentence for each step whose own policy, or wait for capacity, ends before `outage`."""
    for step in explain_pipeline(definition):
        too_short: dict[float, list[str]] = {}
        for entry in step["retries"]:
            survived = entry["longest_outage"]
            if survived is None or survived >= outage:
                continue
            if entry["job_waits"]:
                yield (
                    f"{step['name']} waits only {format_duration(survived)} for capacity, and is "
                    "then stopped, which no policy retries. Lengthen the wait in its "
                    "StoppingCondition."
                )
            elif entry["policy"] == "own":
                too_short.setdefault(survived, []).append(entry["exception_type"])
        for survived, errors in too_short.items():
            yield (
                f"{step['name']} keeps its own policy for {', '.join(errors)}, which survives "
                f"only {format_duration(survived)}. Remove that policy to have it replaced."
            )


@dataclass(frozen=True)
class _Edit:
    """`text` takes the place of what stands from `start` to `end`."""

    start: int
    end: int
    text: str


def _edit_for(text: str, positions: Positions, path: Path, added: Sequence[Any]) -> _Edit:
    step_start = 0
    for key in path:
        step_start = positions.members(step_start)[key].value_start
    members = positions.members(step_start)
    last_member = max(members.values())

    # The new text copies the white space of what stands before it.
    key_space = _space_before(text, last_member.start)
    closing_space = item_space = ""
    if "\n" in key_space:
        closing_space = key_space
        item_space = key_space + "  "
    is_compact = not _space_before(text, last_member.value_start)
    separators = (",", ":") if is_compact else (", ", ": ")
    items = [json.dumps(policy, separators=separators) for policy in added]
    new_list = f"[{item_space}{f',{item_space or key_space}'.join(items)}{closing_space}]"

    if _KEY not in members:
        new_member = f',{key_space}"{_KEY}"{separators[1]}{new_list}'
        return _Edit(last_member.end, last_member.end, new_member)
    own = members[_KEY]
    if own_policies := positions.members(own.value_start):
        last_policy = max(own_policies.values())
        space = _space_before(text, last_policy.start)
        return _Edit(last_policy.end, last_policy.end, "".join(f",{space}{item}" for item in items))
    return _Edit(own.value_start, own.end, new_list)  # It is null, or an empty list.


def _space_before(text: str, offset: int) -> str:
    start = offset
    while text[start - 1] in " \t\r\n":
        start -= 1
    return text[start:offset]
