import json

import pytest

from sagekeel.lint import check
from sagekeel.lint.findings import findings_of
from sagekeel.sources import load
from sagekeel.tokens import is_unresolved


def change(kind, name, after, unknown=None):
    return {
        "address": f"{kind}.{name}",
        "type": kind,
        "change": {"after": after, "after_unknown": unknown or {}},
    }


@pytest.fixture
def pipeline(definition):
    return {
        "pipeline_name": "nightly",
        "pipeline_definition": json.dumps(definition),
        "parallelism_configuration": [{"max_parallel_execution_steps": 3}],
    }


@pytest.mark.parametrize("top", ["values", "planned_values"])
def test_resources_in_child_modules_of_a_state_or_plan_are_read(
    write, pipeline, definition, manifest, top
):
    resources = [
        {"address": "a", "type": "aws_sagemaker_pipeline", "values": pipeline},
        {"address": "b", "type": "kubernetes_manifest", "values": {"manifest": manifest}},
        {"address": "c", "type": "kubectl_manifest", "values": {"yaml_body": "kind: Service\n"}},
    ]
    plan = {
        "terraform_version": "1.9.0",
        top: {"root_module": {"child_modules": [{"resources": resources}]}},
    }
    documents = load(write("plan.json", plan)).documents
    assert [document.data for document in documents] == [definition, manifest, {"kind": "Service"}]
    assert (documents[0].name, documents[0].parallelism) == ("nightly", 3)


def test_a_planned_resource_is_read_once_with_its_unknowns_and_a_destroyed_one_is_not(
    write, manifest
):
    planned = {
        "address": "kubernetes_manifest.a",
        "type": "kubernetes_manifest",
        "values": {"manifest": manifest},
    }
    changes = [
        change(
            "kubernetes_manifest",
            "a",
            {"manifest": manifest},
            {"manifest": {"data": {"maxQueueSize": True}}},
        ),
        change("kubernetes_manifest", "destroyed", None),
        change(
            "aws_sagemaker_pipeline", "later", {"pipeline_name": "p"}, {"pipeline_definition": True}
        ),
    ]
    path = write(
        "plan.json",
        {"planned_values": {"root_module": {"resources": [planned]}}, "resource_changes": changes},
    )
    loaded = load(path)
    [document] = loaded.documents
    assert is_unresolved(document.data["data"]["maxQueueSize"])
    assert load(path, stand_ins=True).documents[0].data["data"] == {
        "about": "聊天",
        "maxQueueSize": 5,
    }
    [note] = loaded.skipped
    assert note.place.endswith("aws_sagemaker_pipeline.later")
    assert note.reason == "The whole definition is known only at deploy time."


def test_values_have_the_types_that_the_provider_sends(write):
    written = {
        "kind": "K",
        "spec": {"cap": "4", "on": "true", "env": [{"value": 5}], "name": "7", "changed": "1"},
    }
    sent = {
        "kind": "K",
        "spec": {
            "cap": 4,
            "on": True,
            "env": [{"value": "5"}],
            "name": "7",
            "changed": 2,
            "more": 1,
        },
    }
    plan = {
        "resource_changes": [
            change("kubernetes_manifest", "a", {"manifest": written, "object": sent})
        ]
    }
    [document] = load(write("plan.json", plan)).documents
    assert document.data["spec"] == {
        "cap": 4,
        "on": True,
        "env": [{"value": "5"}],
        "name": "7",
        "changed": "1",
    }


def test_a_finding_names_its_resource(write):
    after = {"manifest": {"kind": "InferenceEndpointConfig"}}
    [document] = load(
        write("plan.json", {"resource_changes": [change("kubernetes_manifest", "a", after)]})
    ).documents
    assert findings_of(document, check(document))[0].message.startswith("kubernetes_manifest.a: ")
