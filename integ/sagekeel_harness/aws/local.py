"""Local AWS as tests and commands use it: the account, with SageMaker's jobs and executions on a virtual clock."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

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
from sagekeel_harness.aws.sagemaker.faults import Fault
from sagekeel_harness.aws.sagemaker.scenario import Script, Work
from sagekeel_harness.aws.sagemaker.simulation import Simulation


class LocalAws(LocalAccount):
    """A local account in which pipelines really run, under the faults that it is given. Use it in a `with` block."""

    def __init__(self, region: str | None = None) -> None:
        super().__init__(region)
        self.simulation = Simulation(self.client)
        self.clock = self.simulation.clock

    @property
    def executions(self) -> list[Execution]:
        """Every execution so far, oldest first."""
        return [started.world.execution for started in self.simulation.executions.started.values()]

    def fault(self, *faults: str) -> None:
        """Add faults such as "Train:CAPACITY_ERROR:45m". A job outside a pipeline answers to the start of its name."""
        self.simulation.scenario.faults.extend([Fault.parse(text) for text in faults])

    def clear_faults(self) -> None:
        self.simulation.scenario.faults.clear()

    def step(
        self,
        name: str,
        *,
        duration: float | str | timedelta | None = None,
        outputs: Mapping[str, Any] | None = None,
        work: Work | None = None,
        assume: bool | None = None,
    ) -> None:
        """Say what a step does, or with "*" every other step. A later call changes only the options that it gives.

        Args:
            duration: Seconds, or text such as "3h". By default a job takes five minutes, and other steps no time.
            outputs: For a job: JSON by property file name or S3 URI, and keys of its Describe response.
                For a Lambda or Callback step: its output parameters.
            work: Called with the step's resolved arguments as each attempt ends. It may return outputs;
                if it raises, the attempt fails with an AlgorithmError.
            assume: The outcome of a Condition step whose values nobody gave. By default the If branch is taken.
        """
        seconds = None if duration is None else as_seconds(duration)
        if not isinstance(assume, bool | None):
            raise ValueError(f"assume is {shown(assume)}; it must be True or False.")
        given: dict[str, Any] = {
            "duration": seconds,
            "outputs": outputs,
            "work": work,
            "assume": assume,
        }
        scripts = self.simulation.scenario.scripts
        scripts[name] = replace(
            scripts.get(name, Script()), **{k: v for k, v in given.items() if v is not None}
        )

    def add_pipeline(
        self, definition: Mapping[str, Any] | str | os.PathLike[str], name: str | None = None
    ) -> None:
        """Create a pipeline from its definition, or all those in a file that `sagekeel lint` can read."""
        found: list[tuple[str, Mapping[str, Any], int | None]]
        if isinstance(definition, Mapping):
            found = [(name or "pipeline", definition, None)]
        else:
            documents = [
                each
                for each in load(definition, stand_ins=True).documents
                if each.kind == "pipeline"
            ]
            found = [(name or each.name, each.data, each.parallelism) for each in documents]
        for pipeline_name, data, limit in found:
            self.client("sagemaker").create_pipeline(
                PipelineName=pipeline_name,
                PipelineDefinition=json.dumps(data),
                RoleArn=f"arn:aws:iam::{self.account_id}:role/pipeline",
                **(
                    {"ParallelismConfiguration": {"MaxParallelExecutionSteps": limit}}
                    if limit
                    else {}
                ),
            )

    def run(
        self, pipeline: str | None = None, parameters: Mapping[str, object] | None = None
    ) -> Execution:
        """Start a pipeline and, unless the clock is paused, run it until it ends or waits for a callback.

        `pipeline` is its name or a part of it, such as its construct id. It may be left out if there is only one.
        """
        region, name = self._find_pipeline(pipeline)
        values = [
            {"Name": key, "Value": as_text(value)} for key, value in (parameters or {}).items()
        ]
        try:
            reply = self.client("sagemaker", region).start_pipeline_execution(
                PipelineName=name, PipelineParameters=values
            )
        except ClientError as error:
            raise SagekeelError(f"{name}: {error.response['Error']['Message']}") from None
        self.clock.catch_up()
        return self.simulation.executions.started[reply["PipelineExecutionArn"]].world.execution

    def check_aims(self) -> None:
        """Raise SagekeelError if a fault or a script names a step that no execution or job so far has had."""
        if mistakes := self.simulation.scenario.mistakes():
            raise SagekeelError("\n".join(mistakes))

    def _find_pipeline(self, wanted: str | None) -> tuple[str, str]:
        backends = sagemaker_backends[self.account_id]
        every = [
            (region, name) for region, backend in backends.items() for name in backend.pipelines
        ]
        exact = [entry for entry in every if entry[1] == wanted]
        matches = exact or [entry for entry in every if (wanted or "").lower() in entry[1].lower()]
        if len(matches) == 1:
            return matches[0]
        if not every:
            raise SagekeelError("Local AWS has no pipeline. Call deploy or add_pipeline first.")
        problem = (
            f"{len(matches) or 'No'} pipelines match {shown(wanted)}"
            if wanted
            else "Say which pipeline to run"
        )
        raise SagekeelError(f"{problem}. There are {', '.join(name for _, name in every)}.")

    def _intercept(self, service: str, request: Request) -> Response | None:
        return self.simulation.answer(service, request) or super()._intercept(service, request)
