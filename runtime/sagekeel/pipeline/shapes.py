"""The SageMaker API's request and response shapes, from the model that botocore ships.

The file is read directly: importing botocore would cost lint and synth more than their own work.
"""

import gzip
import json
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any


class Shape:
    def __init__(self, name: str, model: Mapping[str, Any]) -> None:
        self.name = name
        self.type_name: str = model["type"]
        self.required: list[str] = model.get("required", [])
        self.enum: list[str] = model.get("enum", [])
        self.min: float | None = model.get("min")
        self.max: float | None = model.get("max")
        self.pattern: str | None = model.get("pattern")
        self.is_free: bool = model.get("document", False)
        """Whether any JSON may stand here."""
        self._model = model

    @cached_property
    def members(self) -> dict[str, Shape]:
        """A structure's members."""
        return {
            key: named_shape(member["shape"])
            for key, member in self._model.get("members", {}).items()
        }

    @cached_property
    def member(self) -> Shape:
        """A list's entries, or a map's values."""
        return named_shape(self._model["member" if self.type_name == "list" else "value"]["shape"])

    @cached_property
    def key(self) -> Shape:
        return named_shape(self._model["key"]["shape"])

    @cached_property
    def kind(self) -> str:
        """String, Integer, Float or Boolean, as parameters are typed; else the API's own word."""
        return _KINDS.get(self.type_name, self.type_name)


_KINDS = {
    "string": "String",
    "blob": "String",
    "timestamp": "String",
    "integer": "Integer",
    "long": "Integer",
    "float": "Float",
    "double": "Float",
    "boolean": "Boolean",
}


@cache
def named_shape(name: str) -> Shape:
    return Shape(name, _service()["shapes"][name])


def request_shape(operation: str) -> Shape:
    return named_shape(_service()["operations"][operation]["input"]["shape"])


def response_shape(operation: str) -> Shape:
    return named_shape(_service()["operations"][operation]["output"]["shape"])


@cache
def _service() -> Any:
    spec = find_spec("botocore")
    assert spec
    assert spec.origin
    model = Path(spec.origin).parent / "data" / "sagemaker" / "2017-07-24" / "service-2.json.gz"
    return json.loads(gzip.decompress(model.read_bytes()))
