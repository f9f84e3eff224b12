"""What every step has, and the step that takes any type's JSON as it is."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from aws_cdk import Duration
from aws_cdk import aws_iam as iam

from sagekeel import RetryPolicy
from sagekeel.lint.pipeline.retries import step_policy_problems
from sagekeel.lint.pipeline.structure import step_problems
from sagekeel.problems import Problem, did_you_mean, raise_errors
from sagekeel_cdk.pipeline.expressions import Get
from sagekeel_cdk.pipeline.options import listed, present, refuse_unknown
from sagekeel_cdk.pipeline.render_context import Deferred, RenderContext, preview


class StepOptions(TypedDict, total=False):
    depends_on: Sequence[Step | str] | None
    """Steps to wait for, beyond those whose outputs this one uses."""
    display_name: str | None
    description: str | None
    retry_policies: Sequence[RetryPolicy] | None
    """They win over the pipeline's, for the exception types that they name."""
    cache_for: Duration | str | None
    """Reuse a successful run with the same inputs, up to this old. By default none is reused."""


class Step:
    """A plain value, not a construct: it belongs to no stack, and pipelines may share it."""

    def __init__(
        self,
        name: str,
        step_type: str,
        arguments: Any,
        fields: Mapping[str, Any],
        **options: Unpack[StepOptions],
    ) -> None:
        refuse_unknown(type(self).__name__, options, StepOptions.__optional_keys__)
        self.name = name
        self._json = {
            "Name": name,
            "Type": step_type,
            "Arguments": arguments,
            **_shared_fields(options),
            **present(fields),
        }
        # Only the whole pipeline completes Arguments, which PropertyFiles are checked against.
        shell = {key: value for key, value in self._json.items() if key != "PropertyFiles"}
        shell = preview(shell | {"Arguments": {}})
        self._refuse([*step_problems(shell, is_in_branch=False), *step_policy_problems(shell)])

    def get(self, path: str) -> Get:
        """Any property of the finished step; for a job, a path in its Describe response."""
        return Get(f"Steps.{self.name}.{path}")

    def render(self, context: RenderContext) -> list[dict[str, Any]]:
        """The step's JSON within one pipeline, after that of any step that it adds."""
        return [self._json]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _refuse(self, problems: Iterable[Problem]) -> None:
        raise_errors(problem.under((), str(self.name)[:64]) for problem in problems)

    def _check_declared(self, what: str, name: str, declared: Collection[str]) -> None:
        if name not in declared:
            hint = did_you_mean(name, declared) or f" It has {', '.join(declared) or 'none'}."
            raise ValueError(f"{self.name} has no {what} {name!r}.{hint}")


class RawStep(Step):
    """A step of any type, such as EMR, in the definition's own JSON.

    Expressions and tokens may stand anywhere in it.

    Args:
        fields: Keys that go beside Arguments.
        policy_statements: What the pipeline's role needs, where sagekeel cannot tell.
    """

    JOB_ROLE_ARN = Deferred(lambda context: context.role_arn(None))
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

    def render(self, context: RenderContext) -> list[dict[str, Any]]:
        if self._statements is not None:
            statements = listed("policy_statements", self._statements, iam.PolicyStatement)
            context.statements[self.name] = statements
        return super().render(context)


def render_all(steps: Iterable[Step], context: RenderContext) -> list[dict[str, Any]]:
    return [rendered for step in steps for rendered in step.render(context)]


def _shared_fields(options: StepOptions) -> dict[str, Any]:
    earlier = listed("depends_on", options.get("depends_on"), Step, str)
    names = [step if isinstance(step, str) else step.name for step in earlier]
    policies = listed("retry_policies", options.get("retry_policies"), RetryPolicy)
    fields = {
        "DependsOn": names or None,
        "DisplayName": options.get("display_name"),
        "Description": options.get("description"),
        "CacheConfig": _cache_config(options.get("cache_for")),
        "RetryPolicies": [policy.to_json() for policy in policies] or None,
    }
    return present(fields)


def _cache_config(expiry: Duration | str | None) -> dict[str, Any] | None:
    if expiry is None:
        return None
    if isinstance(expiry, Duration):
        expiry = expiry.to_iso_string()
    return {"Enabled": True, "ExpireAfter": expiry}
