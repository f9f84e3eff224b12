"""Retry policies, and the one decision that `retrying`, `run_job`, the executor and explain use."""

from sagekeel.retry.classify import JobFailed, classify
lazy from sagekeel.retry.clock import Clock
lazy from sagekeel.retry.decorator import Retry, retrying
lazy from sagekeel.retry.jobs import run_job

__all__ = ["Clock", "JobFailed", "Retry", "classify", "retrying", "run_job"]
