"""The order of the steps: names that clash, missing dependencies, cycles and dead ends."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from sagekeel.lint.pipeline.references import UNKNOWN_REFERENCE
from sagekeel.lint.pipeline.structure import DUPLICATE_NAME
from sagekeel.pipeline.definition import ON_SUCCESS, branch_of, dependencies_of
from sagekeel.pipeline.key_checks import KnownNames
from sagekeel.pipeline.step_types import type_of
from sagekeel.problems import Code, Path, Problem, shown

CYCLE = Code("SK250", "error")
NEVER_RUNS = Code("SK251", "warning")

_LONGEST_CYCLE_SHOWN = 11


class Node(NamedTuple):
    """A step, where it is written, and the steps that it waits for."""

    path: Path
    step: Mapping[str, Any]
    needs: list[str]

    @property
    def needs_success(self) -> list[str]:
        """Those of `needs` that must have run and succeeded."""
        dependencies = dependencies_of(self.step)
        may_fail = {str(each.step) for each in dependencies if each.trigger != ON_SUCCESS}
        return [name for name in self.needs if name not in may_fail]


def graph_problems(definition: Mapping[str, Any], steps: Sequence[Node]) -> Iterator[Problem]:
    nodes: dict[str, Node] = {}
    for node in steps:
        name = node.step.get("Name")
        if not isinstance(name, str):
            continue
        if name in nodes:
            message = f"Two steps are called {shown(name)}; rename one."
            yield DUPLICATE_NAME.at((*node.path, "Name"), message)
        else:
            nodes[name] = node
    yield from _dependency_problems(nodes)
    try:
        sorter = TopologicalSorter({name: node.needs for name, node in nodes.items()})
        order = [name for name in sorter.static_order() if name in nodes]
    except CycleError as error:
        yield _cycle_problem(error.args[1][::-1], nodes)
    else:
        yield from _both_branches_problems(definition, order, nodes)


def _dependency_problems(nodes: Mapping[str, Node]) -> Iterator[Problem]:
    step_names = KnownNames(nodes)
    for name, node in nodes.items():
        for path, other, _ in dependencies_of(node.step):
            if isinstance(other, str) and (complaint := step_names.complaint("step", other)):
                yield UNKNOWN_REFERENCE.at(node.path + path, f"{name}: {complaint}")
        for other in node.needs_success:
            if other in nodes and type_of(nodes[other].step).always_fails:
                message = f"{name}: It waits for the Fail step {other}, so it can never run."
                yield NEVER_RUNS.at(node.path, message)


def _cycle_problem(cycle: list[str], nodes: Mapping[str, Node]) -> Problem:
    path = nodes[cycle[0]].path
    if len(cycle) > _LONGEST_CYCLE_SHOWN:
        cycle = [*cycle[:5], "...", *cycle[-5:]]
    chain = " waits for ".join(cycle)
    return CYCLE.at(path, f"These steps can never start: {chain}. Remove one dependency.")


def _both_branches_problems(
    definition: Mapping[str, Any], order: list[str], nodes: Mapping[str, Node]
) -> Iterator[Problem]:
    """A step can never run if it needs a Condition to be both true and false.

    The Conditions that a step needs true, and those that it needs false, are each a set of bits,
    so that a long chain of steps takes little time.
    """
    position = {name: index for index, name in enumerate(order)}
    needs_true: dict[str, int] = {}
    needs_false: dict[str, int] = {}
    for name in order:
        node = nodes[name]
        true_bits = 0
        false_bits = 0
        for other in node.needs_success:
            true_bits |= needs_true.get(other, 0)
            false_bits |= needs_false.get(other, 0)
        branch = branch_of(definition, node.path)
        if branch and branch.condition in node.needs:
            if branch.outcome:
                true_bits |= 1 << position[branch.condition]
            else:
                false_bits |= 1 << position[branch.condition]
        if both := true_bits & false_bits:
            condition = order[both.bit_length() - 1]
            yield NEVER_RUNS.at(
                node.path,
                f"{name}: It waits for both branches of {condition}, so it can never run. "
                "Put a copy of it in each branch.",
            )
        else:  # The steps after a dead end are not reported again.
            needs_true[name] = true_bits
            needs_false[name] = false_bits
