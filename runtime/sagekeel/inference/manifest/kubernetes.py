"""The Kubernetes types inside our manifests, as far as we check them.

An open type lets other fields through.
"""

from typing import Annotated, Any, NotRequired, Required, TypedDict

from sagekeel.inference.manifest.openapi import LIST_KEYS, LIST_TYPE, OPEN

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DECIMAL = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
_LOWER_CASE = "lower-case letters, digits and hyphens, with no hyphen at either end"

BY_NAME = {LIST_TYPE: "map", LIST_KEYS: ["name"]}

# A description says in words what a pattern means, for the message about a value that misses it.
DnsLabel = Annotated[str, {"maxLength": 63, "pattern": f"^{_LABEL}$", "description": _LOWER_CASE}]
DnsName = Annotated[
    str, {"maxLength": 253, "pattern": rf"^{_LABEL}(\.{_LABEL})*$", "description": _LOWER_CASE}
]
ServiceName = Annotated[
    DnsLabel,
    {"pattern": f"^(?![0-9]){_LABEL}$", "description": f"{_LOWER_CASE}, and a letter first"},
]
Port = Annotated[int, {"minimum": 1, "maximum": 65535}]
Count = Annotated[int, {"minimum": 0}]
_QUANTITY = {
    "pattern": f"^{_DECIMAL}(([KMGTPE]i)|[numkMGTPE]|([eE]{_DECIMAL}))?$",
    "description": "a quantity such as 4, 500m or 32Gi",
}
Quantity = Annotated[int | str, _QUANTITY]
LabelValue = Annotated[
    str,
    {
        "maxLength": 63,
        "pattern": "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$",
        "description": (
            "letters, digits, hyphens, underscores and dots, with a letter or digit at each end"
        ),
    },
]
_QUALIFIED_KEYS = {
    "propertyNames": {
        "pattern": rf"^({_LABEL}(\.{_LABEL})*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$",
        "description": "a name such as team or example.com/team",
    }
}


class NameAndValue(TypedDict):
    name: str
    value: str


class ServerMetadata(TypedDict, total=False):
    """What the API server adds, and `kubectl get` prints."""

    creationTimestamp: str
    deletionGracePeriodSeconds: int
    deletionTimestamp: str
    generation: int
    managedFields: list[object]
    resourceVersion: str
    selfLink: str
    uid: str


class Metadata(ServerMetadata, total=False):
    name: Required[DnsName]
    namespace: DnsLabel
    generateName: str
    labels: Annotated[dict[str, LabelValue], _QUALIFIED_KEYS]
    annotations: Annotated[dict[str, str], _QUALIFIED_KEYS]
    finalizers: list[str]
    ownerReferences: list[object]


class Claim(TypedDict):
    name: str
    request: NotRequired[str]


class Resources(TypedDict, total=False):
    requests: dict[str, Quantity]
    limits: dict[str, Quantity]
    claims: Annotated[list[Claim], BY_NAME]


class KeyRef(TypedDict, total=False):
    name: Annotated[str, {"default": ""}]
    key: Required[str]
    optional: bool


class FieldRef(TypedDict):
    apiVersion: NotRequired[str]
    fieldPath: str


class FileKeyRef(TypedDict):
    volumeName: str
    path: str
    key: str
    optional: NotRequired[Annotated[bool, {"default": False}]]


class ResourceFieldRef(TypedDict, total=False):
    resource: Required[str]
    containerName: str
    divisor: Quantity


class ValueFrom(TypedDict, total=False):
    secretKeyRef: KeyRef
    configMapKeyRef: KeyRef
    fieldRef: FieldRef
    fileKeyRef: FileKeyRef
    resourceFieldRef: ResourceFieldRef


class Variable(TypedDict, total=False):
    name: Required[str]
    value: str
    valueFrom: ValueFrom


Environment = Annotated[list[Variable], BY_NAME]


class Exec(TypedDict, total=False):
    command: list[str]


class Grpc(TypedDict):
    port: int
    service: NotRequired[Annotated[str, {"default": ""}]]


class TcpSocket(TypedDict):
    port: int | str
    host: NotRequired[str]


class HttpGet(TcpSocket, total=False):
    path: str
    scheme: str
    httpHeaders: list[NameAndValue]


class Probe(TypedDict, total=False):
    exec: Exec
    grpc: Grpc
    httpGet: HttpGet
    tcpSocket: TcpSocket
    initialDelaySeconds: int
    periodSeconds: int
    timeoutSeconds: int
    successThreshold: int
    failureThreshold: int
    terminationGracePeriodSeconds: Annotated[int, {"format": "int64"}]


class Probes(TypedDict, total=False):
    startupProbe: Probe
    readinessProbe: Probe
    livenessProbe: Probe


class Named(TypedDict):
    name: str


class _Process(Named, Probes, total=False):
    image: str
    command: list[str]
    args: list[str]


class InitContainer(_Process, total=False):
    env: Environment
    resources: Resources


class ContainerPort(TypedDict):
    containerPort: Port


class PodResources(TypedDict, total=False):
    requests: dict[str, Annotated[Any, _QUANTITY]]
    limits: dict[str, Annotated[Any, _QUANTITY]]
    claims: list[Claim]


class PodContainer(_Process, total=False):
    """Kubernetes' own kinds allow what a CRD does not: a variable set twice, and 0.5 unquoted."""

    resources: PodResources
    env: list[Variable]
    ports: list[Annotated[ContainerPort, {OPEN: True}]]


Volume = Annotated[Named, {OPEN: True}]


class Pod(TypedDict, total=False):
    containers: list[Annotated[PodContainer, {OPEN: True}]]
    initContainers: list[Annotated[PodContainer, {OPEN: True}]]
    volumes: list[Volume]
    terminationGracePeriodSeconds: Count
    affinity: object
    imagePullSecrets: list[object]
    nodeSelector: dict[str, str]
    priorityClassName: str
    securityContext: object
    serviceAccount: str
    serviceAccountName: str
    tolerations: list[object]
    topologySpreadConstraints: list[object]


class PodTemplate(TypedDict):
    spec: Annotated[Pod, {OPEN: True}]


class _Workload(TypedDict, total=False):
    template: Required[Annotated[PodTemplate, {OPEN: True}]]
    replicas: Count
    selector: object
    minReadySeconds: Count
    revisionHistoryLimit: Count


class Deployment(_Workload, total=False):
    strategy: object
    progressDeadlineSeconds: Count
    paused: bool


class StatefulSet(_Workload, total=False):
    serviceName: str
    updateStrategy: object
    podManagementPolicy: str
    volumeClaimTemplates: list[object]
    persistentVolumeClaimRetentionPolicy: object
    ordinals: object
