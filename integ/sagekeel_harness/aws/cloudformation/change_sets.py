"""Change sets: a release that waits to be deployed, and how it differs from the last."""

import uuid
from typing import Any

from moto.core.utils import utcnow

from sagekeel.nested import mapping_at
from sagekeel_harness.aws.bootstrap import is_version_parameter
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.stack import Stack


class ChangeSet:
    def __init__(self, stack: Stack, name: str, release: Release) -> None:
        self.stack = stack
        self.name = name
        self.release = release
        self.id = f"{stack.arn_prefix}:changeSet/{name}/{uuid.uuid4()}"
        self.created = utcnow()
        self.changes = _changes(stack.release, release)
        self.is_empty = changes_nothing(stack, release)
        self.execution_status = "UNAVAILABLE" if self.is_empty else "AVAILABLE"


def changes_nothing(stack: Stack, release: Release) -> bool:
    # With a value in SSM, the same template and parameters may still mean something new.
    reads_ssm = any(
        release.is_in_ssm(name) and not is_version_parameter(value)
        for name, value in release.parameters.items()
    )
    return release == stack.release and not reads_ssm


def _changes(old: Release, new: Release) -> list[dict[str, Any]]:
    changes = []
    for name, resource in (old.resources | new.resources).items():
        before = old.resources.get(name)
        after = new.resources.get(name)
        if before == after:
            continue
        if before is None:
            change = {"Action": "Add", "Details": []}
        elif after is None:
            change = {"Action": "Remove", "Details": []}
        else:
            change = {"Action": "Modify", "Details": _changed_properties(before, after)}
        change |= {"LogicalResourceId": name, "ResourceType": resource.get("Type")}
        changes.append({"Type": "Resource", "ResourceChange": change})
    return changes


def _changed_properties(before: object, after: object) -> list[Any]:
    old = mapping_at(before, "Properties")
    new = mapping_at(after, "Properties")
    return [
        {"Target": {"Attribute": "Properties", "Name": name}, "Evaluation": "Static"}
        for name in old | new
        if old.get(name) != new.get(name)
    ]
