"""Kubernetes' quantities, such as 500m, .5, 2e9 and 32Gi."""

import re
from fractions import Fraction

_MULTIPLES = {
    **{unit: Fraction(1000) ** power for power, unit in enumerate("num", start=-3)},
    **{unit: Fraction(1000) ** power for power, unit in enumerate("kMGTPE", start=1)},
    **{f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTPE", start=1)},
}
# The bounds on the digits keep the arithmetic quick.
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))"
    r"(?:(?P<unit>[KMGTPE]i|[numkMGTPE])|[eE](?P<exponent>[+-]?[0-9]{1,3}))?"
)


def parse_quantity(quantity: object) -> Fraction | None:
    """The exact amount, or None if `quantity` is not one."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if match is None:
        return None
    number = Fraction(match["number"])
    if match["unit"]:
        return number * _MULTIPLES[match["unit"]]
    return number * Fraction(10) ** int(match["exponent"] or 0)
