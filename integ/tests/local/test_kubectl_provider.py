"""Local deploys run the same kubectl commands as the Lambda function that CDK ships."""

import json
import os
import subprocess
import sys
import tarfile
from importlib.metadata import files
from types import SimpleNamespace

import pytest

from sagekeel_harness.aws.cloudformation import kubectl_provider
from sagekeel_harness.aws.cloudformation.resource import Declared, Made
from sagekeel_harness.kubernetes.clusters import Clusters

# It notes its arguments one to a line, without those that say where its files are.
KUBECTL = """#!/bin/sh
while [ $# != 0 ]; do
  case $1 in
    --kubeconfig | -f) shift ;;
    --kubeconfig=* | --cache-dir=*) ;;
    *) printf '%s\\n' "$1" >> "$0.log" ;;
  esac
  shift
done
printf "'found'"
"""
CALL_HANDLER = """
import json, sys, index
answer = index.handler(json.loads(sys.argv[1]), None) or {}
print(json.dumps(answer.get("Data", {})))
"""
METADATA = {"name": "chat", "labels": {"mine": ""}}
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": METADATA}
MANIFEST = {"Manifest": json.dumps([CONFIG_MAP]), "PruneLabel": "mine"}
PATCH = {
    "ResourceName": "configmap/chat",
    "ResourceNamespace": "ml",
    "ApplyPatchJson": '{"data": {"a": "1"}}',
    "RestorePatchJson": '{"data": null}',
    "PatchType": "merge",
}
QUERY = {
    "ObjectType": "pods",
    "ObjectName": "--selector=app=chat",
    "ObjectNamespace": "ml",
    "JsonPath": ".items[*].kind",
    "TimeoutSeconds": "60",
}


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    """The folder with the Lambda functions of aws_eks and aws_eks_v2."""
    folder = tmp_path_factory.mktemp("handlers")
    (package,) = [file for file in files("aws-cdk-lib") if file.name.endswith(".jsii.tgz")]
    with tarfile.open(package.locate(), "r|gz") as archive:
        for member in archive:
            if "/kubectl-handler/" in member.name:
                archive.extract(member, folder)
    return folder / "package/custom-resource-handlers/dist"


@pytest.fixture
def take_arguments(tmp_path, monkeypatch):
    """Puts a kubectl on PATH. Gives a function for what it was given since the last call."""
    for name, script in {"kubectl": KUBECTL, "aws": "#!/bin/sh\n"}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TEST_OUTDIR", str(tmp_path))

    def take():
        log = tmp_path / "kubectl.log"
        arguments = log.read_text().splitlines()
        log.unlink()
        return arguments

    return take


def run_locally(event, folder):
    clusters = Clusters(print)
    clusters.server = SimpleNamespace(kubeconfig=folder / "kubeconfig", runs_controllers=True)
    resource_type = {
        kubectl_provider.MANIFEST_TYPE: kubectl_provider.Manifests(clusters),
        kubectl_provider.PATCH_TYPE: kubectl_provider.Patches(clusters),
        kubectl_provider.OBJECT_VALUE_TYPE: kubectl_provider.ObjectValues(clusters, print),
    }[event["ResourceType"]]
    declared = Declared(
        "App", "1", "us-east-1", "It", event["ResourceType"], event["ResourceProperties"], {}
    )
    old = Made(declared, "it")
    match event["RequestType"]:
        case "Create":
            return resource_type.put(declared, None).attributes
        case "Update":
            return resource_type.put(declared, old).attributes
    resource_type.delete(old)
    return {}


@pytest.mark.parametrize(
    ("resource_type", "request_type", "properties"),
    [
        (kubectl_provider.MANIFEST_TYPE, "Create", MANIFEST),
        (kubectl_provider.MANIFEST_TYPE, "Create", MANIFEST | {"Overwrite": "true"}),
        (kubectl_provider.MANIFEST_TYPE, "Create", MANIFEST | {"SkipValidation": "true"}),
        (kubectl_provider.MANIFEST_TYPE, "Update", MANIFEST),
        (kubectl_provider.MANIFEST_TYPE, "Delete", MANIFEST),
        (kubectl_provider.PATCH_TYPE, "Update", PATCH),
        (kubectl_provider.PATCH_TYPE, "Delete", PATCH),
        (kubectl_provider.OBJECT_VALUE_TYPE, "Create", QUERY),
    ],
)
def test_kubectl_gets_what_cdks_handler_gives_it(
    handlers, take_arguments, tmp_path, resource_type, request_type, properties
):
    event = {
        "ResourceType": resource_type,
        "RequestType": request_type,
        "ResourceProperties": properties | {"ClusterName": "serving", "RoleArn": "role"},
    }
    attributes = run_locally(event, tmp_path)
    arguments = take_arguments()

    for module in ("aws-eks", "aws-eks-v2"):
        command = [sys.executable, "-c", CALL_HANDLER, json.dumps(event)]
        answer = subprocess.check_output(command, cwd=handlers / module / "kubectl-handler")
        assert take_arguments() == arguments
        assert json.loads(answer.splitlines()[-1]) == attributes
