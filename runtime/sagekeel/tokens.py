"""Tokens: values that are known only at deploy time.

They are spelled as CDK spells them, whether they come from a live CDK app or from a template's
intrinsic functions, so one test serves both.
"""

import re

# CDK encodes a number token as a float near -1.888e289.
_NUMBER_TOKEN_RANGE = (-1.0e290, -1.0e289)


def token_for(label: str) -> str:
    """The token of the value called `label`. It is safe inside JSON text."""
    safe_label = re.sub(r"[^\w:.\-]", "_", label)[:100]
    return f"${{Token[{safe_label}]}}"


def is_unresolved(value: object) -> bool:
    """Whether `value` is a token, or text that holds one."""
    if isinstance(value, str):
        return "${Token[" in value or "#{Token[" in value
    low, high = _NUMBER_TOKEN_RANGE
    return isinstance(value, int | float) and low < value < high
