"""Rules on a model's containers, for the types that make a model and those that use one."""

from collections.abc import Iterator

from sagekeel.pipeline.declarations import Declarations, steps_behind
from sagekeel.pipeline.fields import Fields, Problems, at_most_one, required
from sagekeel.pipeline.request_codes import CONFLICT, DOUBTFUL, NOT_ALLOWED
from sagekeel.pipeline.step_types._channel_rules import licence_problems
from sagekeel.problems import Problem, shown

METRIC_INTERVALS = (10, 30, 60, 120, 180, 240, 300)
"""The seconds that may lie between an endpoint's reports to CloudWatch."""


def containers_of(model: Fields) -> list[Fields]:
    """`model` is a CreateModel request."""
    containers = model.each("Containers")
    if model.has("PrimaryContainer"):
        containers.insert(0, model["PrimaryContainer"])
    return containers


def model_data_problems(container: Fields) -> Problems:
    yield from at_most_one(container, "ModelDataUrl", "ModelDataSource")
    sources = container.each("AdditionalModelDataSources")
    if container.has("ModelDataSource"):
        sources.append(container["ModelDataSource"])
        yield from required(container["ModelDataSource"], "S3DataSource", "to find the model")
    for source in sources:
        yield from _s3_source_problems(source["S3DataSource"])
    url = container.text("ModelDataUrl")
    is_single_model = container.text("Mode", default="SingleModel") == "SingleModel"
    if url and is_single_model and not url.endswith(".tar.gz"):
        complaint = f"is {shown(url)}; SageMaker expects one .tar.gz archive there."
        yield container.problem(DOUBTFUL, "ModelDataUrl", complaint)


def _s3_source_problems(source: Fields) -> Problems:
    yield from licence_problems(source)
    uri = source.text("S3Uri")
    if uri and source.value("S3DataType") == "S3Prefix" and not uri.endswith("/"):
        yield source.problem(NOT_ALLOWED, "S3Uri", f"is {shown(uri)}; a prefix must end with /.")


def models_behind(user: Fields, declarations: Declarations) -> Iterator[tuple[str, Fields]]:
    """The name and the request of the step that makes `user`'s ModelName, if a step does."""
    for step_name in steps_behind(user.data.get("ModelName")):
        yield step_name, Fields(declarations.steps.get(step_name))["Arguments"]


def unfit_model(user: Fields, step_name: str, complaint: str) -> Problem:
    """`complaint` ends the sentence "It is the model of that step, which ..."."""
    return user.problem(CONFLICT, "ModelName", f"is the model of {step_name}, which {complaint}")


def model_source_problems(user: Fields, declarations: Declarations, feature: str) -> Problems:
    """`user` names a model, for a `feature` that cannot load one from a ModelDataSource."""
    for step_name, model in models_behind(user, declarations):
        if any(container.has("ModelDataSource") for container in containers_of(model)):
            yield unfit_model(
                user,
                step_name,
                f"has a ModelDataSource; {feature} cannot load that. "
                "Give the model a .tar.gz archive as its ModelDataUrl.",
            )
