import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("500ms", 0.5), ("45M", 2700), ("1.5h", 5400), ("1d1h", 90_000)],
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "45", "m", "-1s", "1e3s", "1w", "٣s", "1s\n", "9" * 400 + "d"]
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


@given(st.integers(0, 700 * 86_400))
def test_what_is_written_can_be_read(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


def test_very_long_spans_are_in_years():
    assert format_duration(43_200 * 2**19) == "717.7 years"
