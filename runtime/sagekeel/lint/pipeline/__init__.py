"""The rules for a pipeline definition.

Any JSON may be given: each rule passes over what another reports. The rules of one step type are
in its module, in `sagekeel.pipeline.step_types`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from sagekeel.lint.pipeline.caching import caching_problems
from sagekeel.lint.pipeline.graph import Node, graph_problems
from sagekeel.lint.pipeline.placeholders import blaming_placeholder
from sagekeel.lint.pipeline.references import expression_problems
from sagekeel.lint.pipeline.retries import step_policy_problems, wait_problems
from sagekeel.lint.pipeline.structure import definition_problems, parameter_problems, step_problems
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.definition import (
    branch_of,
    declarations_of,
    needs_of,
    own_expressions,
    walk_steps,
)
from sagekeel.pipeline.expressions import expressions_in
from sagekeel.pipeline.step_types import type_of
from sagekeel.problems import Problem


def check_pipeline(definition: Mapping[str, Any]) -> Iterator[Problem]:
    steps = list(walk_steps(definition))
    declarations = declarations_of(definition)
    experiment = {"PipelineExperimentConfig": definition.get("PipelineExperimentConfig")}
    yield from definition_problems(definition, len(steps))
    yield from parameter_problems(definition)
    yield from expression_problems(expressions_in(experiment), declarations)
    nodes = []
    for path, step in steps:
        expressions = own_expressions(step)
        nodes.append(Node(path, step, sorted(needs_of(definition, path, step, expressions))))
        problems = [
            *step_problems(step, is_in_branch=branch_of(definition, path) is not None),
            *step_policy_problems(step),
            *wait_problems(step, declarations),
            *caching_problems(step, declarations),
            *type_of(step).problems(step, declarations),
            *expression_problems(expressions, declarations),
        ]
        for problem in problems:
            yield blaming_placeholder(problem, step).under(path, _subject(step))
    yield from graph_problems(definition, nodes)
    if any(type_of(step).loop_bodies for _, step in steps):
        yield from _loop_problems(definition, declarations)


def _loop_problems(definition: Mapping[str, Any], declarations: Declarations) -> Iterator[Problem]:
    """The form and the retries of the steps that loops repeat."""
    in_graph = {path for path, _ in walk_steps(definition)}
    for path, step in walk_steps(definition, in_loops=True):
        if path not in in_graph:
            problems = [
                *step_problems(step, is_in_branch=False),
                *step_policy_problems(step),
                *wait_problems(step, declarations),
            ]
            for problem in problems:
                yield problem.under(path, _subject(step))


def _subject(step: Mapping[str, Any]) -> str | None:
    name = step.get("Name")
    return name[:64] if isinstance(name, str) else None
