"""Wires the sidecar into manifests that were written without it, and changes nothing else."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sagekeel.add_sidecar.options import Options
from sagekeel.add_sidecar.wiring import wire
from sagekeel.inference.kinds import Manifest
from sagekeel.sources.parsed import Parsed
lazy from sagekeel.sources.yaml_editor import YamlEditor

__all__ = ["Options", "Result", "add_sidecar"]


@dataclass(frozen=True)
class Result:
    text: str
    notes: list[str]
    """What the user must know before applying it."""


def add_sidecar(text: str, documents: Sequence[Parsed], options: Options) -> Result:
    """`documents` are those of `text`. What is ambiguous or malformed raises SagekeelError."""
    originals = [document.value for document in documents]
    # Unlike a deep copy, this one parts the values that a YAML alias has joined.
    values = json.loads(json.dumps(originals))
    objects = list(_objects_in(values))
    added, notes = wire(objects, options)
    if values == originals and not added:
        return Result(text, notes)
    if documents[0].json_text is not None:
        return Result(_json_text([*objects, *added]), notes)

    editor = YamlEditor(text)
    for document, value in zip(documents, values, strict=True):
        if value != document.value and not editor.replace(document, value):
            notes.append(
                f"The object at line {document.line_of(())} was written afresh, without its "
                "comments: it is in flow style, or an anchor ties a changed part to another."
            )
    for manifest in added:
        editor.append(manifest)
    return Result(editor.text, notes)


def _objects_in(value: Any) -> Iterator[Manifest]:
    if isinstance(value, list):
        for item in value:
            yield from _objects_in(item)
    elif isinstance(value, dict):
        if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
            yield from _objects_in(value["items"])
        else:
            yield value


def _json_text(objects: list[Manifest]) -> str:
    """One value, as kubectl prints it."""
    value = objects[0]
    if len(objects) > 1:
        value = {"apiVersion": "v1", "kind": "List", "items": objects}
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
