"""One stack: deploying a template to it, rolling that back, and deleting it."""

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError
from moto.core.exceptions import ServiceException
from moto.core.utils import utcnow
from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.files import parse_text
from sagekeel.sources.parsed import ParseError
from sagekeel_harness.aws.cloudformation.resource import Declared, Made
from sagekeel_harness.aws.cloudformation.values import Values
from sagekeel_harness.aws.isolation import ACCOUNT_ID

if TYPE_CHECKING:
    from sagekeel_harness.aws.cloudformation.cloud import Cloud

STACK = "AWS::CloudFormation::Stack"
_FAILURES = (SagekeelError, ClientError, BotoCoreError, ServiceException, ParseError, ValueError)


class DeployFailed(SagekeelError):
    """A stack could not be deployed or deleted. The message names the resource and the reason."""


@dataclass(frozen=True)
class Release:
    """A template, with what it is deployed with."""

    body: str = field(default="{}", compare=False)
    template: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, body: str, parameters: Mapping[str, str], tags: Mapping[str, str]) -> "Release":
        try:
            template = next((parsed.value for parsed in parse_text(body)), None)
        except ParseError as error:
            raise SagekeelError(f"Template format error: line {error.line}: {error}") from None
        if not (resources := mapping_at(template, "Resources")):
            raise SagekeelError(
                "Template format error: At least one Resources member must be defined."
            )
        if not all(isinstance(value_at(resource, "Type"), str) for resource in resources.values()):
            raise SagekeelError(
                "Template format error: Every Resources object must contain a Type member."
            )
        declared = mapping_at(template, "Parameters")
        values = {
            name: str(its["Default"]) for name, its in declared.items() if "Default" in its
        } | dict(parameters)
        if missing := declared.keys() - values.keys():
            raise SagekeelError(f"Parameters: [{', '.join(sorted(missing))}] must have values")
        if unknown := values.keys() - declared.keys():
            raise SagekeelError(
                f"Parameters: [{', '.join(sorted(unknown))}] do not exist in the template"
            )
        return cls(body, mapping_at(template), values, tags)

    @property
    def resources(self) -> dict[str, Any]:
        return mapping_at(self.template, "Resources")


class Output(NamedTuple):
    value: str
    export: str | None
    stack_id: str


class Event(NamedTuple):
    time: datetime
    logical_id: str
    type: str
    physical_id: str
    status: str
    reason: str | None


class Stack:
    def __init__(self, cloud: "Cloud", region: str, name: str) -> None:
        self.cloud, self.region, self.name = cloud, region, name
        self.id = f"arn:{get_partition(region)}:cloudformation:{region}:{ACCOUNT_ID}:stack/{name}/{uuid.uuid4()}"
        self.created = utcnow()
        self.status = "REVIEW_IN_PROGRESS"
        self.protected = False
        self.release = Release()
        self.resources: dict[str, Made] = {}
        self.outputs: dict[str, Output] = {}
        self.imports: set[str] = set()
        self.events: list[Event] = []

    def deploy(self, release: Release) -> None:
        """Brings the stack to `release`. Otherwise it puts everything back, and raises DeployFailed."""
        verb = "CREATE" if self.status == "REVIEW_IN_PROGRESS" else "UPDATE"
        self._become(f"{verb}_IN_PROGRESS")
        rollout = _Rollout(self, release)
        try:
            outputs = rollout.run()
        except _FAILURES as error:
            rollback = "ROLLBACK" if verb == "CREATE" else "UPDATE_ROLLBACK"
            self._become(f"{rollback}_IN_PROGRESS", str(error))
            for undo in reversed(rollout.undo):
                with suppress(*_FAILURES):
                    undo()
            self._become(f"{rollback}_COMPLETE")
            raise DeployFailed(f"{self.name}: {error}") from None
        for name, old in reversed(self.resources.items()):
            new = rollout.made.get(name)
            if new is None or new.ref != old.ref:
                with suppress(
                    DeployFailed
                ):  # As on AWS, a failed clean-up does not fail the update.
                    self.remove(
                        old, self.release, "UpdateReplacePolicy" if new else "DeletionPolicy"
                    )
        self.release, self.resources, self.outputs = release, rollout.made, outputs
        self.imports = rollout.values.imports
        self._become(f"{verb}_COMPLETE")

    def delete(self) -> None:
        """Raises DeployFailed, and keeps what it could not delete."""
        self._become("DELETE_IN_PROGRESS")
        try:
            self.cloud.check_exports(self, {})
            for name in reversed(list(self.resources)):
                self.remove(self.resources[name], self.release, "DeletionPolicy")
                del self.resources[name]
        except SagekeelError as error:
            self._become("DELETE_FAILED", str(error))
            raise DeployFailed(f"{self.name}: {error}") from None
        self.outputs, self.imports = {}, set()
        self._become("DELETE_COMPLETE")

    def remove(self, made: Made, release: Release, policy: str, *retaining: str) -> None:
        declared = made.declared
        if release.resources[declared.logical_id].get(policy) in (
            retaining or ("Retain", "RetainExceptOnCreate")
        ):
            self.record(declared.logical_id, declared.type, made.ref, "DELETE_SKIPPED")
            return
        try:
            self.cloud.type_of(declared.type).delete(made)
        except _FAILURES as error:
            self.record(declared.logical_id, declared.type, made.ref, "DELETE_FAILED", str(error))
            raise DeployFailed(f"{declared.logical_id}: {error}") from None
        self.record(declared.logical_id, declared.type, made.ref, "DELETE_COMPLETE")

    def record(
        self, logical_id: str, kind: str, physical_id: str, status: str, reason: str | None = None
    ) -> None:
        # The CDK CLI orders events by their time, to the millisecond.
        time = max(
            [utcnow(), *(event.time + timedelta(milliseconds=1) for event in self.events[-1:])]
        )
        self.events.append(Event(time, logical_id, kind, physical_id, status, reason))

    def _become(self, status: str, reason: str | None = None) -> None:
        self.status = status
        self.record(self.name, STACK, self.id, status, reason)


