"""Rules on a model's containers, for the types that make a model and those that use one."""

from sagekeel.pipeline.declarations import Declarations, steps_behind
from sagekeel.pipeline.fields import Fields, Problems, at_most_one
from sagekeel.pipeline.request_codes import CONFLICT, DOUBTFUL
from sagekeel.pipeline.step_types._training_rules import licence_problems
from sagekeel.problems import shown


def containers_of(model: Fields) -> list[Fields]:
    """`model` is a CreateModel request."""
    primary = [model["PrimaryContainer"]] if model.has("PrimaryContainer") else []
    return primary + model.each("Containers")


def model_data_problems(container: Fields) -> Problems:
    yield from at_most_one(container, "ModelDataUrl", "ModelDataSource")
    if container.has("ModelDataSource"):
        yield from licence_problems(container["ModelDataSource"]["S3DataSource"])
    url = container.text("ModelDataUrl")
    is_single_model = container.text("Mode", default="SingleModel") == "SingleModel"
    if url and is_single_model and not url.endswith(".tar.gz"):
        complaint = f"is {shown(url)}; SageMaker expects one .tar.gz archive there."
        yield container.problem(DOUBTFUL, "ModelDataUrl", complaint)


def model_source_problems(user: Fields, declarations: Declarations, feature: str) -> Problems:
    """`user` names a model, for a `feature` that cannot load one from a ModelDataSource."""
    for step_name in steps_behind(user.data.get("ModelName")):
        model = Fields(declarations.steps.get(step_name))["Arguments"]
        if any(container.has("ModelDataSource") for container in containers_of(model)):
            yield user.problem(
                CONFLICT,
                "ModelName",
                f"is the model of {step_name}, which has a ModelDataSource; {feature} cannot load "
                "that. Give the model a .tar.gz archive as its ModelDataUrl.",
            )
