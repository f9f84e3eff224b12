"""Moved to sagekeel.pipeline.shape_checks."""

from sagekeel.pipeline.shape_checks import ARGUMENT_CODES, BAD_VALUE, value_problems

__all__ = ["ARGUMENT_CODES", "BAD_VALUE", "value_problems"]
