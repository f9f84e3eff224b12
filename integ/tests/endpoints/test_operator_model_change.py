"""A deploy that changes an InferenceEndpoint's model, with the test in the operator's place."""

import json
import subprocess
from contextlib import suppress

import aws_cdk as cdk
import pytest
from aws_cdk import aws_eks_v2

from sagekeel.inference.crd import generated_crds
from sagekeel_cdk import HyperPodCluster, InferenceEndpoint, ModelSource
from sagekeel_harness.aws.account import LocalAccount
from sagekeel_harness.kubernetes import ApiServer

CHAT = "inferenceendpointconfigs/chat"


@pytest.fixture
def app(tmp_path_factory):
    def synthesize(prefix, image="model:1"):
        folder = tmp_path_factory.mktemp("cdk.out")
        app = cdk.App(outdir=str(folder))
        stack = cdk.Stack(app, "Serving")
        provider = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
            stack, "Kubectl", service_token="arn:aws:lambda:us-east-1:123456789012:function:kubectl"
        )
        eks = aws_eks_v2.Cluster.from_cluster_attributes(
            stack, "Eks", cluster_name="serving", kubectl_provider=provider
        )
        InferenceEndpoint(
            stack,
            "Chat",
            cluster=HyperPodCluster.from_attributes(stack, "HyperPod", eks_cluster=eks),
            name="chat",
            image=image,
            instance_type="ml.g5.8xlarge",
            model=ModelSource.from_s3("models", prefix),
        )
        app.synth()
        return folder

    return synthesize


def printed_by(step, folder, server, which=None):
    """What CDK's provider reads in a step's call. It waits while that is not text."""
    resources = json.loads((folder / "Serving.template.json").read_text())["Resources"]
    (query,) = [each["Properties"] for id, each in resources.items() if step in id]
    command = [
        "kubectl",
        f"--kubeconfig={server.kubeconfig}",
        f"--cache-dir={folder}/cache",
        "get",
        query["ObjectType"],
        which or query["ObjectName"],
        f"-o=jsonpath={{{query['JsonPath']}}}",
    ]
    with suppress(UnicodeDecodeError):
        return subprocess.check_output(command).decode()
    return None


def test_only_a_new_model_holds_the_deploy_and_with_it_the_old_grant(app, kubectl_for):
    with ApiServer(generated_crds()) as server, LocalAccount("us-east-1") as account:
        account.use_kubernetes(server)
        kubectl = kubectl_for(server.kubeconfig, "default")

        def report(state, generation):
            status = json.dumps({"status": {"state": state, "observedGeneration": generation}})
            kubectl("patch", CHAT, "--subresource=status", "--type=merge", "--patch", status)

        def awaited_by(folder):
            return printed_by("ModelChanges", folder, server).split(",")[0]

        first = app("v1")
        at_creation = awaited_by(first)
        account.deploy(first)
        report("DeploymentInProgress", 1)
        assert awaited_by(app("v1", image="model:2")) == at_creation
        assert printed_by("NewModelServes", first, server, at_creation)

        report("DeploymentComplete", 1)
        second = app("v2 (final)")
        which = awaited_by(second)
        account.deploy(second)
        for state, generation in [("DeploymentComplete", 1), ("DeploymentInProgress", 2)]:
            report(state, generation)
            assert printed_by("NewModelServes", second, server, which) is None
        report("DeploymentComplete", 2)
        assert printed_by("NewModelServes", second, server, which)


def test_the_same_change_deploys_on_objects_in_memory(app):
    with LocalAccount("us-east-1") as account:
        account.deploy(app("v1"))
        account.deploy(app("v2"))
        (endpoint,) = account.manifests
    assert endpoint["spec"]["modelSourceConfig"]["modelLocation"] == "v2"
