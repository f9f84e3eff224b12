"""The check that retry policies and request limits share: a number, of the right kind, within its range."""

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
    low: int
    high: int | None = None
    whole: bool = True

    def complaint(self, name: str, value: object) -> str | None:
        """Why `value` will not do for the setting `name`, or None if it will or is not known yet."""
        if is_unresolved(value):
            return None
        span = f"{self.low} or more" if self.high is None else f"{self.low} to {self.high}"
        if isinstance(value, bool) or not isinstance(value, int | float):
            fix = (
                " Take the quotes off."
                if isinstance(value, str) and re.fullmatch(r"[0-9.]+", value)
                else ""
            )
            return f"{name} is {shown(value)}, which is not a number; SageMaker allows {span}.{fix}"
        if not self.low <= value <= (sys.float_info.max if self.high is None else self.high):
            return f"{name} is {shown(value)}; SageMaker allows {span}."
        if self.whole and value != int(value):
            return f"{name} is {shown(value)}; SageMaker allows only whole numbers, {span}."
        return None

    def tidy(self, value: float) -> float:
        """A valid value as JSON should carry it: 30.0 seconds is 30."""
        return int(value) if self.whole and not is_unresolved(value) else value
