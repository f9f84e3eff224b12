"""JSON values as block YAML that kubectl reads back as the same values.

PyYAML's writer will not do: it leaves text such as `y` and `1e3` bare, which kubectl misreads.
"""

import json
import re

from sagekeel.sources.yaml_scalars import read_scalar

_SAFE_BARE = re.compile(r"[A-Za-z/][A-Za-z0-9_./@=-]*(:[A-Za-z0-9_./@=-]+)*")
_NEEDS_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def yaml_lines(value: object) -> list[str]:
    """The lines, without their ends."""
    if not _is_block(value):
        return [_inline(value)]
    lines = []
    if isinstance(value, dict):
        for key, item in value.items():
            if _is_block(item):
                lines.append(f"{_inline(key)}:")
                lines += indented(yaml_lines(item), 2)
            else:
                lines.append(f"{_inline(key)}: {_inline(item)}")
    elif isinstance(value, list):
        for item in value:
            first, *rest = yaml_lines(item)
            lines += [f"- {first}", *indented(rest, 2)]
    return lines


def indented(lines: list[str], columns: int) -> list[str]:
    """Moved to the right, or for a negative number as far to the left as their spaces allow."""
    if columns >= 0:
        return [" " * columns + line if line.strip("\r\n") else line for line in lines]
    return [line[:-columns].lstrip(" ") + line[-columns:] for line in lines]


def _is_block(value: object) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _inline(value: object) -> str:
    if isinstance(value, str) and _SAFE_BARE.fullmatch(value) and read_scalar(value, 1) == value:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
