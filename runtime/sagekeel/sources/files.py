"""A file, or standard input, as text and as parsed values."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.sources.json_text import parse_json
from sagekeel.sources.parsed import MAX_BYTES, MAX_LINES, Parsed, ParseError
lazy from sagekeel.sources.yaml_text import parse_yaml

STDIN = "-"
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:[{\[]|/[/*]|"\{)')
_ZIP_SIGNATURE = b"PK\x03\x04"


def read_values(path: str | os.PathLike[str]) -> list[Any]:
    """The plain values in a JSON or YAML file, one for each document. Raises SagekeelError."""
    return [parsed.value for parsed in parse_file(os.fspath(path))]


def parse_file(file: str) -> list[Parsed]:
    if file.endswith(".py"):
        raise SagekeelError(
            f"{file}: sagekeel does not run an app. Run `cdk synth`, and give it cdk.out."
        )
    if file.endswith(".tf"):
        raise SagekeelError(
            f"{file}: sagekeel reads Terraform's plan, not its source. "
            "Give what `terraform show -json PLAN` prints."
        )
    try:
        return parse_text(read_text(file), Path(file).suffix.lower())
    except ParseError as error:
        raise SagekeelError(f"{display_name(file)}:{error.line}: {error}") from None


def parse_text(text: str, suffix: str = "") -> list[Parsed]:
    """Read `text` as the file name's suffix says, or else as it starts. Raises ParseError."""
    if text.count("\n") > MAX_LINES:
        raise ParseError(f"It has over {MAX_LINES:,} lines, which is the limit.")
    if suffix == ".json" or _LOOKS_LIKE_JSON.match(text):
        try:
            return parse_json(text)
        except ParseError:
            if suffix not in (".yaml", ".yml"):  # YAML's flow style also starts with a brace.
                raise
    return parse_yaml(text)


def display_name(file: str) -> str:
    return "<stdin>" if file == STDIN else file


def read_text(file: str) -> str:
    """The text of a file, or of standard input for `-`. Raises SagekeelError."""
    name = display_name(file)
    if not file:
        raise SagekeelError("A path is empty. Is a shell variable not set?")
    try:
        data = _read_bytes(file, MAX_BYTES + 1)
    except OSError as error:
        raise SagekeelError(f"{name}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise SagekeelError(f"{name}: It is larger than {MAX_BYTES >> 20} MiB, which is the limit.")
    if data.startswith(_ZIP_SIGNATURE):
        raise SagekeelError(
            f"{name}:1: This is a zip archive. "
            "For a Terraform plan, give what `terraform show -json` prints."
        )
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SagekeelError(
            f"{name}:{line}: This is not UTF-8 or UTF-16 text. Save the file as UTF-8."
        ) from None


def _read_bytes(file: str, limit: int) -> bytes:
    if file == STDIN:
        return sys.stdin.buffer.read(limit)
    with Path(file).open("rb") as stream:
        return stream.read(limit)
