import pytest

from sagekeel.lint.manifest import check_manifest
from sagekeel.nested import value_at
from sagekeel.tokens import token_for


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"MAX_CONCURRENT_REQUESTS": "ten"}, "SK302", 'SAGEKEEL_MAX_CONCURRENT_REQUESTS is "ten"'),
        ({"MAX_CONCURRENT_REQUESTS": "1.5"}, "SK302", "a whole number"),
        ({"OVERFLOW_STATUS_CODE": "200"}, "SK302", "400 to 599"),
        ({"OVERFLOW_STATUS_CODE": ""}, "SK302", "400 to 599"),
        ({"MAX_CONCURRENT_REQUESTS": "0", "MAX_QUEUE_SIZE": "5"}, "SK303", "no effect"),
        ({"MAX_CONCURRENT_REQUESTS": 10}, "SK403", "Put it in quotes"),
        ({"QUEUE_TIMEOUT": "60s"}, "SK403", "must be a number"),
        ({"QUEUE_TIMEOUT": "0"}, "SK404", "0.001 to 86400"),
        ({"MAX_BODY_SIZE": "1MB"}, "SK404", "100m"),
        ({"HEALTH_PATH": "ping"}, "SK404", "/ping"),
        ({"HEALTH_PATH": "${HEALTH}"}, "SK405", "/ping"),
        ({"SHED_LATE": "maybe"}, "SK404", "true or false"),
        ({"UPSTREAM": "grpc://m"}, "SK404", "gRPC"),
        ({"UPSTREAM": "localhost:8081"}, "SK404", "own address"),
        ({"MAX_BODY_SIZE": "2000g"}, "SK404", "1024g"),
        ({"UPLOAD_SPACE": "1k"}, "SK404", "the largest body"),
    ],
)
def test_a_bad_setting_is_reported_at_its_value(deployment, settings, code, words):
    manifest = deployment(**settings)
    (problem,) = check_manifest(manifest)
    assert problem.code.id == code
    assert words in problem.message
    assert value_at(manifest, *problem.path) == list(settings.values())[-1]


@pytest.mark.parametrize("name", ["MAX_CONCURRENT_REQUEST", "max_concurrent_requests"])
def test_a_misspelt_setting_is_an_error(deployment, name):
    (problem,) = check_manifest(deployment(**{name: "10"}))
    assert problem.is_error
    assert problem.message.endswith("Did you mean SAGEKEEL_MAX_CONCURRENT_REQUESTS?")


@pytest.mark.parametrize(
    "value",
    [
        "0",
        " 10 ",
        "10.0",
        "$(CAP)",
        token_for("Cap"),
        "-1.888e+289",
        {"valueFrom": {"secretKeyRef": {"key": "k"}}},
    ],
)
def test_no_limit_and_values_that_come_later_pass(deployment, value):
    assert (
        list(
            check_manifest(deployment(MAX_CONCURRENT_REQUESTS=value, LISTEN=":80", SHED_LATE="no"))
        )
        == []
    )


@pytest.mark.parametrize(
    ("grace", "timeout", "warned"), [(None, "60", True), (60, "60", True), (None, "10", False)]
)
def test_a_grace_period_within_the_queue_wait_is_a_warning(deployment, grace, timeout, warned):
    manifest = deployment(
        grace, MAX_CONCURRENT_REQUESTS="1", MAX_QUEUE_SIZE="1", QUEUE_TIMEOUT=timeout
    )
    assert [problem.code.id for problem in check_manifest(manifest)] == ["SK440"] * warned
