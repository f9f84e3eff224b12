"""The common part of kubectl's JSONPath: text, range, fields, indexes, `[*]` and filters."""

import json
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ACTION_OR_TEXT = re.compile(rf'\{{((?:{_QUOTED}|[^}}"])*)\}}|([^{{]+)')
_STEP = re.compile(
    r"\.(?P<field>(?:\\.|[^.\[\\])+)|\[(?P<index>\*|-?\d+)\]|\[\?\((?P<filter>.*?)\)\]"
)
_COMPARISON = re.compile(r"([^!<>=]+)([!<>=]+)(.+)")
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def render(template: str, document: object) -> str:
    """What `kubectl get -o jsonpath` prints; nothing, for a template that is not understood."""
    actions = [
        action.strip() or json.dumps(text) for action, text in _ACTION_OR_TEXT.findall(template)
    ]
    try:
        return _render(actions, document)
    except ValueError, TypeError, LookupError:
        return ""


def _render(actions: Sequence[str], current: object) -> str:
    output = []
    position = 0
    while position < len(actions):
        action = actions[position]
        if action.startswith("range "):
            end = _end_of_range(actions, position)
            for item in _evaluate(action.removeprefix("range "), current):
                output.append(_render(actions[position + 1 : end], item))
            position = end
        else:
            output.append(" ".join(_as_text(value) for value in _evaluate(action, current)))
        position += 1
    return "".join(output)


def _end_of_range(actions: Sequence[str], start: int) -> int:
    depth = 0
    for position in range(start, len(actions)):
        if actions[position].startswith("range "):
            depth += 1
        elif actions[position] == "end":
            depth -= 1
        if depth == 0:
            return position
    raise ValueError("The range has no end.")


def _evaluate(expression: str, current: object) -> list[Any]:
    expression = expression.strip()
    if expression.startswith("'"):
        return [expression.strip("'")]
    if not expression.startswith((".", "@", "$")):
        return [json.loads(expression)]
    path = expression.lstrip("@$")
    values = [current]
    while path:
        step = _STEP.match(path)
        if step is None:
            raise ValueError(f"Not a step of a path: {path}")
        values = [found for value in values for found in _follow(step, value)]
        path = path[step.end() :]
    return values


def _follow(step: re.Match[str], value: Any) -> list[Any]:
    if step["field"]:
        key = step["field"].replace("\\", "")
        return [value[key]] if isinstance(value, Mapping) and key in value else []
    if not isinstance(value, list):
        raise TypeError("Only a list can be indexed or filtered.")
    if step["filter"]:
        return [item for item in value if _holds(step["filter"], item)]
    if step["index"] == "*":
        return value
    return [value[int(step["index"])]]


def _holds(condition: str, item: object) -> bool:
    """A comparison with a field that is missing never holds, not even `!=`."""
    comparison = _COMPARISON.fullmatch(condition)
    if comparison is None:
        return bool(_evaluate(condition, item))
    left = _evaluate(comparison[1], item)
    right = _evaluate(comparison[3], item)
    return bool(left and right and _OPERATORS[comparison[2]](left[0], right[0]))


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), sort_keys=True)
