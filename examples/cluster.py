"""From an empty account to an endpoint with request limits.

docs/cluster.md says how to get the chart.

npx cdk deploy --app "python examples/cluster.py" --context chart=path/to/HyperPodHelmChart
"""

from aws_cdk import App, Stack
from aws_cdk.aws_eks_v2 import KubernetesVersion

from sagekeel import RequestLimits
from sagekeel_cdk import HyperPodCluster, InferenceEndpoint, InstanceGroup, ModelSource

app = App()
stack = Stack(app, "Serving")
cluster = HyperPodCluster(
    stack,
    "Cluster",
    dependencies_chart=app.node.try_get_context("chart"),
    eks_options={"version": KubernetesVersion.V1_35},
    instance_groups=[
        InstanceGroup("system", instance_type="ml.m5.4xlarge"),
        InstanceGroup("gpu", instance_type="ml.g5.8xlarge"),
    ],
)
InferenceEndpoint(
    stack,
    "Chat",
    cluster=cluster,
    instance_type="ml.g5.8xlarge",
    image="vllm/vllm-openai:v0.8.4",
    model=ModelSource.from_hugging_face("Qwen/Qwen2.5-1.5B-Instruct"),
    args=["--port", "8080", "--download-dir", "/opt/ml/model"],
    request_limits=RequestLimits(
        max_concurrent_requests=10, max_queue_size=5, overflow_status_code=503
    ),
    idle_timeout_seconds=360,  # The queue's 60 s, and then a long answer.
)
app.synth()
