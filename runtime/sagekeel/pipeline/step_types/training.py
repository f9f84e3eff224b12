"""Training: a training job."""

import re

from sagekeel.pipeline.declarations import Declarations
from sagekeel.pipeline.fields import Fields, Problems, distinct, refused, required
from sagekeel.pipeline.images import built_in_algorithm
from sagekeel.pipeline.instances import has_nvidia_gpus
from sagekeel.pipeline.request_codes import DOUBTFUL, NOT_ALLOWED
from sagekeel.pipeline.step_types._image_rules import registry_problems
from sagekeel.pipeline.step_types._instance_rules import instance_types
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.pipeline.step_types._training_rules import image_of, training_job_problems
from sagekeel.resources import TRAINING_JOB

_MAX_SEQUENCE_K = 1024
_NCCL_PROFILER_VARIABLES = (
    "NCCL_PROFILER_PLUGIN",
    "NCCL_INSPECTOR_ENABLE",
    "NCCL_INSPECTOR_PROM_DUMP",
    "NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS",
    "NCCL_INSPECTOR_DUMP_DIR",
)


class Training(RequestStepType):
    resource = TRAINING_JOB
    retries = "documented"
    runs_locally = True
    cache_keys = (
        ("Arguments", "AlgorithmSpecification"),
        ("Arguments", "CheckpointConfig"),
        ("Arguments", "DebugHookConfig"),
        ("Arguments", "DebugRuleConfigurations"),
        ("Arguments", "Environment"),
        ("Arguments", "HyperParameters"),
        ("Arguments", "InputDataConfig"),
    )

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        algorithm = request["AlgorithmSpecification"]
        yield from training_job_problems(request)
        yield from registry_problems(request, algorithm, "TrainingImage", prefix="Training")
        yield from _debugger_problems(request)
        for key in ("ContainerEntrypoint", "ContainerArguments"):
            if "" in algorithm.values(key):
                complaint = "holds empty text, which fails a processing step and may fail this one."
                yield algorithm.problem(DOUBTFUL, key, complaint)
        yield from _serverless_problems(request["ServerlessJobConfig"])
        if request.has("DetailedObservabilityConfig"):
            yield from _observability_problems(request, algorithm)


def _serverless_problems(serverless: Fields) -> Problems:
    if serverless.value("JobType") == "Evaluation":
        yield from required(serverless, "EvaluationType", "for an Evaluation job")
    length = re.fullmatch("([0-9]{1,49})K", serverless.text("SequenceLength") or "")
    if length and not 1 <= int(length[1]) <= _MAX_SEQUENCE_K:
        complaint = f"is {length[0]}; SageMaker allows 1K to {_MAX_SEQUENCE_K}K."
        yield serverless.problem(NOT_ALLOWED, "SequenceLength", complaint)


def _debugger_problems(request: Fields) -> Problems:
    rules = request.each("DebugRuleConfigurations") + request.each("ProfilerRuleConfigurations")
    yield from distinct(rules, "RuleConfigurationName")
    collections = request["DebugHookConfig"].each("CollectionConfigurations")
    yield from distinct(collections, "CollectionName")


def _observability_problems(request: Fields, algorithm: Fields) -> Problems:
    config = request["DetailedObservabilityConfig"]
    enabled = [
        group
        for group in config.data
        if config[group].text("MetricLevel") not in (None, "DISABLED")
    ]
    if not enabled:
        return
    is_aws_algorithm = algorithm.has("AlgorithmName") or built_in_algorithm(image_of(algorithm))
    if is_aws_algorithm or request.has("ServerlessJobConfig"):
        when = "for a serverless job, or a built-in or Marketplace algorithm"
        yield from refused(request, "DetailedObservabilityConfig", when)
    types = instance_types(request["ResourceConfig"])
    if types and all(name and not has_nvidia_gpus(name) for name in types):
        for group in ("DcgmMetrics", "NcclMetrics"):
            if group in enabled:
                yield from refused(config, group, "for instances without NVIDIA GPUs")
    if "NcclMetrics" in enabled:
        for variable in _NCCL_PROFILER_VARIABLES:
            yield from refused(request["Environment"], variable, "with NcclMetrics")


STEP_TYPE = Training("Training")
