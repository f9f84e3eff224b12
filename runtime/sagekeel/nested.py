"""Reading and merging nested JSON values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sagekeel.problems import Path

_NAME_KEYS = ("OutputName", "InputName", "ChannelName", "MetricName", "Name", "Key")
_MISSING = sentinel("_MISSING")


def value_at(data: object, *path: str | int, default: Any = None, by_name: bool = False) -> Any:
    """The value at `path`, or `default` if anything on the way is missing or has another shape.

    With `by_name`, text picks a list's entry by its name, as SageMaker's `Outputs['train']` does.
    """
    for key in path:
        if isinstance(data, dict | Mapping):  # A dict is much the quicker to recognise.
            data = data.get(key, _MISSING)
        elif isinstance(data, list) and isinstance(key, int) and key < len(data):
            data = data[key]
        elif isinstance(data, list) and by_name:
            data = next((entry for entry in data if entry_name(entry) == key), _MISSING)
        else:
            return default
    if data is _MISSING:
        return default
    return data


def required_at(data: object, path: Path) -> Any:
    """The value at `path`, where text may name a list's entry. Raises LookupError if missing."""
    value = value_at(data, *path, default=_MISSING, by_name=True)
    if value is _MISSING:
        raise LookupError(path)
    return value


def mapping_at(data: object, *path: str | int) -> dict[str, Any]:
    """The object at `path`, or an empty one."""
    value = value_at(data, *path)
    return value if isinstance(value, dict) else {}


def items_at(data: object, *path: str | int) -> Iterator[tuple[Path, Any]]:
    """Each item of the list at `path`, with its own path; nothing if there is no list."""
    items = value_at(data, *path)
    if isinstance(items, list):
        for index, item in enumerate(items):
            yield (*path, index), item


def entry_name(entry: object) -> Any:
    """The name of an entry in one of SageMaker's lists, such as a job's outputs."""
    if isinstance(entry, Mapping):
        for key in _NAME_KEYS:
            if key in entry:
                return entry[key]
    return None


def plain(value: Any) -> Any:
    """A copy as JSON has it: tuples are lists, and a key whose value is None is left out."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def merged(
    base: Any,
    patch: Any,
    item_key: Callable[[Any], str] | None = None,
    replaces: Callable[[Any], bool] | None = None,
) -> Any:
    """`patch` laid over `base`: mappings merge, None removes a key, and anything else replaces.

    What replaces is taken as it is, None inside it included; `plain` leaves those out.

    Args:
        item_key: Two lists whose items all have a key merge item by item. An empty list replaces.
        replaces: Picks the mappings in `patch` that are single values, and so do not merge.
    """
    if isinstance(base, Mapping) and isinstance(patch, Mapping):
        if replaces and replaces(patch):
            return patch
        result = dict(base)
        for key, value in patch.items():
            result[key] = merged(base.get(key), value, item_key, replaces)
        return {key: value for key, value in result.items() if value is not None}
    are_lists = isinstance(base, list | tuple) and isinstance(patch, list | tuple)
    if item_key and are_lists and patch and all(map(item_key, [*base, *patch])):
        items = {item_key(item): item for item in base}
        for item in patch:
            key = item_key(item)
            items[key] = merged(items.get(key), item, item_key, replaces)
        return list(items.values())
    return patch
