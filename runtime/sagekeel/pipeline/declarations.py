"""What a definition declares, and what can be told of its values before it runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sagekeel.pipeline.expressions import expressions_in, is_expression
from sagekeel.pipeline.key_checks import KnownNames


class KnownText(NamedTuple):
    """How a value's text starts."""

    text: str
    is_whole: bool


@dataclass(frozen=True)
class Declarations:
    """Empty for a request that stands alone, outside any pipeline."""

    parameter_types: Mapping[str, str] = field(default_factory=dict)
    """By the parameter's name. Empty text where the type is not a valid one."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """By the path that a Get names, such as Parameters.InstanceType."""
    steps: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def parameter_names(self) -> KnownNames:
        return KnownNames(self.parameter_types)

    @cached_property
    def step_names(self) -> KnownNames:
        return KnownNames(self.steps)

    def parameter_type(self, value: object) -> str | None:
        """The type of the parameter that `value` stands for, if it stands for one."""
        path = value.get("Get") if is_expression(value) else None
        if not isinstance(path, str):
            return None
        return self.parameter_types.get(path.removeprefix("Parameters.")) or None

    def with_defaults(self, value: Any) -> Any:
        """`value` with each parameter in it at its default."""
        if not self.defaults:
            return value
        match value:
            case {"Get": str(path)}:
                return self.defaults.get(path, value)
            case dict():
                return {key: self.with_defaults(item) for key, item in value.items()}
            case list():
                return [self.with_defaults(item) for item in value]
        return value

    def known_text(self, value: Any) -> KnownText:
        """As much of a value's text as can be told. A parameter is taken at its default."""
        match value:
            case {"Get": str(path)} if path in self.defaults:
                return KnownText(str(self.defaults[path]), is_whole=True)
            case {"Std:Join": {"Values": list(values)} as join}:
                parts: list[KnownText] = []
                for part in values:
                    parts.append(self.known_text(part))
                    if not parts[-1].is_whole:
                        break
                text = str(join.get("On", "")).join(part.text for part in parts)
                return KnownText(text, all(part.is_whole for part in parts))
            case dict():
                return KnownText("", is_whole=False)
        return KnownText(str(value), is_whole=True)

    def text_pattern(self, value: Any) -> str:
        """A value's text, with * for each part that only a run would give."""
        match value:
            case {"Std:Join": {"Values": list(values)} as join}:
                return str(join.get("On", "")).join(map(self.text_pattern, values))
        text = self.whole_text(value)
        return "*" if text is None else text

    def whole_text(self, value: Any) -> str | None:
        """All of a value's text, or None if only a run would give it."""
        text, is_whole = self.known_text(value)
        return text if is_whole and value is not None else None


NO_DECLARATIONS = Declarations()


def steps_behind(value: Any) -> Iterator[str]:
    """The names of the steps whose properties `value` reads."""
    for _, expression in expressions_in(value):
        path = str(expression.get("Get"))
        if path.startswith("Steps."):
            yield path.split(".")[1]
