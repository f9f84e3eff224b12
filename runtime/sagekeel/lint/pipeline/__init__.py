"""The rules for a pipeline definition. Any JSON may be given: each rule passes over what another reports."""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.lint.pipeline.arguments import argument_problems
from sagekeel.lint.pipeline.conditions import condition_problems
from sagekeel.lint.pipeline.graph import graph_problems
from sagekeel.lint.pipeline.references import Targets, expression_problems
from sagekeel.lint.pipeline.retries import step_policy_problems
from sagekeel.lint.pipeline.structure import definition_problems, parameter_problems, step_problems
from sagekeel.pipeline.definition import parameter_defaults, walk_steps, without_branches
from sagekeel.problems import Problem


def check_pipeline(definition: Mapping[str, Any]) -> Iterator[Problem]:
    steps = list(walk_steps(definition))
    targets, defaults = Targets.of(definition, steps), parameter_defaults(definition)
    yield from definition_problems(definition, len(steps))
    yield from parameter_problems(definition)
    yield from expression_problems(
        {"PipelineExperimentConfig": definition.get("PipelineExperimentConfig")}, targets
    )
    for path, step in steps:
        subject = step["Name"][:64] if isinstance(step.get("Name"), str) else None
        for problem in (
            *step_problems(step, is_in_branch=len(path) > 2),
            *step_policy_problems(step),
            *argument_problems(step, targets.parameters, defaults),
            *condition_problems(step, targets.parameters),
            *expression_problems(without_branches(step), targets),
        ):
            yield problem.under(path, subject)
    yield from graph_problems(definition, steps)
