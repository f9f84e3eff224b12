"""The paths of Get and Std:JsonGet: names, `[0]` and `['key']`."""

import re
from functools import lru_cache

from sagekeel.problems import Path, shown

_SEGMENT = re.compile(
    r"""
      (?: ^ | (?<=.)\. ) ([^.\[\]'"\s*]+)  # A name, at the start or after a dot.
    | \[ (?P<index>[0-9]{1,9}) \]
    | \[' ([^']*) '\]
    | \[" ([^"]*) "\]
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def parse_path(text: str) -> Path:
    """Such as ("Steps", "Train", "Outputs", "a.b", 0) for "Steps.Train.Outputs['a.b'][0]"."""
    segments: list[str | int] = []
    position = 0
    while position < len(text) or not segments:
        match = _SEGMENT.match(text, position)
        if match is None:
            raise ValueError(
                f"{shown(text)} cannot be read from character {position + 1}; "
                "a path is names joined by dots, with [0] or ['key']."
            )
        if match["index"]:
            segments.append(int(match["index"]))
        else:
            segments.append(match[match.lastindex or 1])
        position = match.end()
    return tuple(segments)


def parse_json_path(text: str) -> Path:
    """A Std:JsonGet path, which may start with JSONPath's `$`."""
    return () if text == "$" else parse_path(re.sub(r"^\$(\.|(?=\[))", "", text))
