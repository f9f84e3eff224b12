import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel_harness.aws.sagemaker.faults import Fault

INF = math.inf


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Train:CAPACITY_ERROR", ("Train", "CAPACITY_ERROR", INF, INF, 0)),
        ("*:throttling:3", ("*", "THROTTLING", 3, INF, 0)),
        ("Train:SageMaker.RESOURCE_LIMIT:45m", ("Train", "RESOURCE_LIMIT", INF, 2700, 0)),
        ("Train:JOB_INTERNAL_ERROR:1@3h", ("Train", "JOB_INTERNAL_ERROR", 1, INF, 10_800)),
        ("Train:Algorithm_Error@90s", ("Train", "ALGORITHM_ERROR", INF, INF, 90)),
    ],
)
def test_each_form_of_fault_is_read(text, fields):
    fault = Fault.parse(text)
    assert (fault.target, fault.kind, fault.count, fault.window, fault.takes) == fields


def test_a_pattern_may_hold_the_characters_that_part_a_fault():
    fault = Fault.parse("Train:SPOT_INTERRUPTION:1@/epoch: 2/10 @ /")
    assert (fault.count, fault.pattern.pattern) == (1, "epoch: 2/10 @ ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Train", "is not a fault"),
        (":THROTTLING", "is not a fault"),
        ("Train:THROTTLING:1:2", "is not a fault"),
        ("Train:CAPACITY", "Did you mean CAPACITY_ERROR"),
        ("Train:THROTTLING:-1", "is not a duration"),
        ("Train:THROTTLING:1@", "is not a duration"),
        ("Train:JOB_INTERNAL_ERROR@/epoch", "between two slashes"),
        ("Train:JOB_INTERNAL_ERROR@/(/", "not a regular expression"),
        ("Train:THROTTLING@/epoch/", "takes no pattern"),
    ],
)
def test_a_wrong_fault_is_refused_with_the_right_form(text, message):
    with pytest.raises(ValueError, match=message):
        Fault.parse(text)


PIECES = ["Train", "*", ":", "@", "THROTTLING", "ALGORITHM_ERROR", "3", "45m", ".", "²", " ", "/"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_a_fault_or_a_value_error_that_quotes_it(text):
    try:
        outcome = Fault.parse(text).text
    except ValueError as error:
        outcome = str(error)
    assert text[:40] in outcome
