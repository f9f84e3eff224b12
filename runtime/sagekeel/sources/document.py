"""One pipeline definition or Kubernetes manifest, whatever kind of file it came in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sagekeel.nested import value_at
from sagekeel.problems import Path, Problem, shown

SUPPRESS_PREFIX = "sagekeel/suppress."
"""A Metadata or annotations key of this and a code, with a reason as its value, suppresses it."""

type Kind = Literal["pipeline", "manifest"]


@dataclass(frozen=True)
class StandIn:
    """The plausible value that a rehearsal put in a token's place."""

    label: str
    """What the token stands for, such as a parameter's name."""
    value: Any
    key: str = ""
    """The key that the value was chosen to suit, if any."""

    @property
    def name(self) -> str:
        return f"{self.label} (at {self.key})" if self.key else self.label

    def __str__(self) -> str:
        return f"{self.name} is known only at deploy time; {shown(self.value)} stands in."


@dataclass(frozen=True)
class Document:
    kind: Kind
    name: str
    """The pipeline's or the object's name; failing that, the logical id or the file's stem."""
    data: Mapping[str, Any]
    """Plain JSON values. It has not been checked: any key may be missing or of the wrong type."""
    file: str = ""
    line_of: Callable[[Path], int] = lambda path: 1
    """The line in `file` of the value at a path, or of its nearest parent that is there."""
    problems: tuple[Problem, ...] = ()
    """What only the reader can see, such as a key given twice."""
    suppressions: Mapping[str, str] = field(default_factory=dict)
    """Reasons by code, from outside `data`: the Metadata of the CloudFormation resource."""
    properties: Mapping[str, Any] = field(default_factory=dict)
    """A pipeline's name, role and the like, under CloudFormation's keys; a template's are whole."""
    origin: tuple[str, ...] = ()
    """The file that was given, and the resources within resources that lead to this document."""
    address: str = ""
    """Its Terraform resource. A plan is one long line, so nothing else tells where a finding is."""
    json_text: str | None = None
    """The text of `data`, exactly as it was written, if that was JSON."""
    stand_ins: tuple[StandIn, ...] = ()
    with_tokens: Document | None = None
    """The same document before `stand_ins` were put in, if it can be read without them."""

    @property
    def parallelism(self) -> int | None:
        """A pipeline's MaxParallelExecutionSteps. A template may give the number as text."""
        text = str(
            value_at(self.properties, "ParallelismConfiguration", "MaxParallelExecutionSteps")
        )
        return int(text) if text.isdecimal() and len(text) < 10 else None

    @property
    def notes(self) -> list[str]:
        """What a rehearsal tells the user about the stand-ins."""
        return [str(stand_in) for stand_in in self.stand_ins]


@dataclass(frozen=True)
class Skipped:
    """Something that may hold a pipeline or an endpoint, but that the loader cannot see into."""

    place: str
    reason: str
    fix: str
    """How to make it readable."""

    def __str__(self) -> str:
        return f"{self.place}: {self.reason} {self.fix}"


@dataclass
class Loaded:
    """All that one PATH holds."""

    documents: list[Document] = field(default_factory=list)
    """Pipelines, and Kubernetes objects of every kind."""
    skipped: list[Skipped] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What is broken: where, and why. `load` raises these."""


def suppressions_in(keys: object) -> dict[str, Any]:
    """The reasons, by code as it is written, in a Metadata or annotations object."""
    if not isinstance(keys, Mapping):
        return {}
    return {
        key.removeprefix(SUPPRESS_PREFIX): reason
        for key, reason in keys.items()
        if key.startswith(SUPPRESS_PREFIX)
    }
