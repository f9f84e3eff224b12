import pytest

from sagekeel import RequestLimits
from sagekeel.inference.endpoint import Endpoint
from sagekeel_harness.pods import burst, rehearse_burst
from sagekeel_harness.pods.settings import settings_of

FIGURES = ("sent", "admitted", "queued", "refused", "overflow_status", "peak")


def rehearse(limits, **settings):
    endpoint = Endpoint("chat", "Deployment", limits, 1, 60, settings_of(limits, None, settings))
    return rehearse_burst(endpoint).to_json()


@pytest.mark.parametrize(
    ("limits", "figures"),
    [
        (RequestLimits(10, 5, 503), (20, 10, 5, 5, 503, 10)),
        (RequestLimits(3), (8, 3, 0, 5, 429, 3)),
        (RequestLimits(1, 30, 444), (36, 1, 30, 5, 444, 1)),
    ],
)
def test_a_burst_goes_five_past_the_limits(limits, figures):
    result = rehearse(limits)
    assert tuple(result[key] for key in FIGURES) == figures
    assert result["notes"] == []


def test_the_timeline_shows_the_queued_starting_only_after_an_answer():
    requests = rehearse(RequestLimits(1, 2))["requests"]
    assert [each["outcome"] for each in requests] == [
        "admitted",
        "queued",
        "queued",
        *["refused"] * 5,
    ]
    assert [each["status"] for each in requests] == [200] * 3 + [429] * 5
    times = [each[key] for each in requests[:3] for key in ("started", "ended")]
    assert times == sorted(times)
    assert all(
        each["started"] is None and each["sent"] <= each["ended"] <= times[1]
        for each in requests[3:]
    )


def test_the_figures_are_what_nginx_did_not_what_the_limits_say():
    result = rehearse(
        RequestLimits(10, 5, 503), max_concurrent_requests=4, overflow_status_code=418
    )
    assert tuple(result[key] for key in FIGURES) == (20, 4, 5, 11, 418, 4)


def test_a_short_queue_time_out_does_not_make_the_figures_depend_on_the_machine():
    assert rehearse(RequestLimits(1, 10), queue_timeout=0.001)["queued"] == 10


def test_with_no_cap_everyone_is_admitted_and_a_note_says_so():
    result = rehearse(RequestLimits())
    assert tuple(result[key] for key in FIGURES) == (20, 20, 0, 0, None, 20)
    assert "no cap" in result["notes"][0]


def test_huge_limits_get_a_bounded_burst_and_a_note(monkeypatch):
    monkeypatch.setattr(burst, "LARGEST_BURST", 50)
    result = rehearse(RequestLimits(30, 2**31 - 1))
    assert tuple(result[key] for key in FIGURES) == (50, 30, 20, 0, None, 30)
    assert "2,147,483,677 requests; the burst stops at 50" in result["notes"][0]
