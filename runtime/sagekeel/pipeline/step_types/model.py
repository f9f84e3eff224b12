"""Model: a model, which a transform job or an endpoint can then use."""

from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import (
    Fields,
    Problems,
    at_most_one,
    distinct,
    one_of,
    refused,
    required,
)
from sagekeel.pipeline.images import runs_only_aws_code
from sagekeel.pipeline.request_codes import NOT_ALLOWED
from sagekeel.pipeline.step_type import CALL_ERRORS, Json
from sagekeel.pipeline.step_types._container_rules import (
    METRIC_INTERVALS,
    containers_of,
    model_data_problems,
)
from sagekeel.pipeline.step_types._image_rules import registry_problems
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import MODEL
lazy from sagekeel.permissions.grants import Grants

_MAX_ENVIRONMENT_BYTES = 32 * 1024


class Model(RequestStepType):
    resource = MODEL
    retries = "documented"
    exception_types = CALL_ERRORS
    is_cacheable = False

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        containers = containers_of(request)
        yield from at_most_one(request, "PrimaryContainer", "Containers")
        yield from distinct(containers, "ContainerHostname")
        has_hostnames = any(container.has("ContainerHostname") for container in containers)
        for container in containers:
            yield from registry_problems(request, container, "Image")
            yield from _container_problems(container)
            if has_hostnames:
                yield from required(container, "ContainerHostname", "on every container, or none")
        size = sum(_known_bytes(container["Environment"]) for container in containers)
        if size > _MAX_ENVIRONMENT_BYTES:
            complaint = f"brings the model's variables to {size:,} bytes; SageMaker allows 32 KB."
            yield containers[-1].problem(NOT_ALLOWED, "Environment", complaint)

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        super().grant(name, step, grants)
        for container in containers_of(Fields(step)["Arguments"]):
            if container.has("ModelPackageName"):
                arns = grants.account.sagemaker("model-package", "*")
                package = grants.declarations.text_pattern(container.data["ModelPackageName"])
                if package.startswith("arn:"):  # It may be in another account.
                    arns.append(package)
                grants.pipeline.allow_sagemaker(["CreateModel", "DescribeModelPackage"], arns)


def _container_problems(container: Fields) -> Problems:
    yield from model_data_problems(container)
    if container.value("Mode") == "MultiModel":
        yield from refused(container, "ModelDataSource", "in MultiModel mode")
    if container.lacks("ModelDataSource") and runs_only_aws_code(str(container.value("Image"))):
        yield from required(container, "ModelDataUrl", "for a built-in algorithm")
    for endpoint in container["ContainerMetricsConfig"].each("MetricsEndpoints"):
        yield from one_of(endpoint, "MetricPublishFrequencyInSeconds", METRIC_INTERVALS)


def _known_bytes(environment: Fields) -> int:
    text = "".join(f"{name}{environment.text(name) or ''}" for name in environment.data)
    return len(text.encode(errors="replace"))


STEP_TYPE = Model("Model")
