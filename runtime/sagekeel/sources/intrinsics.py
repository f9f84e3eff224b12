"""The one resolver of CloudFormation's intrinsic functions. What only a deploy can tell becomes an unknown."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from sagekeel.nested import mapping_at, value_at
from sagekeel.sources import stand_ins
from sagekeel.sources.parsed import MAX_BYTES, ParseError
from sagekeel.tokens import is_unresolved, token_for

_NO_VALUE = object()
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_COST_OF_A_STEP = 32


class Resolver:
    """Resolves values in one template. A subclass that knows more overrides `ref`, `attribute` and `elsewhere`.

    Args:
        given: The parameters and pseudo parameters whose values are known.
        guess: Whether a parameter is taken at its default, and a resource given a likely name and ARN.
    """

    def __init__(
        self, template: Mapping[str, Any], given: Mapping[str, Any], *, guess: bool = False
    ) -> None:
        self.guessed: dict[str, Any] = {}
        """What was guessed, by name, since the caller last replaced this."""
        self._template, self._given, self._guess = template, given, guess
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
        holds = self.resolve({"Fn::If": [name, True, False]})
        return holds if isinstance(holds, bool) else None

    def _resolve(self, value: Any) -> Any:
        self._spend(_COST_OF_A_STEP)
        if isinstance(value, str):
            self._spend(len(value))
            return stand_ins.hide_dynamic_references(value)
        if isinstance(value, list):
            return [item for item in map(self._resolve, value) if item is not _NO_VALUE]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and ((name := next(iter(value))) == "Ref" or name.startswith("Fn::")):
            result = self._call(name, value[name])
            return stand_ins.hide_dynamic_references(result) if isinstance(result, str) else result
        return {
            key: resolved
            for key, item in value.items()
            if (resolved := self._resolve(item)) is not _NO_VALUE
        }

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise ParseError(
                f"Its intrinsic functions expand to over {MAX_BYTES >> 20} MiB, which is the limit."
            )

    def _call(self, name: str, argument: Any) -> Any:
        if name == "Fn::If" and isinstance(argument, list) and len(argument) == 3:
            holds = self._holds({"Condition": argument[0]})
            return (
                token_for(f"If:{argument[0]}")
                if holds is None
                else self._resolve(argument[2 - holds])
            )
        match name, argument:
            case "Fn::Join", [str(new), {"Fn::Split": [str(old), text]}] if (
                old
            ):  # CloudFormation's way to replace
                text = _text(self._resolve(text))
                self._spend(len(new) * text.count(old))
                return stand_ins.replace_around_tokens(text, old, new)
        argument = self._resolve(argument)
        match name, argument:
            case "Ref", str(target):
                return self.ref(target)
            case "Fn::GetAtt", str(target):
                return self.attribute(*target.partition(".")[::2])
            case "Fn::GetAtt", [str(target), *attribute]:
                return self.attribute(target, ".".join(map(_text, attribute)))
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
                if (
                    found := value_at(keys[-1], "DefaultValue") if found is None else found
                ) is not None:
                    return self._resolve(found)
            case "Fn::Base64", str(text) if not is_unresolved(text):
                self._spend(len(text))
                return base64.b64encode(text.encode(errors="replace")).decode()
            case "Fn::Length", list(items):
                return len(items)
            case "Fn::ToJsonString", dict() | list() as value:
                return self._json(value)
        return self.elsewhere(name, argument)

    def elsewhere(self, function: str, argument: Any) -> Any:
        """The value of a function that the template alone cannot settle, such as Fn::ImportValue or Fn::GetAZs."""
        return token_for(f"ImportValue:{argument}" if function == "Fn::ImportValue" else function)

    def ref(self, name: str) -> Any:
        if name == "AWS::NoValue":
            return _NO_VALUE
        parameter = mapping_at(self._template, "Parameters", name)
        if name in self._given:
            value = self._given[name]
            self._spend(len(_text(value)))
        elif parameter:
            value = self._guessed(name, stand_ins.for_parameter(parameter))
        else:
            value = self._guessed(
                name, stand_ins.for_reference(name, mapping_at(self._template, "Resources", name))
            )
        if re.match("CommaDelimitedList|List<", str(parameter.get("Type"))) and not isinstance(
            value, list
        ):
            return (
                value
                if is_unresolved(value)
                else [item.strip() for item in _text(value).split(",")]
            )
        return value

    def attribute(self, name: str, attribute: str) -> Any:
        resource = mapping_at(self._template, "Resources", name)
        # CDK passes a value through these two resources to write it as JSON at deploy time.
        if attribute == "Value" and resource.get("Type") in (
            "Custom::AWSCDKCfnJsonStringify",
            "Custom::AWSCDKCfnJson",
        ):
            value = self._resolve(value_at(resource, "Properties", "Value"))
            return self._json(value) if isinstance(value, dict | list) else value
        return self._guessed(
            f"{name}.{attribute}", stand_ins.for_reference(name, resource, attribute)
        )

    def _guessed(self, name: str, guess: Any) -> Any:
        if not self._guess or guess is None:
            return token_for(name)
        self._spend(len(_text(guess)))
        self.guessed[name] = guess
        return guess

    def _json(self, value: object) -> str:
        text = json.dumps(value, ensure_ascii=False)
        self._spend(len(text))
        return text

    def _substitute(self, text: str, variables: Mapping[str, Any]) -> str:
        def value_of(match: re.Match[str]) -> str:
            name = match[1].strip()
            if name.startswith("!"):
                return f"${{{name[1:]}}}"
            if is_unresolved(match[0]):
                return match[0]
            if name in variables:
                self._spend(len(value := _text(variables[name])))
                return value
            return _text(self._call("Fn::GetAtt" if "." in name else "Ref", name))

        return _VARIABLE.sub(value_of, text)

    def _holds(self, condition: Any) -> bool | None:
        """Whether a condition is true; None if that is not known yet."""
        self._spend(8 * _COST_OF_A_STEP)
        match condition:
            case bool():
                return condition
            case {"Condition": str(name)}:
                return self._holds(value_at(self._template, "Conditions", name))
            case {"Fn::Equals": [left, right]}:
                left, right = _text(self._resolve(left)), _text(self._resolve(right))
                return None if is_unresolved(left) or is_unresolved(right) else left == right
            case {"Fn::Not": [inner]}:
                return None if (holds := self._holds(inner)) is None else not holds
            case {"Fn::And": list(inner)} | {"Fn::Or": list(inner)}:
                settles, values = "Fn::Or" in condition, [self._holds(each) for each in inner]
                return settles if settles in values else None if None in values else not settles
        return None


def _text(value: object) -> str:
    """A value as CloudFormation puts it into a string."""
    if value is _NO_VALUE:
        return ""
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)
