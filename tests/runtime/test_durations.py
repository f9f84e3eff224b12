import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel.durations import format_duration, parse_duration, parse_iso_duration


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


@pytest.mark.parametrize(
    ("text", "days"),
    [("30d", 30), ("P30d", 30), ("T12H", 0.5), ("PT720M", 0.5), ("P1M", 30), ("P1Y1W", 372)],
)
def test_iso_durations_are_read_as_real_definitions_write_them(text, days):
    assert parse_iso_duration(text) == days * 86_400


@pytest.mark.parametrize("text", ["", "P", "PT", "30", "30 days", "P1D1Y"])
def test_other_text_is_no_iso_duration(text):
    with pytest.raises(ValueError, match="ISO 8601"):
        parse_iso_duration(text)


def test_very_long_spans_are_in_years():
    assert format_duration(43_200 * 2**19) == "717.7 years"
