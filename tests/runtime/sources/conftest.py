import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes bytes, text, or a value as JSON, and gives the path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def definition():
    policy = {"ExceptionType": ["SageMaker.CAPACITY_ERROR"], "MaxAttempts": 3}
    step = {
        "Name": "Train",
        "Type": "Training",
        "Description": "训练模型",
        "RetryPolicies": [policy],
    }
    return {"Version": "2020-12-01", "Steps": [step]}


@pytest.fixture
def manifest():
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "chat"},
        "data": {"about": "聊天"},
    }


@pytest.fixture
def template_of():
    """A template with one pipeline, called Nightly, whose definition is `body`."""

    def template_of(body, resources=(), **sections):
        pipeline = {
            "Type": "AWS::SageMaker::Pipeline",
            "Properties": {"PipelineDefinition": {"PipelineDefinitionBody": body}},
        }
        return {"Resources": {"Nightly": pipeline, **dict(resources)}, **sections}

    return template_of
