"""Checks one of the operator's kinds: its version, its fields, and whether its limits hold."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sagekeel.inference.crd import Crd, spec_schemas, spec_schemas_in
from sagekeel.inference.kinds import GROUP, JUMPSTART, LIMITS
from sagekeel.inference.limits import limits_problems
from sagekeel.lint.manifest.combinations import combination_problems
from sagekeel.lint.manifest.field_names import NameOf
from sagekeel.lint.manifest.fields import Fields
from sagekeel.nested import value_at
from sagekeel.problems import Code, Path, Problem, shown
from sagekeel.tokens import is_unresolved

WRONG_KIND = Code("SK401", "error")
LIMITS_UNSUPPORTED = Code("SK420", "error")
LIMITS_WITHOUT_METRICS = Code("SK421", "error")

JUMPSTART_HAS_NO_LIMITS = (
    "A JumpStartModel cannot have request limits: AWS's operator takes them only in an "
    "InferenceEndpointConfig's worker. To limit this model, serve its weights from S3 with an "
    "InferenceEndpoint or an InferenceDeployment."
)

_JUMPSTART_LIMITS: tuple[Path, ...] = (
    ("spec", "requestLimits"),
    ("spec", "server", "requestLimits"),
    LIMITS,
)


def operator_problems(
    manifest: Mapping[str, Any], kind: str, crds: Sequence[Crd], name_of: NameOf
) -> Iterator[Problem]:
    given_schemas = spec_schemas_in(crds, kind)
    versions = {f"{GROUP}/{version}": version for version in given_schemas or spec_schemas(kind)}
    if manifest.get("kind") != kind:
        yield WRONG_KIND.at(
            ("kind",), f"kind is {shown(manifest.get('kind'))}. Did you mean {kind}?"
        )
    given = manifest.get("apiVersion")
    version = versions.get(given) if isinstance(given, str) else None
    if version is None:
        yield WRONG_KIND.at(
            ("apiVersion",), f"apiVersion is {shown(given)}; it must be {' or '.join(versions)}."
        )
        version = next(iter(versions.values()))

    if given_schemas:
        fields = Fields(given_schemas[version], closed_by="the given CRD")
    else:
        fields = _our_fields(kind, version)
    if kind == JUMPSTART:
        about_limits = list(_jumpstart_limit_problems(manifest, fields))
    else:
        about_limits = list(_limit_problems(manifest, version))
    yield from about_limits
    # Where a limit rule has found an error, the schema would only say the same in other words.
    reported = {problem.path for problem in about_limits if problem.is_error}
    for problem in fields.problems(manifest, name_of):
        if problem.path not in reported:
            yield problem
    yield from combination_problems(manifest, kind, name_of)


@cache
def _our_fields(kind: str, version: str) -> Fields:
    newest = None if version == "v1" else _our_fields(kind, "v1")
    return Fields(spec_schemas(kind)[version], newest=newest)


def _jumpstart_limit_problems(manifest: Mapping[str, Any], fields: Fields) -> Iterator[Problem]:
    for path in _JUMPSTART_LIMITS:
        schema = fields.spec  # A newer CRD may have the field.
        for key in path[1:]:
            schema = value_at(schema, "properties", key)
        if value_at(manifest, *path) is not None and not schema:
            yield LIMITS_UNSUPPORTED.at(path, JUMPSTART_HAS_NO_LIMITS)


def _limit_problems(manifest: Mapping[str, Any], version: str) -> Iterator[Problem]:
    limits = value_at(manifest, *LIMITS)
    if limits is None:
        return
    if version == "v1alpha1":
        yield LIMITS_UNSUPPORTED.at(
            LIMITS, "v1alpha1 has no requestLimits. End apiVersion with /v1."
        )
    if not is_unresolved(limits):
        yield from (problem.under(LIMITS) for problem in limits_problems(limits))
    if limits and value_at(manifest, "spec", "metrics", "enabled") is False:
        yield LIMITS_WITHOUT_METRICS.at(
            ("spec", "metrics", "enabled"),
            "requestLimits would be silently ignored: the operator adds the sidecar that "
            "enforces them only when metrics are on. Set spec.metrics.enabled to true.",
        )
