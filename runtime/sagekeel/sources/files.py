"""A file, or standard input, as parsed values."""

import json
import os
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from sagekeel.errors import SagekeelError
from sagekeel.sources.json_text import parse_json
from sagekeel.sources.parsed import MAX_BYTES, Parsed, ParseError

STDIN = "-"
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:[{\[]|/[/*]|"\{)')


def read_values(path: str | os.PathLike[str]) -> list[Any]:
    """The plain values in a JSON or YAML file, one for each document. Raises SagekeelError."""
    return [parsed.value for parsed in parse_file(os.fspath(path))]


def parse_file(file: str) -> list[Parsed]:
    if file.endswith(".py"):
        raise SagekeelError(
            f"{file}: sagekeel does not run an app. Run `cdk synth`, and give it cdk.out."
        )
    try:
        return parse_text(_text(file), Path(file).suffix.lower())
    except ParseError as error:
        raise SagekeelError(f"{display_name(file)}:{error.line}: {error}") from None


def parse_text(text: str, suffix: str = "") -> list[Parsed]:
    """Read `text` as the file name's suffix says, or failing that as it starts. Raises ParseError."""
    if suffix == ".json" or _LOOKS_LIKE_JSON.match(text):
        try:
            return parse_json(text)
        except ParseError:
            if suffix not in (".yaml", ".yml"):  # YAML's flow style also starts with a brace.
                raise
    from sagekeel.sources.yaml_text import parse_yaml  # Only YAML pays for its parser.

    return parse_yaml(text)


def display_name(file: str) -> str:
    return "<stdin>" if file == STDIN else file


@lru_cache(maxsize=1)
def _read_once(stream: BinaryIO) -> bytes:
    """Standard input can be loaded twice, as a file can: a rehearsal checks it with unknowns, then runs it."""
    return stream.read(MAX_BYTES + 1)


def _text(file: str) -> str:
    if not file:
        raise SagekeelError("A path is empty. Is a shell variable not set?")
    try:
        if file == STDIN:
            data = _read_once(sys.stdin.buffer)
        else:
            with Path(file).open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SagekeelError(f"{display_name(file)}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise SagekeelError(
            f"{display_name(file)}: It is larger than {MAX_BYTES >> 20} MiB, which is the limit."
        )
    if data.startswith(b"PK\x03\x04"):
        raise ParseError(
            "This is a zip archive. For a Terraform plan, give what `terraform show -json` prints."
        )
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ParseError(
            "This is not UTF-8 or UTF-16 text. Save the file as UTF-8.", line
        ) from None
