from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel.inference.quantities import parse_quantity


@pytest.mark.parametrize(
    ("quantity", "amount"),
    [
        ("2e9", 2 * 10**9),
        ("2E-3", "1/500"),
        ("2E", 2 * 10**18),
        ("1Ei", 2**60),
        (".5", "1/2"),
        ("5.", 5),
        ("+1.5Gi", 3 * 2**29),
        ("-500m", "-1/2"),
        ("3u", "3/1000000"),
        ("3n", "3/1000000000"),
        ("1k", 1000),
        (0.5, "1/2"),
        (1e22, 10**22),
    ],
)
def test_each_form_of_kubernetes_grammar_is_read_exactly(quantity, amount):
    assert parse_quantity(quantity) == Fraction(amount)


@pytest.mark.parametrize("text", ["", ".", "1K", "1ki", "1GB", "1e", "1e3Mi", "1 Gi", True, None])
def test_anything_else_is_no_quantity(text):
    assert parse_quantity(text) is None


@settings(derandomize=True)
@given(st.decimals(0, 10**6, places=3), st.integers(1, 6))
def test_a_unit_is_the_same_as_its_power(number, power):
    unit = "kMGTPE"[power - 1]
    assert parse_quantity(f"{number}{unit}") == parse_quantity(f"{number}e{3 * power}")
    assert parse_quantity(f"{number}{unit.upper()}i") == Fraction(number) * 1024**power
