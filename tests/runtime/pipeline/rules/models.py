"""Rules on a model, and on a model package."""

from sagekeel.nested import merged

from .valid_steps import (
    FUNCTION,
    IMAGE,
    KMEANS,
    MODEL_SOURCE,
    TAG,
    XGBOOST,
    container,
    step,
    variables,
)

EXTRA_SPECIFICATION = {"Name": "a", "Containers": [{"Image": IMAGE}]}


def containers(*changes):
    listed = [{"Image": IMAGE} | change for change in changes]
    return step("Model", PrimaryContainer=None, Containers=listed)


BROKEN = [
    ("one container or several", "SK260", step("Model", Containers=[{"Image": IMAGE}])),
    ("host names on all or none", "SK261", containers({"ContainerHostname": "a"}, {})),
    (
        "host names differ",
        "SK262",
        containers({"ContainerHostname": "a"}, {"ContainerHostname": "a"}),
    ),
    ("a model's image is in ECR", "SK264", container(Image="vllm/vllm-openai")),
    (
        "a model's private registry needs a VPC",
        "SK261",
        container(ImageConfig={"RepositoryAccessMode": "Vpc"}),
    ),
    (
        "a model's login needs Vpc access",
        "SK260",
        container(
            ImageConfig={
                "RepositoryAccessMode": "Platform",
                "RepositoryAuthConfig": {"RepositoryCredentialsProviderArn": FUNCTION},
            }
        ),
    ),
    (
        "a URL or a source",
        "SK260",
        container(ModelDataUrl="s3://a/m.tar.gz", ModelDataSource=MODEL_SOURCE),
    ),
    ("a URL is an archive", "SK269", container(ModelDataUrl="s3://a/model/")),
    (
        "several models come from a URL",
        "SK260",
        container(Mode="MultiModel", ModelDataSource=MODEL_SOURCE),
    ),
    ("at most 32 KB of variables", "SK263", container(Environment=variables(33, 1000))),
    ("a group or a name", "SK260", step("RegisterModel", ModelPackageName="n")),
    ("a version has no tags", "SK260", step("RegisterModel", Tags=[TAG])),
    (
        "a package's image is in ECR",
        "SK264",
        step("RegisterModel", InferenceSpecification={"Containers": [{"Image": "a:1"}]}),
    ),
    (
        "specification names differ",
        "SK262",
        step("RegisterModel", AdditionalInferenceSpecifications=[EXTRA_SPECIFICATION] * 2),
    ),
    (
        "a lone package lists its types",
        "SK261",
        step(
            "RegisterModel",
            ModelPackageGroupName=None,
            InferenceSpecification={"SupportedTransformInstanceTypes": ["ml.m5.large"]},
        ),
    ),
    ("a built-in algorithm has model data", "SK261", container(Image=KMEANS)),
    ("a source names its data", "SK261", container(ModelDataSource={})),
    (
        "a prefix ends with a slash",
        "SK263",
        container(ModelDataSource=merged(MODEL_SOURCE, {"S3DataSource": {"S3Uri": "s3://a/b"}})),
    ),
    (
        "a container's metrics have a listed interval",
        "SK263",
        container(
            ContainerMetricsConfig={
                "MetricsEndpoints": [
                    {"MetricsEndpointPath": "/m", "MetricPublishFrequencyInSeconds": 45}
                ]
            }
        ),
    ),
]
VALID = [
    [container(Mode="MultiModel", ModelDataUrl="s3://a/models/")],
    [container(Image=XGBOOST)],
    [container(Image=KMEANS, ModelDataSource=MODEL_SOURCE)],
]
