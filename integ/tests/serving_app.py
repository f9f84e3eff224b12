"""A CDK app of endpoints, described in plain values so that the released version can run it too.

Usage: python serving_app.py FOLDER JSON
"""

import json
import sys

import aws_cdk as cdk
from aws_cdk import aws_eks_v2

from sagekeel import RequestLimits
from sagekeel_cdk import (
    AutoScaling,
    InferenceDeployment,
    InferenceEndpoint,
    ModelSource,
    PrometheusTrigger,
    QueueScaling,
)

WORKSPACE = "https://aps-workspaces.us-east-1.amazonaws.com/workspaces/ws-1"
USUAL = {"image": "localhost/model:1", "instance_type": "ml.g5.8xlarge", "model": "chat-1"}


def synthesize(folder, stacks):
    """`stacks` holds each stack's constructs by id, and each construct's options."""
    app = cdk.App(outdir=str(folder))
    for stack_name, constructs in stacks.items():
        stack = cdk.Stack(app, stack_name)
        provider = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
            stack, "Kubectl", service_token="arn:aws:lambda:us-east-1:123456789012:function:kubectl"
        )
        cluster = aws_eks_v2.Cluster.from_cluster_attributes(
            stack, "Eks", cluster_name="serving", kubectl_provider=provider
        )
        declared = []
        for construct_id, options in constructs.items():
            construct = declare(stack, construct_id, cluster, **options)
            construct.node.add_dependency(*declared)
            declared.append(construct)
    app.synth()


def declare(stack, construct_id, cluster, kind="deployment", **options):
    if kind == "failure":
        # It lacks a property, so the deploy fails here, after the constructs before it.
        return cdk.CfnResource(stack, construct_id, type="AWS::SageMaker::Pipeline")
    if kind == "time-out":
        # It fails after some seconds, as even the quickest resource does on AWS.
        missing = {"object_type": "configmap", "object_name": "missing", "json_path": ".kind"}
        return aws_eks_v2.KubernetesObjectValue(
            stack, construct_id, cluster=cluster, timeout=cdk.Duration.seconds(3), **missing
        )
    if "request_limits" in options:
        options["request_limits"] = RequestLimits(*options["request_limits"])
    if kind == "adopted":
        return InferenceEndpoint.from_manifest(stack, construct_id, cluster=cluster, **options)
    options = USUAL | options
    options["model"] = ModelSource.from_s3("models", options["model"])
    if "previous_models" in options:
        prefixes = options["previous_models"]
        options["previous_models"] = [ModelSource.from_s3("models", each) for each in prefixes]
    if "scaling" in options and kind == "operator":
        scaling = options.pop("scaling")
        options["auto_scaling"] = AutoScaling(
            triggers=[PrometheusTrigger(server_address=WORKSPACE, query="up", target_value=1)],
            min_replica_count=scaling["min_replicas"],
            max_replica_count=scaling["max_replicas"],
        )
    elif "scaling" in options:
        options["scaling"] = QueueScaling(
            prometheus_url="http://prometheus", target_requests=1, **options["scaling"]
        )
    construct = {"deployment": InferenceDeployment, "operator": InferenceEndpoint}[kind]
    return construct(stack, construct_id, cluster=cluster, **options)


if __name__ == "__main__":
    synthesize(sys.argv[1], json.loads(sys.argv[2]))
