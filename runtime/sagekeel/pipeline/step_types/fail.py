"""Fail: ends the execution in failure, with a message."""

from collections.abc import Mapping
from typing import Any

from sagekeel.pipeline.shapes import Shape
from sagekeel.pipeline.step_type import FailWith, Json, Start, StepReport, StepType
lazy from sagekeel.permissions.grants import Grants


class Fail(StepType):
    retries = "unsupported"
    exception_types = frozenset()
    is_cacheable = False
    does_work = False
    always_fails = True

    @property
    def property_shapes(self) -> Mapping[str, Shape | None]:
        return {}

    def metadata(self, report: StepReport) -> dict[str, Any]:
        return {self.name: {"ErrorMessage": report.failure_reason}}

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        """It calls nothing."""

    def start(self, arguments: Json) -> Start:
        return FailWith(arguments.get("ErrorMessage", ""))


STEP_TYPE = Fail("Fail")
