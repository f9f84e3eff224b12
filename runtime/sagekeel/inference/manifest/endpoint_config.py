"""The spec of an InferenceEndpointConfig, as of operator 3.2."""

from typing import Annotated, Literal, NotRequired, Required, TypedDict

from sagekeel.inference.limits import LIMIT_RANGES, RequestLimits
from sagekeel.inference.manifest import kubernetes as k8s
from sagekeel.inference.manifest.openapi import OPEN, schema_of
from sagekeel.inference.manifest.scaling import AutoScaling
from sagekeel.inference.manifest.serving import (
    NAME,
    NAME_IN_WORDS,
    EndpointName,
    InstanceType,
    Serving,
    ServingV1alpha1,
)

_LIMITS = {
    key: schema_of(int) | {"minimum": span.low, "maximum": span.high}
    for key, span in LIMIT_RANGES.items()
}
_LIMITS["overflowStatusCode"]["default"] = RequestLimits.overflow_status_code

HuggingFaceId = Annotated[
    str, {"pattern": "^[a-zA-Z0-9_.-]+/[a-zA-Z0-9_.-]+$", "description": "owner/model"}
]
CommitSha = Annotated[
    str, {"pattern": "^[0-9a-f]{40}$", "description": "a commit's 40 hex digits, in lower case"}
]


class S3Storage(TypedDict):
    bucketName: str
    region: str


class FsxStorage(TypedDict, total=False):
    fileSystemId: Required[str]
    dnsName: str
    mountName: str


class HuggingFaceModel(TypedDict, total=False):
    modelId: Required[HuggingFaceId]
    commitSHA: CommitSha
    tokenSecretRef: k8s.KeyRef


class _Source(TypedDict, total=False):
    s3Storage: S3Storage
    fsxStorage: FsxStorage
    modelLocation: str
    prefetchEnabled: Annotated[bool, {"default": False}]


class SourceV1alpha1(_Source):
    modelSourceType: Literal["fsx", "s3"]


class Source(_Source):
    modelSourceType: Literal["fsx", "s3", "huggingface", "kubernetesVolume"]
    huggingFaceModel: NotRequired[HuggingFaceModel]


class InvocationPort(k8s.ContainerPort, total=False):
    name: Annotated[
        str, {"default": "http", "pattern": "^http$|^grpc$", "description": "http or grpc"}
    ]


class VolumeMount(k8s.Named, total=False):
    mountPath: Annotated[str, {"default": "/opt/ml/model"}]


class WorkerV1alpha1(TypedDict):
    image: str
    modelInvocationPort: InvocationPort
    modelVolumeMount: VolumeMount
    resources: k8s.Resources
    environmentVariables: NotRequired[k8s.Environment]


class _NoFields(TypedDict):
    pass


class Worker(WorkerV1alpha1, total=False):
    command: list[str]
    args: list[str]
    workingDir: str
    probes: k8s.Probes
    requestLimits: Annotated[_NoFields, {"properties": _LIMITS}]


class PodSettings(TypedDict, total=False):
    initContainers: list[Annotated[k8s.InitContainer, {OPEN: True}]]
    volumes: list[k8s.Volume]
    schedulerName: k8s.DnsName
    serviceAccountName: k8s.DnsName


class Stage(TypedDict, total=False):
    replicas: Annotated[int, {"default": 1, "minimum": 1}]
    args: list[str]
    nodeSelector: dict[str, str]
    resources: k8s.Resources


class StageScaling(TypedDict, total=False):
    prefillAutoScaling: AutoScaling
    decodingAutoScaling: AutoScaling


class Topology(TypedDict, total=False):
    availabilityZone: str
    placementGroup: str
    sameAZ: Annotated[bool, {"default": True}]


class PrefillAndDecode(TypedDict, total=False):
    prefillSpec: Required[Stage]
    decodingSpec: Required[Stage]
    autoScalingSpec: StageScaling
    routingThreshold: Annotated[k8s.Count, {"default": 4096}]
    topologySpec: Topology


class _Config(TypedDict, total=False):
    modelName: Required[Annotated[str, {"pattern": NAME}, NAME_IN_WORDS]]
    modelVersion: str
    endpointName: EndpointName
    invocationEndpoint: Annotated[str, {"default": "invocations"}]
    tags: list[k8s.NameAndValue]
    InitialReplicaCount: int


class EndpointConfigV1alpha1(_Config, ServingV1alpha1):
    instanceType: InstanceType
    modelSourceConfig: SourceV1alpha1
    worker: WorkerV1alpha1


class EndpointConfig(_Config, Serving, total=False):
    modelSourceConfig: Required[Source]
    worker: Required[Worker]
    instanceType: InstanceType
    instanceTypes: list[str]
    nodeAffinity: object
    kubernetes: PodSettings
    pdSpec: PrefillAndDecode
