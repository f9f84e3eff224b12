import aws_cdk as cdk
import pytest
from aws_cdk import aws_eks_v2

from sagekeel.inference.crd import generated_crds, read_crds
from sagekeel.sources import load
from sagekeel_harness.kubernetes import ApiServer


@pytest.fixture(scope="session")
def synthesize(tmp_path_factory):
    def run(declare):
        """Call `declare(stack, cluster)`. Gives the objects in cdk.out, and the template."""
        folder = tmp_path_factory.mktemp("cdk.out")
        app = cdk.App(outdir=str(folder))
        stack = cdk.Stack(app, "Serving")
        provider = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
            stack, "Kubectl", service_token="arn:aws:lambda:us-east-1:123456789012:function:kubectl"
        )
        declare(
            stack,
            aws_eks_v2.Cluster.from_cluster_attributes(
                stack, "Eks", cluster_name="e", kubectl_provider=provider
            ),
        )
        template = app.synth().stacks[0].template
        return [document.data for document in load(folder, stand_ins=True).documents], template

    return run


@pytest.fixture(scope="session")
def aws_crds(shared_data):
    return [crd for file in sorted((shared_data / "crd").iterdir()) for crd in read_crds(file)]


@pytest.fixture(scope="module")
def aws_server(aws_crds):
    """A real API server with AWS's own CRDs."""
    with ApiServer(
        [*aws_crds, *(crd for crd in generated_crds() if crd["spec"]["group"] == "keda.sh")]
    ) as server:
        yield server
