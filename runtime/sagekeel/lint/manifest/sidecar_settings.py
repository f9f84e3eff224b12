"""Reports the settings of our sidecar at which it would stop, or which it would ignore."""

from collections.abc import Iterator, Mapping

from sagekeel.inference.limits import IGNORED_WITHOUT_CAP, LIMIT_RANGES, OUT_OF_RANGE
from sagekeel.inference.variables import holds_token
from sagekeel.lint.manifest.fields import MISSPELT, UNKNOWN
from sagekeel.lint.manifest.schema import BAD_VALUE, PLACEHOLDER, PLACEHOLDER_TEXT, WRONG_TYPE
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.ranges import python_name
from sagekeel_nginx import IMAGE_VARIABLES
from sagekeel_nginx.kinds import decimal
from sagekeel_nginx.settings import BY_NAME, Refusal, refusals, strays

_LIMITS = {python_name(key) for key in LIMIT_RANGES}
_CAP = BY_NAME["max_concurrent_requests"].variable
_QUEUE = BY_NAME["max_queue_size"].variable


def settings_problems(
    variables: Mapping[str, str], entries: Mapping[str, Path]
) -> Iterator[Problem]:
    """Check a container's SAGEKEEL_* variables. `entries` has the path of each in its `env`."""
    known: dict[str, str | None] = dict(IMAGE_VARIABLES)
    for variable, text in variables.items():
        known[variable] = None if holds_token(text) else text

    for stray in strays(known):
        path = (*entries[stray.variable], "name")
        message = f"The sidecar has no setting {shown(stray.variable)}"
        if stray.meant:
            yield MISSPELT.at(path, f"{message}. Did you mean {stray.meant.variable}?")
        else:
            yield UNKNOWN.at(path, f"{message}, and will ignore it. Remove it.")

    for refusal in refusals(known):
        if entry := entries.get(refusal.setting.variable):
            yield _code_for(refusal).at((*entry, "value"), refusal.message())
        else:  # A default that another setting contradicts has no entry of its own.
            env = next(iter(entries.values()))[:-1]
            yield BAD_VALUE.at(env, refusal.message())

    has_no_cap = decimal(variables.get(_CAP, "0")) == 0
    if has_no_cap and decimal(variables.get(_QUEUE, "0")):
        yield IGNORED_WITHOUT_CAP.at(
            (*entries[_QUEUE], "value"),
            f"{_QUEUE} has no effect without {_CAP}: with no cap, nothing waits. Set the cap too.",
        )


def _code_for(refusal: Refusal) -> Code:
    if refusal.setting.name in _LIMITS:
        return OUT_OF_RANGE
    if PLACEHOLDER_TEXT.search(refusal.text[:200]):
        return PLACEHOLDER
    if refusal.setting.kind == "seconds" and decimal(refusal.text.removeprefix("-")) is None:
        return WRONG_TYPE
    return BAD_VALUE
