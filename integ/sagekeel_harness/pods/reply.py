"""What a scripted model does with a request, and its record of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What the model does with one request. Times are in seconds.

    Args:
        latency: The work before the first byte.
        events: Stream these as server-sent events, `interval` apart, in place of `body`.
        reset: Reset the connection, as a crash would: after the events, or with no answer if
            there are none.
        interim: Statuses, such as 100 or 103, to send before the work begins.
        headers_first: Send a stream's headers before `latency`, as vLLM does.
        end_delay: The pause between a stream's last event and the end of its body. The OpenAI SDK
            hangs up at `[DONE]`, in that pause.
        close_after: Promise keep-alive, but close the connection this long after the answer, as
            llama.cpp does after a stream. A request that is sent on it meanwhile is lost.
        works_on: Miss a hang-up, as aiohttp's handlers do. A stream stops at its next write.
        blocking: Be a server's only worker: work on, and meanwhile answer no health check and no
            other blocking request.
    """

    latency: float = 0.0
    status: int = 200
    body: bytes = b'{"ok": true}'
    headers: Mapping[str, str] = field(default_factory=dict)
    events: Sequence[str] = ()
    interval: float = 0.0
    reset: bool = False
    interim: Sequence[int] = ()
    headers_first: bool = False
    end_delay: float = 0.0
    close_after: float | None = None
    works_on: bool = False
    blocking: bool = False

    def __post_init__(self) -> None:
        events_are_text = all(isinstance(event, str) for event in self.events)
        if not isinstance(self.body, bytes | str) or not events_are_text:
            raise ValueError(
                "A Reply's body must be bytes, and its events text. For JSON, use json.dumps."
            )
        for status in self.interim:
            if status not in range(100, 200) or status == 101:
                raise ValueError(f"interim has {status!r}; it takes 100, and 102 to 199.")


@dataclass(eq=False)
class Seen:
    """One request that reached the model. Times are `time.monotonic()`."""

    method: str
    path: str
    """As it was sent, with the query."""
    headers: Mapping[str, str] = field(repr=False)
    connection: int
    """The peer's port: equal for requests that came on one connection."""
    started: float
    body: bytes = field(default=b"", repr=False)
    ended: float | None = None
    outcome: Literal["open", "answered", "hung_up", "reset"] = "open"
