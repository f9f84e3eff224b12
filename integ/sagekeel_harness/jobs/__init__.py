"""Runs the code of a Processing, Training or Transform job as SageMaker would, on local S3."""

from sagekeel_harness.jobs.spec import JobResult, JobSpec
lazy from sagekeel_harness.jobs.run import run_job

__all__ = ["JobResult", "JobSpec", "run_job"]