class _Rollout:
    """One pass over a template. It deletes nothing, and knows how to undo each thing that it did."""

    def __init__(self, stack: Stack, release: Release) -> None:
        self.made: dict[str, Made] = {}
        self.undo: list[Callable[[], object]] = []
        self.values = Values(stack, release, self._need)
        self._stack, self._release = stack, release
        self._begun: set[str] = set()

    def run(self) -> dict[str, Output]:
        for name, resource in self._release.resources.items():
            if self._wanted(resource):
                self._need(name)
        outputs = {}
        for name, output in mapping_at(self._release.template, "Outputs").items():
            if self._wanted(output):
                settled = self.values.settled(output, {})
                outputs[name] = Output(
                    str(settled.get("Value")),
                    mapping_at(settled, "Export").get("Name"),
                    self._stack.id,
                )
        self._stack.cloud.check_exports(self._stack, outputs)
        return outputs

    def _wanted(self, entry: Mapping[str, Any]) -> bool:
        return "Condition" not in entry or bool(self.values.condition(entry["Condition"]))

    def _need(self, name: str) -> Made:
        if name in self.made:
            return self.made[name]
        resources = self._release.resources
        if name not in resources or not self._wanted(resources[name]):
            raise SagekeelError(f"Template format error: Unresolved resource dependencies [{name}]")
        if name in self._begun:
            raise SagekeelError(f"Circular dependency between resources: [{name}]")
        self._begun.add(name)
        after = resources[name].get("DependsOn", [])
        for other in [after] if isinstance(after, str) else after:
            if self._wanted(resources.get(other, {})):
                self._need(other)

        stack, kind, used = self._stack, resources[name]["Type"], dict[str, Any]()
        properties = self.values.settled(mapping_at(resources[name], "Properties"), used)
        declared = Declared(stack.name, stack.region, name, kind, properties, self._release.tags)
        old = stack.resources.get(name)
        self.made[name] = old if old and old.declared == declared else self._put(declared, old)
        stack.cloud.note_stand_ins(declared, used)
        return self.made[name]

    def _put(self, declared: Declared, old: Made | None) -> Made:
        stack, name, verb = self._stack, declared.logical_id, "UPDATE" if old else "CREATE"
        resource_type = stack.cloud.type_of(declared.type)
        try:
            if old and old.declared.type != declared.type:
                raise SagekeelError("Update of resource type is not permitted.")
            made = resource_type.put(declared, old)
        except _FAILURES as error:
            stack.record(name, declared.type, old.ref if old else "", f"{verb}_FAILED", str(error))
            raise SagekeelError(f"{name}: {error}") from None
        stack.record(name, declared.type, made.ref, f"{verb}_COMPLETE")
        if old and old.ref == made.ref:
            self.undo.append(partial(resource_type.put, old.declared, made))
        else:
            self.undo.append(partial(stack.remove, made, self._release, "DeletionPolicy", "Retain"))
        return made
