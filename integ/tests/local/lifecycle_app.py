"""Synthesizes three versions of an app: the first, a change, and one that a cluster rejects."""

import json
import sys
from pathlib import Path

import aws_cdk as cdk
from aws_cdk import (
    aws_ecr_assets,
    aws_eks,
    aws_eks_v2,
    aws_iam,
    aws_lambda,
    aws_s3,
    aws_s3_assets,
    aws_sagemaker,
)

for folder, name, text in (
    ("image", "Dockerfile", "FROM scratch\n"),
    ("code", "train.py", "print('training')\n"),
):
    Path(folder).mkdir()
    Path(folder, name).write_text(text)


def config_map(name, field, version, bucket):
    data = {"version": version, "bucket": bucket.bucket_name}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": "ml"},
        field: data,
    }


for version, field in (("1", "data"), ("2", "data"), ("3", "dta")):
    app = cdk.App(outdir=f"v{version}")
    stage = cdk.Stage(app, "Live", env=cdk.Environment(account="111122223333", region="cn-north-1"))
    data = cdk.Stack(stage, "Data")
    bucket = aws_s3.Bucket(
        data, "Bucket", auto_delete_objects=True, removal_policy=cdk.RemovalPolicy.DESTROY
    )

    serving = cdk.Stack(stage, "Serving")
    # The layer never runs, and the real one is large.
    layer = aws_lambda.LayerVersion(serving, "Kubectl", code=aws_lambda.Code.from_asset("code"))
    role = "arn:aws-cn:iam::111122223333:role/kubectl"
    aws_eks.Cluster.from_cluster_attributes(
        serving, "One", cluster_name="one", kubectl_role_arn=role, kubectl_layer=layer
    ).add_manifest("Settings", config_map("settings", field, version, bucket))
    provider = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
        serving,
        "Provider",
        service_token="arn:aws-cn:lambda:cn-north-1:111122223333:function:kubectl",
    )
    aws_eks_v2.Cluster.from_cluster_attributes(
        serving, "Two", cluster_name="two", kubectl_provider=provider
    ).add_manifest("Release", config_map(f"release-{version}", "data", version, bucket))

    training = cdk.Stack(app, "Training")
    nested = cdk.NestedStack(training, "Nested")
    definition = json.loads(sys.argv[1])
    definition["Metadata"] = {
        "version": version,
        "code": aws_s3_assets.Asset(nested, "Code", path="code").s3_object_url,
    }
    image = aws_ecr_assets.DockerImageAsset(training, "Image", directory="image")
    definition["Steps"][0]["Arguments"]["AlgorithmSpecification"]["TrainingImage"] = image.image_uri
    pipeline = aws_sagemaker.CfnPipeline(
        nested,
        "Pipeline",
        pipeline_name="nightly",
        role_arn=aws_iam.Role(
            training, "Role", assumed_by=aws_iam.ServicePrincipal("sagemaker.amazonaws.com")
        ).role_arn,
        pipeline_definition={"PipelineDefinitionBody": nested.to_json_string(definition)},
    )
    cdk.CfnOutput(training, "Name", value=pipeline.ref)
    app.synth()
