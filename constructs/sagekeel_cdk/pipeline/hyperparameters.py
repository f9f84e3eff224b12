"""Keeps a text hyperparameter from being decoded as something else.

The API takes every value as a string, and the training toolkit decodes each as JSON if it can. So
the text 1.10 would reach a script as the number 1.1, unless it is sent in quotes.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from sagekeel.problems import shown
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.pipeline.expressions import Join, ParameterString, Text, TextGet, as_text
from sagekeel_cdk.tokens import json_escaped
lazy from sagekeel.pipeline.launcher import decoded, is_reserved

_JSON_WORDS = ("true", "false", "null", "NaN", "Infinity")
_JSON_OPENERS = tuple('-0123456789"[{')


def ambiguous_names(hyperparameters: Mapping[str, Any]) -> list[str]:
    """The names of the script's hyperparameters that are text, and might be taken for JSON."""
    return [name for name, value in hyperparameters.items() if _is_ambiguous(name, value)]


def for_toolkit(name: str, value: Any) -> Text:
    """The string to send, for the toolkit to give the script `value`."""
    text = as_text(value)
    if not _is_ambiguous(name, value):
        return text
    if isinstance(text, str):
        return f'"{_escaped(name, text)}"'
    if isinstance(text, ParameterString) and _is_safer_bare(text):
        return text
    return Join("", ['"', _escaped(name, text), '"'])


def _is_ambiguous(name: str, value: Any) -> bool:
    is_text = isinstance(value, str | os.PathLike | ParameterString | TextGet | Join)
    if is_reserved(name) or not is_text:
        return False
    text = as_text(value)
    if isinstance(text, str) and not is_unresolved(text):
        return _is_json(text)
    start = _known_start(text).strip()
    return start.startswith(_JSON_OPENERS) or any(word.startswith(start) for word in _JSON_WORDS)


def _is_json(text: str) -> bool:
    return decoded(text) is not text


def _known_start(value: Any) -> str:
    """What comes before the first token or expression."""
    if isinstance(value, Join) and value.values:
        return _known_start(value.values[0])
    if isinstance(value, str):
        return value.partition("${Token[")[0]
    return ""


def _is_safer_bare(parameter: ParameterString) -> bool:
    """Whether it holds text such as a regular expression: not JSON, and spoilt by quotes."""
    values = parameter.known_values
    return any(map(_needs_escaping, values)) and not any(map(_is_json, values))


def _needs_escaping(text: str) -> bool:
    return json.dumps(text, ensure_ascii=False) != f'"{text}"'


def _escaped(name: str, value: Any) -> Any:
    """`value`, fit to stand between quotes. A pipeline has no function that could escape it."""
    if isinstance(value, str):
        if is_unresolved(value):
            return json_escaped(value)
        return json.dumps(value, ensure_ascii=False)[1:-1]
    if isinstance(value, Join):
        return Join(_escaped(name, value.on), [_escaped(name, part) for part in value.values])
    if isinstance(value, ParameterString):
        for text in filter(_needs_escaping, value.known_values):
            raise ValueError(
                f"The hyperparameter {name} uses the parameter {value.name}, whose value "
                f"{shown(text)} the training toolkit would decode as JSON. If you added quotes "
                "to keep it text, leave them out; if not, pass it in environment."
            )
    return value
