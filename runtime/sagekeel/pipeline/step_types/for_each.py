"""ForEach: runs the steps of its body for each item of a list."""

from collections.abc import Iterator

from sagekeel.pipeline.key_checks import UNKNOWN_TO_US
from sagekeel.pipeline.step_type import Json, RunElsewhere, Start, StepType
from sagekeel.problems import Problem


class ForEach(StepType):
    # These refer to the inner steps and to the item, in ways that AWS has not documented.
    unchecked_arguments = ("ForEachBody", "Selector")
    needs_arguments = True

    def key_problems(self, step: Json) -> Iterator[Problem]:
        message = "sagekeel does not check, run or grant access for the steps in a ForEach step."
        yield UNKNOWN_TO_US.at(("Type",), message)

    def start(self, arguments: Json) -> Start:
        return RunElsewhere({})


STEP_TYPE = ForEach("ForEach")
