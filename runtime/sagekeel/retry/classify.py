"""From what AWS really raises or reports to the exception type that a policy names."""

from collections.abc import Mapping
from typing import Any

lazy from botocore import exceptions

from sagekeel.retry.policy import ExceptionType

THROTTLING_CODES = frozenset(
    {
        "BandwidthLimitExceeded",
        "EC2ThrottledException",
        "LimitExceededException",
        "PriorRequestNotComplete",
        "ProvisionedThroughputExceededException",
        "RequestLimitExceeded",
        "RequestThrottled",
        "RequestThrottledException",
        "SlowDown",
        "ThrottledException",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
        "TransactionInProgressException",
    }
)
_BY_REASON = {
    "CapacityError": ExceptionType.CAPACITY_ERROR,
    "InternalServerError": ExceptionType.JOB_INTERNAL_ERROR,
}


class JobFailed(Exception):
    """A SageMaker job that ended as Failed or Stopped. `description` is its Describe response."""

    def __init__(
        self, name: str, reason: str, description: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(name, reason, description)
        self.name = name
        self.reason = reason
        self.description = description or {}

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def classify_reason(reason: str) -> ExceptionType | None:
    """The type of a FailureReason. Only its start counts: a job's own code writes the rest."""
    return _BY_REASON.get(reason.partition(":")[0])


def classify(error: BaseException) -> ExceptionType | None:
    """The type of a boto3 error or a failed job; None for what no policy retries."""
    if isinstance(error, JobFailed):
        return classify_reason(error.reason)
    if isinstance(error, exceptions.ClientError):
        code = error_code(error)
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") or 0
        if code == "ResourceLimitExceeded":
            return ExceptionType.RESOURCE_LIMIT
        if code in THROTTLING_CODES or status == 429:
            return ExceptionType.THROTTLING
        return ExceptionType.SERVICE_FAULT if status >= 500 else None
    if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        return ExceptionType.SERVICE_FAULT
    return None


def error_code(error: BaseException) -> str:
    """AWS's code for a boto3 error, or ""."""
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))
