"""Moved to sagekeel.pipeline.shape_checks."""

from sagekeel.pipeline.shape_checks import value_problems

__all__ = ["value_problems"]
