"""What every step has, and the step that takes any type's JSON as it is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from aws_cdk import Duration
from aws_cdk import aws_iam as iam

from sagekeel import RetryPolicy
from sagekeel.lint.pipeline.retries import step_policy_problems
from sagekeel.lint.pipeline.structure import step_problems
from sagekeel.problems import Problem, did_you_mean, raise_errors
from sagekeel_cdk.pipeline.expressions import Get
from sagekeel_cdk.pipeline.supplies import Supplied, Supplies, unfilled

_NEVER_CACHED = ("Condition", "Fail", "Model", "RegisterModel")


class StepOptions(TypedDict, total=False):
    depends_on: "Sequence[Step | str] | None"
    """Steps to wait for, beyond those whose outputs this one uses."""
    display_name: str | None
    description: str | None
    retry_policies: Sequence[RetryPolicy] | None
    """They win over the pipeline's, for the exception types that they name."""
    cache_for: Duration | str | None
    """Reuse a successful run with the same inputs that is no older than this. By default the step always runs."""


class Step:
    """A step is a plain value, not a construct: it belongs to no stack, and several pipelines may share it."""

    def __init__(
        self,
        name: str,
        step_type: str,
        arguments: Any,
        fields: Mapping[str, Any],
        **options: Unpack[StepOptions],
    ) -> None:
        refuse_unknown(type(self).__name__, options, StepOptions.__annotations__)
        self.name = name
        cache_for = options.get("cache_for")
        if cache_for is not None and step_type in _NEVER_CACHED:
            raise ValueError(
                f"{name}: SageMaker does not cache a {step_type} step. Leave cache_for out."
            )
        expiry = cache_for.to_iso_string() if isinstance(cache_for, Duration) else cache_for
        depends_on = listed("depends_on", options.get("depends_on"), Step, str)
        policies = listed("retry_policies", options.get("retry_policies"), RetryPolicy)
        optional = {
            "DependsOn": [step if isinstance(step, str) else step.name for step in depends_on]
            or None,
            "DisplayName": options.get("display_name"),
            "Description": options.get("description"),
            "CacheConfig": None if expiry is None else {"Enabled": True, "ExpireAfter": expiry},
            "RetryPolicies": [policy.to_json() for policy in policies] or None,
        }
        self._json = (
            {"Name": name, "Type": step_type, "Arguments": arguments}
            | present(optional)
            | present(fields)
        )
        shell = unfilled({**self._json, "Arguments": {}, "PropertyFiles": None})
        del shell[
            "PropertyFiles"
        ]  # They are checked against Arguments, which only the whole pipeline completes.
        self._refuse([*step_problems(shell, is_in_branch=False), *step_policy_problems(shell)])

    def get(self, path: str) -> Get:
        """Any property of the finished step; for a job, a path in its Describe response."""
        return Get(f"Steps.{self.name}.{path}")

    def render(self, supplies: Supplies) -> dict[str, Any]:
        """The step's JSON within one pipeline, which calls this."""
        return self._json

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _refuse(self, problems: Iterable[Problem]) -> None:
        raise_errors(problem.under((), str(self.name)[:64]) for problem in problems)

    def _declared(self, what: str, name: str, declared: Iterable[str]) -> str:
        if name not in declared:
            hint = did_you_mean(name, declared) or f" It has {', '.join(declared) or 'none'}."
            raise ValueError(f"{self.name} has no {what} {name!r}.{hint}")
        return name


class RawStep(Step):
    """A step of any type, such as EMR, in the definition's own JSON. Expressions and tokens may stand anywhere in it.

    Args:
        fields: Keys that go beside Arguments.
        policy_statements: What the pipeline's role needs for a type whose needs sagekeel does not know.
    """

    JOB_ROLE_ARN = Supplied(lambda supplies: supplies.role_arn(None))
    """Stands for the ARN of the pipeline's job role."""

    def __init__(
        self,
        name: str,
        step_type: str,
        arguments: Mapping[str, Any],
        *,
        fields: Mapping[str, Any] | None = None,
        policy_statements: Sequence[iam.PolicyStatement] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        super().__init__(name, step_type, arguments, fields or {}, **options)
        self._statements = policy_statements

    def render(self, supplies: Supplies) -> dict[str, Any]:
        if self._statements is not None:
            supplies.statements[self.name] = listed(
                "policy_statements", self._statements, iam.PolicyStatement
            )
        return self._json


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def listed(option: str, values: Any, *kinds: type) -> list[Any]:
    """An option that must be a list of `kinds`."""
    if not isinstance(values, list | tuple | None) or not all(
        isinstance(value, kinds) for value in values or ()
    ):
        raise ValueError(
            f"{option} is {values!r}; it must be a list of {' or '.join(k.__name__ for k in kinds)}."
        )
    return list(values or ())


def refuse_unknown(
    owner: str, options: Iterable[str], known: Iterable[str], others: Iterable[str] = ()
) -> None:
    """Python checks no keyword that goes into **options. `others` may be what was meant, too."""
    for option in options:
        if option not in known:
            hint = did_you_mean(option, {*known, *others} - {option})
            raise TypeError(f"{owner} has no option {option!r}.{hint}")
