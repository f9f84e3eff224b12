"""A template's values during a deploy, when its resources, parameters and imports are known."""

import ipaddress
import json
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.sources import stand_ins
from sagekeel.sources.intrinsics import Resolver
from sagekeel.tokens import is_unresolved, token_for
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.resource import Made, url_suffix
from sagekeel_harness.aws.cloudformation.stack import Stack, Stacks
from sagekeel_harness.aws.isolation import ACCOUNT_ID

_JSON_TEXT_PROPERTIES = ("Manifest", "PipelineDefinitionBody")


class Values(Resolver):
    """Resolves the values of one release of a stack.

    Args:
        read_ssm: Gives the SSM parameter of a region and a name, or None.
        require: Gives the resource of a logical id. It makes that resource first if need be, so
            resources are made in an order that works.
    """

    def __init__(
        self,
        stack: Stack,
        release: Release,
        stacks: Stacks,
        read_ssm: Callable[[str, str], str | None],
        require: Callable[[str], Made],
    ) -> None:
        self.imports: set[str] = set()
        self._stack = stack
        self._stacks = stacks
        self._require = require
        self._parameters: dict[str, Any] = {
            "AWS::AccountId": ACCOUNT_ID,
            "AWS::NotificationARNs": [],
            "AWS::Partition": get_partition(stack.region),
            "AWS::Region": stack.region,
            "AWS::StackId": stack.id,
            "AWS::StackName": stack.name,
            "AWS::URLSuffix": url_suffix(stack.region),
        }
        for name, value in release.parameters.items():
            self._parameters[name] = value
            if release.is_in_ssm(name):
                stored = read_ssm(stack.region, value) or token_for(f"SSM parameter {value}")
                is_list = "List" in release.parameter_type(name)
                self._parameters[name] = stored.split(",") if is_list else stored
        super().__init__(release.template, self._parameters)

    def filled(self, value: Any, used: dict[str, Any]) -> Any:
        """`value` resolved, with stand-ins for what local AWS cannot know. `used` gains those."""
        return stand_ins.fill(_fill_json_text(self.resolve(value), used), used)

    def ref(self, name: str) -> Any:
        if name in self._parameters or name == "AWS::NoValue":
            return super().ref(name)
        return self._require(name).ref

    def attribute(self, name: str, attribute: str) -> Any:
        attributes = self._require(name).attributes
        if attribute in attributes:
            return attributes[attribute]
        return super().attribute(name, attribute)

    def elsewhere(self, function: str, argument: Any) -> Any:
        match function, argument:
            case "Fn::ImportValue", str(export):
                if exporter := self._stacks.exporter(self._stack, export):
                    self.imports.add(export)
                    return exporter.exports[export].value
            case "Fn::GetStackOutput", {"StackName": str(name), "OutputName": str(output)}:
                return self._output_of(argument.get("Region", self._stack.region), name, output)
            case "Fn::GetAZs", str(region):
                return [f"{region or self._stack.region}{zone}" for zone in "abc"]
            case "Fn::Cidr", [str(block), count, bits] if not is_unresolved(block):
                return _subnets(block, count, bits)
        return super().elsewhere(function, argument)

    def _output_of(self, region: str, name: str, output: str) -> str:
        in_own_account = self._stacks.find(self._stack.account, region, name)
        other = in_own_account or self._stacks.find(None, region, name)
        if other and output in other.outputs:
            return other.outputs[output].value
        return token_for(f"output {name}.{output}")


def _subnets(block: str, count: Any, host_bits: Any) -> list[str]:
    try:
        network = ipaddress.ip_network(block)
        subnets = network.subnets(new_prefix=network.max_prefixlen - int(host_bits))
        return [str(subnet) for subnet in islice(subnets, int(count))]
    except ValueError as error:
        raise SagekeelError(f"Fn::Cidr: {error}") from None


def _fill_json_text(value: Any, used: dict[str, Any]) -> Any:
    """Inside JSON text a stand-in must suit its own key, and may be a number or a list."""
    if not isinstance(value, Mapping):
        return value
    filled = {}
    for key, item in value.items():
        if key in _JSON_TEXT_PROPERTIES and is_unresolved(item):
            document = json.loads(stand_ins.quote_bare_tokens(item))
            filled[key] = json.dumps(stand_ins.fill(document, used))
        else:
            filled[key] = _fill_json_text(item, used)
    return filled
