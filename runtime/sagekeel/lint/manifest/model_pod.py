"""Rules about the model's container that hold whoever makes its pod."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import items_at, value_at
from sagekeel.problems import Code, Path, Problem
from sagekeel.tokens import is_unresolved

KILLED_WHILE_LOADING = Code("SK436", "warning")

_PROBE_DEFAULTS = {"initialDelaySeconds": 0, "periodSeconds": 10, "failureThreshold": 3}
_SLOW_LOAD_SECONDS = 600


def lacks_volume(pod: object, name: object) -> bool:
    """Whether none of `pod`'s volumes is called `name`, or may be at deploy time."""
    volumes = [volume for _, volume in items_at(pod, "volumes")]
    names = [value_at(volume, "name") for volume in volumes]
    deciding = [name, pod, value_at(pod, "volumes"), *volumes, *names]
    return isinstance(name, str) and name not in names and not any(map(is_unresolved, deciding))


def probe_problems(manifest: Mapping[str, Any], path: Path, name_of: NameOf) -> Iterator[Problem]:
    """`path` leads to what holds the model's probes."""
    place = (*path, "livenessProbe")
    liveness = value_at(manifest, *place)
    if not isinstance(liveness, Mapping) or value_at(manifest, *path, "startupProbe"):
        return
    delay, period, failures = (liveness.get(key) or usual for key, usual in _PROBE_DEFAULTS.items())
    if not all(map(is_number, (delay, period, failures))):
        return
    seconds = delay + period * failures
    if seconds < _SLOW_LOAD_SECONDS:
        yield KILLED_WHILE_LOADING.at(
            place,
            f"{name_of(place)} restarts a model that takes over {seconds} s to load, again and "
            "again. Add a startup probe, which holds it off until the model has answered once.",
        )
