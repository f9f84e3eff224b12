"""The order of the steps: names that clash, dependencies that do not exist, and cycles."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sagekeel.lint.pipeline.references import UNKNOWN_REFERENCE
from sagekeel.lint.pipeline.structure import DUPLICATE_NAME
from sagekeel.pipeline.definition import needs_of
from sagekeel.pipeline.key_checks import unknown_name
from sagekeel.pipeline.step_types import type_of
from sagekeel.problems import Code, Path, Problem, shown

CYCLE = Code("SK250", "error")
AFTER_FAIL = Code("SK251", "warning")


def graph_problems(
    definition: Mapping[str, Any], steps: Sequence[tuple[Path, dict[str, Any]]]
) -> Iterator[Problem]:
    named: dict[str, tuple[Path, dict[str, Any]]] = {}
    for path, step in steps:
        if isinstance(name := step.get("Name"), str):
            if name in named:
                yield DUPLICATE_NAME.at(
                    (*path, "Name"), f"Two steps are called {shown(name)}; rename one."
                )
            named.setdefault(name, (path, step))

    needs = {name: sorted(needs_of(definition, path, step)) for name, (path, step) in named.items()}
    for name, (path, step) in named.items():
        depends_on = step.get("DependsOn")
        for index, other in enumerate(depends_on if isinstance(depends_on, list) else []):
            if isinstance(other, str) and (complaint := unknown_name("step", other, named)):
                yield UNKNOWN_REFERENCE.at((*path, "DependsOn", index), f"{name}: {complaint}")
        for other in needs[name]:
            if other in named and type_of(named[other][1]).always_fails:
                yield AFTER_FAIL.at(
                    path, f"{name}: It waits for the Fail step {other}, so it can never run."
                )
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        chain = " waits for ".join(cycle if len(cycle) < 12 else [*cycle[:5], "...", *cycle[-5:]])
        yield CYCLE.at(
            named[cycle[0]][0], f"These steps can never start: {chain}. Remove one dependency."
        )
