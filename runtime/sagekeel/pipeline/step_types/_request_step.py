"""What the types share whose Arguments are a request to the SageMaker API."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from sagekeel.nested import mapping_at
from sagekeel.pipeline.declarations import NO_DECLARATIONS, Declarations
from sagekeel.pipeline.fields import Fields, Problems, apply_rules, distinct
from sagekeel.pipeline.shape_checks import shape_problems
from sagekeel.pipeline.shapes import Shape, request_shape, response_shape
from sagekeel.pipeline.step_type import CreateResource, Json, Start, StepReport, StepType
from sagekeel.problems import Problem
from sagekeel.resources import Resource
lazy from sagekeel.permissions.grants import Grants
lazy from sagekeel.permissions.role_policy import RolePolicy
lazy from sagekeel.permissions.uses import Use, uses_in

# SageMaker cuts a job's own name short, to fit the execution's id after it.
_SAFE_NAME_LENGTH = 20


class RequestStepType(StepType):
    resource: Resource
    needs_arguments = True
    keeps_given_name = False
    """Whether others know the resource by the name that the step gives, so it stays as it is."""

    def request_problems(
        self, request: Json, declarations: Declarations = NO_DECLARATIONS
    ) -> Iterator[Problem]:
        shape = request_shape(self.resource.create)
        yield from shape_problems(request, shape, declarations, optional=[self.resource.name_key])

        def rules(fields: Fields) -> Problems:
            yield from distinct(fields.each("Tags"), "Key")
            yield from self.request_rules(fields, declarations)

        yield from apply_rules(rules, request, declarations)

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        """The rules across fields, which the request's shape cannot express."""
        return iter(())

    @cached_property
    def property_shapes(self) -> Mapping[str, Shape | None]:
        return {**response_shape(self.resource.describe).members, **self.more_property_shapes()}

    def more_property_shapes(self) -> Mapping[str, Shape | None]:
        """The shapes of `more_properties`."""
        return {}

    def metadata(self, report: StepReport) -> dict[str, Any]:
        if self.resource.is_job:
            return {f"{self.name}Job": {"Arn": report.job_arn}} if report.job_arn else {}
        arn = report.properties.get(self.resource.arn_key)
        return {self.name: {"Arn": arn}} if arn else {}

    def uses(self, step: Json) -> list[Use]:
        return uses_in(step)

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        request = mapping_at(step, "Arguments")
        pipeline = grants.pipeline
        pipeline.allow(self.resource.actions, self.resource_arns(request, grants))
        for use in grants.uses[name]:
            if use.access == "key":
                grants.allow(pipeline, name, use)
            elif use.access == "role":
                arn = grants.text_or_gap(pipeline, name, "the role that it passes", use.value)
                if arn:
                    pipeline.pass_role(arn)
            elif use.access == "training_plan":
                plan = grants.text_or_gap(pipeline, name, "its training plan", use.value)
                if plan:
                    reservations = grants.account.sagemaker("reserved-capacity", "*")
                    pipeline.allow_sagemaker(["CreateTrainingJob"], [plan, *reservations])
        for role in self.acting_roles(name, request, grants):
            for use in grants.uses[name]:
                grants.allow(role, name, use)

    def acting_roles(self, name: str, request: Json, grants: Grants) -> list[RolePolicy]:
        """The roles that reach the data, images and keys which the request names."""
        return list(grants.job_roles(name).values())

    def resource_arns(self, request: Json, grants: Grants) -> list[str]:
        """Patterns for the ARN of what the step creates."""
        given = request.get(self.resource.name_key)
        if not self.resource.has_room_for_prefix:
            names = ["*"]  # The name starts with the execution's id.
        elif given is None:
            names = ["pipelines-*"]
        else:
            before_tokens = grants.declarations.known_text(given).text.partition("${")[0]
            names = ["pipelines-*", f"{before_tokens[:_SAFE_NAME_LENGTH]}*"]
        return grants.account.sagemaker(self.resource.arn_type, *names)

    def start(self, arguments: Json) -> Start:
        return CreateResource(self.resource)

    def create(self, client: Any, request: dict[str, Any], fresh_name: str) -> str:
        name_key = self.resource.name_key
        name = request.get(name_key, fresh_name) if self.keeps_given_name else fresh_name
        self.resource.call(client, "create", **{**request, name_key: name})
        return str(name)
