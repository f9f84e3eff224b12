"""`sagekeel size`: measure a model server, recommend its limits, and try them under overload."""

from sagekeel_harness.sizing.client import Target
from sagekeel_harness.sizing.result import Sizing
from sagekeel_harness.sizing.run import size

__all__ = ["Sizing", "Target", "size"]
