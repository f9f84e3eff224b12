import pickle

import pytest
from botocore.exceptions import (
    ClientError,
    EndpointConnectionError,
    NoCredentialsError,
    ReadTimeoutError,
)
from botocore.retries.standard import ThrottledRetryableChecker

from sagekeel import ExceptionType
from sagekeel.retry import JobFailed, classify


def api_error(code, status=400):
    return ClientError(
        {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}},
        "CreateTrainingJob",
    )


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (api_error("ResourceLimitExceeded"), ExceptionType.RESOURCE_LIMIT),
        (api_error("InternalFailure", 500), ExceptionType.SERVICE_FAULT),
        (api_error("SlowDown", 503), ExceptionType.THROTTLING),
        (api_error("ValidationException"), None),
        (ClientError({}, "CreateTrainingJob"), None),
        (ReadTimeoutError(endpoint_url="x"), ExceptionType.SERVICE_FAULT),
        (EndpointConnectionError(endpoint_url="x"), ExceptionType.SERVICE_FAULT),
        (NoCredentialsError(), None),
        (JobFailed("job", "CapacityError: none left"), ExceptionType.CAPACITY_ERROR),
        (JobFailed("job", "InternalServerError: oops"), ExceptionType.JOB_INTERNAL_ERROR),
        (JobFailed("job", "AlgorithmError: CapacityError: printed by the script"), None),
        (JobFailed("job", "ClientError: no such key"), None),
        (ValueError("CapacityError: not from a job"), None),
    ],
    ids=str,
)
def test_errors_get_their_exception_type(error, expected):
    assert classify(error) is expected


def test_all_of_botocores_throttling_codes_are_throttling():
    found = {classify(api_error(code)) for code in ThrottledRetryableChecker._THROTTLED_ERROR_CODES}
    assert found == {ExceptionType.THROTTLING}


def test_a_failed_job_can_cross_to_another_process():
    copy = pickle.loads(pickle.dumps(JobFailed("job", "CapacityError: none left")))
    assert str(copy) == "job: CapacityError: none left"
