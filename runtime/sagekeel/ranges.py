"""The one range check: a number, of the right kind, within its bounds."""

import math
import re
import sys
from dataclasses import dataclass

from sagekeel.problems import shown
from sagekeel.tokens import is_unresolved


def python_name(key: str) -> str:
    """The Python option for an AWS key: MaxAttempts and maxAttempts are max_attempts."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", key).lower()


@dataclass(frozen=True)
class Range:
    low: float
    high: float | None = None
    whole: bool = True
    set_by: str = "SageMaker"
    """Whose limit it is, as a message names them."""

    def __str__(self) -> str:
        if self.high is None:
            return f"{self.low} or more"
        if self.low == -math.inf:
            return f"at most {self.high}"
        return f"{self.low} to {self.high}"

    def __contains__(self, value: float) -> bool:
        highest = sys.float_info.max if self.high is None else self.high
        return self.low <= value <= highest

    def complaint(self, name: str, value: object) -> str | None:
        """Why `value` is wrong for the setting `name`; None if it is right, or is a token."""
        if is_unresolved(value):
            return None
        if isinstance(value, bool) or not isinstance(value, int | float):
            message = (
                f"{name} is {shown(value)}, which is not a number; {self.set_by} allows {self}."
            )
            if isinstance(value, str) and re.fullmatch(r"[0-9.]+", value):
                message += " Take the quotes off."
            return message
        if value not in self:
            return f"{name} is {shown(value)}; {self.set_by} allows {self}."
        if self.whole and value != int(value):
            return f"{name} is {shown(value)}; {self.set_by} allows only whole numbers, {self}."
        return None

    def tidy(self, value: float) -> float:
        """A valid value as JSON should carry it: 30.0 seconds is 30."""
        if self.whole and not is_unresolved(value):
            return int(value)
        return value
