"""Reads a definition that another tool wrote."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from sagekeel import SagekeelError
from sagekeel.sources import Document, load
from sagekeel.sources.json_text import parse_json
from sagekeel.sources.parsed import ParseError
from sagekeel.tokens import is_unresolved

Definition: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


def adopted(definition: Definition) -> Document:
    """The definition in a file, in JSON text or in a mapping. What cannot be read raises ValueError."""
    if isinstance(definition, Mapping):
        return Document("pipeline", "", definition)
    if isinstance(definition, str) and (text := definition.lstrip("\ufeff \t\r\n")).startswith("{"):
        try:
            first, *more = parse_json(text)
        except ParseError as error:
            raise ValueError(f"definition, line {error.line}: {error}") from None
        if more:
            raise ValueError(f"definition holds {len(more) + 1} JSON values; it must hold one.")
        return Document("pipeline", "", first.value, problems=first.problems)
    try:
        found = [document for document in load(definition).documents if document.kind == "pipeline"]
    except SagekeelError as error:
        raise ValueError(str(error)) from None
    if len(found) != 1:
        raise ValueError(
            f"{os.fspath(definition)} holds {len(found)} pipeline definitions; it must hold one."
        )
    if is_unresolved(json.dumps(found[0].data)):
        raise ValueError(
            f"{os.fspath(definition)} has values that only its own deployment knows. "
            "Give the output of `aws sagemaker describe-pipeline` instead."
        )
    return found[0]
