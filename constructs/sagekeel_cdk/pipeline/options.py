"""Checks on the Python form of the options that steps and pipelines take."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sagekeel.problems import did_you_mean, shown


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, less those that are None."""
    return {key: value for key, value in values.items() if value is not None}


def listed(option: str, values: Any, *kinds: type) -> list[Any]:
    """An option that must be a list of `kinds`. None is an empty one."""
    if values is None:
        return []
    if isinstance(values, list | tuple) and all(isinstance(value, kinds) for value in values):
        return list(values)
    names = " or ".join(kind.__name__ for kind in kinds)
    raise ValueError(f"{option} is {values!r}; it must be a list of {names}.")


def mapped(option: str, values: Mapping[str, Any] | None) -> dict[str, Any]:
    """An option that must be a mapping, less the values that are None."""
    if not isinstance(values, Mapping | None):
        raise ValueError(f"{option} is {shown(values)}; it must be a mapping of names to values.")
    return present(values or {})


def refuse_unknown(
    owner: str, options: Iterable[str], known: Collection[str], others: Iterable[str] = ()
) -> None:
    """Python checks no keyword that goes into **options. `others` may be what was meant, too."""
    for option in options:
        if option not in known:
            hint = did_you_mean(option, {*known, *others} - {option})
            raise TypeError(f"{owner} has no option {option!r}.{hint}")
