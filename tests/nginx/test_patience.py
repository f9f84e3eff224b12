"""The time-out that a caller declares in a header."""

import pytest

READ = """
local variables = {}
for index = 1, #arg, 2 do
    variables["http_" .. arg[index]:lower():gsub("-", "_")] = arg[index + 1]
end
print(require("sagekeel.patience")(variables))
"""


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (["X-Request-Timeout", "2.5"], 2.5),
        (["x-stainless-read-timeout", "600"], 600),
        (["x-stainless-timeout", "30.0"], 30),
        (["x-envoy-expected-rq-timeout-ms", "1500"], 1.5),
        (["X-Request-Timeout", "20", "x-envoy-expected-rq-timeout-ms", "15000"], 15),
        (["X-Request-Timeout", "soon", "x-stainless-timeout", "3"], 3),
    ],
)
def test_the_shortest_sensible_time_out_is_read_in_seconds(lua, headers, seconds):
    assert float(lua(READ, *headers)) == seconds


@pytest.mark.parametrize(
    "text", ["", "0", "0.0", "-1", "nan", "inf", "0x10", "1e-9", "5s", "1, 2", ".", "NOT_GIVEN"]
)
def test_a_time_out_that_makes_no_sense_is_ignored(lua, text):
    assert lua(READ, "X-Request-Timeout", text) == "nil"


@pytest.mark.parametrize(
    "text", ["9" * 400, "0." + "1" * 400, "1" * 100_000 + "x"], ids=["huge", "long", "no number"]
)
def test_a_long_text_is_ignored_without_being_read(lua, text):
    assert lua(READ, "X-Request-Timeout", text) == "nil"
