"""A burst of requests against an endpoint's limits, on real nginx."""

import math
import time
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sagekeel import RequestLimits, SagekeelError
from sagekeel.inference.endpoint import Endpoint
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS
from sagekeel_harness.pods.call import Call
from sagekeel_harness.pods.model import ScriptedModel
from sagekeel_harness.pods.pod import Pod
from sagekeel_harness.pods.reply import Reply
from sagekeel_harness.pods.sockets import allow_open_files
from sagekeel_harness.pods.waiting import wait_until

LARGEST_BURST = 2000
_BEYOND_THE_LIMITS = 5
_WITHOUT_CAP = 20
_SPARE_FILES = 100

Outcome = Literal["admitted", "queued", "refused"]


@dataclass(frozen=True)
class BurstRequest:
    """Times are seconds from the burst's start. `started` is when the model saw it, if it did."""

    index: int
    outcome: Outcome
    status: int
    sent: float
    started: float | None
    ended: float


@dataclass(frozen=True)
class Burst:
    name: str
    limits: RequestLimits
    requests: tuple[BurstRequest, ...]
    peak: int
    """The most requests that the model had at once."""

    def count(self, outcome: Outcome) -> int:
        return sum(request.outcome == outcome for request in self.requests)

    @property
    def overflow_status(self) -> int | None:
        """The status that the refused got; None if nobody was refused."""
        return next(
            (request.status for request in self.requests if request.outcome == "refused"), None
        )

    @property
    def note(self) -> str | None:
        """Why the burst did not reach the limits, if it did not."""
        if not self.limits.max_concurrent_requests:
            return "There is no cap: every request goes straight to the model, however many come."
        if self.overflow_status is None:
            room = self.limits.max_concurrent_requests + self.limits.max_queue_size
            return f"The limits take {room:,} requests; the burst stops at {len(self.requests):,}, so none was refused."
        return None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "sent": len(self.requests),
            "admitted": self.count("admitted"),
            "queued": self.count("queued"),
            "refused": self.count("refused"),
            "overflow_status": self.overflow_status,
            "max_concurrent_requests": self.limits.max_concurrent_requests,
            "max_queue_size": self.limits.max_queue_size,
            "peak": self.peak,
            "notes": [self.note] if self.note else [],
            "requests": [asdict(request) for request in self.requests],
        }


def rehearse_burst(endpoint: Endpoint) -> Burst:
    """Send one pod five requests more than its limits take, while the model answers none; then let the model answer.

    A request was admitted if the model saw it before it answered any, queued if the model saw it later, and refused if
    the model never saw it.
    """
    cap, queue = endpoint.limits.max_concurrent_requests, endpoint.limits.max_queue_size
    size = min(cap + queue + _BEYOND_THE_LIMITS if cap else _WITHOUT_CAP, LARGEST_BURST)
    size = min(size, (allow_open_files(2 * size + _SPARE_FILES) - _SPARE_FILES) // 2)
    # Long enough to see on a timeline, and short enough that a deep queue empties quickly.
    latency = min(0.05, 0.2 / math.ceil(size / (cap or size)))
    # A short queue time-out is left out: with it, the figures would depend on this machine's speed.
    with (
        ScriptedModel(Reply(latency=latency)) as model,
        Pod(endpoint, model, queue_timeout=QUEUE_WAIT_SECONDS) as pod,
    ):
        try:
            return Burst(endpoint.name, endpoint.limits, _burst(pod, model, size), model.peak)
        except OSError as error:
            raise SagekeelError(
                f"{endpoint.name}: the burst broke off: {error}\n{pod.log()[-2000:]}"
            ) from error


def _burst(pod: Pod, model: ScriptedModel, size: int) -> tuple[BurstRequest, ...]:
    model.hold()
    paths = [f"/invocations?n={index}" for index in range(size)]
    calls: list[tuple[float, Call, float]] = []
    for path in paths:
        calls.append((time.monotonic(), pod.arrive(path), time.monotonic()))
    active = pod.active
    wait_until(lambda: model.active >= active, "the admitted requests to reach the model")
    admitted = {seen.path for seen in model.seen}
    model.release()
    statuses = [call.status for _, call, _ in calls]

    origin = calls[0][0]
    at_model = {seen.path: seen for seen in model.seen}
    requests = []
    for index, (path, status, (sent, _, settled)) in enumerate(
        zip(paths, statuses, calls, strict=True)
    ):
        seen = at_model.get(path)
        outcome: Outcome = "admitted" if path in admitted else "queued" if seen else "refused"
        started = round(seen.started - origin, 4) if seen else None
        ended = round((seen.ended if seen and seen.ended else settled) - origin, 4)
        requests.append(
            BurstRequest(index, outcome, status, round(sent - origin, 4), started, ended)
        )
    return tuple(requests)
