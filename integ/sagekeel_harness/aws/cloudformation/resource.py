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
    account: str
    """The account that its stack names. moto holds everything in one, ACCOUNT_ID."""
    region: str
    logical_id: str
    type: str
    properties: Mapping[str, Any]
    stack_tags: Mapping[str, str]
    name_suffix: str = ""
    """Added to its name in moto, when a stack of another account has taken that name."""

    @property
    def tags(self) -> dict[str, str]:
        """Its own, over those that it inherits from the stack."""
        own = {tag["Key"]: str(tag["Value"]) for tag in self.properties.get("Tags", [])}
        return {**self.stack_tags, **own}

    def is_true(self, name: str) -> bool:
        return str(self.properties.get(name)).lower() == "true"

    def required(self, name: str) -> Any:
        if name not in self.properties:
            raise SagekeelError(f"Property {name} cannot be empty.")
        return self.properties[name]

    def name(self, property_name: str, longest: int = 63) -> str:
        """The name in that property, or else a generated one that is the same on every run."""
        if given := self.properties.get(property_name):
            stem, fifo, rest = str(given).partition(".fifo")
            return f"{stem}{self.name_suffix}{fifo}{rest}"
        identity = f"{self.account}/{self.region}/{self.stack}/{self.logical_id}"
        checksum = f"-{zlib.crc32(identity.encode()):08x}"
        prefix = f"{self.stack}-{self.logical_id}"[: longest - len(checksum)]
        return prefix.rstrip("-").lower() + checksum

    def arn(self, service: str, resource: str) -> str:
        partition = get_partition(self.region)
        if service == "s3":
            return f"arn:{partition}:s3:::{resource}"
        if service == "iam":
            return f"arn:{partition}:iam::{ACCOUNT_ID}:{resource}"
        return f"arn:{partition}:{service}:{self.region}:{ACCOUNT_ID}:{resource}"


@dataclass(frozen=True)
class Made:
    """A resource that exists."""

    declared: Declared
    ref: str
    attributes: Mapping[str, Any] = field(default_factory=dict)


class ResourceType(Protocol):
    """Either method fails the deploy by raising SagekeelError or one of botocore's errors."""

    def put(self, declared: Declared, old: Made | None) -> Made:
        """Creates it, or updates `old`. After a new `ref`, the stack deletes the old one."""

    def delete(self, made: Made) -> None: ...


def url_suffix(region: str) -> str:
    return "amazonaws.com.cn" if get_partition(region) == "aws-cn" else "amazonaws.com"
