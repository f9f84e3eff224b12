import json

import pytest

from sagekeel import SagekeelError
from sagekeel.inference.crd import generated_crds, read_crds, spec_schemas_in
from sagekeel.inference.manifest.openapi import LIST_TYPE, OPEN
from sagekeel.lint.manifest import check_manifest

KINDS = ("InferenceEndpointConfig", "JumpStartModel")


def keywords(schema):
    """What a schema demands of the value itself, without the spellings that demand nothing."""
    silent = {
        "description",
        "properties",
        "items",
        "additionalProperties",
        "anyOf",
        "x-kubernetes-map-type",
        OPEN,
    }
    found = {key: value for key, value in schema.items() if key not in silent}
    found["required"] = sorted(found.get("required", []))
    return {
        key: value
        for key, value in found.items()
        if (key, value) not in [(LIST_TYPE, "atomic"), ("maximum", 2**31 - 1)]
    }


def differences(ours, theirs, path):
    if keywords(ours) != keywords(theirs):
        yield f"{path}: {keywords(ours)} != {keywords(theirs)}"
    mine, others = ours.get("properties", {}), theirs.get("properties", {})
    yield from (f"{path}.{name}: only ours" for name in mine.keys() - others.keys())
    if not ours.get(OPEN):
        yield from (f"{path}.{name}: only AWS's" for name in others.keys() - mine.keys())
    for name in mine.keys() & others.keys():
        yield from differences(mine[name], others[name], f"{path}.{name}")
    for part in ("items", "additionalProperties"):
        if part in ours or part in theirs:
            yield from differences(ours[part], theirs[part], f"{path}[]")


def open_places(schema, path):
    if schema.get(OPEN):
        yield path
    for name, field in schema.get("properties", {}).items():
        yield from open_places(field, f"{path}.{name}")
    if "items" in schema:
        yield from open_places(schema["items"], f"{path}[]")


@pytest.mark.parametrize("kind", KINDS)
def test_our_models_have_the_fields_types_ranges_and_defaults_of_aws_crd(kind, aws_crds):
    ours = spec_schemas_in(generated_crds(), kind)
    theirs = spec_schemas_in(aws_crds, kind)
    assert list(ours) == list(theirs) == ["v1", "v1alpha1"]
    assert [
        line for version in ours for line in differences(ours[version], theirs[version], version)
    ] == ["v1.loadBalancer.idleTimeoutSeconds: only ours"]


@pytest.mark.parametrize(("seconds", "errors"), [(360, []), (4001, [True])])
def test_the_idle_timeout_of_newer_operators_is_a_known_field(config, seconds, errors):
    problems = check_manifest(config({"spec.loadBalancer.idleTimeoutSeconds": seconds}))
    assert [problem.is_error for problem in problems] == errors


def test_only_kubernetes_own_types_pass_through():
    specs = [spec for kind in KINDS for spec in spec_schemas_in(generated_crds(), kind).values()]
    assert {place for spec in specs for place in open_places(spec, "spec")} == {
        "spec.nodeAffinity",
        "spec.kubernetes.initContainers[]",
        "spec.kubernetes.volumes[]",
    }


def test_a_given_crd_makes_an_unknown_field_an_error_and_checks_what_passes_through(
    config, aws_crds
):
    manifest = config(
        {
            "spec.inferenceGateway": {},
            "spec.kubernetes.volumes": [{"name": "v", "hostPath": {"path": 1}}],
        }
    )
    assert [problem.code.id for problem in check_manifest(manifest)] == ["SK410"]
    assert [problem.code.id for problem in check_manifest(manifest, aws_crds)] == ["SK413", "SK403"]


def test_a_newer_crd_from_kubectl_get_allows_its_new_fields(config, tmp_path):
    crd = json.loads(json.dumps(generated_crds()[0]))
    spec_schemas_in([crd], KINDS[0])["v1"]["properties"]["warmPods"] = {
        "type": "integer",
        "maximum": 3,
    }
    (tmp_path / "crd.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [crd]})
    )
    crds = read_crds(tmp_path / "crd.json")
    assert list(check_manifest(config({"spec.warmPods": 3}), crds)) == []
    assert [problem.message for problem in check_manifest(config({"spec.warmPods": 4}), crds)] == [
        "spec.warmPods is 4; it must be at most 3."
    ]


def test_a_kind_that_the_given_crds_lack_is_checked_by_our_models(jumpstart):
    problems = check_manifest(jumpstart({"spec.replicas": "two"}), generated_crds()[:1])
    assert [problem.code.id for problem in problems] == ["SK403"]


def test_a_file_with_no_crd_is_refused(config, tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(config()))
    with pytest.raises(SagekeelError, match="holds no CustomResourceDefinition"):
        read_crds(tmp_path / "crd.json")


@pytest.mark.parametrize(
    "field", [7, {"pattern": "("}, {"minimum": "1"}, {"required": [[]]}, {"items": {"enum": 3}}]
)
def test_a_broken_crd_is_refused_with_the_place(field, tmp_path):
    crd = json.loads(json.dumps(generated_crds()[0]))
    spec_schemas_in([crd], KINDS[0])["v1"]["properties"]["replicas"] = field
    (tmp_path / "crd.json").write_text(json.dumps(crd))
    with pytest.raises(
        SagekeelError, match=r"InferenceEndpointConfig v1 cannot be used: .*spec\.replicas"
    ):
        read_crds(tmp_path / "crd.json")
