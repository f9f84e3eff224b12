"""What lint, the constructs, the executor and the harness can ask of a step type.

Each type is one module in `step_types/`, which overrides what differs from the defaults here.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from sagekeel.pipeline.declarations import NO_DECLARATIONS, Declarations
from sagekeel.pipeline.fields import Fields, Problems, apply_rules
from sagekeel.pipeline.key_checks import unknown_name
from sagekeel.pipeline.shapes import Shape
from sagekeel.problems import Path, Problem
from sagekeel.resources import Resource
from sagekeel.retry.policy import ExceptionType
lazy from sagekeel.permissions.grants import Grants
lazy from sagekeel.permissions.uses import Use

type Json = Mapping[str, Any]

ALL_ERRORS = frozenset(ExceptionType)
CALL_ERRORS = frozenset({ExceptionType.SERVICE_FAULT, ExceptionType.THROTTLING})
"""What can go wrong with a step that starts no job."""


class CreateResource(NamedTuple):
    """The step's Arguments become a SageMaker request, which `StepType.create` sends."""

    resource: Resource


class EvaluateConditions(NamedTuple):
    """The step succeeds at once, with the property Outcome."""

    conditions: list[Any]


class FailWith(NamedTuple):
    message: Any
    """Text, or an expression."""


class RunElsewhere(NamedTuple):
    """Something other than SageMaker does the work, and reports back."""

    inputs: dict[str, Any]


type Start = CreateResource | EvaluateConditions | FailWith | RunElsewhere


class StepReport(NamedTuple):
    """What an execution knows of one step, for `StepType.metadata`."""

    step: Json
    properties: Json
    job_arn: str | None = None
    failure_reason: str | None = None
    callback_token: str | None = None


class StepType:
    """The defaults assume nothing, so they also serve a type that is newer than sagekeel."""

    # Its JSON.
    keys: tuple[str, ...] = ()
    """Its own keys beside Arguments."""
    required_keys: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()
    """The keys in its Arguments that hold other steps: first those for true, then for false."""
    loop_bodies: tuple[str, ...] = ()
    """The keys in its Arguments that hold steps to repeat. Only their form and retries are read."""
    unchecked_arguments: tuple[str, ...] = ()
    """The keys in its Arguments that sagekeel does not look into."""
    needs_arguments = False

    # Retries and caching.
    retries: Literal["documented", "disputed", "unsupported"] = "disputed"
    """Whether it takes RetryPolicies; "disputed" where AWS's sources disagree."""
    exception_types: frozenset[ExceptionType] = ALL_ERRORS
    """The failures that a policy on it can retry."""
    is_cacheable = True
    cache_keys: tuple[Path, ...] = (("Arguments",),)
    """The parts of a step that must be unchanged for a cache hit."""

    # How it runs.
    resource: Resource | None = None
    """What its Arguments create; None where they are not a SageMaker request."""
    does_work = True
    """False for a type that only steers the execution."""
    runs_locally = False
    """Its job is the user's own container, which a rehearsal can run."""
    always_fails = False
    """No step after it can run, and an execution that reached it cannot be retried."""
    has_output_parameters = False
    """It runs the user's code elsewhere, which may fail, and which returns OutputParameters."""
    why_not_simulated = "sagekeel runs no such step"
    """What a rehearsal says when it takes the work of `RunElsewhere` as done."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<step type {self.name}>"

    # Rules. Any JSON may be given: each rule passes over what another reports.

    def key_problems(self, step: Json) -> Iterator[Problem]:
        """What is wrong with the form of its own keys. This needs no other step."""
        return iter(())

    def problems(self, step: Json, declarations: Declarations) -> Iterator[Problem]:
        """What is wrong with its Arguments, and across its fields."""
        arguments = step.get("Arguments")
        if not isinstance(arguments, dict):
            return
        for problem in self.request_problems(arguments, declarations):
            yield problem.under(("Arguments",))
        yield from apply_rules(self.step_rules, step, declarations)

    def step_rules(self, step: Fields) -> Problems:
        """The rules across fields that hold for a step, but not for the same request sent alone."""
        return iter(())

    def request_problems(
        self, request: Json, declarations: Declarations = NO_DECLARATIONS
    ) -> Iterator[Problem]:
        """What is wrong with its Arguments alone, as written or with their expressions resolved."""
        return iter(())

    # Properties.

    @property
    def property_shapes(self) -> Mapping[str, Shape | None] | None:
        """What a Get can read, each with its shape where the API has one. None if not known."""
        return None

    def property_complaint(self, step: Json, path: Path) -> str | None:
        """Why a Get cannot read `path` of this step, as a sentence. None if it can."""
        if self.property_shapes is None:
            return None
        what = f"property of {step.get('Name')} called"
        return _missing_member(self.property_shapes, path, what)

    def more_properties(self, client: Any, job: Json, options: Json) -> dict[str, Any]:
        """What it offers beyond its completed job's description.

        `options` are the step's keys beside Arguments, resolved.
        """
        return {}

    def metadata(self, report: StepReport) -> dict[str, Any]:
        """Its Metadata in ListPipelineExecutionSteps."""
        return {}

    # Permissions.

    def uses(self, step: Json) -> list[Use]:
        """The data, images, keys and roles that the step names."""
        return []

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        """Add what the step needs to the policies of the pipeline's roles."""
        grants.pipeline.gaps.append((name, f"what a step of type {self.name} calls"))

    # Starting.

    def start(self, arguments: Json) -> Start:
        """What the executor does for each attempt."""
        return RunElsewhere(dict(arguments))

    def create(self, client: Any, request: dict[str, Any], fresh_name: str) -> str:
        """Send the request of `CreateResource`, and return the name to describe the result by."""
        raise NotImplementedError(f"A {self.name} step creates no SageMaker resource.")

    def answer_queue(self, step: Json) -> str | None:
        """The URL of the queue whose consumer must answer before the step ends, if there is one."""
        return None


def _missing_member(members: Mapping[str, Shape | None], path: Path, what: str) -> str | None:
    if complaint := unknown_name(what, path[0], members):
        return complaint
    shape = members[str(path[0])]
    rest = path[1:]
    while shape and rest and shape.type_name in ("list", "map"):
        shape = shape.member
        rest = rest[1:]
    if shape is None or not rest or shape.is_free:
        return None
    return _missing_member(shape.members, rest, what)
