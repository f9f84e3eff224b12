"""The output of a step's own code, made safe to show in a terminal or on a page."""

import re

from sagekeel.lint.findings import printable

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def plain_line(line: str) -> str:
    """Colours are dropped, and other control characters are spelled out."""
    return printable(_COLOUR_CODE.sub("", line).expandtabs())


def plain_log(log: str) -> str:
    return "\n".join(map(plain_line, log.splitlines()))
