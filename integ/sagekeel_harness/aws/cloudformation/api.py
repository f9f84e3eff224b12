"""The part of CloudFormation's API that the CDK CLI and most scripts call. Every operation ends before it answers."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.request import Request
from moto.core.responses import ActionResult, BaseResponse
from moto.core.utils import utcnow
from werkzeug import Response

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at
from sagekeel_harness.aws.bootstrap import is_version_parameter
from sagekeel_harness.aws.cloudformation.cloud import Cloud
from sagekeel_harness.aws.cloudformation.stack import DeployFailed, Release, Stack

_NO_CHANGES = "The submitted information didn't contain changes. Submit different information to create a change set."


@dataclass
class ChangeSet:
    stack: Stack
    name: str
    release: Release
    changes: list[dict[str, Any]]
    empty: bool
    executed: bool = False
    created: datetime = field(default_factory=utcnow)

    def __post_init__(self) -> None:
        self.id = f"{self.stack.id.partition(':stack/')[0]}:changeSet/{self.name}/{uuid.uuid4()}"


class Call(BaseResponse):
    """One request. moto parses it, calls the method named for its action, and writes the answer."""

    def __init__(self, cloud: Cloud, change_sets: list[ChangeSet]) -> None:
        super().__init__(service_name="cloudformation")
        self.automated_parameter_parsing = True
        self._cloud, self._change_sets = cloud, change_sets

    def answer(self, environ: dict[str, Any]) -> Response:
        with self._cloud.lock:
            try:
                status, headers, body = self._dispatch(Request(environ))
            except SagekeelError as error:
                status, headers, body = self.serialized(
                    ActionResult(ServiceException("ValidationError", str(error)))
                )
        return Response(body, status, {name: str(value) for name, value in headers.items()})

    def create_stack(self) -> ActionResult:
        release = self._release(Release())
        stack = self._new_stack()
        stack.protected = self.params.get("EnableTerminationProtection", False)
        return self._deploy(stack, release)

    def update_stack(self) -> ActionResult:
        stack = self._stack_to_update()
        if (release := self._release(stack.release)) == stack.release and not _reads_ssm(release):
            raise SagekeelError("No updates are to be performed.")
        return self._deploy(stack, release)

    def delete_stack(self) -> ActionResult:
        if stack := self._cloud.find(self.region, self.params["StackName"]):
            if stack.protected:
                raise SagekeelError(
                    f"Stack [{stack.name}] cannot be deleted while TerminationProtection is enabled"
                )
            with suppress(
                DeployFailed
            ):  # The caller learns of it from the stack's status and events.
                stack.delete()
        return ActionResult({})

    def update_termination_protection(self) -> ActionResult:
        stack = self._stack()
        stack.protected = self.params["EnableTerminationProtection"]
        return ActionResult({"StackId": stack.id})

    def create_change_set(self) -> ActionResult:
        if self.params.get("ChangeSetType") == "IMPORT":
            raise NotImplementedError("Resources cannot be imported.")
        if self.params.get("ChangeSetType") == "CREATE":
            release, stack = self._release(Release()), self._new_stack()
        else:
            stack = self._stack_to_update()
            release = self._release(stack.release)
        empty = release == stack.release and not _reads_ssm(release)
        change_set = ChangeSet(
            stack, self.params["ChangeSetName"], release, _changes(stack.release, release), empty
        )
        self._change_sets.append(change_set)
        return ActionResult({"Id": change_set.id, "StackId": stack.id})

    def describe_change_set(self) -> ActionResult:
        found = self._change_set()
        return ActionResult(
            {**_summary(found), "Changes": found.changes, "Parameters": _parameters(found.release)}
        )

    def list_change_sets(self) -> ActionResult:
        stack = self._stack()
        return ActionResult(
            {"Summaries": [_summary(each) for each in self._change_sets if each.stack is stack]}
        )

    def execute_change_set(self) -> ActionResult:
        found = self._change_set()
        if found.empty or found.executed:
            raise ServiceException(
                "InvalidChangeSetStatus", f"ChangeSet [{found.id}] cannot be executed"
            )
        found.executed = True
        return self._deploy(found.stack, found.release)

    def delete_change_set(self) -> ActionResult:
        with suppress(ServiceException):
            self._change_sets.remove(self._change_set())
        return ActionResult({})

    def describe_stacks(self) -> ActionResult:
        alive = [stack for stack in self._stacks() if stack.status != "DELETE_COMPLETE"]
        return ActionResult(
            {
                "Stacks": list(
                    map(_description, [self._stack()] if "StackName" in self.params else alive)
                )
            }
        )

    def list_stacks(self) -> ActionResult:
        statuses = self.params.get("StackStatusFilter")
        listed = [stack for stack in self._stacks() if not statuses or stack.status in statuses]
        return ActionResult({"StackSummaries": list(map(_description, listed))})

    def describe_stack_events(self) -> ActionResult:
        stack = self._stack()
        events = [
            {
                **_identity(stack),
                "EventId": f"{stack.id.rpartition('/')[2]}-{number}",
                "Timestamp": event.time,
                "LogicalResourceId": event.logical_id,
                "PhysicalResourceId": event.physical_id,
                "ResourceType": event.type,
                "ResourceStatus": event.status,
                "ResourceStatusReason": event.reason,
            }
            for number, event in enumerate(stack.events)
        ]
        return ActionResult({"StackEvents": events[::-1]})

    def describe_events(self) -> ActionResult:
        """The CDK CLI asks here for the findings of AWS's early validation, which local AWS does not run."""
        return ActionResult({"OperationEvents": []})

    def list_stack_resources(self) -> ActionResult:
        return ActionResult({"StackResourceSummaries": _resources(self._stack())})

    def describe_stack_resources(self) -> ActionResult:
        wanted = self.params.get("LogicalResourceId")
        resources = [
            each
            for each in _resources(self._stack())
            if wanted in (None, each["LogicalResourceId"])
        ]
        return ActionResult({"StackResources": resources})

    def get_template(self) -> ActionResult:
        release = (
            self._change_set().release if "ChangeSetName" in self.params else self._stack().release
        )
        return ActionResult({"TemplateBody": release.body})

    def list_exports(self) -> ActionResult:
        exports = self._cloud.exports(self.region).items()
        listed = [
            {"Name": name, "Value": its.value, "ExportingStackId": its.stack_id}
            for name, its in exports
        ]
        return ActionResult({"Exports": listed})

    def _deploy(self, stack: Stack, release: Release) -> ActionResult:
        with suppress(DeployFailed):  # The caller learns of it from the stack's status and events.
            self._cloud.deploy(stack, release)
        return ActionResult({"StackId": stack.id})

    def _release(self, previous: Release) -> Release:
        if "TemplateURL" in self.params:
            body = self._cloud.template_at(self.region, self.params["TemplateURL"])
        else:
            body = self.params.get("TemplateBody", previous.body)
        parameters = {}
        for given in self.params.get("Parameters", []):
            name = given["ParameterKey"]
            value = (
                previous.parameters.get(name)
                if given.get("UsePreviousValue")
                else given.get("ParameterValue", "")
            )
            if value is not None:
                parameters[name] = value
        tags = (
            {tag["Key"]: tag["Value"] for tag in self.params["Tags"]}
            if "Tags" in self.params
            else previous.tags
        )
        return Release.read(body, parameters, tags)

    def _stacks(self) -> list[Stack]:
        return [stack for stack in self._cloud.stacks if stack.region == self.region]

    def _stack(self) -> Stack:
        name = self.params.get("StackName", "")
        if stack := self._cloud.find(self.region, name):
            return stack
        raise SagekeelError(f"Stack with id {name} does not exist")

    def _stack_to_update(self) -> Stack:
        stack = self._stack()
        if stack.status in ("ROLLBACK_COMPLETE", "DELETE_FAILED", "DELETE_COMPLETE"):
            raise SagekeelError(
                f"Stack:{stack.id} is in {stack.status} state and can not be updated."
            )
        return stack

    def _new_stack(self) -> Stack:
        name = self.params["StackName"]
        stack = self._cloud.find(self.region, name) or self._cloud.add(self.region, name)
        if stack.status != "REVIEW_IN_PROGRESS":
            raise ServiceException("AlreadyExistsException", f"Stack [{name}] already exists")
        return stack

    def _change_set(self) -> ChangeSet:
        name = self.params["ChangeSetName"]
        stack = self._cloud.find(self.region, self.params.get("StackName", ""))
        for each in reversed(self._change_sets):
            if each.id == name or (each.name == name and each.stack is stack):
                return each
        raise ServiceException("ChangeSetNotFound", f"ChangeSet [{name}] does not exist")


