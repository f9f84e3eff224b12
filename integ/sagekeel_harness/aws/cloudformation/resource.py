"""What a stack asks of a resource type, and what it gets back."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.isolation import ACCOUNT_ID


class Clients(Protocol):
    def __call__(self, service: str, region: str) -> Any: ...


@dataclass(frozen=True)
class Declared:
    """A resource of a template, with its values resolved."""

    stack: str
    region: str
    logical_id: str
    type: str
    properties: Mapping[str, Any]
    stack_tags: Mapping[str, str]

    @property
    def tags(self) -> dict[str, str]:
        """Its own, over those that it inherits from the stack."""
        return {
            **self.stack_tags,
            **{tag["Key"]: str(tag["Value"]) for tag in self.properties.get("Tags", [])},
        }

    def is_true(self, name: str) -> bool:
        return str(self.properties.get(name)).lower() == "true"

    def required(self, name: str) -> Any:
        if name not in self.properties:
            raise SagekeelError(f"Property {name} cannot be empty.")
        return self.properties[name]

    def name(self, given_by: str, longest: int = 63) -> str:
        """The name in that property, or else one made up as CloudFormation would, but the same on every run."""
        suffix = f"{zlib.crc32(f'{self.region}/{self.stack}/{self.logical_id}'.encode()):08x}"
        made_up = f"{self.stack}-{self.logical_id}"[: longest - 9].rstrip("-").lower()
        return str(self.properties.get(given_by) or f"{made_up}-{suffix}")

    def arn(self, service: str, resource: str) -> str:
        region = "" if service in ("iam", "s3") else self.region
        return f"arn:{get_partition(self.region)}:{service}:{region}:{'' if service == 's3' else ACCOUNT_ID}:{resource}"


@dataclass(frozen=True)
class Made:
    """A resource that exists."""

    declared: Declared
    ref: str
    attributes: Mapping[str, Any] = field(default_factory=dict)


class ResourceType(Protocol):
    """Either method fails the deploy by raising SagekeelError or one of botocore's errors."""

    def put(self, declared: Declared, old: Made | None) -> Made:
        """Creates it, or updates `old`. A new `ref` means that it was replaced, and the stack deletes the old one."""

    def delete(self, made: Made) -> None: ...


def url_suffix(region: str) -> str:
    return "amazonaws.com.cn" if get_partition(region) == "aws-cn" else "amazonaws.com"
