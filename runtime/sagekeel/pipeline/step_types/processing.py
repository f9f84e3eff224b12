"""Processing: a processing job, whose output may hold property files."""

from collections.abc import Iterator

from sagekeel.nested import items_at
from sagekeel.pipeline.key_checks import (
    MALFORMED,
    object_list_problems,
    over_old_limit,
    unknown_name,
)
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._processing_job import ProcessingJobStepType, output_names
from sagekeel.problems import Path, Problem, did_you_mean, shown
from sagekeel.tokens import is_unresolved

_PROPERTY_FILE_KEYS = ("PropertyFileName", "OutputName", "FilePath")
_OLD_MAX_PROPERTY_FILES = 10


class Processing(ProcessingJobStepType):
    keys = ("PropertyFiles",)
    retries = "documented"
    runs_locally = True
    cache_keys = (
        ("Arguments", "AppSpecification"),
        ("Arguments", "Environment"),
        ("Arguments", "ProcessingInputs"),
    )

    def key_problems(self, step: Json) -> Iterator[Problem]:
        yield from object_list_problems(step, "PropertyFiles")
        files = _property_files(step)
        outputs = output_names(step) if files else None
        for path, file in files:
            if not all(isinstance(file.get(key), str) for key in _PROPERTY_FILE_KEYS):
                needs = "PropertyFileName, OutputName and FilePath, each as text"
                yield MALFORMED.at(path, f"A property file needs {needs}.")
                continue
            output = file["OutputName"]
            if outputs is not None and output not in outputs and not is_unresolved(output):
                yield MALFORMED.at(
                    (*path, "OutputName"),
                    f"A property file is in the output {shown(output)}, which the job does not "
                    f"have.{did_you_mean(output, outputs)}",
                )
        if len(files) > _OLD_MAX_PROPERTY_FILES:
            path, _ = files[_OLD_MAX_PROPERTY_FILES]
            limit = str(_OLD_MAX_PROPERTY_FILES)
            yield over_old_limit(path, f"The step has over {limit} property files", limit)

    def property_complaint(self, step: Json, path: Path) -> str | None:
        if path[0] != "PropertyFiles":
            return super().property_complaint(step, path)
        declared = [str(file.get("PropertyFileName")) for _, file in _property_files(step)]
        name = ".".join(map(str, path[1:]))
        return unknown_name(f"property file of {step.get('Name')} called", name, declared)


def _property_files(step: Json) -> list[tuple[Path, Json]]:
    files = items_at(step, "PropertyFiles")
    return [(path, file) for path, file in files if isinstance(file, dict)]


STEP_TYPE = Processing("Processing")
