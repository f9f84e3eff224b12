import aws_cdk as cdk
import pytest
from aws_cdk import aws_eks_v2

from sagekeel.lint.manifest import is_ours
from sagekeel.sources import load
from sagekeel_cdk import ModelSource


class Site:
    """A stack with an imported cluster."""

    def __init__(self, folder, stack_id="Serving", **stack_options):
        self.folder = folder
        self.app = cdk.App(outdir=str(folder))
        self.stack = cdk.Stack(self.app, stack_id, **stack_options)
        provider = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
            self.stack,
            "Kubectl",
            service_token="arn:aws-cn:lambda:cn-north-1:123456789012:function:kubectl",
        )
        self.cluster = aws_eks_v2.Cluster.from_cluster_attributes(
            self.stack, "Eks", cluster_name="eks", kubectl_provider=provider
        )

    def add(self, construct, id="Chat", **options):
        usual = {"cluster": self.cluster, "image": "server:1", "instance_type": "ml.g5.8xlarge"}
        return construct(
            self.stack, id, **{**usual, "model": ModelSource.from_s3("models", "chat"), **options}
        )

    def resources(self, type_suffix="KubernetesResource"):
        template = self.app.synth().get_stack_artifact(self.stack.artifact_id).template
        return {
            id: found
            for id, found in template["Resources"].items()
            if found["Type"].endswith(type_suffix)
        }

    def applied(self):
        """The resources that own their objects: all but each InferenceDeployment's prune."""
        return {id: found for id, found in self.resources().items() if "Prune" not in id}

    def endpoint(self, **options):
        """The one object that has request limits, as `sagekeel lint` reads it."""
        (found,) = [each.data for each in self.documents(**options) if is_ours(each.data)]
        return found

    def documents(self, **options):
        """The objects as `sagekeel lint` reads them from cdk.out."""
        self.app.synth()
        return load(self.folder, **options).documents


@pytest.fixture
def make_site(tmp_path_factory):
    return lambda *arguments, **options: Site(
        tmp_path_factory.mktemp("cdk.out"), *arguments, **options
    )


@pytest.fixture
def site(make_site):
    return make_site()
