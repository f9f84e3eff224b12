"""EndpointConfig: the models and instances that an endpoint will serve."""

from sagekeel.pipeline.declarations import Declarations, steps_behind
from sagekeel.pipeline.fields import (
    Fields,
    Problems,
    at_most,
    distinct,
    exactly_one,
    one_of,
    refused,
    required,
)
from sagekeel.pipeline.request_codes import CONFLICT, NOT_ALLOWED
from sagekeel.pipeline.step_type import CALL_ERRORS, Json
from sagekeel.pipeline.step_types._container_rules import (
    METRIC_INTERVALS,
    containers_of,
    model_source_problems,
    models_behind,
    unfit_model,
)
from sagekeel.pipeline.step_types._instance_rules import local_storage_problems
from sagekeel.pipeline.step_types._request_step import RequestStepType
from sagekeel.resources import ENDPOINT_CONFIG
lazy from sagekeel.permissions.grants import Grants
lazy from sagekeel.permissions.role_policy import RolePolicy


class EndpointConfig(RequestStepType):
    resource = ENDPOINT_CONFIG
    exception_types = CALL_ERRORS
    keeps_given_name = True

    def request_rules(self, request: Fields, declarations: Declarations) -> Problems:
        production = request.each("ProductionVariants")
        shadows = request.each("ShadowProductionVariants")
        variants = production + shadows
        yield from distinct(variants, "VariantName")
        if shadows and max(len(production), len(shadows)) > 1:
            complaint = "allows only one production variant and one shadow variant."
            yield request.problem(CONFLICT, "ShadowProductionVariants", complaint)
        for variant in variants:
            yield from local_storage_problems(variant, "VolumeSizeInGB")
            yield from _routing_problems(variant["RoutingConfig"])
            if variant.has("ServerlessConfig"):
                yield from _serverless_problems(variant, declarations)
            if request["TracingConfig"].is_on("EnableTracing"):
                yield from _traced_model_problems(variant, declarations)
        is_serverless = any(variant.has("ServerlessConfig") for variant in variants)
        if is_serverless:
            yield from _serverless_endpoint_problems(request)
        metrics = request["MetricsConfig"]
        yield from one_of(metrics, "MetricPublishFrequencyInSeconds", METRIC_INTERVALS)
        if is_serverless or request.has("AsyncInferenceConfig"):
            when = "for serverless or asynchronous inference"
            yield from refused(request, "CrossRegionTrafficConfig", when)
        yield from _tracing_problems(request, is_serverless)
        yield from _explainer_problems(request["ExplainerConfig"]["ClarifyExplainerConfig"])

    def acting_roles(self, name: str, request: Json, grants: Grants) -> list[RolePolicy]:
        """The endpoint captures data and sends notifications as its models' roles."""
        roles = grants.job_roles(name)
        for model_step in steps_behind(request.get("ProductionVariants")):
            roles |= grants.job_roles(model_step)
        return list(roles.values())


def _serverless_endpoint_problems(request: Fields) -> Problems:
    if len(request.each("ProductionVariants")) > 1:
        complaint = "has several variants; a serverless endpoint takes only one."
        yield request.problem(CONFLICT, "ProductionVariants", complaint)
    if request["DataCaptureConfig"].is_on("EnableCapture"):
        yield from refused(request, "DataCaptureConfig", "for a serverless endpoint")


def _serverless_problems(variant: Fields, declarations: Declarations) -> Problems:
    yield from model_source_problems(variant, declarations, "a serverless endpoint")
    for step_name, model in models_behind(variant, declarations):
        if feature := _feature_beyond_serverless(model):
            complaint = f"has {feature}; a serverless endpoint cannot. Use an instance type."
            yield unfit_model(variant, step_name, complaint)
    serverless = variant["ServerlessConfig"]
    if limit := serverless.number("MaxConcurrency"):
        yield from at_most(serverless, "ProvisionedConcurrency", limit)


def _feature_beyond_serverless(model: Fields) -> str | None:
    if model.has("VpcConfig"):
        return "a VpcConfig"
    if model.is_on("EnableNetworkIsolation"):
        return "network isolation"
    if len(containers_of(model)) > 1:
        return "several containers"
    if _is_multi_model(model):
        return "MultiModel mode"
    return None


def _is_multi_model(model: Fields) -> bool:
    return any(container.value("Mode") == "MultiModel" for container in containers_of(model))


def _traced_model_problems(variant: Fields, declarations: Declarations) -> Problems:
    for step_name, model in models_behind(variant, declarations):
        if _is_multi_model(model):
            yield unfit_model(variant, step_name, "has MultiModel mode. Turn tracing off.")


def _routing_problems(routing: Fields) -> Problems:
    strategy = routing.text("RoutingStrategy")
    if strategy == "PREFIX_AWARE":
        for key in ("PrefixLength", "ConcurrencyThreshold"):
            yield from required(routing["PrefixAwareRoutingConfig"], key, f"for {strategy} routing")
    elif strategy:
        yield from refused(routing, "PrefixAwareRoutingConfig", f"for {strategy} routing")


def _tracing_problems(request: Fields, is_serverless: bool) -> Problems:
    tracing = request["TracingConfig"]
    is_capturing = request["DataCaptureConfig"].is_on("EnableCapture")
    if tracing.is_on("EnableTracing") and (is_capturing or is_serverless):
        yield from refused(request, "TracingConfig", "with data capture or a serverless variant")
    if tracing.has("KmsKeyId"):
        yield from required(tracing, "LargePayloadDeliveryS3Uri", "with a KmsKeyId")


def _explainer_problems(explainer: Fields) -> Problems:
    baseline = explainer["ShapConfig"]["ShapBaselineConfig"]
    yield from exactly_one(baseline, "ShapBaseline", "ShapBaselineUri")
    inference = explainer["InferenceConfig"]
    feature_types = set(inference.values("FeatureTypes"))
    if feature_types and feature_types <= {"numerical", "categorical"}:
        yield inference.problem(NOT_ALLOWED, "FeatureTypes", 'must hold at least one "text".')


STEP_TYPE = EndpointConfig("EndpointConfig")
