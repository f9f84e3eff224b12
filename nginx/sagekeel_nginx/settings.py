"""The table of the sidecar's settings, and the verdict that the sidecar will give on them."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sagekeel_nginx.kinds import READERS, SPACE, Address, BadValue

PREFIX = "SAGEKEEL_"

type Option = str | float | bool | Sequence[str] | Mapping[str, int]
"""A setting's value as Python callers give it. Text is passed on as it is."""


@dataclass(frozen=True)
class Setting:
    """One row of settings.toml. `default` holds natively; the image listens on every address."""

    name: str
    kind: str
    default: str
    help: str
    low: int | None = None
    high: int | None = None

    @property
    def variable(self) -> str:
        return PREFIX + self.name.upper()

    @property
    def flag(self) -> str:
        """A switch is on by default, so its flag turns it off."""
        dashed = self.name.replace("_", "-")
        return f"--no-{dashed}" if self.kind == "switch" else f"--{dashed}"

    def read(self, text: str) -> Any:
        """The value that the sidecar reads in `text`. Raises `BadValue` if it would stop."""
        bounds = () if self.low is None else (self.low, self.high)
        return READERS[self.kind](text.strip(SPACE), *bounds)

    def value_in(self, variables: Mapping[str, str]) -> Any:
        """The value in force under these SAGEKEEL_* variables."""
        return self.read(variables.get(self.variable, self.default))


def _load() -> dict[str, Setting]:
    rows = tomllib.loads(Path(__file__).with_name("settings.toml").read_text("utf-8"))
    return {name: Setting(name, **row) for name, row in rows.items()}


BY_NAME = _load()
SETTINGS = tuple(BY_NAME.values())


@dataclass(frozen=True)
class Refusal:
    """A value at which the sidecar would stop."""

    setting: Setting
    text: str
    reason: str

    def message(self, subject: str | None = None) -> str:
        """`subject` is the name by which the user knows the setting; by default, its variable."""
        quoted = json.dumps(self.text[:200], ensure_ascii=False)
        return f"{subject or self.setting.variable} is {quoted}; {self.reason}."


@dataclass(frozen=True)
class Stray:
    """A SAGEKEEL_* variable that is no setting."""

    variable: str
    meant: Setting | None
    """The setting that it is a slip for, at which the sidecar stops. With none, it only warns."""


def text_of(value: Option) -> str:
    """A Python value as a variable holds it: False, ["/a", "/b"] and {"chat": 10} will do."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return ",".join(f"{name}={rank}" for name, rank in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)


def variables_for(options: Mapping[str, Option | None]) -> dict[str, str]:
    """The variables for options such as `queue_timeout=1`. None leaves a setting at its default.

    An unknown name raises ValueError. For the values, see `refusals`.
    """
    variables = {}
    for name, value in options.items():
        if name not in BY_NAME:
            meant = _setting_meant(name)
            hint = f" Did you mean {meant.name}?" if meant else ""
            raise ValueError(f"The sidecar has no setting {name!r}.{hint}")
        if value is not None:
            variables[BY_NAME[name].variable] = text_of(value)
    return variables


def refusals(variables: Mapping[str, str | None]) -> Iterator[Refusal]:
    """Each value at which the sidecar would stop. None is a value that is not known yet.

    Only a running sidecar can tell whether a name resolves and a port is free.
    """
    texts = {}
    values = {}
    for setting in SETTINGS:
        text = variables.get(setting.variable, setting.default)
        if text is None:
            continue
        texts[setting.name] = text
        try:
            values[setting.name] = setting.read(text)
        except BadValue as must_be:
            yield Refusal(setting, text, f"it must be {must_be}")
    if BY_NAME["upload_space"].variable not in variables:
        del values["upload_space"]  # The default grows to fit the largest body.
    for name, reason in _conflicts(values):
        yield Refusal(BY_NAME[name], texts[name], reason)


def strays(variables: Mapping[str, str | None]) -> Iterator[Stray]:
    """Each SAGEKEEL_* variable, in any letter case, that is no setting."""
    known = {setting.variable for setting in SETTINGS}
    for variable, text in variables.items():
        if variable in known or not variable.upper().startswith(PREFIX):
            continue
        if not _is_service_link(variable, text or ""):
            yield Stray(variable, _setting_meant(variable[len(PREFIX) :]))


def _conflicts(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The name of each setting that contradicts another, and how."""
    largest_body = values.get("max_body_size", 0)
    if values.get("upload_space", largest_body) < largest_body:
        yield "upload_space", f"it must be at least the largest body, {largest_body} bytes"
    listen = values.get("listen")
    admin = values.get("admin_listen")
    if _covers(listen, admin) or _covers(admin, listen):
        yield "admin_listen", "it must differ from the address for callers"
    if _covers(listen, values.get("upstream")) or _covers(admin, values.get("upstream")):
        yield "upstream", "that is the sidecar's own address, not the model's"


def _covers(listener: Address | None, other: Address | None) -> bool:
    """Whether a socket that listens at `listener` surely takes `other` too."""
    if listener is None or other is None or listener.port != other.port:
        return False
    host = _plain_host(other.host or "localhost")
    if listener.host in ("", "::", "0.0.0.0"):
        return host.startswith("127.") or host == listener.host
    return _plain_host(listener.host) == host


def _plain_host(host: str) -> str:
    return "127.0.0.1" if host.lower() == "localhost" else host.lower()


def _is_service_link(variable: str, text: str) -> bool:
    """Kubernetes gives a pod such variables for each Service, which may be named sagekeel-x."""
    if re.search(r"_SERVICE_HOST\Z|_SERVICE_PORT|_PORT_[0-9]+_[A-Z]", variable):
        return True
    return variable.endswith("_PORT") and re.match(r"[a-z]+://", text) is not None


def _setting_meant(name: str) -> Setting | None:
    """The nearest setting, if `name` is close to one or starts with the same word as one."""
    name = name.lower().replace("-", "_")
    distances = {setting: _edit_distance(name, setting.name) for setting in SETTINGS}
    for setting, distance in distances.items():
        if distance <= len(setting.name) / 3 or _first_word(name) == _first_word(setting.name):
            return min(distances, key=distances.__getitem__)
    return None


def _first_word(name: str) -> str:
    return re.split(r"[^a-z]", name, maxsplit=1)[0]


def _edit_distance(one: str, other: str) -> int:
    row = list(range(len(other) + 1))
    for count, letter in enumerate(one, start=1):
        above = row
        row = [count]
        for index, other_letter in enumerate(other):
            replaced = above[index] + int(letter != other_letter)
            row.append(min(above[index + 1] + 1, row[index] + 1, replaced))
    return row[-1]
