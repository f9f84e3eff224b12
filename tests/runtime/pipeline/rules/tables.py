"""Every table's rows.

A row of BROKEN has a rule's name, its code, and the steps that break that rule and no other.
A row of VALID has steps that lie just inside a rule, or whose values are not known until later.
"""

from . import auto_ml, endpoints, models, other_steps, processing, training, transform, tuning
from .valid_steps import REQUESTS, step

_TABLES = (training, processing, transform, tuning, auto_ml, models, endpoints, other_steps)
BROKEN = [row for table in _TABLES for row in table.BROKEN]
VALID = [[step(kind)] for kind in REQUESTS] + [row for table in _TABLES for row in table.VALID]
