"""Creating, updating, rolling back and deleting one stack, in CloudFormation's order."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

from botocore.exceptions import BotoCoreError, ClientError
from moto.core.exceptions import ServiceException

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, value_at
from sagekeel.sources.parsed import ParseError
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.resource import Declared, Made, ResourceType
from sagekeel_harness.aws.cloudformation.stack import Output, Stack, Stacks
from sagekeel_harness.aws.cloudformation.values import Values

_FAILURES = (SagekeelError, ClientError, BotoCoreError, ServiceException, ParseError, ValueError)
_RETAINING = ("Retain", "RetainExceptOnCreate")


class DeployFailed(SagekeelError):
    """A stack could not be deployed or deleted. The message names the resource and the reason."""


class Services(Protocol):
    """What an operation needs from outside its stack."""

    stacks: Stacks

    def type_of(self, name: str) -> ResourceType: ...

    def ssm_parameter(self, region: str, name: str) -> str | None: ...

    def with_free_name(self, declared: Declared, old: Made | None) -> Declared: ...

    def note_stand_ins(self, declared: Declared, used: dict[str, Any]) -> None: ...


def deploy(services: Services, stack: Stack, release: Release) -> None:
    """Brings the stack to `release`. Otherwise it rolls back, and raises DeployFailed."""
    is_new = stack.status == "REVIEW_IN_PROGRESS"
    verb = "CREATE" if is_new else "UPDATE"
    stack.set_status(f"{verb}_IN_PROGRESS")
    attempt = _Attempt(services, stack, release)
    try:
        outputs = attempt.run()
    except _FAILURES as error:
        rollback = "ROLLBACK" if is_new else "UPDATE_ROLLBACK"
        stack.set_status(f"{rollback}_IN_PROGRESS", str(error))
        try:
            attempt.roll_back()
        except _FAILURES as second_error:
            stack.set_status(f"{rollback}_FAILED", str(second_error))
            raise DeployFailed(
                f"{stack.name}: {error}\nIts rollback failed too: {second_error}"
            ) from None
        stack.set_status(f"{rollback}_COMPLETE")
        raise DeployFailed(f"{stack.name}: {error}") from None
    attempt.clean_up()
    stack.release = release
    stack.resources = attempt.made
    stack.outputs = outputs
    stack.imports = attempt.values.imports
    stack.set_status(f"{verb}_COMPLETE")


def delete(services: Services, stack: Stack) -> None:
    """Raises DeployFailed, and keeps what it could not delete."""
    stack.set_status("DELETE_IN_PROGRESS")
    try:
        services.stacks.check_exports(stack, {})
        for name in reversed(list(stack.resources)):
            policy = stack.release.resources[name].get("DeletionPolicy")
            _remove(services, stack, stack.resources[name], retain=policy in _RETAINING)
            del stack.resources[name]
    except SagekeelError as error:
        stack.set_status("DELETE_FAILED", str(error))
        raise DeployFailed(f"{stack.name}: {error}") from None
    stack.outputs = {}
    stack.imports = set()
    stack.set_status("DELETE_COMPLETE")


def _remove(services: Services, stack: Stack, made: Made, *, retain: bool) -> None:
    if retain:
        stack.record(made.declared, made.ref, "DELETE_SKIPPED")
        return
    try:
        services.type_of(made.declared.type).delete(made)
    except _FAILURES as error:
        stack.record(made.declared, made.ref, "DELETE_FAILED", str(error))
        raise DeployFailed(f"{made.declared.logical_id}: {error}") from None
    stack.record(made.declared, made.ref, "DELETE_COMPLETE")


class _Attempt:
    """One pass over a release. It deletes nothing until it has succeeded or is rolled back."""

    def __init__(self, services: Services, stack: Stack, release: Release) -> None:
        self.made: dict[str, Made] = {}
        self.values = Values(stack, release, services.stacks, services.ssm_parameter, self._require)
        self._services = services
        self._stack = stack
        self._release = release
        self._begun: set[str] = set()
        self._created: list[Made] = []
        self._updated: dict[str, Made] = {}

    def run(self) -> dict[str, Output]:
        for name, resource in self._release.resources.items():
            if self._is_wanted(resource):
                self._require(name)
        outputs = {}
        for name, output in mapping_at(self._release.template, "Outputs").items():
            if self._is_wanted(output):
                filled = self.values.filled(output, {})
                export = value_at(filled, "Export", "Name")
                outputs[name] = Output(str(filled.get("Value")), export, self._stack.id)
        self._services.stacks.check_exports(self._stack, outputs)
        return outputs

    def clean_up(self) -> None:
        """Deletes what the release dropped or replaced."""
        for name, old in reversed(self._stack.resources.items()):
            new = self.made.get(name)
            if new and new.ref == old.ref:
                continue
            policy_name = "UpdateReplacePolicy" if new else "DeletionPolicy"
            policy = self._stack.release.resources[name].get(policy_name)
            with suppress(DeployFailed):  # As on AWS, a failed clean-up does not fail the update.
                _remove(self._services, self._stack, old, retain=policy in _RETAINING)

    def roll_back(self) -> None:
        """Updates resources back, in the last release's order, and then deletes the new ones."""
        for name, old in self._stack.resources.items():
            if name in self._updated:
                self._services.type_of(old.declared.type).put(old.declared, self._updated[name])
                self._stack.record(old.declared, old.ref, "UPDATE_COMPLETE")
        for made in reversed(self._created):
            policy = self._release.resources[made.declared.logical_id].get("DeletionPolicy")
            with suppress(DeployFailed):
                _remove(self._services, self._stack, made, retain=policy == "Retain")

    def _is_wanted(self, entry: Mapping[str, Any]) -> bool:
        return "Condition" not in entry or bool(self.values.condition(entry["Condition"]))

    def _require(self, name: str) -> Made:
        if name in self.made:
            return self.made[name]
        resource = self._release.resources.get(name)
        if resource is None or not self._is_wanted(resource):
            raise SagekeelError(f"Template format error: Unresolved resource dependencies [{name}]")
        if name in self._begun:
            raise SagekeelError(f"Circular dependency between resources: [{name}]")
        self._begun.add(name)
        self._require_dependencies(resource)

        used: dict[str, Any] = {}
        old = self._stack.resources.get(name)
        declared = Declared(
            stack=self._stack.name,
            account=self._stack.account,
            region=self._stack.region,
            logical_id=name,
            type=resource["Type"],
            properties=self.values.filled(mapping_at(resource, "Properties"), used),
            stack_tags=self._release.tags,
        )
        declared = self._services.with_free_name(declared, old)
        if old is None:
            self.made[name] = self._create(declared)
        elif old.declared == declared:
            self.made[name] = old
        else:
            self.made[name] = self._update(declared, old)
        self._services.note_stand_ins(declared, used)
        return self.made[name]

    def _require_dependencies(self, resource: Mapping[str, Any]) -> None:
        names = resource.get("DependsOn", [])
        if isinstance(names, str):
            names = [names]
        for name in names:
            if self._is_wanted(self._release.resources.get(name, {})):
                self._require(name)

    def _create(self, declared: Declared) -> Made:
        # After a failed create there is nothing to delete. CDK's providers skip that delete too.
        made = self._put("CREATE", declared, None)
        self._created.append(made)
        return made

    def _update(self, declared: Declared, old: Made) -> Made:
        # An update that fails may have been half done, so it is rolled back like any other.
        self._updated[declared.logical_id] = old
        made = self._put("UPDATE", declared, old)
        if made.ref == old.ref:
            self._updated[declared.logical_id] = made
        else:
            del self._updated[declared.logical_id]
            self._created.append(made)
        return made

    def _put(self, verb: str, declared: Declared, old: Made | None) -> Made:
        try:
            if old and old.declared.type != declared.type:
                raise SagekeelError("Update of resource type is not permitted.")
            made = self._services.type_of(declared.type).put(declared, old)
        except _FAILURES as error:
            self._stack.record(declared, old.ref if old else "", f"{verb}_FAILED", str(error))
            raise SagekeelError(f"{declared.logical_id}: {error}") from None
        self._stack.record(declared, made.ref, f"{verb}_COMPLETE")
        return made
