"""Runs one job, from its request to its result."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from threading import Event

from sagekeel.errors import SagekeelError
from sagekeel_harness.jobs.hosts import hosts_for, workspace
from sagekeel_harness.jobs.launch import Runtime
from sagekeel_harness.jobs.log import JobLog
from sagekeel_harness.jobs.process import ProcessRuntime
from sagekeel_harness.jobs.processing import run_processing
from sagekeel_harness.jobs.spec import CannotRun, JobFailure, JobResult, JobSpec, Stopped
from sagekeel_harness.jobs.supervisor import Job
from sagekeel_harness.jobs.training import run_training
from sagekeel_harness.jobs.transform import run_transform
lazy from sagekeel_harness.jobs.container import ContainerRuntime


def run_job(spec: JobSpec, stop: Event | None = None) -> JobResult:
    """Runs the job's code, and returns when it has ended and nothing of it is left.

    Setting `stop` ends it at once. Raises SagekeelError if the job cannot run on this machine.
    """
    log = JobLog(spec.on_line)
    try:
        with workspace() as folder:
            result = _run(spec, folder, log, stop or Event())
    except JobFailure as failure:
        result = JobResult(ending="failed", failure_reason=str(failure))
    except Stopped:
        result = JobResult(ending="stopped")
    except (CannotRun, SagekeelError) as error:
        raise SagekeelError(f"{spec.name}: {error}") from None
    if spec.runtime == "process" and result.ending == "failed":
        _explain_missing_module(log)
    return replace(result, log=log.text(), metrics=log.metrics)


def _explain_missing_module(log: JobLog) -> None:
    if missing := re.search(r"^ModuleNotFoundError: No module named ('.+?')", log.text(), re.M):
        log.add(
            f"sagekeel: --run process uses the packages of {sys.executable}, not the image's. "
            f"If the image has {missing[1]}, install it there too, or use --run container."
        )


def _run(spec: JobSpec, folder: Path, log: JobLog, stop: Event) -> JobResult:
    runtime: Runtime
    if spec.runtime == "container":
        runtime = ContainerRuntime(spec, folder, stop)
    else:
        runtime = ProcessRuntime(spec, folder)
    match spec.kind:
        case "Processing":
            resources = spec.request.get("ProcessingResources", {}).get("ClusterConfig", {})
            run = run_processing
        case "Training":
            resources = spec.request.get("ResourceConfig", {})
            run = run_training
        case "Transform":
            resources = spec.request.get("TransformResources", {})
            run = run_transform
    return run(Job(spec, hosts_for(resources, folder), runtime, log, stop))
