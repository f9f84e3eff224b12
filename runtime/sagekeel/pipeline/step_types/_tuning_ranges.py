"""Rules on the ranges that a tuning job searches."""

import math

from sagekeel.pipeline.fields import Fields, Problems, distinct, refused
from sagekeel.pipeline.request_codes import CONFLICT, DOUBTFUL, NOT_ALLOWED
from sagekeel.problems import shown

_INTEGER = "IntegerParameterRanges"
_CONTINUOUS = "ContinuousParameterRanges"
_CATEGORICAL = "CategoricalParameterRanges"
_AUTOMATIC = "AutoParameters"
_MAX_RANGES = 30


def range_problems(ranges: Fields, job: Fields, config: Fields) -> Problems:
    """`job` is the definition that `ranges` are for, and `config` is the tuning job's."""
    declared = ranges.each(_INTEGER) + ranges.each(_CONTINUOUS) + ranges.each(_CATEGORICAL)
    if len(declared) > _MAX_RANGES:
        message = f"The job tunes {len(declared)} hyperparameters; SageMaker allows {_MAX_RANGES}."
        yield NOT_ALLOWED.at(ranges.path, message)
    tuned = declared + ranges.each(_AUTOMATIC)
    yield from distinct(tuned, "Name")
    for one in tuned:
        name = one.text("Name")
        if name in job["StaticHyperParameters"].data:
            complaint = f"is {shown(name)}, which is in StaticHyperParameters too. Keep one."
            yield one.problem(CONFLICT, "Name", complaint)
    for key, number_type in ((_INTEGER, int), (_CONTINUOUS, float)):
        if config.value("Strategy") == "Grid":
            yield from refused(ranges, key, "for a Grid search, which takes only categories")
        for one in ranges.each(key):
            yield from _bound_problems(one, number_type)


def search_size_problems(ranges: Fields, config: Fields) -> Problems:
    """A search must have as many combinations as jobs; a Grid search, exactly as many."""
    limits = config["ResourceLimits"]
    jobs = limits.number("MaxNumberOfTrainingJobs")
    strategy = config.text("Strategy")
    combinations = _combinations(ranges)
    if not jobs or not strategy or combinations is None:
        return
    finding = f"is {jobs}, but the ranges have {combinations} combinations."
    if strategy == "Grid" and jobs != combinations:
        complaint = f"{finding} A Grid search runs them all; leave it out."
        yield limits.problem(NOT_ALLOWED, "MaxNumberOfTrainingJobs", complaint)
    elif jobs > combinations:
        # AWS's refusal is on record only for a Bayesian search of categories.
        is_on_record = strategy == "Bayesian" and ranges.lacks(_INTEGER)
        code = NOT_ALLOWED if is_on_record else DOUBTFUL
        complaint = f"{finding} Lower it, or widen the ranges."
        yield limits.problem(code, "MaxNumberOfTrainingJobs", complaint)


def _bound_problems(one: Fields, number_type: type[int | float]) -> Problems:
    for key in ("MinValue", "MaxValue"):
        if one.text(key) is not None and _bound(one, key, number_type) is None:
            noun = "a whole number" if number_type is int else "a number"
            yield one.problem(NOT_ALLOWED, key, f"is {shown(one.text(key))}; it must be {noun}.")
    low = _bound(one, "MinValue", number_type)
    high = _bound(one, "MaxValue", number_type)
    if low is not None and high is not None and low > high:
        yield one.problem(NOT_ALLOWED, "MinValue", f"is {low}, above MaxValue, {high}. Swap them.")
    scaling = one.value("ScalingType")
    if scaling == "Logarithmic" and low is not None and low <= 0:
        complaint = f"is {low}; a Logarithmic range must lie above 0."
        yield one.problem(NOT_ALLOWED, "MinValue", complaint)
    if scaling == "ReverseLogarithmic":
        bounds = [bound for bound in (low, high) if bound is not None]
        if number_type is int or not all(0 <= bound < 1 for bound in bounds):
            complaint = "is ReverseLogarithmic, which needs a continuous range with 0 <= x < 1."
            yield one.problem(NOT_ALLOWED, "ScalingType", complaint)


def _bound(one: Fields, key: str, number_type: type[int | float]) -> float | None:
    """The API takes each bound as text."""
    try:
        return number_type(one.text(key) or "")
    except ValueError:
        return None


def _combinations(ranges: Fields) -> int | None:
    """None if they are endless, or not known."""
    if ranges.has(_CONTINUOUS) or ranges.has(_AUTOMATIC):
        return None
    for key in (_CATEGORICAL, _INTEGER):
        if ranges.has(key) and not ranges.each(key):
            return None
    sizes = [len(one.values("Values")) for one in ranges.each(_CATEGORICAL)]
    for one in ranges.each(_INTEGER):
        low = _bound(one, "MinValue", int)
        high = _bound(one, "MaxValue", int)
        if low is None or high is None:
            return None
        sizes.append(int(high - low) + 1)
    if not sizes or len(sizes) > _MAX_RANGES or min(sizes) < 1:
        return None
    return math.prod(sizes)
