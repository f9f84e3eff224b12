import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.lint.pipeline import check_pipeline
from sagekeel.retry.policy import policy_problems

CAPACITY = [ExceptionType.CAPACITY_ERROR]
KEYS = {
    "exception_types": "ExceptionType",
    "interval_seconds": "IntervalSeconds",
    "backoff_rate": "BackoffRate",
    "max_attempts": "MaxAttempts",
    "expire_after_min": "ExpireAfterMin",
}
INVALID = [
    {"exception_types": []},
    {"exception_types": ["SageMaker.JOB_CAPACITY_ERROR"]},
    {"exception_types": ["step.throttling"]},
    {"exception_types": 7},
    {"interval_seconds": -1},
    {"interval_seconds": 43_201},
    {"interval_seconds": 1.5},
    {"interval_seconds": "10"},
    {"backoff_rate": -0.1},
    {"backoff_rate": float("nan")},
    {"backoff_rate": float("inf")},
    {"backoff_rate": 10**400},
    {"max_attempts": -1},
    {"max_attempts": 21},
    {"max_attempts": True},
    {"expire_after_min": -1},
    {"expire_after_min": 14_401},
    {"max_attempts": 3, "expire_after_min": 5},
    {"max_attempts": 0, "expire_after_min": 0},
]


@pytest.mark.parametrize("options", INVALID, ids=lambda options: str(options)[:60])
def test_the_type_and_lint_refuse_an_invalid_policy_in_the_users_own_words(options, make):
    with pytest.raises(ValueError, match=next(iter(options))):
        RetryPolicy(**{"exception_types": CAPACITY, **options})

    written = {"ExceptionType": CAPACITY, **{KEYS[name]: value for name, value in options.items()}}
    (error,) = [
        p
        for p in check_pipeline(make.pipeline(make.training(RetryPolicies=[written])))
        if p.is_error
    ]
    assert error.message.startswith(f"Train: {KEYS[next(iter(options))]} ")
    assert error.path[:4] == ("Steps", 0, "RetryPolicies", 0)


def test_an_error_gives_the_option_the_value_the_range_and_the_fix():
    with pytest.raises(ValueError, match="max_attempts") as caught:
        RetryPolicy(CAPACITY, max_attempts=25)
    assert str(caught.value) == (
        "max_attempts is 25; SageMaker allows 0 to 20. To retry for longer, use expire_after_min."
    )


def test_a_misspelt_type_gets_the_right_one():
    with pytest.raises(ValueError, match=r"Did you mean SageMaker\.CAPACITY_ERROR\?"):
        RetryPolicy(["SageMaker.JOB_CAPACITY_ERROR"])


@pytest.mark.parametrize("limit", ["max_attempts", "expire_after_min"])
def test_a_limit_of_zero_stays_in_the_json(limit):
    assert RetryPolicy(CAPACITY, **{limit: 0}).to_json() == {
        "ExceptionType": ["SageMaker.CAPACITY_ERROR"],
        "IntervalSeconds": 1,
        "BackoffRate": 2.0,
        KEYS[limit]: 0,
    }


def test_with_no_limit_there_are_five_retries():
    assert RetryPolicy.from_json({"ExceptionType": "Step.THROTTLING"}).max_attempts == 5


def test_a_number_token_is_kept_as_it_is():
    token = -1.8881545897088186e289
    assert RetryPolicy(CAPACITY, max_attempts=token).to_json()["MaxAttempts"] == token


@given(
    st.lists(st.sampled_from(ExceptionType), min_size=1),
    st.integers(0, 43_200),
    st.floats(0, allow_infinity=False),
    st.one_of(
        st.fixed_dictionaries({"max_attempts": st.integers(0, 20)}),
        st.fixed_dictionaries({"expire_after_min": st.integers(0, 14_400)}),
    ),
)
def test_every_policy_in_range_survives_its_json(types, interval, rate, limit):
    policy = RetryPolicy(types, interval, rate, **limit)
    assert RetryPolicy.from_json(policy.to_json()) == policy


def test_a_type_that_only_awss_schema_has_is_kept_with_a_warning():
    data = {"ExceptionType": ["Emr.RESOURCE_LIMIT"], "MaxAttempts": 3}
    assert [problem.code.id for problem in policy_problems(data)] == ["SK108"]
    assert RetryPolicy.from_json(data).to_json()["ExceptionType"] == ["Emr.RESOURCE_LIMIT"]