def _reads_ssm(release: Release) -> bool:
    """Whether the same template and parameters may still mean something new."""
    declared = mapping_at(release.template, "Parameters")
    return any(
        str(declared[name].get("Type")).startswith("AWS::SSM::Parameter::Value")
        and not is_version_parameter(value)
        for name, value in release.parameters.items()
    )


def _changes(old: Release, new: Release) -> list[dict[str, Any]]:
    changes = []
    for name, resource in (old.resources | new.resources).items():
        before, after = old.resources.get(name), new.resources.get(name)
        if before != after:
            action = "Add" if before is None else "Remove" if after is None else "Modify"
            was, now = mapping_at(before, "Properties"), mapping_at(after, "Properties")
            changed = [
                key for key in was | now if action == "Modify" and was.get(key) != now.get(key)
            ]
            details = [
                {"Target": {"Attribute": "Properties", "Name": key}, "Evaluation": "Static"}
                for key in changed
            ]
            change = {
                "Action": action,
                "LogicalResourceId": name,
                "ResourceType": resource.get("Type"),
            }
            changes.append({"Type": "Resource", "ResourceChange": change | {"Details": details}})
    return changes


def _identity(stack: Stack) -> dict[str, Any]:
    return {"StackId": stack.id, "StackName": stack.name}


