"""Reads a definition that another tool wrote."""

import json
import os
from collections.abc import Mapping
from typing import Any

from sagekeel import SagekeelError
from sagekeel.sources import Document, load
from sagekeel.sources.json_text import parse_json
from sagekeel.sources.parsed import ParseError
from sagekeel.tokens import is_unresolved

type Definition = str | os.PathLike[str] | Mapping[str, Any]


def adopted(definition: Definition) -> Document:
    """The definition in a file, in JSON text or in a mapping. Raises ValueError if unreadable."""
    if isinstance(definition, Mapping):
        return Document("pipeline", "", definition)
    if isinstance(definition, str):
        text = definition.lstrip("\ufeff \t\r\n")
        if text.startswith("{"):
            return _from_text(text)
    return _from_file(definition)


def _from_text(text: str) -> Document:
    try:
        first, *more = parse_json(text)
    except ParseError as error:
        raise ValueError(f"definition, line {error.line}: {error}") from None
    if more:
        raise ValueError(f"definition holds {len(more) + 1} JSON values; it must hold one.")
    return Document("pipeline", "", first.value, problems=first.problems)


def _from_file(file: str | os.PathLike[str]) -> Document:
    try:
        found = [document for document in load(file).documents if document.kind == "pipeline"]
    except SagekeelError as error:
        raise ValueError(str(error)) from None
    if len(found) != 1:
        raise ValueError(
            f"{os.fspath(file)} holds {len(found)} pipeline definitions; it must hold one."
        )
    if is_unresolved(json.dumps(found[0].data)):
        raise ValueError(
            f"{os.fspath(file)} has values that only its own deployment knows. "
            "Give the output of `aws sagemaker describe-pipeline` instead."
        )
    return found[0]
