"""The fields that InferenceEndpointConfig and JumpStartModel share."""

from typing import Annotated, Literal, TypedDict

from sagekeel.inference.manifest.openapi import LIST_TYPE
from sagekeel.inference.manifest.scaling import AutoScaling, AutoScalingV1alpha1
from sagekeel.inference.pod.networking import LONGEST_IDLE_SECONDS

NAME = "^[a-zA-Z0-9](-*[a-zA-Z0-9]){0,62}"
NAME_IN_WORDS = {
    "maxLength": 63,
    "description": "letters, digits and hyphens, with no hyphen at either end",
}
_DOMAIN_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_S3_URI = {"description": "an S3 URI, s3://bucket/prefix"}

EndpointName = Annotated[str, {"pattern": f"^$|{NAME}$"}, NAME_IN_WORDS]
InstanceType = Annotated[
    str, {"pattern": r"^ml\..*", "description": "an instance type such as ml.g5.8xlarge"}
]
RoutingAlgorithm = Literal["least_outstanding_requests", "round_robin"]
RoutingStrategy = Literal["prefixaware", "kvaware", "session", "roundrobin"]


class LoadBalancerV1alpha1(TypedDict, total=False):
    healthCheckPath: Annotated[
        str, {"default": "/ping", "pattern": "^/.*", "description": "a path that starts with /"}
    ]
    routingAlgorithm: Annotated[RoutingAlgorithm, {"default": "least_outstanding_requests"}]


class LoadBalancer(LoadBalancerV1alpha1, total=False):
    # Newer than operator 3.2. It is as AWS's release notes give it.
    idleTimeoutSeconds: Annotated[int, {"minimum": 1, "maximum": LONGEST_IDLE_SECONDS}]


class ModelMetrics(TypedDict, total=False):
    path: Annotated[str, {"default": "/metrics", "pattern": r"^/[a-zA-Z0-9\-_.\/]*$"}]
    port: Annotated[int, {"default": 8080, "minimum": 1024, "maximum": 65535}]


class Metrics(TypedDict, total=False):
    enabled: Annotated[bool, {"default": True}]
    metricsScrapeIntervalSeconds: Annotated[int, {"default": 15, "minimum": 5, "maximum": 300}]
    modelMetrics: ModelMetrics


class Certificate(TypedDict):
    acmArn: Annotated[
        str, {"pattern": "^arn:aws:acm:[a-z0-9-]+:[0-9]{12}:certificate/[a-fA-F0-9-]+$"}
    ]
    domainName: Annotated[
        str,
        {"maxLength": 253, "pattern": rf"^{_DOMAIN_LABEL}(\.{_DOMAIN_LABEL})*$"},
        {"description": "a domain name in lower case, with no wildcard"},
    ]


class TlsV1alpha1(TypedDict, total=False):
    tlsCertificateOutputS3Uri: Annotated[str, {"pattern": "^s3://([^/]+)/?(.*)$"}, _S3_URI]


class Tls(TlsV1alpha1, total=False):
    customCertificateConfig: Certificate


class Dns(TypedDict):
    hostedZoneId: Annotated[str, {"pattern": "^Z[A-Z0-9]+$"}]


class IntelligentRouting(TypedDict, total=False):
    enabled: Annotated[bool, {"default": False}]
    routingStrategy: Annotated[RoutingStrategy, {"default": "prefixaware"}]
    autoScalingSpec: AutoScaling


class L2Cache(TypedDict, total=False):
    l2CacheBackend: Annotated[
        str, {"pattern": "(?i)redis|tieredstorage", "description": "redis or tieredstorage"}
    ]
    l2CacheLocalUrl: str


class KvCache(TypedDict, total=False):
    enableL1Cache: Annotated[bool, {"default": True}]
    enableL2Cache: Annotated[bool, {"default": False}]
    l2CacheSpec: L2Cache
    cacheConfigFile: str


_ContentTypes = Annotated[list[str], {"minItems": 1, "maxItems": 10, LIST_TYPE: "set"}]


class ContentTypes(TypedDict, total=False):
    csvContentTypes: _ContentTypes
    jsonContentTypes: _ContentTypes


class CaptureOption(TypedDict):
    captureMode: Literal["Input", "Output"]


class Switch(TypedDict):
    enabled: bool


class Capture(Switch, total=False):
    captureContentTypeHeader: ContentTypes
    captureOptions: Annotated[list[CaptureOption], {"minItems": 1, "maxItems": 32}]
    initialSamplingPercentage: Annotated[int, {"minimum": 0, "maximum": 100}]
    kmsKeyId: Annotated[str, {"maxLength": 2048, "pattern": "^[a-zA-Z0-9:/_-]*$"}]


class CaptureBuffer(TypedDict, total=False):
    batchSize: Annotated[int, {"default": 10, "minimum": 1, "maximum": 1000}]
    flushIntervalSeconds: Annotated[int, {"default": 60, "minimum": 10, "maximum": 300}]


class CapturePayload(TypedDict, total=False):
    maxPayloadSizeKB: Annotated[int, {"default": 0, "minimum": 0, "maximum": 10240}]


class PodCapture(Capture, total=False):
    bufferConfig: CaptureBuffer
    payloadConfig: CapturePayload


class DataCapture(TypedDict, total=False):
    s3Uri: Annotated[str, {"maxLength": 512, "pattern": "^s3://([^/]+)(/[^,=]*)?$"}, _S3_URI]
    sagemakerEndpoint: Capture
    loadBalancer: Switch
    modelPod: PodCapture


class _Serving(TypedDict, total=False):
    replicas: Annotated[int, {"default": 1}]
    metrics: Metrics


class ServingV1alpha1(_Serving, total=False):
    loadBalancer: LoadBalancerV1alpha1
    autoScalingSpec: AutoScalingV1alpha1
    tlsConfig: TlsV1alpha1


DeployTime = Annotated[int, {"default": 3600}]


class Serving(_Serving, total=False):
    loadBalancer: LoadBalancer
    autoScalingSpec: AutoScaling
    tlsConfig: Tls
    dnsConfig: Dns
    intelligentRoutingSpec: IntelligentRouting
    kvCacheSpec: KvCache
    dataCapture: DataCapture
    maxDeployTimeInSeconds: DeployTime
