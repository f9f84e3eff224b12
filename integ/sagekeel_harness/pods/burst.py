"""A burst of requests against an endpoint's limits, on real nginx."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sagekeel import RequestLimits, SagekeelError
from sagekeel.inference.endpoint import Endpoint
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS
from sagekeel_harness.pods.call import Call
from sagekeel_harness.pods.model import ScriptedModel
from sagekeel_harness.pods.pod import Pod
from sagekeel_harness.pods.reply import Reply
from sagekeel_harness.pods.sockets import allow_open_files, peer_addresses
from sagekeel_harness.pods.waiting import wait_until

LARGEST_BURST = 2000
_BEYOND_THE_LIMITS = 5
_WITHOUT_CAP = 20
_SPARE_FILES = 150

type Outcome = Literal["admitted", "queued", "refused"]
"""The model saw the request before it answered any, or later, or never."""


@dataclass(frozen=True)
class BurstRequest:
    """Times are seconds from the burst's start. `started` is when a model saw it, if one did."""

    index: int
    outcome: Outcome
    status: int
    sent: float
    started: float | None
    ended: float
    pod: int | None
    """Whose model saw it. The burst was sent to pod 0."""


@dataclass(frozen=True)
class Burst:
    name: str
    limits: RequestLimits
    requests: tuple[BurstRequest, ...]
    peak: int
    """The most requests that one model had at once."""
    room: int
    """How many requests the limits take, of all the pods that share their slots."""

    def count(self, outcome: Outcome) -> int:
        return sum(request.outcome == outcome for request in self.requests)

    @property
    def overflow_status(self) -> int | None:
        """The status that the refused got; None if nobody was refused."""
        refused = (request for request in self.requests if request.outcome == "refused")
        return next((request.status for request in refused), None)

    @property
    def note(self) -> str | None:
        """Why the burst did not reach the limits, if it did not."""
        if not self.limits.max_concurrent_requests:
            return "There is no cap: every request goes straight to the model, however many come."
        if self.overflow_status is None:
            return (
                f"The limits take {self.room:,} requests; "
                f"the burst stops at {len(self.requests):,}, so none was refused."
            )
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


def rehearse_burst(endpoint: Endpoint, pods: int = 1) -> Burst:
    """Send one pod five requests more than `pods` take, and only then let the models answer.

    The pods are peers if the endpoint's are.
    """
    limits = endpoint.limits
    room_in_a_pod = limits.max_concurrent_requests + limits.max_queue_size
    size = _burst_size(limits, pods * room_in_a_pod)
    rounds = math.ceil(size / (pods * limits.max_concurrent_requests or size))
    # Long enough to see on a timeline, and short enough that a deep queue empties quickly.
    reply = Reply(latency=min(0.05, 0.2 / rounds))
    with ExitStack() as stack:
        running = _start_pods(stack, endpoint, pods, reply)
        try:
            requests = _play(running, size)
        except OSError as error:
            raise SagekeelError(
                f"{endpoint.name}: the burst broke off: {error}\n{running[0].log()[-2000:]}"
            ) from error
    peak = max(pod.model.peak for pod in running)
    room = pods * room_in_a_pod if endpoint.peers else room_in_a_pod
    return Burst(endpoint.name, limits, requests, peak, room)


def _burst_size(limits: RequestLimits, room: int) -> int:
    if not limits.max_concurrent_requests:
        return _WITHOUT_CAP
    size = min(room + _BEYOND_THE_LIMITS, LARGEST_BURST)
    # A request takes one file here as a client, and one as a model.
    files = allow_open_files(2 * size + _SPARE_FILES)
    return min(size, (files - _SPARE_FILES) // 2)


def _start_pods(stack: ExitStack, endpoint: Endpoint, count: int, reply: Reply) -> list[Pod]:
    def start(**options: Any) -> Pod:
        # With a short queue time-out, the figures would depend on this machine's speed.
        pod = Pod(endpoint, ScriptedModel(reply), queue_timeout=QUEUE_WAIT_SECONDS, **options)
        return stack.enter_context(pod)

    if count == 1 or not endpoint.peers:
        return [start() for _ in range(count)]
    addresses = stack.enter_context(peer_addresses(count))
    hosts = [address.host for address in addresses]
    return [start(address=address, peers=hosts) for address in addresses]


@dataclass(frozen=True)
class _Sent:
    path: str
    call: Call
    at: float
    settled_at: float
    """When it had a slot, a place in a queue or a refusal."""


def _play(pods: Sequence[Pod], size: int) -> tuple[BurstRequest, ...]:
    models = [pod.model for pod in pods]
    for model in models:
        model.hold()
    burst = _send_in_order(pods[0], models, size)
    admitted = {seen.path for model in models for seen in model.seen}
    for model in models:
        model.release()
    statuses = [sent.call.status for sent in burst]

    def since_start(moment: float) -> float:
        return round(moment - burst[0].at, 4)

    served = {
        seen.path: (number, seen) for number, model in enumerate(models) for seen in model.seen
    }
    requests = []
    for index, (sent, status) in enumerate(zip(burst, statuses, strict=True)):
        outcome: Outcome = "refused"
        number = None
        started = None
        ended = sent.settled_at
        if sent.path in served:
            outcome = "admitted" if sent.path in admitted else "queued"
            number, seen = served[sent.path]
            started = since_start(seen.started)
            ended = seen.ended or ended
        requests.append(
            BurstRequest(
                index, outcome, status, since_start(sent.at), started, since_start(ended), number
            )
        )
    return tuple(requests)


def _send_in_order(pod: Pod, models: Sequence[ScriptedModel], size: int) -> list[_Sent]:
    """Send each request once the last is at a model, in a queue or refused."""
    burst: list[_Sent] = []
    refused = 0

    def is_settled() -> bool:
        unseen = len(burst) + 1 - refused - sum(model.active for model in models)
        # A waiter is counted by the pod that it was sent to, whichever pod lends it a place.
        return unseen <= 0 or call.answered or pod.queued >= unseen

    for index in range(size):
        path = f"/invocations?n={index}"
        sent_at = time.monotonic()
        call = pod.send(path)
        wait_until(is_settled, f"the sidecar to count {path}")
        if call.answered:
            refused += 1
        burst.append(_Sent(path, call, sent_at, time.monotonic()))
    return burst