def _summary(change_set: ChangeSet) -> dict[str, Any]:
    execution = (
        "UNAVAILABLE"
        if change_set.empty
        else "EXECUTE_COMPLETE"
        if change_set.executed
        else "AVAILABLE"
    )
    return {
        **_identity(change_set.stack),
        "ChangeSetId": change_set.id,
        "ChangeSetName": change_set.name,
        "CreationTime": change_set.created,
        "Status": "FAILED" if change_set.empty else "CREATE_COMPLETE",
        "StatusReason": _NO_CHANGES if change_set.empty else None,
        "ExecutionStatus": execution,
    }


def _parameters(release: Release) -> list[dict[str, str]]:
    return [
        {"ParameterKey": name, "ParameterValue": value}
        for name, value in release.parameters.items()
    ]


def _description(stack: Stack) -> dict[str, Any]:
    return {
        **_identity(stack),
        "CreationTime": stack.created,
        "StackStatus": stack.status,
        "StackStatusReason": stack.events[-1].reason if stack.events else None,
        "EnableTerminationProtection": stack.protected,
        "Parameters": _parameters(stack.release),
        "Tags": [{"Key": key, "Value": value} for key, value in stack.release.tags.items()],
        "Outputs": [
            {"OutputKey": name, "OutputValue": output.value, "ExportName": output.export}
            for name, output in stack.outputs.items()
        ],
    }


def _resources(stack: Stack) -> list[dict[str, Any]]:
    done = {event.logical_id: event for event in stack.events if event.status.endswith("_COMPLETE")}
    return [
        {
            **_identity(stack),
            "LogicalResourceId": name,
            "PhysicalResourceId": made.ref,
            "ResourceType": made.declared.type,
            "ResourceStatus": done[name].status,
            "Timestamp": done[name].time,
            "LastUpdatedTimestamp": done[name].time,
        }
        for name, made in stack.resources.items()
    ]
