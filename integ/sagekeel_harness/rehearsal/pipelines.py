"""Runs each pipeline of a file once, on local AWS."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sagekeel.errors import SagekeelError
from sagekeel.nested import items_at
from sagekeel.pipeline.executor import Execution
from sagekeel.sources import Document, stand_ins
from sagekeel_harness.aws.sagemaker.executions import Launch
from sagekeel_harness.aws.sagemaker.faults import ANY_STEP, Fault
from sagekeel_harness.aws.sagemaker.scenario import Runtime
from sagekeel_harness.rehearsal.results import execution_json
from sagekeel_harness.rehearsal.stacks import RehearsalAws


@dataclass(frozen=True)
class Options:
    """The flags of `sagekeel rehearse`. Each must fit some pipeline."""

    faults: Sequence[str] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)
    assumed: Mapping[str, bool] = field(default_factory=dict)
    runtime: Runtime | None = None
    data: Sequence[tuple[str, str]] = ()
    """Pairs of an S3 URI and a local path."""
    images: Mapping[str, str] = field(default_factory=dict)
    keep: str | None = None


@dataclass(frozen=True)
class Rehearsed:
    pipelines: list[dict[str, Any]] = field(default_factory=list)
    idle_faults: list[str] = field(default_factory=list)
    """A sentence for each fault that never struck."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Prepared:
    execution: Execution
    keys: dict[str, Any]
    """What its result has beyond the execution's own keys."""


def rehearse_pipelines(documents: Sequence[Document], options: Options) -> Rehearsed:
    with RehearsalAws() as aws:
        _set_scenario(aws, options)
        aws.deploy_around(documents, with_code=options.runtime is not None)
        prepared = [_prepare(aws, document, documents, options) for document in documents]
        scenario = aws.simulation.scenario
        if mistakes := scenario.wrong_targets():
            raise SagekeelError("\n".join(mistakes))
        for uri, path in options.data:
            aws.upload(uri, path)

        for each in prepared:
            each.execution.start()
        try:
            aws.clock.run_until(aws.simulation.executions.are_at_rest)
        except SagekeelError, KeyboardInterrupt:
            _keep(aws, options.keep)  # The earlier steps' outputs help to see what went wrong.
            raise
        notes = _keep(aws, options.keep)
        results = [execution_json(each.execution) | each.keys for each in prepared]
        return Rehearsed(results, scenario.idle_faults(), notes)


def _set_scenario(aws: RehearsalAws, options: Options) -> None:
    try:
        aws.fault(*options.faults)
    except ValueError as error:
        raise SagekeelError(str(error)) from None
    for fault in aws.simulation.scenario.strikes.faults:
        if fault.pattern and options.runtime is None:
            raise SagekeelError(
                f"The fault {fault.text} waits for a line of the step's output, but no code runs. "
                "Add --run process or --run container."
            )
    for name, outcome in options.assumed.items():
        aws.step(name, assume=outcome)
    for name, image in options.images.items():
        aws.step(name, image=image)
    aws.step(ANY_STEP, run=options.runtime)


def _keep(aws: RehearsalAws, folder: str | None) -> list[str]:
    """Gives notes on what could not be kept, which is no reason to lose the result."""
    try:
        if folder:
            aws.download_all(folder)
    except SagekeelError as error:
        return str(error).splitlines()
    return []


def _prepare(
    aws: RehearsalAws, document: Document, documents: Sequence[Document], options: Options
) -> _Prepared:
    deployed = aws.deployed(document)
    definition = json.loads(deployed.definition_text) if deployed else document.data
    values, assumptions = _parameter_values(definition, documents, options.parameters)
    launch = Launch(
        definition,
        pipeline_name=document.name,
        region=deployed.declared.region if deployed else aws.region,
        parameters=values,
        parallelism=document.parallelism,
        role_arn=deployed.role_arn if deployed else None,
        waits_for_callbacks=False,
    )
    try:
        execution = aws.simulation.executions.prepare(launch)
    except ValueError as error:
        raise SagekeelError(f"{document.name}: {error}") from None
    if failure := aws.why_not_deployed(document):
        execution.not_judged.append(f"Its stack could not be deployed to local AWS: {failure}")
    faults = aws.simulation.scenario.strikes.faults
    keys = {
        "name": document.name,
        "file": document.file,
        "stack": deployed and deployed.declared.stack,
        "account": deployed and deployed.declared.account,
        "faults": [fault.text for fault in faults if _concerns(fault, execution)],
        "notes": document.notes + assumptions,
    }
    return _Prepared(execution, keys)


def _concerns(fault: Fault, execution: Execution) -> bool:
    return fault.targets_instances or fault.target in (ANY_STEP, *execution.declared)


def _parameter_values(
    definition: Mapping[str, Any], documents: Sequence[Document], given: Mapping[str, str]
) -> tuple[dict[str, object], list[str]]:
    """The values for one pipeline, and a note for each that had to be made up."""
    own = _parameters_of(definition)
    anywhere = {name for document in documents for name in _parameters_of(document.data)}
    # A name that no pipeline has is passed on, so that the execution refuses it.
    values: dict[str, object] = {
        name: value for name, value in given.items() if name in own or name not in anywhere
    }
    notes = []
    for name, parameter in own.items():
        if name in values or parameter.get("DefaultValue") is not None:
            continue
        choices = parameter.get("EnumValues")
        values[name] = (
            choices[0] if choices else stand_ins.for_kind(parameter.get("Type", "String"))
        )
        notes.append(
            f"Assumed {values[name]} for the parameter {name}, which has no default. "
            "See --parameter."
        )
    return values, notes


def _parameters_of(definition: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {parameter["Name"]: parameter for _, parameter in items_at(definition, "Parameters")}
