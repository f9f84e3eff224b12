"""RegisterModel: a model package, usually a new version in a group."""

from typing import Any

lazy from botocore.exceptions import ClientError

from sagekeel.nested import value_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import (
    Fields,
    Problems,
    at_most_one,
    distinct,
    refused,
    required,
)
from sagekeel.pipeline.step_type import CALL_ERRORS, Json
from sagekeel.pipeline.step_types._container_rules import model_data_problems
from sagekeel.pipeline.step_types._image_rules import ecr_image_problems
from sagekeel.pipeline.step_types._model_groups import group_arns, group_name
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import MODEL_PACKAGE
from sagekeel.retry.classify import classify
lazy from sagekeel.permissions.grants import Grants
lazy from sagekeel.permissions.role_policy import RolePolicy

_GROUP_OPERATIONS = ("CreateModelPackageGroup", "DescribeModelPackageGroup", "AddTags")


class RegisterModel(RequestStepType):
    resource = MODEL_PACKAGE
    retries = "documented"
    exception_types = CALL_ERRORS
    is_cacheable = False
    keeps_given_name = True

    def step_rules(self, step: Fields) -> Problems:
        # Not a rule of the request, since the executor tags all that it creates.
        request = step["Arguments"]
        if request.has("ModelPackageGroupName"):
            yield from refused(request, "Tags", "for a version in a group, which has the group's")

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        yield from at_most_one(request, "ModelPackageGroupName", "ModelPackageName")
        inference = request["InferenceSpecification"]
        additional = request.each("AdditionalInferenceSpecifications")
        yield from distinct(additional, "Name")
        for specification in (inference, *additional):
            for container in specification.each("Containers"):
                yield from ecr_image_problems(container, "Image")
                yield from model_data_problems(container)
        if inference and request.lacks("ModelPackageGroupName"):
            for use in ("Transform", "RealtimeInference"):
                key = f"Supported{use}InstanceTypes"
                yield from required(inference, key, "for a package outside a group")

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        super().grant(name, step, grants)
        group = value_at(step, "Arguments", "ModelPackageGroupName")
        grants.pipeline.allow_sagemaker(_GROUP_OPERATIONS, group_arns(group, grants).group)

    def acting_roles(self, name: str, request: Json, grants: Grants) -> list[RolePolicy]:
        """SageMaker checks a package's image and data as whoever registers it."""
        return [grants.pipeline]

    def resource_arns(self, request: Json, grants: Grants) -> list[str]:
        if "ModelPackageGroupName" in request:
            return group_arns(request["ModelPackageGroupName"], grants).packages
        return super().resource_arns(request, grants)

    def create(self, client: Any, request: dict[str, Any], fresh_name: str) -> str:
        group = request.get("ModelPackageGroupName")
        if not group:
            return super().create(client, request, fresh_name)
        request = {**request, "ModelPackageGroupName": group_name(group)}
        _ensure_group(client, group_name(group))
        return str(self.resource.call(client, "create", **request)[self.resource.arn_key])


def _ensure_group(client: Any, group: str) -> None:
    try:
        client.describe_model_package_group(ModelPackageGroupName=group)
    except ClientError as error:
        if classify(error):
            raise
        client.create_model_package_group(ModelPackageGroupName=group)


STEP_TYPE = RegisterModel("RegisterModel")
