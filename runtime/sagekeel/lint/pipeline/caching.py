"""A step that asks for caching, but can never find an earlier run."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.nested import value_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.expressions import expressions_in
from sagekeel.pipeline.shape_checks import member_name
from sagekeel.pipeline.step_types import type_of
from sagekeel.problems import Code, Problem

NEVER_HITS = Code("SK270", "warning")

_NEW_EACH_EXECUTION = (
    "PipelineExecutionId",
    "PipelineExecutionArn",
    "StartDateTime",
    "CurrentDateTime",
)


def caching_problems(step: Mapping[str, Any], declarations: Declarations) -> Iterator[Problem]:
    if value_at(step, "CacheConfig", "Enabled") is not True:
        return
    kind = type_of(step)
    if not kind.is_cacheable:
        message = f"SageMaker does not cache a {kind.name} step. Turn caching off."
        yield NEVER_HITS.at(("CacheConfig",), message)
        return
    for key_path in kind.cache_keys:
        for path, expression in expressions_in(value_at(step, *key_path), key_path):
            target = str(expression.get("Get"))
            if _is_new_each_execution(target, declarations):
                member = member_name(key_path).removeprefix("Arguments.")
                yield NEVER_HITS.at(
                    path,
                    f"The cache never finds a run: {member} is part of its key, and {target} is "
                    "new in each execution. Use a fixed value, or turn caching off.",
                )
                return


def _is_new_each_execution(target: str, declarations: Declarations) -> bool:
    match target.split("."):
        case ["Execution", variable]:
            return variable in _NEW_EACH_EXECUTION
        case ["Steps", name, property_name] if name in declarations.steps:
            source = type_of(declarations.steps[name])
            if source.resource and not source.is_cacheable:
                return property_name in (source.resource.name_key, source.resource.arn_key)
    return False
