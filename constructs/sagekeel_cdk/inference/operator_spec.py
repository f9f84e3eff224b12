"""One of the operator's objects: its spec, put together from options, and its deploy."""

from collections.abc import Mapping, Sequence
from typing import Any

from aws_cdk import RemovalPolicy

from sagekeel.inference.kinds import GROUP, LIMITS, Manifest, is_autoscaled
from sagekeel.inference.limits import QUEUE_WAIT_SECONDS
from sagekeel.lint.manifest.schema import is_number
from sagekeel.nested import merged, plain, value_at
from sagekeel.problems import Path
from sagekeel_cdk.inference.model import ModelSource
from sagekeel_cdk.inference.operator_options import AutoScaling, KvCache, Tls
from sagekeel_cdk.inference.option_checks import check_options, expect
from sagekeel_cdk.inference.rollout import deploy_operator_object
from sagekeel_cdk.inference.target import Target

_DEFAULT_IDLE_SECONDS = 60


class OperatorSpec:
    """Remembers which option wrote each field, so that an error can name the option."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._spec: dict[str, Any] = {}
        self._options: dict[Path, str] = {
            ("metadata", "name"): "name",
            ("metadata", "namespace"): "namespace",
        }

    def put(self, field: str, **option: object) -> None:
        """Write one option's value at the dotted path `field` under spec. None writes nothing."""
        ((name, value),) = option.items()
        keys = field.split(".")
        self._options["spec", *keys] = name
        if value is not None:
            for key in reversed(keys):
                value = {key: value}
            self._spec = plain(merged(self._spec, value))

    def put_serving(
        self,
        auto_scaling: AutoScaling | None,
        tls: Tls | None,
        routing_strategy: str | None,
        kv_cache: KvCache | None,
    ) -> None:
        """The options that both kinds have."""
        subject = self._target.subject
        if auto_scaling:
            expect(subject, "auto_scaling", auto_scaling, AutoScaling)
            self.put("autoScalingSpec", auto_scaling=auto_scaling.to_json())
        if tls:
            for field, value in expect(subject, "tls", tls, Tls).to_json().items():
                self.put(field, tls=value)
        if routing_strategy:
            self.put("intelligentRoutingSpec.enabled", routing_strategy=True)
        self.put("intelligentRoutingSpec.routingStrategy", routing_strategy=routing_strategy)
        if kv_cache:
            expect(subject, "kv_cache", kv_cache, KvCache)
            self.put("kvCacheSpec", kv_cache=kv_cache.to_json())

    def manifest(
        self,
        kind: str,
        name: str,
        namespace: str,
        overrides: Mapping[str, Any] | None,
        suppress: Mapping[str, str] | None,
    ) -> Manifest:
        """The whole object, checked."""
        check_options(self._target.subject, overrides=(overrides, object))
        manifest = {
            "apiVersion": f"{GROUP}/v1",
            "kind": kind,
            "metadata": plain({"name": name, "namespace": namespace}),
            "spec": plain(merged(self._spec, overrides or {})),
        }
        return self._target.checked(manifest, suppress, self._options)


def hand_to_operator(
    target: Target,
    manifest: Manifest,
    *,
    wait: bool,
    model: ModelSource | None = None,
    previous_models: Sequence[ModelSource] = (),
    adopt: bool = False,
    removal_policy: RemovalPolicy | None = None,
) -> Manifest:
    """Grant what the spec makes the operator reach for, and deploy it. Returns what is applied."""
    expect(target.subject, "wait", wait, bool)
    spec = manifest["spec"]
    if is_autoscaled(manifest) and "replicas" in spec:
        # Each deploy would put the count back, however many pods the load needs.
        manifest = merged(manifest, {"spec": {"replicas": None}})
    _warn_of_idle_timeout(target, manifest)
    _warn_of_service_account(target, manifest)
    # Overrides may have moved the model, so the spec has the last word.
    source = ModelSource(spec.get("modelSourceConfig") or {}, model.bucket if model else None)
    target.grant_models(source, previous_models)
    target.grant_tls(spec)
    deploy_operator_object(
        target,
        manifest,
        wait=wait,
        may_drop_grant=bool(target.hyperpod and source.config and not previous_models),
        adopt=adopt,
        removal_policy=removal_policy,
    )
    return manifest


def _warn_of_idle_timeout(target: Target, manifest: Manifest) -> None:
    if not value_at(manifest, *LIMITS, "maxQueueSize"):
        return
    path = ("spec", "loadBalancer", "idleTimeoutSeconds")
    idle_seconds = value_at(manifest, *path, default=_DEFAULT_IDLE_SECONDS)
    if is_number(idle_seconds) and idle_seconds <= QUEUE_WAIT_SECONDS:
        target.warn(
            "idle-timeout",
            f"The load balancer ends a silent request after {idle_seconds} s, and the queue alone "
            f"may hold one for {QUEUE_WAIT_SECONDS} s, so its caller would get a 504. On an "
            "operator newer than 3.2, set idle_timeout_seconds (loadBalancer.idleTimeoutSeconds) "
            "to that wait plus your slowest answer.",
        )


def _warn_of_service_account(target: Target, manifest: Manifest) -> None:
    account = value_at(manifest, "spec", "kubernetes", "serviceAccountName")
    if account and not (target.hyperpod and target.hyperpod.allows_custom_service_accounts):
        target.warn(
            "custom-service-account",
            "The operator fails an endpoint that names a service account, unless its add-on has "
            "the value enableCustomServiceAccounts: true, and the account has the label "
            "sagemaker.amazonaws.com/user-assignable=true.",
        )
