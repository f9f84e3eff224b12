"""The operator's autoscaling fields, which several parts of a manifest share."""

from typing import Annotated, Literal, TypedDict

from sagekeel.inference.manifest.kubernetes import Count, NameAndValue

_WORKSPACE = (
    r"^https:\/\/aps-workspaces\.[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)*\.amazonaws\.com"
    r"\/workspaces\/ws-[a-zA-Z0-9-]+$|^$"
)


class _Trigger(TypedDict, total=False):
    name: str
    namespace: str
    targetValue: float
    activationTargetValue: Annotated[float, {"default": 0}]
    metricType: Annotated[Literal["Value", "Average"], {"default": "Average"}]
    useCachedMetrics: Annotated[bool, {"default": True}]


class CloudWatchTrigger(_Trigger, total=False):
    metricName: str
    dimensions: list[NameAndValue]
    metricStat: Annotated[str, {"default": "Average"}]
    metricCollectionPeriod: Annotated[int, {"default": 300}]
    metricCollectionStartTime: Annotated[int, {"default": 300}]
    minValue: Annotated[float, {"default": 0}]


class PrometheusTrigger(_Trigger, total=False):
    serverAddress: Annotated[
        str, {"pattern": _WORKSPACE, "description": "the URL of a Managed Prometheus workspace"}
    ]
    query: str
    customHeaders: str


class AutoScalingV1alpha1(TypedDict, total=False):
    minReplicaCount: Annotated[Count, {"default": 1}]
    maxReplicaCount: Annotated[Count, {"default": 5}]
    pollingInterval: Annotated[Count, {"default": 30}]
    cooldownPeriod: Annotated[Count, {"default": 300}]
    initialCooldownPeriod: Annotated[Count, {"default": 300}]
    scaleDownStabilizationTime: Annotated[Count, {"default": 300}]
    scaleUpStabilizationTime: Annotated[Count, {"default": 0}]
    cloudWatchTrigger: CloudWatchTrigger
    prometheusTrigger: PrometheusTrigger


class AutoScaling(AutoScalingV1alpha1, total=False):
    cloudWatchTriggerList: Annotated[list[CloudWatchTrigger], {"maxItems": 100}]
    prometheusTriggerList: Annotated[list[PrometheusTrigger], {"maxItems": 100}]
