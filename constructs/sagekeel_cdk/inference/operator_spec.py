"""The spec of one of the operator's objects, put together from options."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from sagekeel.inference.kinds import GROUP
from sagekeel.nested import merged, plain
from sagekeel_cdk.inference.operator_options import AutoScaling, KvCache, Tls
from sagekeel_cdk.inference.option_checks import check_options, expect
from sagekeel_cdk.inference.target import Manifest, Target


class OperatorSpec:
    """Remembers which option wrote each field, so that an error can name the option."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._spec: dict[str, Any] = {}
        self._options = {"metadata.name": "name", "metadata.namespace": "namespace"}

    def put(self, fields: Mapping[str, tuple[str, object]]) -> None:
        """Each entry is a dotted path under spec, and the option and value to write there. None writes nothing."""
        for path, (option, value) in fields.items():
            self._options[f"spec.{path}"] = option
            if value is not None:
                patch = reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value)
                self._spec = plain(merged(self._spec, patch))

    def put_serving(
        self,
        auto_scaling: AutoScaling | None,
        tls: Tls | None,
        routing_strategy: str | None,
        kv_cache: KvCache | None,
    ) -> None:
        """The options that both kinds have."""
        subject = self._target.subject
        security = expect(subject, "tls", tls, Tls).to_json() if tls else {}
        scaling = (
            expect(subject, "auto_scaling", auto_scaling, AutoScaling).to_json()
            if auto_scaling
            else None
        )
        cache = expect(subject, "kv_cache", kv_cache, KvCache).to_json() if kv_cache else None
        self.put(
            {
                "autoScalingSpec": ("auto_scaling", scaling),
                "tlsConfig": ("tls", security.get("tlsConfig")),
                "dnsConfig": ("tls", security.get("dnsConfig")),
                "intelligentRoutingSpec.enabled": (
                    "routing_strategy",
                    True if routing_strategy else None,
                ),
                "intelligentRoutingSpec.routingStrategy": ("routing_strategy", routing_strategy),
                "kvCacheSpec": ("kv_cache", cache),
            }
        )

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
