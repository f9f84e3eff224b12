"""The options that AWS's operator honours. A field left as None takes the operator's default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from aws_cdk import aws_s3 as s3
lazy from aws_cdk.aws_certificatemanager import ICertificate
lazy from aws_cdk.aws_route53 import IHostedZone

from sagekeel.nested import plain
from sagekeel.problems import shown

# A dataclass evaluates its annotations, which would load these modules. An alias is left alone.
type _Certificate = ICertificate | str
type _HostedZone = IHostedZone | str


def _fields(options: object) -> dict[str, Any]:
    """Options under the manifest's keys: min_replica_count is minReplicaCount."""
    fields = {}
    for name, value in vars(options).items():
        first, *rest = name.split("_")
        fields[first + "".join(map(str.title, rest))] = value
    return fields


@dataclass(frozen=True, kw_only=True)
class _Trigger:
    target_value: float
    name: str | None = None
    activation_target_value: float | None = None
    metric_type: Literal["Value", "Average"] | None = None
    use_cached_metrics: bool | None = None


@dataclass(frozen=True, kw_only=True)
class CloudWatchTrigger(_Trigger):
    """Scales to hold a CloudWatch metric at `target_value`. Periods are in seconds."""

    namespace: str
    metric_name: str
    dimensions: Mapping[str, str] | None = None
    metric_stat: str | None = None
    metric_collection_period: int | None = None
    metric_collection_start_time: int | None = None
    min_value: float | None = None

    def to_json(self) -> dict[str, Any]:
        return _fields(self) | {"dimensions": named_values(self.dimensions)}


@dataclass(frozen=True, kw_only=True)
class PrometheusTrigger(_Trigger):
    """Scales to hold a query of Amazon Managed Service for Prometheus at `target_value`."""

    server_address: str
    query: str
    namespace: str | None = None
    custom_headers: str | None = None

    def to_json(self) -> dict[str, Any]:
        return _fields(self)


_TRIGGER_KINDS = {"cloudWatchTrigger": CloudWatchTrigger, "prometheusTrigger": PrometheusTrigger}


@dataclass(frozen=True, kw_only=True)
class AutoScaling:
    """How the operator scales an endpoint: by default from 1 to 5 pods. Times are in seconds."""

    triggers: Sequence[CloudWatchTrigger | PrometheusTrigger]
    min_replica_count: int | None = None
    max_replica_count: int | None = None
    polling_interval: int | None = None
    cooldown_period: int | None = None
    initial_cooldown_period: int | None = None
    scale_up_stabilization_time: int | None = None
    scale_down_stabilization_time: int | None = None

    def __post_init__(self) -> None:
        triggers = self.triggers if isinstance(self.triggers, Sequence) else ()
        if not triggers or not all(isinstance(trigger, _Trigger) for trigger in triggers):
            raise ValueError(
                f"AutoScaling: triggers is {shown(self.triggers)}; "
                "it must list at least one CloudWatchTrigger or PrometheusTrigger."
            )

    def to_json(self) -> dict[str, Any]:
        spec = _fields(self) | {"triggers": None}
        for key, kind in _TRIGGER_KINDS.items():
            triggers = [each.to_json() for each in self.triggers if isinstance(each, kind)]
            if len(triggers) == 1:
                spec[key] = triggers[0]
            elif triggers:
                spec[f"{key}List"] = triggers
        return spec


@dataclass(frozen=True, kw_only=True)
class KvCache:
    """Where the model's key-value cache is kept beside GPU memory.

    Args:
        l1: In the node's memory.
        l2_backend: In a store that pods share. By default, in none.
        l2_url: That store's address, for Redis.
        config_file: A file in the container whose settings replace the others.
    """

    l1: bool = True
    l2_backend: Literal["redis", "tieredstorage"] | None = None
    l2_url: str | None = None
    config_file: str | None = None

    def to_json(self) -> dict[str, Any]:
        shared = plain({"l2CacheBackend": self.l2_backend, "l2CacheLocalUrl": self.l2_url})
        return {
            "enableL1Cache": self.l1,
            "enableL2Cache": bool(shared),
            "l2CacheSpec": shared or None,
            "cacheConfigFile": self.config_file,
        }


@dataclass(frozen=True, kw_only=True)
class Tls:
    """The load balancer's certificate. By default the operator signs one, and publishes it.

    Args:
        output: Where it is published: a bucket or an s3:// URI. By default, the operator's.
        certificate: Your own, from ACM, or its ARN. It needs `domain_name`.
        hosted_zone: A Route 53 zone, or its id, in which the operator records `domain_name`.
    """

    output: s3.IBucket | str | None = None
    certificate: _Certificate | None = None
    domain_name: str | None = None
    hosted_zone: _HostedZone | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.domain_name is None):
            raise ValueError("Tls: certificate and domain_name go together. Give both.")
        if self.hosted_zone and not self.certificate:
            raise ValueError("Tls: hosted_zone needs certificate and domain_name.")

    def to_json(self) -> dict[str, Any]:
        """The spec's tlsConfig and dnsConfig."""
        bucket = getattr(self.output, "bucket_name", None)
        tls: dict[str, Any] = {
            "tlsCertificateOutputS3Uri": f"s3://{bucket}" if bucket else self.output
        }
        if self.certificate is not None:
            arn = getattr(self.certificate, "certificate_arn", self.certificate)
            tls["customCertificateConfig"] = {"acmArn": arn, "domainName": self.domain_name}
        fields = {"tlsConfig": tls}
        if self.hosted_zone is not None:
            zone_id = getattr(self.hosted_zone, "hosted_zone_id", self.hosted_zone)
            fields["dnsConfig"] = {"hostedZoneId": zone_id}
        return fields


def named_values(values: Mapping[str, str] | None) -> Any:
    """A mapping as the operator's list. Anything else is left for the rules to judge."""
    if not isinstance(values, Mapping):
        return values
    return [{"name": name, "value": value} for name, value in values.items()]
