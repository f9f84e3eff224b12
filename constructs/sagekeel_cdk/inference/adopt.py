"""Takes over a manifest that exists already, and adds request limits to it."""

import os
from collections.abc import Mapping

from sagekeel.errors import SagekeelError
from sagekeel.inference.kinds import ENDPOINT_CONFIG, GROUP, JUMPSTART, LIMITS, kind_of
from sagekeel.inference.limits import RequestLimits
from sagekeel.inference.manifest.kubernetes import ServerMetadata
from sagekeel.lint.manifest.operator import JUMPSTART_HAS_NO_LIMITS
from sagekeel.nested import merged, plain, value_at
from sagekeel.problems import shown
from sagekeel.sources import Document, load
from sagekeel_cdk.inference.target import Manifest

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

Source = str | os.PathLike[str] | Mapping[str, object]


def chosen_document(subject: str, source: Source, name: str | None) -> Document:
    """The one object of the operator's in `source`. Nothing else in a file is passed over unless `name` says so."""
    if isinstance(source, Mapping):
        documents = [Document("manifest", str(value_at(source, "metadata", "name")), source)]
    elif not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"{subject}: manifest is {shown(source)}; it must be a file's path or a mapping."
        )
    else:
        try:
            documents = load(source).documents
        except SagekeelError as error:
            raise ValueError(f"{subject}: {error}") from None
    ours = [
        document for document in documents if kind_of(document.data) in (ENDPOINT_CONFIG, JUMPSTART)
    ]
    chosen = [document for document in ours if name in (None, document.name)]
    if len(chosen) == 1 and (name or len(documents) == 1):
        return chosen[0]
    held = (
        ", ".join(f"{document.data.get('kind')} {document.name}" for document in documents)
        or "nothing"
    )
    if name and not chosen:
        raise ValueError(f"{subject}: name is {shown(name)}, but the manifest holds {held}.")
    raise ValueError(
        f"{subject}: the manifest holds {held}. It must hold one {ENDPOINT_CONFIG} or {JUMPSTART}; "
        "if there is more, choose with name= and apply the rest yourself."
    )


def as_applied(manifest: Mapping[str, object]) -> Manifest:
    """Without what the API server adds, which would be refused, or stale, in a deploy."""
    cleared: dict[str, object] = dict.fromkeys(ServerMetadata.__annotations__)
    if value_at(manifest, "metadata", "annotations", _LAST_APPLIED) is not None:
        cleared["annotations"] = (
            plain(merged(value_at(manifest, "metadata", "annotations"), {_LAST_APPLIED: None}))
            or None
        )
    applied: Manifest = plain(merged(manifest, {"status": None, "metadata": cleared}))
    return applied


def with_limits(subject: str, manifest: Manifest, limits: RequestLimits) -> Manifest:
    """With `limits` in place of any others, and with what they need: v1, and metrics."""
    if kind_of(manifest) == JUMPSTART:
        raise ValueError(f"{subject}: {JUMPSTART_HAS_NO_LIMITS}")
    if not isinstance(value_at(manifest, *LIMITS[:-1]), Mapping):
        return manifest  # The rules will say what is wrong with it.
    # Metrics that were turned off stay off, and the rules then refuse the contradiction.
    metrics = {"enabled": True} if value_at(manifest, "spec", "metrics", "enabled") is None else {}
    stated = {"maxConcurrentRequests": None, **limits.to_json()}
    limited: Manifest = plain(
        merged(manifest, {"spec": {"worker": {"requestLimits": stated}, "metrics": metrics}})
    )
    return (
        limited | {"apiVersion": f"{GROUP}/v1"}
        if manifest.get("apiVersion") == f"{GROUP}/v1alpha1"
        else limited
    )
