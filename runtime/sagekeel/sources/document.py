"""One pipeline definition or Kubernetes manifest, whatever kind of file it came in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sagekeel.problems import Path, Problem

SUPPRESS_PREFIX = "sagekeel/suppress."


@dataclass(frozen=True)
class Document:
    kind: Literal["pipeline", "manifest"]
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
    parallelism: int | None = None
    """A pipeline's MaxParallelExecutionSteps, which is kept beside its definition."""
    stand_ins: tuple[str, ...] = ()
    """The deploy-time values that were given a stand-in, in words for the user."""
    address: str = ""
    """Its Terraform resource. A plan is one long line, so nothing else tells where a finding is."""
    properties: Mapping[str, Any] = field(default_factory=dict)
    """What stands beside a pipeline's definition, under the keys of CreatePipeline."""

    @property
    def notes(self) -> list[str]:
        """What a rehearsal tells the user about the stand-ins."""
        return [str(stand_in) for stand_in in self.stand_ins]


@dataclass
class Loaded:
    """All that one PATH holds."""

    documents: list[Document] = field(default_factory=list)
    """Pipelines, and Kubernetes objects of every kind."""
    skipped: list[str] = field(default_factory=list)
    """What is sound but out of reach, such as a definition in S3: where, and why."""
    errors: list[str] = field(default_factory=list)
    """What is broken: where, and why. `load` raises these."""


def suppressions_in(keys: object) -> dict[str, Any]:
    """The reasons, by code as it is written, among the keys of a Metadata or annotations object."""
    items = keys.items() if isinstance(keys, Mapping) else ()
    return {
        key.removeprefix(SUPPRESS_PREFIX): reason
        for key, reason in items
        if key.startswith(SUPPRESS_PREFIX)
    }
