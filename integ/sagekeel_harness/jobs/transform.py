"""What SageMaker does for a Transform job."""

import gzip
import tarfile
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sagekeel_harness.jobs import s3
from sagekeel_harness.jobs.inputs import (
    InputFile,
    check_code_archive,
    input_files,
    required_object,
    stage,
)
from sagekeel_harness.jobs.joins import DataProcessing
from sagekeel_harness.jobs.launch import Launch
from sagekeel_harness.jobs.model_client import ModelClient
from sagekeel_harness.jobs.records import BadRecord, batches_of, records_of, without_framing
from sagekeel_harness.jobs.spec import CannotRun, JobFailure, JobResult
from sagekeel_harness.jobs.supervisor import Job, Supervisor, supervised

_MODEL = "/opt/ml/model"
_MEGABYTE = 1024 * 1024
_UNLIMITED = 1024 * _MEGABYTE  # For a MaxPayloadInMB of 0: a request is held in memory.
_STRATEGIES = {"SingleRecord": "SINGLE_RECORD", "MultiRecord": "MULTI_RECORD"}
_NOT_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)


@dataclass(frozen=True)
class _Answers:
    files: dict[str, Path]
    """The output of each object that was transformed, by its name in S3."""
    failures: list[str]


def run_transform(job: Job) -> JobResult:
    request = job.spec.request
    container = _container(job)
    source = request["TransformInput"]["DataSource"]["S3DataSource"]
    files = input_files(source["S3Uri"], source.get("S3DataType"))
    processing = DataProcessing.of(request)
    for host in job.hosts:
        _stage_model(container, host.mount(_MODEL, writable=False))
    launch = _launch(job, container)
    job.runtime.check(launch, job.hosts)
    if launch.script_mode:
        check_code_archive(launch.environment.get("SAGEMAKER_SUBMIT_DIRECTORY"))

    answers = _Answers({}, [])
    with ThreadPoolExecutor(1) as pool, supervised(job, launch) as supervisor:
        sending = pool.submit(_send_all, job, supervisor, files, processing, answers)
        supervisor.wait()
    sending.result()

    assert supervisor.ending is not None
    if supervisor.ending not in ("completed", "failed"):
        return JobResult(ending=supervisor.ending, exit_code=supervisor.exit_code)
    if not supervisor.was_ended_by_runner:
        reason = f"AlgorithmError: The model server ended, exit code: {supervisor.exit_code}"
        return JobResult(ending="failed", exit_code=supervisor.exit_code, failure_reason=reason)
    if job.spec.keep_outputs:
        for name, file in answers.files.items():
            uri = s3.joined(request["TransformOutput"]["S3OutputPath"], name)
            s3.put_file(uri, file, job.spec.region)
    if answers.failures:
        reason = f"AlgorithmError: {answers.failures[0]}"
        return JobResult(ending="failed", exit_code=1, failure_reason=reason)
    return JobResult(ending="completed", exit_code=0)


def _container(job: Job) -> Mapping[str, Any]:
    model = job.spec.model or {}
    containers = model.get("Containers") or [model.get("PrimaryContainer") or {}]
    if len(containers) > 1:
        raise CannotRun("Its model is a chain of containers. Only a model with one container runs.")
    container: Mapping[str, Any] = containers[0]
    if "Image" not in container:
        raise CannotRun(
            f"Its model, {job.spec.request.get('ModelName')}, is not in local AWS or names no "
            "image. Create it with a Model step, or with boto3 before the run."
        )
    return container


def _launch(job: Job, container: Mapping[str, Any]) -> Launch:
    request = job.spec.request
    settings = {
        "SAGEMAKER_BATCH": "true",
        "SAGEMAKER_BATCH_STRATEGY": _STRATEGIES.get(request.get("BatchStrategy", "")),
        "SAGEMAKER_MAX_CONCURRENT_TRANSFORMS": request.get("MaxConcurrentTransforms"),
        "SAGEMAKER_MAX_PAYLOAD_IN_MB": request.get("MaxPayloadInMB"),
    }
    environment = {
        **(container.get("Environment") or {}),
        **(request.get("Environment") or {}),
        **{name: value for name, value in settings.items() if value is not None},
    }
    has_script = (
        bool(environment.get("SAGEMAKER_PROGRAM"))
        or job.hosts[0].path(f"{_MODEL}/code/inference.py").is_file()
    )
    return Launch(
        image=container["Image"],
        entrypoint=None,
        arguments=["serve"],
        environment=environment,
        is_isolated=(job.spec.model or {}).get("EnableNetworkIsolation", False),
        script_mode="serve" if has_script else None,
        serves=True,
    )


def _stage_model(container: Mapping[str, Any], folder: Path) -> None:
    source = container.get("ModelDataSource", {}).get("S3DataSource", {})
    if source.get("CompressionType") == "None":
        stage(input_files(source["S3Uri"], None), folder)
    elif uri := source.get("S3Uri") or container.get("ModelDataUrl"):
        try:
            with (
                s3.reader(required_object(uri)) as file,
                tarfile.open(fileobj=file, mode="r|gz") as archive,
            ):
                archive.extractall(folder, filter="data")  # It refuses to write outside.
        except (tarfile.TarError, OSError, *_NOT_GZIP) as error:
            raise JobFailure(
                f"ClientError: Failed to extract model data archive from {uri}: {error}."
            ) from None


def _send_all(
    job: Job,
    supervisor: Supervisor,
    files: Sequence[InputFile],
    processing: DataProcessing,
    answers: _Answers,
) -> None:
    """Shares the objects among the hosts, sends them, and then ends the servers."""
    try:
        for index, program in enumerate(supervisor.programs):
            client = ModelClient(program.port, job.spec.request, supervisor.has_ended)
            if not client.wait_until_ready():
                answers.failures.append("The model container failed to respond to ping.")
                return
            wishes = client.execution_parameters()
            for file in files[index :: len(job.hosts)]:
                if supervisor.ending:
                    return
                try:
                    output = _transform(job, client, wishes, processing, file)
                except (BadRecord, *_NOT_GZIP) as error:
                    answers.failures.append(f"{file.relative}: {error}")
                    job.log.add(answers.failures[-1])
                else:
                    answers.files[f"{file.relative}.out"] = output
    finally:
        supervisor.finish()


def _transform(
    job: Job,
    client: ModelClient,
    wishes: Mapping[str, Any],
    processing: DataProcessing,
    file: InputFile,
) -> Path:
    """Sends one object, and gives the file with its answers."""
    request = job.spec.request
    split_type = request["TransformInput"].get("SplitType", "None")
    megabytes = request.get("MaxPayloadInMB", wishes.get("MaxPayloadInMB", 6))
    limit = megabytes * _MEGABYTE or _UNLIMITED
    strategy = _STRATEGIES.get(request.get("BatchStrategy", ""), wishes.get("BatchStrategy"))
    singly = strategy == "SINGLE_RECORD"
    ends_lines = request["TransformOutput"].get("AssembleWith") == "Line"
    with (
        file.open(request["TransformInput"].get("CompressionType")) as source,
        tempfile.NamedTemporaryFile(dir=job.hosts[0].root.parent, delete=False) as output,
    ):
        for batch in batches_of(records_of(source, split_type, limit), limit, singly=singly):
            records = [without_framing(batch[0], split_type)] if singly else batch
            answer = processing.output(records, client.invoke(processing.request_body(records)))
            output.write(answer)
            if ends_lines and not answer.endswith(b"\n"):
                output.write(b"\n")
    return Path(output.name)
