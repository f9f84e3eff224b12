"""Local AWS as tests and commands use it: the account, with SageMaker on a virtual clock."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

from botocore.exceptions import ClientError
from moto.sagemaker.models import sagemaker_backends
from werkzeug import Request, Response

from sagekeel.durations import as_seconds
from sagekeel.errors import SagekeelError
from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.expressions import as_text
from sagekeel.problems import shown
from sagekeel.sources import load
from sagekeel_harness.aws.account import LocalAccount
from sagekeel_harness.aws.cloudformation.pipelines import PIPELINE_TYPE
from sagekeel_harness.aws.sagemaker.clock import VirtualClock
from sagekeel_harness.aws.sagemaker.faults import Fault
from sagekeel_harness.aws.sagemaker.moto_checks import without_outdated_checks
from sagekeel_harness.aws.sagemaker.scenario import Runtime, Script, Work
from sagekeel_harness.aws.sagemaker.simulation import Simulation
lazy from sagekeel_harness.jobs import s3


@dataclass(frozen=True)
class _Pipeline:
    region: str
    local_name: str
    names: tuple[str, ...]
    """What it answers to: its name as written, then STACK/NAME and ACCOUNT/NAME."""


class LocalAws(LocalAccount):
    """A local account in which pipelines really run, under the faults that it is given.

    Use it in a `with` block.
    """

    def __init__(self, region: str | None = None) -> None:
        super().__init__(region)
        self.simulation = Simulation(self)
        self._was_used = False

    def __enter__(self) -> Self:
        super().__enter__()
        if self._was_used:
            self.simulation = Simulation(self)
        self._was_used = True
        self._open.enter_context(without_outdated_checks())
        self._open.callback(self.simulation.code.close)
        return self

    @property
    def clock(self) -> VirtualClock:
        return self.simulation.clock

    @property
    def executions(self) -> list[Execution]:
        """Every execution so far, oldest first."""
        return self.simulation.executions.all()

    def fault(self, *faults: str) -> None:
        """Add faults such as "Train:CAPACITY_ERROR:45m".

        A job outside a pipeline answers to the start of its name.
        """
        parsed = [Fault.parse(text) for text in faults]
        with self.clock.lock:
            for fault in parsed:
                self.simulation.scenario.strikes.add(fault, self.clock.now())

    def clear_faults(self) -> None:
        """End every fault now. A job that waits for capacity gets it."""
        with self.clock.lock:
            self.simulation.scenario.strikes.clear(self.clock.now())
            self.simulation.jobs.look_for_capacity()

    def step(
        self,
        name: str,
        *,
        duration: float | str | timedelta | None = None,
        outputs: Mapping[str, Any] | None = None,
        work: Work | None = None,
        assume: bool | None = None,
        run: Runtime | None = None,
        image: str | None = None,
    ) -> None:
        """Say what a step does, or with "*" every other step.

        A later call changes only the options that it gives.

        Args:
            duration: Seconds, or text such as "3h". By default a job takes five minutes, and other
                steps no time.
            outputs: For a job: JSON by property file name or S3 URI, and keys of its Describe
                response. For a Lambda or Callback step: its output parameters.
            work: Called with the step's resolved arguments as each attempt ends, even one that a
                fault fails. It may return outputs. If it raises, the attempt fails with an
                AlgorithmError.
            assume: The outcome of a Condition step whose values nobody gave. By default the If
                branch is taken.
            run: "process" or "container" runs the step's own code. Given to "*", it holds for every
                step that has no `outputs` or `work`.
            image: For "container": a local image in place of the step's own.
        """
        if not isinstance(assume, bool | None):
            raise ValueError(f"assume is {shown(assume)}; it must be True or False.")
        if run not in (None, "process", "container"):
            raise ValueError(f'run is {shown(run)}; it must be "process" or "container".')
        options: dict[str, Any] = {
            "duration": None if duration is None else as_seconds(duration),
            "outputs": outputs,
            "work": work,
            "assume": assume,
            "run": run,
            "image": image,
        }
        given = {option: value for option, value in options.items() if value is not None}
        scripts = self.simulation.scenario.scripts
        scripts[name] = replace(scripts.get(name, Script()), **given)

    def upload(self, uri: str, path: str | os.PathLike[str]) -> None:
        """Put a file or a folder in local S3, and make the bucket if need be."""
        self._running_port()
        s3.upload(uri, path, self.region)

    def download_all(self, folder: str | os.PathLike[str]) -> None:
        """Write every object in local S3 to FOLDER/BUCKET/KEY."""
        self._running_port()
        s3.download_all(folder)

    def add_pipeline(
        self, definition: Mapping[str, Any] | str | os.PathLike[str], name: str | None = None
    ) -> None:
        """Create a pipeline from its definition, or all those in a file that lint can read."""
        if isinstance(definition, Mapping):
            self._create_pipeline(name or "pipeline", definition, None)
            return
        for document in load(definition, stand_ins=True).documents:
            if document.kind == "pipeline":
                self._create_pipeline(name or document.name, document.data, document.parallelism)

    def run(
        self, pipeline: str | None = None, parameters: Mapping[str, object] | None = None
    ) -> Execution:
        """Start a pipeline, and run it until it ends or waits for a callback.

        Args:
            pipeline: Its name or a part of it, such as its construct id. Where stages share a name:
                STACK/NAME or ACCOUNT/NAME, or a part of that. Leave it out if there is only one.
        """
        if not isinstance(pipeline, str | None):
            raise ValueError(
                f"pipeline is {shown(pipeline)}; it must be a pipeline's name. "
                "Give parameters as run(parameters={...})."
            )
        found = self._find_pipeline(pipeline)
        values = [
            {"Name": name, "Value": as_text(value)} for name, value in (parameters or {}).items()
        ]
        try:
            reply = self.client("sagemaker", found.region).start_pipeline_execution(
                PipelineName=found.local_name, PipelineParameters=values
            )
        except ClientError as error:
            raise SagekeelError(f"{found.names[0]}: {error.response['Error']['Message']}") from None
        host = self.simulation.executions.host_of(reply["PipelineExecutionArn"])
        self.clock.run_until(host.is_at_rest)
        return host.execution

    def _create_pipeline(
        self, name: str, definition: Mapping[str, Any], parallelism: int | None
    ) -> None:
        request: dict[str, Any] = {
            "PipelineName": name,
            "PipelineDefinition": json.dumps(definition),
            "RoleArn": f"arn:aws:iam::{self.account_id}:role/pipeline",
        }
        if parallelism:
            request["ParallelismConfiguration"] = {"MaxParallelExecutionSteps": parallelism}
        self.client("sagemaker").create_pipeline(**request)

    def _pipelines(self) -> list[_Pipeline]:
        deployed = {
            (made.declared.region, made.ref): made.declared
            for made in self.resources(PIPELINE_TYPE)
        }
        pipelines = []
        for region, backend in sagemaker_backends[self.account_id].items():
            for local_name in backend.pipelines:
                names: tuple[str, ...] = (local_name,)
                if declared := deployed.get((region, local_name)):
                    name = declared.properties["PipelineName"]
                    names = (name, f"{declared.stack}/{name}", f"{declared.account}/{name}")
                pipelines.append(_Pipeline(region, local_name, names))
        return pipelines

    def _find_pipeline(self, wanted: str | None) -> _Pipeline:
        pipelines = self._pipelines()
        if not pipelines:
            raise SagekeelError("Local AWS has no pipeline. Call deploy or add_pipeline first.")
        part = (wanted or "").lower()
        matches = (
            [each for each in pipelines if wanted in each.names]
            or [each for each in pipelines if part in each.local_name.lower()]
            or [each for each in pipelines if any(part in name.lower() for name in each.names)]
        )
        if len(matches) == 1:
            return matches[0]
        problem = "Say which pipeline to run"
        if wanted:
            problem = f"{len(matches) or 'No'} pipelines match {shown(wanted)}"
        choices = ", ".join(_telling_name(each, pipelines) for each in pipelines)
        raise SagekeelError(f"{problem}. There are {choices}.")

    def _intercept(
        self, service: str, request: Request, ask_moto: Callable[[], Response]
    ) -> Response | None:
        simulated = self.simulation.answer(service, request, ask_moto)
        return simulated or super()._intercept(service, request, ask_moto)


def _telling_name(pipeline: _Pipeline, pipelines: list[_Pipeline]) -> str:
    """The first of its names that no other pipeline has."""
    for name in pipeline.names:
        if sum(name in other.names for other in pipelines) == 1:
            return name
    return pipeline.names[0]
