"""The part of CloudFormation's API that the CDK CLI and most scripts call.

Every operation ends before it answers. If it fails, the stack's status and events say so.
"""

from contextlib import suppress
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.request import Request
from moto.core.responses import ActionResult, BaseResponse
from werkzeug import Response
lazy from moto.iam.models import get_account_id_from

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.cloudformation import descriptions
from sagekeel_harness.aws.cloudformation.change_sets import ChangeSet, changes_nothing
from sagekeel_harness.aws.cloudformation.cloud import Cloud
from sagekeel_harness.aws.cloudformation.operations import DeployFailed
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.stack import Stack
from sagekeel_harness.aws.isolation import ACCOUNT_ID

_ASSUMED_ROLE_KEY_PREFIX = "ASIA"


class CloudFormationApi:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._change_sets: list[ChangeSet] = []

    def answer(self, environ: dict[str, Any]) -> Response:
        with self._cloud.lock:
            return _Handler(self._cloud, self._change_sets).answer(environ)


class _Handler(BaseResponse):
    """One request. moto parses it, calls the method named for its action, and writes the answer."""

    def __init__(self, cloud: Cloud, change_sets: list[ChangeSet]) -> None:
        super().__init__(service_name="cloudformation")
        self.automated_parameter_parsing = True
        self._cloud = cloud
        self._change_sets = change_sets

    def answer(self, environ: dict[str, Any]) -> Response:
        try:
            status, headers, body = self._dispatch(Request(environ))
        except SagekeelError as error:
            refusal = ServiceException("ValidationError", str(error))
            status, headers, body = self.serialized(ActionResult(refusal))
        return Response(body, status, {name: str(value) for name, value in headers.items()})

    def create_stack(self) -> ActionResult:
        release = self._release(Release())
        stack = self._new_stack()
        stack.protected = self.params.get("EnableTerminationProtection", False)
        return self._deploy(stack, release)

    def update_stack(self) -> ActionResult:
        stack = self._stack_to_update()
        release = self._release(stack.release)
        if changes_nothing(stack, release):
            raise SagekeelError("No updates are to be performed.")
        return self._deploy(stack, release)

    def delete_stack(self) -> ActionResult:
        if stack := self._find_stack():
            if stack.protected:
                raise SagekeelError(
                    f"Stack [{stack.name}] cannot be deleted while TerminationProtection is enabled"
                )
            with suppress(DeployFailed):
                self._cloud.delete(stack)
        return ActionResult({})

    def update_termination_protection(self) -> ActionResult:
        stack = self._stack()
        stack.protected = self.params["EnableTerminationProtection"]
        return ActionResult({"StackId": stack.id})

    def create_change_set(self) -> ActionResult:
        match self.params.get("ChangeSetType"):
            case "IMPORT":
                raise NotImplementedError("Resources cannot be imported.")
            case "CREATE":
                release = self._release(Release())
                stack = self._new_stack()
            case _:
                stack = self._stack_to_update()
                release = self._release(stack.release)
        change_set = ChangeSet(stack, self.params["ChangeSetName"], release)
        self._change_sets.append(change_set)
        return ActionResult({"Id": change_set.id, "StackId": stack.id})

    def describe_change_set(self) -> ActionResult:
        change_set = self._change_set()
        details = {
            "Changes": change_set.changes,
            "Parameters": descriptions.of_parameters(change_set.release),
        }
        return ActionResult(descriptions.of_change_set(change_set) | details)

    def list_change_sets(self) -> ActionResult:
        stack = self._stack()
        own = [change_set for change_set in self._change_sets if change_set.stack is stack]
        return ActionResult({"Summaries": [descriptions.of_change_set(each) for each in own]})

    def execute_change_set(self) -> ActionResult:
        change_set = self._change_set()
        if change_set.execution_status != "AVAILABLE":
            raise ServiceException(
                "InvalidChangeSetStatus", f"ChangeSet [{change_set.id}] cannot be executed"
            )
        change_set.execution_status = "EXECUTE_COMPLETE"
        return self._deploy(change_set.stack, change_set.release)

    def delete_change_set(self) -> ActionResult:
        with suppress(ServiceException):
            self._change_sets.remove(self._change_set())
        return ActionResult({})

    def describe_stacks(self) -> ActionResult:
        if "StackName" in self.params:
            stacks = [self._stack()]
        else:
            stacks = [stack for stack in self._stacks() if stack.status != "DELETE_COMPLETE"]
        return ActionResult({"Stacks": [descriptions.of_stack(stack) for stack in stacks]})

    def list_stacks(self) -> ActionResult:
        statuses = self.params.get("StackStatusFilter")
        stacks = [stack for stack in self._stacks() if not statuses or stack.status in statuses]
        return ActionResult({"StackSummaries": [descriptions.of_stack(stack) for stack in stacks]})

    def describe_stack_events(self) -> ActionResult:
        return ActionResult({"StackEvents": descriptions.of_events(self._stack())})

    def describe_events(self) -> ActionResult:
        """The CDK CLI asks here for the findings of AWS's early validation, which is not run."""
        return ActionResult({"OperationEvents": []})

    def list_stack_resources(self) -> ActionResult:
        return ActionResult({"StackResourceSummaries": descriptions.of_resources(self._stack())})

    def describe_stack_resources(self) -> ActionResult:
        resources = descriptions.of_resources(self._stack())
        if wanted := self.params.get("LogicalResourceId"):
            resources = [each for each in resources if each["LogicalResourceId"] == wanted]
        return ActionResult({"StackResources": resources})

    def get_template(self) -> ActionResult:
        if "ChangeSetName" in self.params:
            return ActionResult({"TemplateBody": self._change_set().release.body})
        return ActionResult({"TemplateBody": self._stack().release.body})

    def list_exports(self) -> ActionResult:
        exports = [
            {"Name": name, "Value": export.value, "ExportingStackId": stack.id}
            for stack in self._stacks()
            for name, export in stack.exports.items()
        ]
        return ActionResult({"Exports": exports})

    def _deploy(self, stack: Stack, release: Release) -> ActionResult:
        with suppress(DeployFailed):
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
            if not given.get("UsePreviousValue"):
                parameters[name] = given.get("ParameterValue", "")
            elif name in previous.parameters:
                parameters[name] = previous.parameters[name]
        tags = previous.tags
        if "Tags" in self.params:
            tags = {tag["Key"]: tag["Value"] for tag in self.params["Tags"]}
        return Release.read(body, parameters, tags)

    def _account(self) -> str | None:
        """That of the role that the caller assumed, as the CDK CLI does. Others see all stacks."""
        access_key = self.get_access_key()
        if access_key.startswith(_ASSUMED_ROLE_KEY_PREFIX):
            return get_account_id_from(access_key)
        return None

    def _stacks(self) -> list[Stack]:
        return self._cloud.stacks.within(self._account(), self.region)

    def _find_stack(self) -> Stack | None:
        name = self.params.get("StackName", "")
        return self._cloud.stacks.find(self._account(), self.region, name)

    def _stack(self) -> Stack:
        if stack := self._find_stack():
            return stack
        raise SagekeelError(f"Stack with id {self.params.get('StackName', '')} does not exist")

    def _stack_to_update(self) -> Stack:
        stack = self._stack()
        if stack.status in ("ROLLBACK_COMPLETE", "DELETE_FAILED", "DELETE_COMPLETE"):
            raise SagekeelError(
                f"Stack:{stack.id} is in {stack.status} state and can not be updated."
            )
        return stack

    def _new_stack(self) -> Stack:
        name = self.params["StackName"]
        stack = self._find_stack()
        if stack is None:
            return self._cloud.stacks.add(self._account() or ACCOUNT_ID, self.region, name)
        if stack.status != "REVIEW_IN_PROGRESS":
            raise ServiceException("AlreadyExistsException", f"Stack [{name}] already exists")
        return stack

    def _change_set(self) -> ChangeSet:
        name = self.params["ChangeSetName"]
        stack = self._find_stack()
        for change_set in reversed(self._change_sets):
            if change_set.id == name or (change_set.name == name and change_set.stack is stack):
                return change_set
        raise ServiceException("ChangeSetNotFound", f"ChangeSet [{name}] does not exist")
