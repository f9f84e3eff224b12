"""The steps that start no job. Condition and Fail steer; Lambda and Callback hand work out."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from sagekeel_cdk.pipeline.conditions import Condition, sources
from sagekeel_cdk.pipeline.expressions import Get, Text, TextGet, Value
from sagekeel_cdk.pipeline.options import listed
from sagekeel_cdk.pipeline.render_context import Deferred, RenderContext
from sagekeel_cdk.pipeline.step import Step, StepOptions, render_all

if TYPE_CHECKING:
    from aws_cdk.aws_lambda import IFunction
    from aws_cdk.aws_sqs import IQueue

type Outputs = Sequence[str] | Mapping[str, type]

_OUTPUT_TYPES = {str: "String", int: "Integer", float: "Float", bool: "Boolean"}


class ConditionStep(Step):
    """Runs `if_steps` when all the conditions hold, and `else_steps` when not.

    List those steps only here.
    """

    def __init__(
        self,
        name: str,
        *,
        conditions: Sequence[Condition],
        if_steps: Sequence[Step] = (),
        else_steps: Sequence[Step] = (),
        **options: Unpack[StepOptions],
    ) -> None:
        super().__init__(name, "Condition", {"Conditions": sources(conditions)}, {}, **options)
        self._branches = {
            "IfSteps": listed("if_steps", if_steps, Step),
            "ElseSteps": listed("else_steps", else_steps, Step),
        }

    def render(self, context: RenderContext) -> list[dict[str, Any]]:
        branches = {key: render_all(steps, context) for key, steps in self._branches.items()}
        return [{**self._json, "Arguments": self._json["Arguments"] | branches}]

    @property
    def outcome(self) -> Get:
        return self.get("Outcome")


class FailStep(Step):
    """Ends the execution as failed, with `message` as the step's reason."""

    def __init__(self, name: str, message: Text = "", **options: Unpack[StepOptions]) -> None:
        super().__init__(name, "Fail", {"ErrorMessage": message}, {}, **options)


class _HandOff(Step):
    """A step whose work is done outside SageMaker, and which returns named outputs."""

    def __init__(
        self,
        name: str,
        step_type: str,
        target: dict[str, Any],
        inputs: Mapping[str, Value] | None,
        outputs: Outputs,
        options: StepOptions,
    ) -> None:
        if not isinstance(outputs, Mapping):
            outputs = dict.fromkeys(listed("outputs", outputs, str), str)
        self._outputs = outputs
        for key, kind in self._outputs.items():
            if kind not in _OUTPUT_TYPES:
                raise ValueError(
                    f"{name}: the output {key} is of type {kind!r}; use str, int, float or bool."
                )
        declared = [
            {"OutputName": key, "OutputType": _OUTPUT_TYPES[kind]}
            for key, kind in self._outputs.items()
        ]
        super().__init__(
            name, step_type, dict(inputs or {}), {**target, "OutputParameters": declared}, **options
        )

    def output(self, name: str) -> Get:
        """The value of one of `outputs`."""
        self._check_declared("output", name, self._outputs)
        kind = TextGet if self._outputs[name] is str else Get
        return kind(f"Steps.{self.name}.OutputParameters['{name}']")


class LambdaStep(_HandOff):
    """Invokes a function, or an ARN, with `inputs` as its event.

    Args:
        outputs: The keys of its answer that later steps use. They are strings, unless a
            mapping gives each a type.
    """

    def __init__(
        self,
        name: str,
        *,
        function: IFunction | str,
        inputs: Mapping[str, Value] | None = None,
        outputs: Outputs = (),
        **options: Unpack[StepOptions],
    ) -> None:
        arn = function if isinstance(function, str) else Deferred(lambda _: function.function_arn)
        super().__init__(name, "Lambda", {"FunctionArn": arn}, inputs, outputs, options)


class CallbackStep(_HandOff):
    """Sends `inputs` and a token to a queue, or its URL, and waits for the answer.

    That is a call of SendPipelineExecutionStepSuccess or SendPipelineExecutionStepFailure.

    Args:
        outputs: The values of the answer that later steps use. They are strings, unless a
            mapping gives each a type.
    """

    def __init__(
        self,
        name: str,
        *,
        queue: IQueue | str,
        inputs: Mapping[str, Value] | None = None,
        outputs: Outputs = (),
        **options: Unpack[StepOptions],
    ) -> None:
        url: str | Deferred
        if isinstance(queue, str):
            url = queue
        else:
            url = Deferred(lambda context: context.queue_url(queue))
        super().__init__(name, "Callback", {"SqsQueueUrl": url}, inputs, outputs, options)
