"""A template's values during a deploy, when its resources, parameters and imports are known."""

import ipaddress
import itertools
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from moto.utilities.utils import get_partition

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at
from sagekeel.sources import stand_ins
from sagekeel.sources.intrinsics import Resolver
from sagekeel.tokens import is_unresolved, token_for
from sagekeel_harness.aws.cloudformation.resource import Made, url_suffix
from sagekeel_harness.aws.isolation import ACCOUNT_ID

if TYPE_CHECKING:
    from sagekeel_harness.aws.cloudformation.stack import Release, Stack

_JSON_TEXT = ("Manifest", "PipelineDefinitionBody")


class Values(Resolver):
    """Calls `need` for each resource that a value refers to, so resources are made in an order that works."""

    def __init__(self, stack: "Stack", release: "Release", need: Callable[[str], Made]) -> None:
        self.imports: set[str] = set()
        self._stack, self._need = stack, need
        self._known = {
            "AWS::AccountId": ACCOUNT_ID,
            "AWS::NotificationARNs": [],
            "AWS::Partition": get_partition(stack.region),
            "AWS::Region": stack.region,
            "AWS::StackId": stack.id,
            "AWS::StackName": stack.name,
            "AWS::URLSuffix": url_suffix(stack.region),
        }
        for name, value in release.parameters.items():
            kind = str(mapping_at(release.template, "Parameters", name).get("Type"))
            if kind.startswith("AWS::SSM::Parameter::Value"):
                value = stack.cloud.ssm_parameter(stack.region, value) or token_for(
                    f"SSM parameter {value}"
                )
            self._known[name] = value.split(",") if "::Value<" in kind and "List" in kind else value
        super().__init__(release.template, self._known)

    def settled(self, value: Any, used: dict[str, Any]) -> Any:
        """`value` resolved, with stand-ins for what local AWS cannot know. `used` gains those."""
        return stand_ins.fill(_fill_json_text(self.resolve(value), used), used)

    def ref(self, name: str) -> Any:
        return (
            super().ref(name)
            if name in self._known or name == "AWS::NoValue"
            else self._need(name).ref
        )

    def attribute(self, name: str, attribute: str) -> Any:
        attributes = self._need(name).attributes
        return (
            attributes[attribute] if attribute in attributes else super().attribute(name, attribute)
        )

    def elsewhere(self, function: str, argument: Any) -> Any:
        cloud, region = self._stack.cloud, self._stack.region
        match function, argument:
            case "Fn::ImportValue", str(export):
                if export in (exports := cloud.exports(region)):
                    self.imports.add(export)
                    return exports[export].value
            case "Fn::GetStackOutput", {"StackName": str(name), "OutputName": str(output)}:
                other = cloud.find(argument.get("Region", region), name)
                if other and output in other.outputs:
                    return other.outputs[output].value
                return token_for(f"output {name}.{output}")
            case "Fn::GetAZs", str(given):
                return [f"{given or region}{zone}" for zone in "abc"]
            case "Fn::Cidr", [str(block), count, bits] if not is_unresolved(block):
                return _subnets(block, count, bits)
        return super().elsewhere(function, argument)


def _subnets(block: str, count: Any, bits: Any) -> list[str]:
    try:
        network = ipaddress.ip_network(block)
        return list(
            map(
                str,
                itertools.islice(
                    network.subnets(new_prefix=network.max_prefixlen - int(bits)), int(count)
                ),
            )
        )
    except ValueError as error:
        raise SagekeelError(f"Fn::Cidr: {error}") from None


def _fill_json_text(value: Any, used: dict[str, Any]) -> Any:
    """Inside JSON text a stand-in must suit its own key, and may be a number or a list."""
    if not isinstance(value, Mapping):
        return value
    return {
        key: json.dumps(stand_ins.fill(json.loads(stand_ins.quote_bare_tokens(item)), used))
        if key in _JSON_TEXT and is_unresolved(item)
        else _fill_json_text(item, used)
        for key, item in value.items()
    }
