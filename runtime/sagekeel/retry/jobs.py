"""One SageMaker job under retry policies, outside any pipeline."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

lazy from botocore.exceptions import BotoCoreError, ClientError

from sagekeel.problems import shown
from sagekeel.resources import JOBS, Resource
from sagekeel.retry.classify import JobFailed, classify, error_code
from sagekeel.retry.clock import Clock, SystemClock
from sagekeel.retry.decision import AUTOMATIC
from sagekeel.retry.decorator import Retry, retrying
from sagekeel.retry.policy import ExceptionType, RetryPolicy
from sagekeel.retry.termination import unwind_on_termination

# A failed Describe call says nothing about the job, so it is retried for about half an hour.
_DESCRIBE_POLICY = RetryPolicy(AUTOMATIC.exception_types, interval_seconds=2, max_attempts=10)
# A process that was told to end has about 30 s left, so a Stop call is retried for only 7 s.
_STOP_POLICY = RetryPolicy(AUTOMATIC.exception_types, interval_seconds=1, max_attempts=3)

_log = logging.getLogger("sagekeel.retry")
_is_creating: ContextVar[bool] = ContextVar("is_creating", default=False)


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

    Raises `JobFailed`, or boto3's error, when the policies give up. If this call is interrupted,
    terminated, cancelled or cannot describe its job, it asks SageMaker to stop the job. The log
    and a note on the exception name the job, and say whether it was stopped.

    Args:
        client: A boto3 SageMaker client.
        request: A Create…Job request. Its name key, such as TrainingJobName, says which kind of
            job it is; each job gets that name and a random suffix.
        policies: Service faults and throttling are retried five times unless a policy names them.
        poll_seconds: The time between Describe calls.
        jitter, on_retry, cancel, clock: As for `retrying`.
    """
    resource = next((job for job in JOBS if job.name_key in request), None)
    if resource is None:
        name_keys = ", ".join(job.name_key for job in JOBS)
        raise ValueError(f"The request must name its job with one of {name_keys}.")
    if not isinstance(poll_seconds, int | float) or not poll_seconds > 0:
        raise ValueError(f"poll_seconds is {shown(poll_seconds)}; it must be more than 0.")
    if isinstance(policies, RetryPolicy):
        policies = [policies]
    job = _Job(client, resource, request, cancel, clock or SystemClock())

    def classify_unless_running(error: Exception) -> ExceptionType | None:
        # Never start a second job beside one that may be running.
        return None if job.is_running else classify(error)

    def attempt() -> dict[str, Any]:
        job.create()
        return job.wait(poll_seconds)

    attempt.__qualname__ = str(request[resource.name_key])
    with_retries = retrying(
        *policies,
        AUTOMATIC,
        jitter=jitter,
        classify=classify_unless_running,
        on_retry=on_retry,
        cancel=cancel,
        clock=job.clock,
    )(attempt)
    with unwind_on_termination():
        try:
            return with_retries()
        except BaseException as error:
            if job.may_exist:
                job.stop(cause=error)
            raise


class _Job:
    """The current attempt's job. It takes a new name only once the last is known to have ended."""

    def __init__(
        self,
        client: Any,
        resource: Resource,
        request: Mapping[str, Any],
        cancel: threading.Event | None,
        clock: Clock,
    ) -> None:
        self.client = client
        self.resource = resource
        self.request = request
        self.cancel = cancel
        self.clock = clock
        self.name = ""
        self.is_running = False
        self.may_exist = False

    def create(self) -> None:
        was_sent_before = self.may_exist
        if not was_sent_before:
            self.name = self.resource.fresh_name(str(self.request[self.resource.name_key]))
        self.may_exist = True
        _log.info("Creating the job %s.", self.name)
        try:
            with _without_botocore_retries(self.client):
                self._call("create", **self.request)
        except (BotoCoreError, ClientError) as error:
            # Without a clear "no", the job may have been made. The same name is then sent again,
            # which SageMaker takes only once.
            self.may_exist = was_sent_before or classify(error) is ExceptionType.SERVICE_FAULT
            if not self.may_exist:
                raise
            if error_code(error) != "ResourceInUse" and not self._describe_if_possible():
                raise
        self.is_running = True

    def wait(self, poll_seconds: float) -> dict[str, Any]:
        call = retrying(_DESCRIBE_POLICY, cancel=self.cancel, clock=self.clock)(self._call)
        description: dict[str, Any] = call("describe")
        while not self.resource.has_ended(description):
            self.clock.sleep(poll_seconds, self.cancel)
            if self.cancel and self.cancel.is_set():
                raise JobFailed(self.name, "The job was cancelled.", description)
            description = call("describe")
        self.is_running = False
        self.may_exist = False
        if reason := self.resource.failure_in(description):
            raise JobFailed(self.name, reason, description)
        return description

    def stop(self, cause: BaseException) -> None:
        """Stop the job, and say how that went. `cause` stays the error that is raised."""
        try:
            retrying(_STOP_POLICY, clock=self.clock)(self._call)("stop")
        except (BotoCoreError, ClientError) as error:
            description = self._describe_if_possible()
            if description and self.resource.has_ended(description):
                return
            level = logging.ERROR
            note = f"The job {self.name} may still be running: stop it yourself. {error}"
        else:
            level = logging.WARNING
            note = f"SageMaker was asked to stop the job {self.name}."
        _log.log(level, "%s", note)
        cause.add_note(note)

    def _describe_if_possible(self) -> dict[str, Any] | None:
        try:
            return self._call("describe")
        except BotoCoreError, ClientError:
            return None

    def _call(self, verb: Literal["create", "describe", "stop"], **request: Any) -> dict[str, Any]:
        request[self.resource.name_key] = self.name
        return self.resource.call(self.client, verb, **request)


@contextmanager
def _without_botocore_retries(client: Any) -> Iterator[None]:
    """Keep botocore's own retries from multiplying a policy's count, in this thread alone."""
    client.meta.events.register_first(
        "needs-retry.sagemaker", _veto_retry, unique_id="sagekeel-one-request"
    )
    previous = _is_creating.set(True)
    try:
        yield
    finally:
        _is_creating.reset(previous)


def _veto_retry(**_: object) -> bool | None:
    """botocore takes the first answer that is not None."""
    return False if _is_creating.get() else None
