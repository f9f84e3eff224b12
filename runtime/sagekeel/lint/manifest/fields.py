"""Checks a manifest's fields.

It tells a misplaced or misspelt one from one that a newer operator may have.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from sagekeel.inference.manifest.kubernetes import Metadata
from sagekeel.inference.manifest.openapi import Schema, schema_of
from sagekeel.lint.findings import dotted
from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.lint.manifest.schema import Validator
from sagekeel.problems import Code, Path, Problem, closest, did_you_mean

UNKNOWN = Code("SK410", "warning")
MISPLACED = Code("SK411", "error")
MISSPELT = Code("SK412", "error")
NOT_IN_SCHEMA = Code("SK413", "error")

# AWS added these after operator 3.2. Some look like older fields, and must not be taken for slips.
_NEWER = {
    "inferenceGateway",
    "metricsCollectorResources",
    "metricsSidecarResources",
    "modelCacheConfig",
    "podTemplateAnnotations",
    "s3UploaderResources",
    "tolerations",
}
_ITEM = 0
"""Stands for any index in a path."""


@dataclass(frozen=True)
class Fields:
    """The fields that one version of a kind has."""

    spec: Schema
    closed_by: str | None = None
    """What settles that there are no others, such as a CRD. Without it, a new field only warns."""
    newest: Fields | None = None
    """Those of v1, when these are an older version's."""

    def problems(self, manifest: Mapping[str, Any], name_of: NameOf = dotted) -> Iterator[Problem]:
        return Validator(self._extra_field, name_of).problems(manifest, self._root, ())

    @cached_property
    def _root(self) -> Schema:
        properties = {
            "apiVersion": {},
            "kind": {},
            "metadata": _metadata(),
            "spec": self.spec,
            "status": {},
        }
        return {"type": "object", "properties": properties, "required": ["metadata", "spec"]}

    @cached_property
    def _homes(self) -> dict[str, list[Path]]:
        """Every path at which a field of each name is known."""
        homes: dict[str, list[Path]] = {}
        for path in _paths(self._root, ()):
            homes.setdefault(str(path[-1]), []).append(path)
        return homes

    def _extra_field(self, path: Path, parent: Schema) -> Problem:
        name = str(path[-1])
        subject = dotted((*path[:-1], name))
        shape = tuple(_ITEM if isinstance(step, int) else step for step in path)
        if self.newest and shape in self.newest._homes.get(name, ()):
            return NOT_IN_SCHEMA.at(path, f"{subject} exists only in v1. End apiVersion with /v1.")
        if name not in _NEWER and (slip := self._slip(path, shape, parent)):
            return slip
        authority = self.closed_by if path[0] == "spec" else "Kubernetes"
        if authority:
            return NOT_IN_SCHEMA.at(
                path, f"{subject} is not a field that {authority} knows. Remove it."
            )
        advice = "A newer one has it" if name in _NEWER else "Remove it, unless yours is newer"
        return UNKNOWN.at(
            path,
            f"{subject} is not a field of operator 3.2. {advice}; to be sure, lint with --crd.",
        )

    def _slip(self, path: Path, shape: Path, parent: Schema) -> Problem | None:
        """The problem, if the field at `path` is a known one that is misspelt or misplaced."""
        name = str(path[-1])
        subject = dotted((*path[:-1], name))
        sibling = _near_miss(name, [str(field) for field in parent.get("properties", ())])
        known = name if name in self._homes else closest(name, self._homes, cutoff=0.92)
        home = self._home_near(known, shape[:-1]) if known else None
        if sibling and (home is None or name != known):
            return MISSPELT.at(path, f"{subject} is not a field. Did you mean {sibling}?")
        if home is None:
            return None
        place = "at the top level"
        if home:
            place = f"directly under {dotted(home).replace('[0]', '[]')}"
        return MISPLACED.at(path, f"{subject} is in the wrong place: {known} belongs {place}.")

    def _home_near(self, name: str, place: Path) -> Path | None:
        """Where a field that was found at `place` belongs.

        A common name that is known only far away is a coincidence.
        """
        homes = [path[:-1] for path in self._homes[name]]
        nearest = min(homes, key=lambda home: _distance(home, place))
        is_unique = len(homes) == 1 and _ITEM not in nearest
        if is_unique or _distance(nearest, place) <= 2:
            return nearest
        return None


def value_problems(name: str, value: object, model: object) -> Iterator[Problem]:
    """Check one option against a typed model. The messages call it `name`."""

    def extra_field(path: Path, parent: Schema) -> Problem:
        hint = did_you_mean(str(path[-1]), parent["properties"])
        return MISSPELT.at(path, f"{dotted(path)} is not a field.{hint}")

    return Validator(extra_field).problems(value, schema_of(model), (name,))


@cache
def _metadata() -> Schema:
    return schema_of(Metadata)


def _near_miss(name: str, fields: list[str]) -> str | None:
    """The field of which `name` is a misspelling, or the only one of which it is the start."""
    if misspelt := closest(name, fields, cutoff=0.8):
        return misspelt
    longer = [field for field in fields if len(name) > 2 and field.startswith(name)]
    return longer[0] if len(longer) == 1 else None


def _paths(schema: Schema, path: Path) -> Iterator[Path]:
    for name, field in schema.get("properties", {}).items():
        yield (*path, name)
        yield from _paths(field, (*path, name))
    if "items" in schema:
        yield from _paths(schema["items"], (*path, _ITEM))


def _distance(one: Path, other: Path) -> int:
    """The steps up from one path and down to the other."""
    shared = 0
    for step, other_step in zip(one, other, strict=False):
        if step != other_step:
            break
        shared += 1
    return len(one) + len(other) - 2 * shared
