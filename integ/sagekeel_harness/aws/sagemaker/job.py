"""One SageMaker job as its Describe call shows it, and whom it runs for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sagekeel.nested import mapping_at
from sagekeel.permissions.uses import uses_in
from sagekeel.pipeline.executor import Execution
from sagekeel.pipeline.runs import Attempt, StepRun
from sagekeel.pipeline.scope import writers_of
from sagekeel.resources import AUTO_ML_JOB, TRAINING_JOB, Resource
from sagekeel_harness.aws.sagemaker.strikes import Subject
lazy from sagekeel_harness.jobs.s3 import objects_under


@dataclass(frozen=True)
class Owner:
    """Whom a Create call is for: a step of an execution, or else a caller outside any pipeline."""

    subject: Subject
    execution: Execution | None = None
    run: StepRun | None = None
    pipeline_role: str | None = None

    def note(self, text: str) -> None:
        if self.run:
            self.run.note(text)

    def missing_input(self, request: Mapping[str, Any]) -> str | None:
        """What `request` reads that an earlier step's code was to write, and did not."""
        for uri, writer in self._unwritten_inputs(request, ran_code=True):
            return f"No S3 objects found under {uri}: {writer} wrote none."
        return None

    def note_simulated_inputs(self, request: Mapping[str, Any]) -> None:
        """Name the earlier steps that left an input of `request` empty, since they ran no code."""
        for _, writer in self._unwritten_inputs(request, ran_code=False):
            self.note(
                f"It reads an output of {writer}, which ran no code and so made no files. "
                f'Run that step too, as in step("*", run=...), or give it `work` that writes them.'
            )

    def _unwritten_inputs(
        self, request: Mapping[str, Any], ran_code: bool
    ) -> Iterator[tuple[str, str]]:
        """Each empty input that is an earlier step's output, with that step's name."""
        steps = self.execution.steps.values() if self.execution else ()
        runs = [run for run in steps if run.ran_code == ran_code]
        if not runs:
            return
        for uri in (str(use.value) for use in uses_in(request) if use.access == "read"):
            writers = writers_of(uri, runs)
            if writers and not objects_under(uri):
                yield uri, writers[0].step.name

    def not_judged(self, what: str) -> None:
        sentence = f"Permissions not judged: {what}."
        if self.execution and sentence not in self.execution.not_judged:
            self.execution.not_judged.append(sentence)


@dataclass
class Job:
    resource: Resource
    region: str
    request: dict[str, Any]
    owner: Owner
    date: Callable[[], float]
    is_from_job: bool
    """Another job's code or work created it."""
    model: dict[str, Any] | None = None
    """The description of the model that a transform job runs."""
    description: dict[str, Any] = field(init=False)
    attempt: Attempt = field(init=False)
    """The owner's record of this job."""

    def __post_init__(self) -> None:
        self.description = {**self.request, "CreationTime": self.date()}
        self.attempt = self.owner.run.attempts[-1] if self.owner.run else Attempt(1, 0)

    @property
    def name(self) -> str:
        return str(self.request[self.resource.name_key])

    @property
    def arn(self) -> str:
        return str(self.description[self.resource.arn_key])

    @property
    def role_arn(self) -> str | None:
        if self.model:
            return self.model.get("ExecutionRoleArn")
        return role_in(self.request)

    @property
    def status(self) -> str:
        return str(self.description[self.resource.status_key])

    def has_ended(self) -> bool:
        return self.resource.has_ended(self.description)

    def set_status(self, status: str, secondary: str | None = None) -> None:
        self.description[self.resource.status_key] = status
        self.description["LastModifiedTime"] = self.date()
        if self.resource is TRAINING_JOB:
            transition = {"Status": secondary or status, "StartTime": self.date()}
            self.description["SecondaryStatus"] = transition["Status"]
            self.description.setdefault("SecondaryStatusTransitions", []).append(transition)

    def set_time(self, event: str) -> None:
        """`event` is StartTime or EndTime. The key is TrainingEndTime or the like."""
        if self.resource is not AUTO_ML_JOB:
            event = self.resource.noun.removesuffix("Job") + event
        self.description.setdefault(event, self.date())

    def select_instance(self, instance_type: str) -> None:
        """Show which of its InstancePreferences the job got."""
        self.attempt.instance_type = instance_type
        for path in (("ResourceConfig",), ("ProcessingResources", "ClusterConfig")):
            resources = mapping_at(self.description, *path)
            for preference in resources.get("InstancePreferences", []):
                if preference.get("InstanceType") == instance_type:
                    count = preference.get("InstanceCount", resources.get("InstanceCount"))
                    resources["SelectedInstanceType"] = instance_type
                    resources["SelectedInstanceCount"] = count


def role_in(request: Mapping[str, Any]) -> str | None:
    """The role that a Create request passes to SageMaker."""
    holders = [
        request,
        mapping_at(request, "TrainingJobDefinition"),
        mapping_at(request, "TrainingJobDefinitions", 0),
    ]
    for holder in holders:
        if role := holder.get("RoleArn") or holder.get("ExecutionRoleArn"):
            return str(role)
    return None
