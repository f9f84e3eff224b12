"""One SageMaker job under retry policies, outside any pipeline."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from sagekeel.problems import shown
from sagekeel.resources import JOBS, Resource
from sagekeel.retry.classify import JobFailed, classify, error_code
from sagekeel.retry.clock import Clock, SystemClock
from sagekeel.retry.decision import AUTOMATIC
from sagekeel.retry.decorator import Retry, retrying
from sagekeel.retry.policy import ExceptionType, RetryPolicy

# A failed look at a job says nothing about the job, so it is tried again for about half an hour.
_KEEP_LOOKING = RetryPolicy(
    AUTOMATIC.exception_types, interval_seconds=2, backoff_rate=2, max_attempts=10
)

_creating: ContextVar[bool] = ContextVar("creating", default=False)


def run_job(
    client: Any,
    request: Mapping[str, Any],
    policies: Sequence[RetryPolicy] | RetryPolicy = (),
    *,
    poll_seconds: float = 30,
    jitter: float = 0.0,
    on_retry: Callable[[Retry], object] | None = None,
    cancel: threading.Event | None = None,
    clock: Clock | None = None,
) -> dict[str, Any]:
    """Run a job to its end, retrying as a pipeline step would, and return its Describe response.

    Raises `JobFailed`, or boto3's error, when the policies give up. If this call is interrupted, cancelled or loses
    sight of its job, it asks SageMaker to stop the job.

    Args:
        client: A boto3 SageMaker client.
        request: A Create…Job request. Its name key, such as TrainingJobName, says which kind of job it is;
            each job gets that name and a random suffix.
        policies: Service faults and throttling are retried five times unless a policy says otherwise.
        poll_seconds: The time between looks at the job.
        jitter, on_retry, cancel, clock: As for `retrying`.
    """
    resource = next((job for job in JOBS if job.name_key in request), None)
    if resource is None:
        raise ValueError(
            f"The request must name its job with one of {', '.join(job.name_key for job in JOBS)}."
        )
    if not isinstance(poll_seconds, int | float) or not poll_seconds > 0:
        raise ValueError(f"poll_seconds is {shown(poll_seconds)}; it must be more than 0.")
    if isinstance(policies, RetryPolicy):
        policies = [policies]
    job = _Job(client, resource, request, poll_seconds, cancel, clock or SystemClock())

    def of_the_job(error: Exception) -> ExceptionType | None:
        return (
            None if job.is_live else classify(error)
        )  # Never start a second job beside one that may be running.

    def attempt() -> dict[str, Any]:
        job.create()
        return job.wait()

    attempt.__qualname__ = str(request[resource.name_key])
    retry = retrying(
        *policies,
        AUTOMATIC,
        jitter=jitter,
        classify=of_the_job,
        on_retry=on_retry,
        cancel=cancel,
        clock=job.clock,
    )
    try:
        return retry(attempt)()
    finally:
        job.abandon()


class _Job:
    """The current attempt's job. It takes a new name only once the job of the old name is known to have ended."""

    def __init__(
        self,
        client: Any,
        resource: Resource,
        request: Mapping[str, Any],
        poll_seconds: float,
        cancel: threading.Event | None,
        clock: Clock,
    ) -> None:
        self.client, self.resource, self.request = client, resource, request
        self.poll_seconds, self.cancel, self.clock = poll_seconds, cancel, clock
        self.name = ""
        self.is_live = False
        self.may_exist = False

    def create(self) -> None:
        from botocore.exceptions import BotoCoreError, ClientError

        sent_before = self.may_exist
        if not sent_before:
            self.name = self.resource.fresh_name(str(self.request[self.resource.name_key]))
        self.may_exist = True
        try:
            with _one_request(self.client):
                self._call("create", **self.request)
        except (BotoCoreError, ClientError) as error:
            # Without a clear "no", the job may have been made. The same name is then sent again, which AWS takes once.
            self.may_exist = sent_before or classify(error) is ExceptionType.SERVICE_FAULT
            if not (self.may_exist and (error_code(error) == "ResourceInUse" or self._exists())):
                raise
        self.is_live = True

    def wait(self) -> dict[str, Any]:
        describe = retrying(_KEEP_LOOKING, cancel=self.cancel, clock=self.clock)(self._call)
        while not self.resource.has_ended(description := describe("describe")):
            self.clock.sleep(self.poll_seconds, self.cancel)
            if self.cancel and self.cancel.is_set():
                raise JobFailed(self.name, "The job was cancelled.", description)
        self.is_live = self.may_exist = False
        if reason := self.resource.failure_in(description):
            raise JobFailed(self.name, reason, description)
        return description

    def abandon(self) -> None:
        from botocore.exceptions import BotoCoreError, ClientError

        if self.may_exist:
            with suppress(
                BotoCoreError, ClientError
            ):  # The error that led here is the one to raise.
                self._call("stop")

    def _exists(self) -> bool:
        from botocore.exceptions import BotoCoreError, ClientError

        with suppress(BotoCoreError, ClientError):
            return bool(self._call("describe"))
        return False

    def _call(self, verb: Any, **request: Any) -> dict[str, Any]:
        return self.resource.call(
            self.client, verb, **{**request, self.resource.name_key: self.name}
        )


@contextmanager
def _one_request(client: Any) -> Iterator[None]:
    """Keep botocore's own retries from multiplying a policy's count, for this thread's call alone."""
    client.meta.events.register_first(
        "needs-retry.sagemaker", _veto_retry, unique_id="sagekeel-one-request"
    )
    token = _creating.set(True)
    try:
        yield
    finally:
        _creating.reset(token)


def _veto_retry(**_: object) -> bool | None:
    return False if _creating.get() else None
