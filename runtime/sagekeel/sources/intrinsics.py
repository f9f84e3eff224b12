"""The one resolver of CloudFormation's intrinsic functions.

What only a deploy can tell becomes a token.
"""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from sagekeel.nested import mapping_at, value_at
from sagekeel.sources import stand_ins
from sagekeel.sources.document import StandIn
from sagekeel.sources.parsed import MAX_BYTES, ParseError
from sagekeel.tokens import is_unresolved, token_for

_NO_VALUE = sentinel("_NO_VALUE")
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_LIST_PARAMETER = re.compile("CommaDelimitedList|List<")
# CDK passes a value through one of these resources to write it as JSON at deploy time.
_JSON_WRITERS = ("Custom::AWSCDKCfnJsonStringify", "Custom::AWSCDKCfnJson")

# Functions can multiply a template's size, so all work is charged to one budget, in bytes.
_COST_OF_A_VALUE = 32
_COST_OF_A_CONDITION = 256


class Resolver:
    """Resolves values in one template.

    A subclass that knows more overrides `ref`, `attribute` and `elsewhere`.

    Args:
        given: The parameters and pseudo parameters whose values are known.
        guess: Whether to use stand-ins: a parameter's default, a resource's likely name and ARN.
    """

    def __init__(
        self, template: Mapping[str, Any], given: Mapping[str, Any], *, guess: bool = False
    ) -> None:
        self.stand_ins: dict[str, StandIn] = {}
        """Those that were used, by name, since the caller last replaced this."""
        self._template = template
        self._given = given
        self._guess = guess
        self._budget = MAX_BYTES

    def resolve(self, value: Any) -> Any:
        """`value` with no intrinsic left in it. Raises ParseError if it has no end."""
        try:
            resolved = self._resolve(value)
        except RecursionError:
            raise ParseError("Its conditions or values refer to each other in a circle.") from None
        return None if resolved is _NO_VALUE else resolved

    def condition(self, name: str) -> bool | None:
        """Whether the template's condition `name` is true; None if that is not known yet."""
        is_true = self.resolve({"Fn::If": [name, True, False]})
        return is_true if isinstance(is_true, bool) else None

    def ref(self, name: str) -> Any:
        if name == "AWS::NoValue":
            return _NO_VALUE
        parameter = mapping_at(self._template, "Parameters", name)
        if name in self._given:
            value = self._given[name]
            self._spend(len(_text(value)))
        elif parameter:
            value = self._stand_in_or_token(name, stand_ins.for_parameter(parameter))
        else:
            resource = mapping_at(self._template, "Resources", name)
            value = self._stand_in_or_token(name, stand_ins.for_reference(name, resource))
        is_list = _LIST_PARAMETER.match(str(parameter.get("Type")))
        if is_list and not isinstance(value, list) and not is_unresolved(value):
            return [item.strip() for item in _text(value).split(",")]
        return value

    def attribute(self, name: str, attribute: str) -> Any:
        resource = mapping_at(self._template, "Resources", name)
        if attribute == "Value" and resource.get("Type") in _JSON_WRITERS:
            value = self._resolve(value_at(resource, "Properties", "Value"))
            return self._json(value) if isinstance(value, dict | list) else value
        stand_in = stand_ins.for_reference(name, resource, attribute)
        return self._stand_in_or_token(f"{name}.{attribute}", stand_in)

    def elsewhere(self, function: str, argument: Any) -> Any:
        """The value of a function that the template cannot settle, such as Fn::ImportValue."""
        if function == "Fn::ImportValue":
            return token_for(f"ImportValue:{argument}")
        return token_for(function)

    def _resolve(self, value: Any) -> Any:
        self._spend(_COST_OF_A_VALUE)
        if isinstance(value, str):
            self._spend(len(value))
            return stand_ins.hide_dynamic_references(value)
        if isinstance(value, list):
            return [item for item in map(self._resolve, value) if item is not _NO_VALUE]
        if not isinstance(value, dict):
            return value
        if is_intrinsic(value):
            [(function, argument)] = value.items()
            result = self._call(function, argument)
            return stand_ins.hide_dynamic_references(result) if isinstance(result, str) else result
        members = {key: self._resolve(item) for key, item in value.items()}
        return {key: item for key, item in members.items() if item is not _NO_VALUE}

    def _call(self, function: str, argument: Any) -> Any:
        """Apply a function. These two look at their argument before it is resolved."""
        match function, argument:
            case "Fn::If", [condition, if_true, if_false]:
                is_true = self._evaluate({"Condition": condition})
                if is_true is None:
                    return token_for(f"If:{condition}")
                return self._resolve(if_true if is_true else if_false)
            # A split and a join are CloudFormation's way to replace text.
            case "Fn::Join", [str(new), {"Fn::Split": [str(old), whole]}] if old:
                text = _text(self._resolve(whole))
                self._spend(len(new) * text.count(old))
                return stand_ins.replace_around_tokens(text, old, new)
        return self._apply(function, self._resolve(argument))

    def _apply(self, function: str, argument: Any) -> Any:
        match function, argument:
            case "Ref", str(target):
                return self.ref(target)
            case "Fn::GetAtt", str(target):
                name, _, attribute = target.partition(".")
                return self.attribute(name, attribute)
            case "Fn::GetAtt", [str(name), *attribute_parts]:
                return self.attribute(name, ".".join(map(_text, attribute_parts)))
            case "Fn::Join", [str(separator), list(parts)]:
                self._spend(len(separator) * len(parts))
                return separator.join(map(_text, parts))
            case "Fn::Join", [str(), parts] if is_unresolved(parts):
                return parts
            case ("Fn::Sub", str(text)) | ("Fn::Sub", [str(text)]):
                return self._substitute(text, {})
            case "Fn::Sub", [str(text), dict(variables)]:
                return self._substitute(text, variables)
            case "Fn::Split", [str(separator), str(text)] if separator and not is_unresolved(text):
                return text.split(separator)
            case "Fn::Select", [index, list(items)] if str(index) in map(str, range(len(items))):
                return items[int(index)]
            case "Fn::FindInMap", [*keys] if len(keys) >= 3 and not any(map(is_unresolved, keys)):
                found = value_at(self._template, "Mappings", *map(_text, keys[:3]))
                if found is None:
                    found = value_at(keys[-1], "DefaultValue")
                if found is not None:
                    return self._resolve(found)
            case "Fn::Base64", str(text) if not is_unresolved(text):
                self._spend(len(text))
                return base64.b64encode(text.encode(errors="replace")).decode()
            case "Fn::Length", list(items):
                return len(items)
            case "Fn::ToJsonString", dict() | list():
                return self._json(argument)
        return self.elsewhere(function, argument)

    def _substitute(self, text: str, variables: Mapping[str, Any]) -> str:
        def value_of(match: re.Match[str]) -> str:
            name = match[1].strip()
            if name.startswith("!"):  # ${!Name} is the literal text ${Name}.
                return f"${{{name[1:]}}}"
            if is_unresolved(match[0]):
                return match[0]
            if name in variables:
                value = _text(variables[name])
                self._spend(len(value))
                return value
            return _text(self._call("Fn::GetAtt" if "." in name else "Ref", name))

        return _VARIABLE.sub(value_of, text)

    def _evaluate(self, condition: Any) -> bool | None:
        """Whether a condition is true; None if that is not known yet."""
        self._spend(_COST_OF_A_CONDITION)
        match condition:
            case bool():
                return condition
            case {"Condition": str(name)}:
                return self._evaluate(value_at(self._template, "Conditions", name))
            case {"Fn::Equals": [_, _] as operands}:
                left, right = (_text(self._resolve(operand)) for operand in operands)
                if not is_unresolved(left) and not is_unresolved(right):
                    return left == right
            case {"Fn::Not": [operand]}:
                if (result := self._evaluate(operand)) is not None:
                    return not result
            case {"Fn::And": list(operands)}:
                results = [self._evaluate(operand) for operand in operands]
                if False in results or None not in results:
                    return all(results)
            case {"Fn::Or": list(operands)}:
                results = [self._evaluate(operand) for operand in operands]
                if True in results or None not in results:
                    return any(results)
        return None

    def _stand_in_or_token(self, name: str, stand_in: Any) -> Any:
        if not self._guess or stand_in is None:
            return token_for(name)
        self._spend(len(_text(stand_in)))
        self.stand_ins[name] = StandIn(name, stand_in)
        return stand_in

    def _json(self, value: object) -> str:
        text = json.dumps(value, ensure_ascii=False)
        self._spend(len(text))
        return text

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise ParseError(
                f"Its intrinsic functions expand to over {MAX_BYTES >> 20} MiB, which is the limit."
            )


def is_intrinsic(value: object) -> bool:
    if not isinstance(value, dict) or len(value) != 1:
        return False
    [key] = value
    return bool(key == "Ref" or key.startswith("Fn::"))


def _text(value: object) -> str:
    """A value as CloudFormation puts it into a string."""
    if value is _NO_VALUE:
        return ""
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)
