"""What SageMaker does for a Training job."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from sagekeel_harness.jobs import s3
from sagekeel_harness.jobs.hosts import Host
from sagekeel_harness.jobs.inputs import (
    InputFile,
    check_code_archive,
    input_files,
    piped,
    share_of,
    stage,
)
from sagekeel_harness.jobs.launch import Launch
from sagekeel_harness.jobs.outputs import FolderSync, upload_archive
from sagekeel_harness.jobs.spec import CannotRun, JobResult
from sagekeel_harness.jobs.supervisor import Job, run_to_end

_FAILURE_CHARACTERS = 1024


def run_training(job: Job) -> JobResult:
    request = job.spec.request
    launch = _launch(job)
    job.runtime.check(launch, job.hosts)
    if launch.script_mode:
        check_code_archive(request.get("HyperParameters", {}).get("sagemaker_submit_directory"))
    job.log.watch_metrics(request["AlgorithmSpecification"].get("MetricDefinitions", []))
    for host in job.hosts:
        _prepare_host(job, host)
    with ExitStack() as pipes:
        for channel in request.get("InputDataConfig", []):
            _stage_channel(job, channel, pipes)
        ended = run_to_end(job, launch, _restore_checkpoints(job))

    assert ended.ending is not None
    reason = None
    if ended.ending == "failed" and ended.failed_host:
        written = ended.failed_host.read_start("/opt/ml/output/failure", 4 * _FAILURE_CHARACTERS)
        text = written.decode(errors="replace")[:_FAILURE_CHARACTERS]
        reason = f"AlgorithmError: {text}, exit code: {ended.exit_code}"
    model_uri = None
    if ended.ending in ("completed", "timed_out") and job.spec.keep_outputs:
        model_uri = _upload(job, "/opt/ml/model", "model")
        _upload(job, "/opt/ml/output/data", "output")
    return JobResult(
        ending=ended.ending, exit_code=ended.exit_code, failure_reason=reason, model_uri=model_uri
    )


def _launch(job: Job) -> Launch:
    request = job.spec.request
    algorithm = request["AlgorithmSpecification"]
    if "TrainingImage" not in algorithm and not job.spec.image:
        raise CannotRun(
            "It runs a Marketplace algorithm, whose image is not to be had. Name a local image "
            f"with --run container --image {job.spec.name}=IMAGE."
        )
    entrypoint = algorithm.get("ContainerEntrypoint")
    arguments = algorithm.get("ContainerArguments")
    environment = request.get("Environment") or {}
    is_default_command = not entrypoint and not arguments
    names_script = (
        "sagemaker_program" in request.get("HyperParameters", {})
        or "SAGEMAKER_PROGRAM" in environment
    )
    return Launch(
        image=algorithm.get("TrainingImage", ""),
        entrypoint=entrypoint,
        arguments=["train"] if is_default_command else arguments,
        environment={
            **environment,
            "TRAINING_JOB_NAME": job.spec.job_name,
            "TRAINING_JOB_ARN": job.spec.arn,
        },
        is_isolated=request.get("EnableNetworkIsolation", False),
        script_mode="train" if is_default_command and names_script else None,
    )


def _prepare_host(job: Job, host: Host) -> None:
    # Not all of /opt/ml, since an image may keep its script in /opt/ml/code.
    host.mount("/opt/ml/input")
    host.mount("/opt/ml/model")
    host.mount("/opt/ml/output")
    host.path("/opt/ml/output/data").mkdir()
    host.path("/opt/ml/input/data").mkdir()
    request = job.spec.request
    channels = {
        channel["ChannelName"]: _channel_configuration(job, channel)
        for channel in request.get("InputDataConfig", [])
    }
    hyperparameters = request.get("HyperParameters", {})
    host.write_json("/opt/ml/input/config/hyperparameters.json", hyperparameters)
    host.write_json("/opt/ml/input/config/inputdataconfig.json", channels)
    host.write_json("/opt/ml/input/config/resourceconfig.json", _resource_configuration(job, host))


def _channel_configuration(job: Job, channel: Mapping[str, Any]) -> dict[str, str]:
    source = channel["DataSource"].get("S3DataSource", {})
    configuration = {
        "TrainingInputMode": _input_mode(job, channel),
        "S3DistributionType": source.get("S3DataDistributionType", "FullyReplicated"),
        "RecordWrapperType": channel.get("RecordWrapperType", "None"),
    }
    if "ContentType" in channel:
        configuration["ContentType"] = channel["ContentType"]
    return configuration


def _resource_configuration(job: Job, current: Host) -> dict[str, Any]:
    groups: dict[str, dict[str, Any]] = {}
    for host in job.hosts:
        group = {"instance_group_name": host.group, "instance_type": host.instance_type}
        groups.setdefault(host.group, {**group, "hosts": []})["hosts"].append(host.name)
    return {
        "current_host": current.name,
        "current_instance_type": current.instance_type,
        "current_group_name": current.group,
        "hosts": sorted(host.name for host in job.hosts),
        "instance_groups": list(groups.values()),
        "network_interface_name": job.runtime.network_interface(job.hosts),
    }


def _input_mode(job: Job, channel: Mapping[str, Any]) -> str:
    default = job.spec.request["AlgorithmSpecification"].get("TrainingInputMode", "File")
    return str(channel.get("InputMode", default))


def _stage_channel(job: Job, channel: Mapping[str, Any], pipes: ExitStack) -> None:
    name = channel["ChannelName"]
    source = channel["DataSource"].get("S3DataSource")
    if source is None:
        raise CannotRun(f"Its channel {name} is not in S3. Only channels in S3 run.")
    files = input_files(source["S3Uri"], source.get("S3DataType"))
    mode = _input_mode(job, channel)
    place = f"/opt/ml/input/data/{name}"
    groups = source.get("InstanceGroupNames")
    hosts = [host for host in job.hosts if not groups or host.group in groups]
    for index, host in enumerate(hosts):
        share = share_of(files, source.get("S3DataDistributionType"), index, len(hosts))
        if mode == "Pipe":
            pipes.enter_context(piped(share, channel.get("CompressionType"), host.path(place)))
        else:
            stage(share, host.mount(place, writable=mode != "FastFile"))


def _restore_checkpoints(job: Job) -> list[FolderSync]:
    configuration = job.spec.request.get("CheckpointConfig")
    if not configuration:
        return []
    uri = s3.joined(configuration["S3Uri"], "")
    _, prefix = s3.split_uri(uri)
    files = [InputFile(each.name.removeprefix(prefix), each) for each in s3.objects_under(uri)]
    syncs = []
    for host in job.hosts:
        folder = host.mount(configuration.get("LocalPath", "/opt/ml/checkpoints"))
        stage(files, folder)
        syncs.append(FolderSync(folder, uri, job.spec.region, deletes=True))
    return syncs


def _upload(job: Job, place: str, name: str) -> str | None:
    """Uploads that folder of all hosts, and gives its URI. An empty folder gives no archive."""
    configuration = job.spec.request["OutputDataConfig"]
    uri = s3.joined(configuration["S3OutputPath"], job.spec.job_name, "output", name)
    folders = [host.path(place) for host in job.hosts]
    if configuration.get("CompressionType") == "NONE":
        for folder in folders:
            FolderSync(folder, uri, job.spec.region).sync()
        return uri
    if upload_archive(folders, f"{uri}.tar.gz", job.spec.region):
        return f"{uri}.tar.gz"
    return None
