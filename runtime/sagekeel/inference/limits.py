"""A pod's request limits, and the rules that make them valid."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from sagekeel.problems import Code, Problem, did_you_mean, raise_errors, shown
from sagekeel.ranges import Range, python_name

MALFORMED = Code("SK301", "error")
OUT_OF_RANGE = Code("SK302", "error")
IGNORED_WITHOUT_CAP = Code("SK303", "warning")

QUEUE_WAIT_SECONDS = 60
"""How long AWS's sidecar lets a request wait for a slot."""

_INT32_MAX = 2**31 - 1
_CAP = "maxConcurrentRequests"
_QUEUE = "maxQueueSize"
LIMIT_RANGES = {
    _CAP: Range(1, _INT32_MAX),
    _QUEUE: Range(0, _INT32_MAX),
    "overflowStatusCode": Range(400, 599),
}


@dataclass(frozen=True)
class RequestLimits:
    """How many requests one pod takes. A bad value raises ValueError.

    Args:
        max_concurrent_requests: The most requests at the model at once; 0 means no limit.
        max_queue_size: How many more may wait for a slot; 0 means that they are refused at once.
        overflow_status_code: The HTTP status of a refusal, 400 to 599.
    """

    max_concurrent_requests: int = 0
    max_queue_size: int = 0
    overflow_status_code: int = 429

    def __post_init__(self) -> None:
        raise_errors(limits_problems(self.to_json(), python_name))
        for key, allowed in LIMIT_RANGES.items():
            name = python_name(key)
            object.__setattr__(self, name, allowed.tidy(getattr(self, name)))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Read a manifest's worker.requestLimits."""
        raise_errors(limits_problems(data))
        return cls(**{python_name(key): value for key, value in data.items() if value is not None})

    def to_json(self) -> dict[str, Any]:
        """A manifest's worker.requestLimits. AWS's CRD rejects a cap of 0, so that is left out."""
        data = {key: getattr(self, python_name(key)) for key in LIMIT_RANGES}
        if data[_CAP] == 0 and data[_CAP] is not False:
            del data[_CAP]
        return data


def limits_problems(data: object, spell: Callable[[str], str] = str) -> Iterator[Problem]:
    """Check limits in their manifest form. `spell` gives the user's name for each key."""
    if not isinstance(data, Mapping):
        yield MALFORMED.at(
            (),
            f"requestLimits is {shown(data)}; it must be a mapping of {', '.join(LIMIT_RANGES)}.",
        )
        return
    for key, value in data.items():
        if key not in LIMIT_RANGES:
            hint = (
                did_you_mean(str(key), LIMIT_RANGES) or f" The keys are {', '.join(LIMIT_RANGES)}."
            )
            yield MALFORMED.at((key,), f"requestLimits has no key {shown(key)}.{hint}")
        elif value is None and spell is str:
            continue  # The API server drops a null, as if the key were left out.
        elif complaint := LIMIT_RANGES[key].complaint(spell(key), value):
            if key == _CAP and type(value) is int:
                complaint += " For no limit, leave it out."
            yield OUT_OF_RANGE.at((key,), complaint)
    if data.get(_CAP) is None and data.get(_QUEUE):
        yield IGNORED_WITHOUT_CAP.at(
            (_QUEUE,),
            f"{spell(_QUEUE)} has no effect without {spell(_CAP)}: with no cap, nothing waits. "
            "Set the cap too.",
        )
