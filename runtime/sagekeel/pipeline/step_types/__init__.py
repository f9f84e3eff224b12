"""The step types. Each is one module here that sets `STEP_TYPE`; nothing else lists them.

Modules whose names start with an underscore hold what several types share.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from sagekeel.pipeline.step_type import StepType
from sagekeel.resources import Resource


def _discover() -> dict[str, StepType]:
    files = sorted(Path(__file__).parent.iterdir())
    modules = [file.stem for file in files if file.suffix == ".py" and file.name[0].isalpha()]
    found = [import_module(f"{__name__}.{module}").STEP_TYPE for module in modules]
    # The check steps create processing jobs too, and must come after Processing itself.
    found.sort(key=lambda kind: kind.retries != "documented")
    return {kind.name: kind for kind in found}


STEP_TYPES = _discover()
__all__ = ["STEP_TYPES", "StepType", "step_type", "step_type_creating", "type_of"]


def step_type(name: str) -> StepType:
    """The type of that name, or one that assumes nothing: AWS keeps adding types."""
    return STEP_TYPES.get(name) or StepType(name)


def type_of(step: Mapping[str, Any]) -> StepType:
    return step_type(str(step.get("Type")))


def step_type_creating(resource: Resource) -> StepType:
    """The type whose rules apply to a request for `resource` that no step made."""
    return next(kind for kind in STEP_TYPES.values() if kind.resource is resource)
