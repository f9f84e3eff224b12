"""A reader for each kind of setting in settings.toml.

Each gives the value in a text, or raises `BadValue`. lua/sagekeel/kinds.lua has the same readers
for the image, which has no Python. A property test holds the two equal.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

SPACE = " \t\n\v\f\r"
"""What the sidecar trims from a value, and from each item of a list."""

LONGEST_SECONDS = 86_400

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_LONGEST_NUMBER = 32
_HOST_NAME = r"[A-Za-z0-9._-]"
_PATH = r"/[A-Za-z0-9/._~%:@+=,-]*"
_ON = ("true", "yes", "on", "1")
_OFF = ("false", "no", "off", "0")


class BadValue(ValueError):
    """Its argument says what the value must be."""


class Address(NamedTuple):
    host: str
    port: int


def decimal(text: str) -> float | None:
    """The plain decimal number in `text`, if it is one. "nan", "0x10" and "1e3" are not."""
    if len(text) <= _LONGEST_NUMBER and re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", text):
        return float(text)
    return None


def whole(text: str, low: int, high: int) -> int:
    number = decimal(text)
    if number is None or not number.is_integer() or not low <= number <= high:
        raise BadValue(f"a whole number, {low} to {high}")
    return int(number)


def seconds(text: str) -> float:
    number = decimal(text)
    if number is None or not 0.001 <= number <= LONGEST_SECONDS:
        raise BadValue(f"a number of seconds, 0.001 to {LONGEST_SECONDS}")
    return number


def size(text: str) -> int:
    """In bytes."""
    if match := re.fullmatch(r"([0-9]+)([kmgKMG]?)", text):
        count = float(match[1]) * _UNITS[match[2].lower()]
        if 1 <= count <= 1024 * _UNITS["g"]:
            return int(count)
    raise BadValue("a size such as 4096, 512k, 100m or 2g, from 1 to 1024g")


def switch(text: str) -> bool:
    if text.lower() not in _ON + _OFF:
        raise BadValue("true or false")
    return text.lower() in _ON


def path(text: str) -> str:
    if not re.fullmatch(_PATH, text):
        raise BadValue(
            "a path such as /ping, with no query, made of letters, digits and /._~%:@+=,-"
        )
    return text


def paths(text: str) -> list[str]:
    items = _items(text)
    if not all(re.fullmatch(_PATH, item) for item in items):
        raise BadValue("paths with no query, separated by commas, such as /v1/,/invocations")
    return items


def address(text: str) -> Address:
    match = re.fullmatch(rf"(?:({_HOST_NAME}*)|\[([0-9A-Fa-f:.]+)\]):([0-9]{{1,32}})", text)
    if not match or not 1 <= int(match[3]) <= 65535:
        raise BadValue("HOST:PORT, such as 127.0.0.1:8080, with a port of 1 to 65535")
    return Address(match[1] or match[2] or "", int(match[3]))


def model_address(text: str) -> Address:
    if text.lower().startswith(("grpc:", "grpcs:", "h2://", "h2c://")):
        raise BadValue(
            "the HOST:PORT of an HTTP/1.1 server, since gRPC and HTTP/2 are not supported"
        )
    if text.startswith("http://"):
        return address(text.removeprefix("http://").removesuffix("/"))
    return address(text)


def hosts(text: str) -> list[str]:
    found = []
    for item in _items(text):
        host = item
        if item.startswith("[") and item.endswith("]"):
            host = item[1:-1]
        is_ipv6 = re.fullmatch(r"[0-9A-Fa-f:.]+", host) and host.count(":") >= 2
        if not is_ipv6 and not re.fullmatch(f"{_HOST_NAME}+", item):
            raise BadValue("host names or addresses, separated by commas, with no ports")
        found.append(host.lower())
    return found


def ranks(text: str) -> dict[str, int]:
    """By lower-case name."""
    found: dict[str, int] = {}
    for item in _items(text):
        match = re.fullmatch(r"([A-Za-z0-9._-]+)\s*=\s*([+-]?[0-9]{1,9})", item, re.ASCII)
        if not match or match[1].lower() in found:
            raise BadValue("different names with whole numbers, such as chat=10,batch=-10")
        found[match[1].lower()] = int(match[2])
    return found


def header(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]*", text):
        raise BadValue("the name of one header, such as x-tenant-id")
    return text.lower()


def _items(text: str) -> list[str]:
    trimmed = (item.strip(SPACE) for item in text.split(","))
    return [item for item in trimmed if item]


READERS: dict[str, Callable[..., object]] = {
    reader.__name__: reader
    for reader in (
        address,
        header,
        hosts,
        model_address,
        path,
        paths,
        ranks,
        seconds,
        size,
        switch,
        whole,
    )
}
