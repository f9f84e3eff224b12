"""Takes over a manifest that exists already, and adds request limits to it."""

import os
from collections.abc import Mapping

from sagekeel.errors import SagekeelError
from sagekeel.inference.kinds import (
    ENDPOINT_CONFIG,
    GROUP,
    JUMPSTART,
    OPERATOR_KINDS,
    Manifest,
    kind_of,
)
from sagekeel.inference.limits import RequestLimits
from sagekeel.inference.manifest.kubernetes import ServerMetadata
from sagekeel.lint.manifest.operator import JUMPSTART_HAS_NO_LIMITS
from sagekeel.nested import mapping_at, merged, plain, value_at
from sagekeel.problems import shown
from sagekeel.sources import Document, load
from sagekeel_cdk.inference.rollout import LAST_APPLIED

type Source = str | os.PathLike[str] | Mapping[str, object]


def chosen_document(subject: str, source: Source, name: str | None) -> Document:
    """The operator's one object in `source`. Other objects are passed over only with `name`."""
    documents = _documents(subject, source)
    chosen = [
        document
        for document in documents
        if kind_of(document.data) in OPERATOR_KINDS and name in (None, document.name)
    ]
    if len(chosen) == 1 and (name or len(documents) == 1):
        return chosen[0]
    held = ", ".join(f"{each.data.get('kind')} {each.name}" for each in documents) or "nothing"
    if name and not chosen:
        raise ValueError(f"{subject}: name is {shown(name)}, but the manifest holds {held}.")
    raise ValueError(
        f"{subject}: the manifest holds {held}. It must hold one {ENDPOINT_CONFIG} or {JUMPSTART}; "
        "if there is more, choose with name= and apply the rest yourself."
    )


def as_applied(manifest: Mapping[str, object]) -> Manifest:
    """Without what the API server adds, which would be refused, or stale, in a deploy."""
    cleared: dict[str, object] = dict.fromkeys(ServerMetadata.__annotations__)
    annotations = mapping_at(manifest, "metadata", "annotations")
    if LAST_APPLIED in annotations:
        cleared["annotations"] = {LAST_APPLIED: None} if len(annotations) > 1 else None
    applied: Manifest = plain(merged(manifest, {"status": None, "metadata": cleared}))
    return applied


def with_limits(subject: str, manifest: Manifest, limits: RequestLimits) -> Manifest:
    """With `limits` in place of any others, and with what they need: v1, and metrics."""
    if kind_of(manifest) == JUMPSTART:
        raise ValueError(f"{subject}: {JUMPSTART_HAS_NO_LIMITS}")
    if not isinstance(value_at(manifest, "spec", "worker"), Mapping):
        return manifest  # The rules will say what is wrong with it.
    stated = {"maxConcurrentRequests": None, **limits.to_json()}
    changes: Manifest = {"spec": {"worker": {"requestLimits": stated}}}
    # Metrics that were turned off stay off, and the rules then refuse the contradiction.
    if value_at(manifest, "spec", "metrics", "enabled") is None:
        changes["spec"]["metrics"] = {"enabled": True}
    if manifest.get("apiVersion") == f"{GROUP}/v1alpha1":
        changes["apiVersion"] = f"{GROUP}/v1"
    limited: Manifest = plain(merged(manifest, changes))
    return limited


def _documents(subject: str, source: Source) -> list[Document]:
    if isinstance(source, Mapping):
        return [Document("manifest", str(value_at(source, "metadata", "name")), source)]
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"{subject}: manifest is {shown(source)}; it must be a file's path or a mapping."
        )
    try:
        return load(source).documents
    except SagekeelError as error:
        raise ValueError(f"{subject}: {error}") from None
