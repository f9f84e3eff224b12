"""Rules on an endpoint and its configuration."""

from .valid_steps import (
    GPU,
    IMAGE,
    MODEL_NAME,
    MODEL_SOURCE,
    VARIANT,
    VPC,
    container,
    step,
)

SERVERLESS = {"MemorySizeInMB": 1024, "MaxConcurrency": 2}
CROSS_REGION = {"MaxInvocationsPerSecondPerInstance": 1, "MaxCrossRegionPercentPerEndpoint": 1}
TRACING = {"EnableTracing": True, "InitialSamplingPercentage": 1}
CAPTURE = {
    "EnableCapture": True,
    "InitialSamplingPercentage": 1,
    "DestinationS3Uri": "s3://a/b",
    "CaptureOptions": [{"CaptureMode": "Input"}],
}


def variant(request=None, **changes):
    return step("EndpointConfig", ProductionVariants=[VARIANT | changes], **request or {})


def explainer(baseline, **more):
    config = {"ShapConfig": {"ShapBaselineConfig": baseline}, **more}
    return step("EndpointConfig", ExplainerConfig={"ClarifyExplainerConfig": config})


def blue_green(policy=None, deployment=None, **routing):
    routing = {"Type": "CANARY", "WaitIntervalInSeconds": 600, **routing}
    update = {"TrafficRoutingConfiguration": routing, **(policy or {})}
    return step(
        "Endpoint", DeploymentConfig={"BlueGreenUpdatePolicy": update, **(deployment or {})}
    )


def percent(value):
    return {"Type": "CAPACITY_PERCENT", "Value": value}


def rolling(value):
    return {"RollingUpdatePolicy": {"MaximumBatchSize": percent(value), "WaitIntervalInSeconds": 0}}


def serverless_with(**model):
    return step("Model", **model), variant(ModelName=MODEL_NAME, ServerlessConfig=SERVERLESS)


BROKEN = [
    ("variant names differ", "SK262", step("EndpointConfig", ShadowProductionVariants=[VARIANT])),
    (
        "one variant beside a shadow",
        "SK260",
        step(
            "EndpointConfig",
            ShadowProductionVariants=[VARIANT | {"VariantName": name} for name in "bc"],
        ),
    ),
    ("no endpoint volume on local storage", "SK266", variant(InstanceType=GPU, VolumeSizeInGB=30)),
    (
        "provisioned within the maximum",
        "SK263",
        variant(ServerlessConfig=SERVERLESS | {"ProvisionedConcurrency": 3}),
    ),
    (
        "serverless loads an archive",
        "SK260",
        container(ModelDataSource=MODEL_SOURCE),
        variant(ModelName=MODEL_NAME, ServerlessConfig=SERVERLESS),
    ),
    (
        "no cross-region serverless",
        "SK260",
        variant({"CrossRegionTrafficConfig": CROSS_REGION}, ServerlessConfig=SERVERLESS),
    ),
    (
        "prefix routing has its settings",
        "SK261",
        variant(
            RoutingConfig={
                "RoutingStrategy": "PREFIX_AWARE",
                "PrefixAwareRoutingConfig": {"PrefixLength": 1024},
            }
        ),
    ),
    (
        "only prefix routing has them",
        "SK260",
        variant(RoutingConfig={"RoutingStrategy": "RANDOM", "PrefixAwareRoutingConfig": {}}),
    ),
    (
        "no tracing on serverless",
        "SK260",
        variant({"TracingConfig": TRACING}, ServerlessConfig=SERVERLESS),
    ),
    (
        "a tracing key needs a place",
        "SK261",
        variant({"TracingConfig": TRACING | {"KmsKeyId": "k"}}),
    ),
    ("one SHAP baseline", "SK260", explainer({"ShapBaseline": "1", "ShapBaselineUri": "s3://a/b"})),
    (
        "feature types hold text",
        "SK263",
        explainer({"ShapBaseline": "1"}, InferenceConfig={"FeatureTypes": ["numerical"]}),
    ),
    ("one update policy", "SK260", blue_green(deployment=rolling(10))),
    ("a canary is at most half", "SK263", blue_green(CanarySize=percent(51))),
    ("a linear step is a tenth or more", "SK263", blue_green(LinearStepSize=percent(9))),
    ("a rolling batch is 5% or more", "SK263", step("Endpoint", DeploymentConfig=rolling(4))),
    (
        "the time-out covers the waits",
        "SK263",
        blue_green({"MaximumExecutionTimeoutInSeconds": 900, "TerminationWaitInSeconds": 300}),
    ),
    ("no serverless model in a VPC", "SK260", *serverless_with(VpcConfig=VPC)),
    ("no isolated serverless model", "SK260", *serverless_with(EnableNetworkIsolation=True)),
    (
        "no serverless multi-model",
        "SK260",
        *serverless_with(PrimaryContainer={"Mode": "MultiModel"}),
    ),
    (
        "one serverless container",
        "SK260",
        *serverless_with(PrimaryContainer=None, Containers=[{"Image": IMAGE}] * 2),
    ),
    (
        "one serverless variant",
        "SK260",
        step(
            "EndpointConfig",
            ProductionVariants=[
                VARIANT,
                VARIANT | {"VariantName": "b", "ServerlessConfig": SERVERLESS},
            ],
        ),
    ),
    (
        "no serverless data capture",
        "SK260",
        variant({"DataCaptureConfig": CAPTURE}, ServerlessConfig=SERVERLESS),
    ),
    (
        "no tracing of a multi-model",
        "SK260",
        container(Mode="MultiModel"),
        variant({"TracingConfig": TRACING}, ModelName=MODEL_NAME),
    ),
    (
        "an endpoint's metrics have a listed interval",
        "SK263",
        variant({"MetricsConfig": {"MetricPublishFrequencyInSeconds": 45}}),
    ),
]
VALID = [
    serverless_with(),
    [variant({"DataCaptureConfig": CAPTURE})],
    [blue_green(CanarySize=percent(50))],
]
