"""ForEach: runs the steps of its body for each item of a list."""

from collections.abc import Iterator

from sagekeel.pipeline.key_checks import UNKNOWN_TO_US
from sagekeel.pipeline.step_type import Json, RunElsewhere, Start, StepType
from sagekeel.problems import Problem


class ForEach(StepType):
    # These refer to the inner steps and to the item, in ways that AWS has not documented.
    loop_bodies = ("ForEachBody",)
    unchecked_arguments = ("Selector",)
    needs_arguments = True

    def key_problems(self, step: Json) -> Iterator[Problem]:
        yield UNKNOWN_TO_US.at(
            ("Type",),
            "sagekeel does not check the arguments of the steps in a ForEach step, run them, or "
            "grant what they need.",
        )

    def start(self, arguments: Json) -> Start:
        return RunElsewhere({})


STEP_TYPE = ForEach("ForEach")
