"""Lint's verdict on manifests near the edge of AWS's CRDs, against a real API server's."""

import os
import re
from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel.inference.crd import spec_schemas, spec_schemas_in
from sagekeel.inference.kinds import ENDPOINT_CONFIG, GROUP, JUMPSTART
from sagekeel.lint.manifest import check_manifest
from sagekeel_harness.kubernetes import ManifestRejected

TEXTS = [
    *("a", "ml.g5.xlarge", "/a", "s3://a/b", "a/b", "a" * 40, "1", "http", "redis", "Z1", "mig-1"),
    "1.0.0",
    "https://aps-workspaces.us-east-1.amazonaws.com/workspaces/ws-1",
    "arn:aws:acm:us-east-1:123456789012:certificate/1-a",
    "arn:aws:iam::123456789012:role/a",
    *("", "A_b", "-a", "é", "1GB", "1e3", "REDIS!", "a.b"),
]
JUNK = [
    *(None, True, 0, -1, 0.5, 2**31 - 1, 2**31, 2**63, 1e30, "1"),
    *([], [None], ["a"], [{}], {}, {"name": "a"}),
]
# The first has the most fields, so it gets the most examples.
KINDS = [(ENDPOINT_CONFIG, "v1")] * 5 + [(ENDPOINT_CONFIG, "v1alpha1"), (JUMPSTART, "v1")]
NEWER_THAN_THE_CRD = ("loadBalancer", "idleTimeoutSeconds")
# Lint is stricter on purpose: rules across fields, what no pod may have, and numbers that are too
# large for the operator.
BEYOND_THE_CRD = re.compile(
    r"SK4[234]\d|SK303|replicas is -1|is no resource|2147483647|9223372036854775807"
)


def smallest(schema):
    """A value that AWS's schema takes."""
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {
                name: smallest(schema["properties"][name]) for name in schema.get("required", ())
            }
        case "array":
            return [smallest(schema["items"])]
        case "boolean":
            return True
        case "integer" | "number":
            return schema.get("minimum", 1)
    return next(text for text in TEXTS if re.search(schema.get("pattern", ""), text))


def paths_in(schema, path=()):
    """Every place that our models describe. 0 stands for a list's items, "cpu" for a map's."""
    children = dict(schema.get("properties", {}))
    if "items" in schema:
        children[0] = schema["items"]
    if "additionalProperties" in schema:
        children["cpu"] = schema["additionalProperties"]
    for step, child in children.items():
        yield (*path, step)
        yield from paths_in(child, (*path, step))


def child_of(schema, step):
    if step == 0:
        return schema["items"]
    return schema.get("additionalProperties") or schema["properties"][step]


def edges(schema):
    """Values on either side of each of AWS's demands."""

    def around(*keys):
        return [schema[key] + shift for shift in (-1, 0, 1) for key in keys if key in schema]

    valid = smallest(schema)
    values = [valid, *schema.get("enum", ()), *around("minimum", "maximum")]
    values += [(valid + "a" * 3000)[:length] for length in around("minLength", "maxLength")]
    values += [valid * count for count in around("minItems", "maxItems")]
    if isinstance(valid, str):
        return [*values, valid + "\n", valid.upper(), " " + valid, *TEXTS]
    if isinstance(valid, dict):
        incomplete = [{key: valid[key] for key in valid if key != missing} for missing in valid]
        return [*values, valid | {"novel": 1}, *incomplete]
    return [*values, valid * 2]


@st.composite
def manifests_near_the_edge(draw, aws_crds):
    """A manifest that is valid but for one value, and that value's path in its spec."""
    kind, version = draw(st.sampled_from(KINDS))
    schema = spec_schemas_in(aws_crds, kind)[version]
    spec = smallest(schema)
    paths = [each for each in paths_in(spec_schemas(kind)[version]) if each != NEWER_THAN_THE_CRD]
    # The scaling fields come four times over, and would take most of the examples.
    path = draw(st.sampled_from([each for each in paths if "autoScalingSpec" not in each[1:-2]]))
    parent = spec
    for step in path[:-1]:
        schema = child_of(schema, step)
        parent[step] = smallest(schema)
        parent = parent[step]
    values = st.sampled_from(edges(child_of(schema, path[-1]))) | st.sampled_from(JUNK)
    parent[path[-1]] = deepcopy(draw(values))
    manifest = {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": "edge"}}
    return manifest | {"spec": spec}, path


def findings(manifest, crds=None):
    return [f"{problem.code.id} {problem.message}" for problem in check_manifest(manifest, crds)]


def about_one_field(lines):
    """A rule across fields may speak by chance, which would hide a gap."""
    return [line for line in lines if not line.startswith(("SK43", "SK44"))]


@settings(max_examples=int(os.environ.get("SAGEKEEL_CRD_EXAMPLES", "600")))
@given(data=st.data())
def test_lint_objects_to_exactly_what_the_crd_rejects(aws_server, aws_crds, data):
    manifest, path = data.draw(manifests_near_the_edge(aws_crds))
    try:
        aws_server.apply(manifest, dry_run=True)
        rejection = None
    except ManifestRejected as error:
        rejection = str(error)
    by_our_models = findings(manifest)
    by_the_crd = findings(manifest, aws_crds)

    if rejection is None:
        assert [
            line for line in by_our_models + by_the_crd if not BEYOND_THE_CRD.search(line)
        ] == []
        return
    assert about_one_field(by_the_crd), rejection
    is_unknown_pod_field = (
        path[0] == "kubernetes" and len(path) == 3 and "unknown field" in rejection
    )
    # Our models pass these parts through unread.
    if path[-1] != "nodeAffinity" and not is_unknown_pod_field:
        assert about_one_field(by_our_models), rejection
