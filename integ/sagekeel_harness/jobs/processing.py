"""What SageMaker does for a Processing job."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from sagekeel_harness.jobs.inputs import input_files, piped, share_of, stage
from sagekeel_harness.jobs.launch import Launch
from sagekeel_harness.jobs.outputs import FolderSync
from sagekeel_harness.jobs.spec import CannotRun, JobResult
from sagekeel_harness.jobs.supervisor import Job, run_to_end

_MESSAGE_BYTES = 1024
_CONFIGURED_KEYS = (
    "AppSpecification",
    "Environment",
    "ProcessingInputs",
    "ProcessingOutputConfig",
    "ProcessingResources",
    "RoleArn",
    "StoppingCondition",
)


def run_processing(job: Job) -> JobResult:
    request = job.spec.request
    application = request["AppSpecification"]
    launch = Launch(
        image=application["ImageUri"],
        entrypoint=application.get("ContainerEntrypoint"),
        arguments=application.get("ContainerArguments"),
        environment=request.get("Environment") or {},
        is_isolated=request.get("NetworkConfig", {}).get("EnableNetworkIsolation", False),
    )
    job.runtime.check(launch, job.hosts)
    _write_configuration(job)
    with ExitStack() as pipes:
        for each in request.get("ProcessingInputs", []):
            _stage_input(job, each, pipes)
        ended = run_to_end(job, launch, _outputs(job, "Continuous"))

    assert ended.ending is not None
    if ended.ending == "completed" and job.spec.keep_outputs:
        final_outputs = _outputs(job, "EndOfJob")
        for output in final_outputs:
            output.sync()
    messages = b"".join(host.read_start("/opt/ml/output/message", 4096) for host in job.hosts)
    return JobResult(
        ending=ended.ending,
        exit_code=ended.exit_code,
        failure_reason=(
            f"AlgorithmError: , exit code: {ended.exit_code}" if ended.ending == "failed" else None
        ),
        exit_message=messages[:_MESSAGE_BYTES].decode(errors="replace") or None,
    )


def _write_configuration(job: Job) -> None:
    configuration = {
        "ProcessingJobArn": job.spec.arn,
        "ProcessingJobName": job.spec.job_name,
        **{key: job.spec.request.get(key) for key in _CONFIGURED_KEYS},
    }
    names = sorted(host.name for host in job.hosts)
    for host in job.hosts:
        host.mount("/opt/ml/config")
        host.mount("/opt/ml/output")
        host.write_json("/opt/ml/config/processingjobconfig.json", configuration)
        resources = {"current_host": host.name, "hosts": names}
        host.write_json("/opt/ml/config/resourceconfig.json", resources)
        for output in _s3_outputs(job):
            host.mount(output["LocalPath"])


def _stage_input(job: Job, given: Mapping[str, Any], pipes: ExitStack) -> None:
    if given.get("AppManaged"):  # The code fetches such an input by itself.
        return
    if "S3Input" not in given:
        raise CannotRun(
            f"Its input {given.get('InputName')} is a query of Athena or Redshift. "
            "Only inputs in S3 run."
        )
    source = given["S3Input"]
    files = input_files(source["S3Uri"], source.get("S3DataType"))
    for index, host in enumerate(job.hosts):
        share = share_of(files, source.get("S3DataDistributionType"), index, len(job.hosts))
        if source.get("S3InputMode") == "Pipe":
            stem = host.path(source["LocalPath"])
            host.mount(f"/{stem.parent.relative_to(host.root)}")
            pipes.enter_context(piped(share, source.get("S3CompressionType"), stem))
        else:
            stage(share, host.mount(source["LocalPath"]))


def _s3_outputs(job: Job) -> list[Mapping[str, Any]]:
    outputs = job.spec.request.get("ProcessingOutputConfig", {}).get("Outputs", [])
    return [
        each["S3Output"] for each in outputs if "S3Output" in each and not each.get("AppManaged")
    ]


def _outputs(job: Job, upload_mode: str) -> list[FolderSync]:
    return [
        FolderSync(host.path(output["LocalPath"]), output["S3Uri"], job.spec.region)
        for output in _s3_outputs(job)
        if output.get("S3UploadMode", "EndOfJob") == upload_mode
        for host in job.hosts
    ]
