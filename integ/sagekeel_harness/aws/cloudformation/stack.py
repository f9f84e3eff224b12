"""What CloudFormation remembers: each stack's state, and the exports that tie stacks together."""

import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from moto.core.utils import utcnow
from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.resource import Declared, Made
from sagekeel_harness.aws.isolation import ACCOUNT_ID

STACK_TYPE = "AWS::CloudFormation::Stack"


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
    def __init__(self, account: str, region: str, name: str) -> None:
        self.account = account
        self.region = region
        self.name = name
        self.arn_prefix = f"arn:{get_partition(region)}:cloudformation:{region}:{ACCOUNT_ID}"
        self.id = f"{self.arn_prefix}:stack/{name}/{uuid.uuid4()}"
        self.created = utcnow()
        self.status = "REVIEW_IN_PROGRESS"
        self.protected = False
        self.release = Release()
        self.resources: dict[str, Made] = {}
        """By logical id, each after those that it depends on."""
        self.outputs: dict[str, Output] = {}
        self.imports: set[str] = set()
        """The names of the exports that it uses."""
        self.events: list[Event] = []

    @property
    def exports(self) -> dict[str, Output]:
        return {output.export: output for output in self.outputs.values() if output.export}

    def output_values(self) -> dict[str, str]:
        return {name: output.value for name, output in self.outputs.items()}

    def set_status(self, status: str, reason: str | None = None) -> None:
        self.status = status
        self.events.append(Event(self._next_time(), self.name, STACK_TYPE, self.id, status, reason))

    def record(self, resource: Declared, ref: str, status: str, reason: str | None = None) -> None:
        time = self._next_time()
        self.events.append(Event(time, resource.logical_id, resource.type, ref, status, reason))

    def _next_time(self) -> datetime:
        if not self.events:
            return utcnow()
        # The CDK CLI orders events by their time, to the millisecond.
        return max(utcnow(), self.events[-1].time + timedelta(milliseconds=1))


class Stacks:
    """Every stack, deleted ones too. Where a method takes an account, None stands for any."""

    def __init__(self) -> None:
        self._stacks: list[Stack] = []

    def __iter__(self) -> Iterator[Stack]:
        return iter(self._stacks)

    def add(self, account: str, region: str, name: str) -> Stack:
        stack = Stack(account, region, name)
        self._stacks.append(stack)
        return stack

    def within(self, account: str | None, region: str) -> list[Stack]:
        return [
            stack for stack in self if stack.region == region and account in (None, stack.account)
        ]

    def find(self, account: str | None, region: str, name_or_id: str) -> Stack | None:
        """As on AWS, a deleted stack is still found by its id, but not by its name."""
        for stack in self.within(account, region):
            if stack.id == name_or_id:
                return stack
            if stack.name == name_or_id and stack.status != "DELETE_COMPLETE":
                return stack
        return None

    def exporter(self, importer: Stack, export: str) -> Stack | None:
        """The stack whose export of that name `importer` gets."""
        exporters = [
            stack for stack in self.within(None, importer.region) if export in stack.exports
        ]
        for stack in exporters:
            if stack.account == importer.account:
                return stack
        # A stack that names no account may be meant for any.
        for stack in exporters:
            if ACCOUNT_ID in (stack.account, importer.account):
                return stack
        return None

    def check_exports(self, stack: Stack, outputs: Mapping[str, Output]) -> None:
        """Refuses to take another stack's export, or to change or drop one that is imported."""
        wanted = {output.export: output for output in outputs.values() if output.export}
        for other in self.within(stack.account, stack.region):
            taken = sorted(wanted.keys() & other.exports.keys())
            if taken and other is not stack:
                raise SagekeelError(
                    f"Export with name {taken[0]} is already exported by stack {other.id}"
                )
        for name, export in stack.exports.items():
            importers = [
                other.name
                for other in self
                if name in other.imports and self.exporter(other, name) is stack
            ]
            if importers and wanted.get(name) != export:
                raise SagekeelError(
                    f"Cannot update or delete export {name} as it is in use by "
                    f"{', '.join(importers)}."
                )
