"""Runs each pipeline of a file once, on embedded moto."""

from collections.abc import Mapping, Sequence
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.pipeline.definition import entries
from sagekeel.pipeline.executor import Execution
from sagekeel.sources import Document
from sagekeel_harness.aws.local import LocalAws
from sagekeel_harness.rehearsal.results import execution_json

_STAND_INS = {"String": "stand-in", "Integer": 1, "Float": 1.0, "Boolean": False}


def rehearse_pipelines(
    documents: Sequence[Document],
    faults: Sequence[str],
    parameters: Mapping[str, str],
    assumed: Mapping[str, bool],
) -> tuple[list[dict[str, Any]], list[str]]:
    """Each pipeline's result, and notes on the whole. Every fault, parameter and assumption must fit some pipeline."""
    declared = {
        entry["Name"] for document in documents for _, entry in entries(document.data, "Parameters")
    }
    with LocalAws() as aws:
        try:
            aws.fault(*faults)
        except ValueError as error:
            raise SagekeelError(str(error)) from None
        for name, outcome in assumed.items():
            aws.step(name, assume=outcome)
        prepared = [_prepare(aws, document, parameters, declared) for document in documents]
        aws.check_aims()
        for execution, _ in prepared:
            execution.start()
        aws.clock.catch_up()
        idle = [
            f"The fault {fault.text} struck no attempt."
            for fault in aws.simulation.scenario.idle_faults()
        ]
    results = []
    for document, (execution, notes) in zip(documents, prepared, strict=True):
        aimed = [
            fault.text
            for fault in aws.simulation.scenario.faults
            if fault.step in ("*", *execution.declared)
        ]
        results.append(
            execution_json(execution) | {"name": document.name, "faults": aimed, "notes": notes}
        )
    return results, idle


def _prepare(
    aws: LocalAws, document: Document, given: Mapping[str, str], declared_anywhere: set[str]
) -> tuple[Execution, list[str]]:
    own = {entry["Name"]: entry for _, entry in entries(document.data, "Parameters")}
    values: dict[str, object] = {
        name: value for name, value in given.items() if name in own or name not in declared_anywhere
    }
    notes = list(document.stand_ins)
    for name, entry in own.items():
        if name not in values and entry.get("DefaultValue") is None:
            values[name] = (entry.get("EnumValues") or [_STAND_INS[entry["Type"]]])[0]
            notes.append(
                f"Assumed {values[name]} for the parameter {name}, which has no default. See --parameter."
            )
    try:
        execution = aws.simulation.executions.prepare(
            document.data,
            document.name,
            aws.region,
            values,
            document.parallelism,
            waits_for_callbacks=False,
        )
    except ValueError as error:
        raise SagekeelError(f"{document.name}: {error}") from None
    return execution, notes
