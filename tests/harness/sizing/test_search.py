from hypothesis import given
from hypothesis import strategies as st

from sagekeel import RequestLimits
from sagekeel_harness.sizing import search
from sagekeel_harness.sizing.figures import Check, SweepPoint, percentile


def model(slots, service=0.1, fails_above=10**6):
    def measure(concurrency):
        latency = service * max(1, concurrency / slots)
        errors = 50 if concurrency > fails_above else 0
        return SweepPoint(concurrency, concurrency / latency, latency, latency, 100, errors)

    return measure


def sweep(measure, goal, most=512):
    points = []
    while concurrency := search.next_concurrency(points, goal, most):
        assert concurrency <= most
        assert concurrency not in [point.concurrency for point in points]
        points = sorted([*points, measure(concurrency)], key=lambda point: point.concurrency)
    return points


@given(st.integers(1, 250), st.floats(0.1, 100))
def test_the_cap_is_near_the_number_of_slots_and_found_in_few_points(slots, goal):
    points = sweep(model(slots), goal)
    assert 0.875 * slots <= search.best_cap(points, goal).concurrency <= 1.125 * slots
    assert search.is_saturated(points) or goal < 0.4
    assert len(points) <= 13


@given(st.data(), st.integers(1, 600))
def test_any_figures_end_the_sweep_and_never_give_a_cap_that_misses_the_goal(data, most):
    def noise(concurrency):
        throughput, latency = data.draw(st.tuples(st.floats(0, 100), st.floats(0.01, 2)))
        return SweepPoint(
            concurrency,
            throughput,
            latency / 2,
            latency,
            100,
            data.draw(st.sampled_from([0, 0, 0, 9])),
        )

    cap = search.best_cap(sweep(noise, 1, most), 1)
    assert cap is None or (cap.p99 <= 1 and cap.errors == 0)


def test_a_batching_model_is_capped_where_its_latency_reaches_the_goal():
    def batching(concurrency):
        latency = 0.1 + 0.001 * concurrency
        return SweepPoint(concurrency, concurrency / latency, latency, latency, 100, 0)

    assert search.best_cap(sweep(batching, 0.1505), 0.1505).concurrency == 48


def test_the_cap_stays_below_where_the_model_fails():
    assert search.best_cap(sweep(model(32, fails_above=12), 5), 5).concurrency == 12


def test_one_slow_request_does_not_end_the_sweep():
    def hiccup(concurrency):
        return SweepPoint(2, 20, 0.1, 3, 100, 0) if concurrency == 2 else model(32)(concurrency)

    assert search.best_cap(sweep(hiccup, 1), 1).concurrency == 32


def test_a_model_too_slow_for_one_caller_is_measured_no_further():
    points = sweep(model(8, service=2), 1)
    assert (len(points), search.best_cap(points, 1)) == (1, None)


def test_a_sweep_that_ends_while_throughput_grows_is_not_saturated():
    assert not search.is_saturated(sweep(model(100), 1, most=20))


@given(st.integers(1, 256), st.floats(0.001, 20), st.floats(1, 1000))
def test_the_last_in_the_queue_is_answered_within_the_goal_and_aws_longest_wait(
    slots, service, slack
):
    cap = model(slots, service)(slots)
    wait = search.limits_for(cap, service * slack).max_queue_size / cap.throughput
    assert wait + service <= service * slack
    assert wait < 60


def test_a_failed_check_shortens_the_queue_then_lowers_the_cap_then_gives_up():
    late = Check(
        offered=80, throughput=40, sent=400, served=200, refused=200, errors=0, p50=1, p99=1.1
    )
    tried = [RequestLimits(4, 30)]
    while limits := search.tightened(tried[-1], late, goal=1):
        tried.append(limits)
    assert (tried[1].max_concurrent_requests, tried[1].max_queue_size) in [(4, 19), (4, 20)]
    assert tried[-4:] == [RequestLimits(cap) for cap in (4, 3, 2, 1)]


def test_a_percentile_is_a_value_that_was_seen():
    assert [percentile(range(200, 0, -1), share) for share in (0.5, 0.99)] == [100, 198]
    assert (percentile([1, 9, 2], 0.99), percentile([], 0.5)) == (9, None)
