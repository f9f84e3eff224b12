"""SageMaker's step caching: a step that is unchanged takes the result of an earlier execution."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.durations import parse_iso_duration
from sagekeel.nested import mapping_at, value_at
from sagekeel.pipeline.definition import DeclaredStep
from sagekeel.pipeline.runs import StepRun


@dataclass(frozen=True)
class CachedRun:
    run: StepRun
    execution_arn: str
    ended: float


class StepCache:
    """The successful steps of one pipeline."""

    def __init__(self) -> None:
        self._latest: dict[str, CachedRun] = {}

    def store(self, key: str, cached: CachedRun) -> None:
        self._latest[key] = cached

    def find(self, key: str, step: DeclaredStep, now: float) -> CachedRun | None:
        cached = self._latest.get(key)
        if cached and now - cached.ended < _lifetime(step):
            return cached
        return None


def asks_for_caching(step: DeclaredStep) -> bool:
    return step.type.is_cacheable and value_at(step.data, "CacheConfig", "Enabled") is True


def cache_key(step: DeclaredStep, resolved: Mapping[str, Any]) -> str:
    """`resolved` is the step's JSON, with its expressions evaluated."""
    parts = [value_at(resolved, *path) for path in step.type.cache_keys]
    return json.dumps([step.name, step.type.name, parts], sort_keys=True, default=str)


def _lifetime(step: DeclaredStep) -> float:
    expiry = mapping_at(step.data, "CacheConfig").get("ExpireAfter")
    if expiry is None:
        return math.inf
    return parse_iso_duration(str(expiry))
