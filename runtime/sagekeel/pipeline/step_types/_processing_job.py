"""What the types share that run a processing job: Processing, QualityCheck and ClarifyCheck."""

from sagekeel.nested import entry_name, items_at
from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import Fields, Problems, distinct, exactly_one, refused, required
from sagekeel.pipeline.key_checks import unknown_name
from sagekeel.pipeline.request_codes import CONFLICT, NOT_ALLOWED
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._channel_rules import wildcard_problems
from sagekeel.pipeline.step_types._image_rules import ecr_image_problems
from sagekeel.pipeline.step_types._instance_rules import cluster_problems, volume_size_problems
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.problems import Path, shown
from sagekeel.resources import PROCESSING_JOB
from sagekeel.tokens import is_unresolved

OUTPUTS = ("ProcessingOutputConfig", "Outputs")

_LOCAL_ROOT = "/opt/ml/processing/"


class ProcessingJobStepType(RequestStepType):
    resource = PROCESSING_JOB

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        inputs = request.each("ProcessingInputs")
        outputs = request["ProcessingOutputConfig"].each("Outputs")
        yield from distinct(inputs + outputs, "InputName", "OutputName")
        yield from _input_problems(inputs)
        for output in outputs:
            yield from _output_problems(output)
        cluster = request["ProcessingResources"]["ClusterConfig"]
        yield from exactly_one(cluster, "InstanceType", "InstancePreferences")
        yield from cluster_problems(cluster)
        yield from volume_size_problems(cluster)
        app = request["AppSpecification"]
        yield from ecr_image_problems(app, "ImageUri")
        for key in ("ContainerEntrypoint", "ContainerArguments"):
            if "" in app.values(key):
                complaint = "holds empty text, which fails the step. Leave that entry out."
                yield app.problem(NOT_ALLOWED, key, complaint)

    def property_complaint(self, step: Json, path: Path) -> str | None:
        match path:
            case ("ProcessingOutputConfig", "Outputs", str(output), *_):
                names = output_names(step)
                what = f"output of {step.get('Name')} called"
                if names is not None and (complaint := unknown_name(what, output, names)):
                    return complaint
        return super().property_complaint(step, path)


def output_names(step: Json) -> list[str] | None:
    """The names of the job's outputs. None if some are not plain text."""
    names = [entry_name(output) for _, output in items_at(step, "Arguments", *OUTPUTS)]
    if all(isinstance(name, str) and not is_unresolved(name) for name in names):
        return names
    return None


def _input_problems(inputs: list[Fields]) -> Problems:
    sources = []
    for entry in inputs:
        yield from exactly_one(entry, "S3Input", "DatasetDefinition")
        if entry.has("DatasetDefinition"):
            source = entry["DatasetDefinition"]
            yield from exactly_one(source, "AthenaDatasetDefinition", "RedshiftDatasetDefinition")
        else:
            source = entry["S3Input"]
            yield from wildcard_problems(source)
        if source and entry.is_off("AppManaged"):
            sources.append(source)
            yield from required(source, "LocalPath", "unless the input is AppManaged")
            yield from _local_path_problems(source)
        is_gzip = source.value("S3CompressionType") == "Gzip"
        if is_gzip and source.text("S3InputMode", default="File") == "File":
            yield source.problem(CONFLICT, "S3CompressionType", "is Gzip, which needs Pipe mode.")
    yield from distinct(sources, "LocalPath")


def _output_problems(output: Fields) -> Problems:
    yield from exactly_one(output, "S3Output", "FeatureStoreOutput")
    if output.is_off("AppManaged"):
        yield from refused(output, "FeatureStoreOutput", "unless the output is AppManaged")
        yield from _local_path_problems(output["S3Output"])


def _local_path_problems(holder: Fields) -> Problems:
    path = holder.text("LocalPath")
    if path is not None and not f"{path}/".startswith(_LOCAL_ROOT):
        complaint = f"is {shown(path)}; it must begin with {_LOCAL_ROOT}."
        yield holder.problem(NOT_ALLOWED, "LocalPath", complaint)
