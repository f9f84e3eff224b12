"""A user's first project, which scripts/check-install.sh copies out of the checkout."""

from aws_cdk import App, Stack, aws_eks_v2

from sagekeel import ExceptionType, RequestLimits, RetryPolicy
from sagekeel_cdk import InferenceDeployment, ModelSource, Pipeline, TrainingStep

app = App()
stack = Stack(app, "Models")

outage = RetryPolicy([ExceptionType.CAPACITY_ERROR], interval_seconds=30, expire_after_min=120)
train = TrainingStep(
    "Train",
    image="123456789012.dkr.ecr.us-east-1.amazonaws.com/trainer:1",
    instance_type="ml.g5.xlarge",
    retry_policies=[outage],
)
Pipeline(stack, "Nightly", steps=[train])

kubectl = aws_eks_v2.KubectlProvider.from_kubectl_provider_attributes(
    stack, "Kubectl", service_token="arn:aws:lambda:us-east-1:123456789012:function:kubectl"
)
InferenceDeployment(
    stack,
    "Chat",
    cluster=aws_eks_v2.Cluster.from_cluster_attributes(
        stack, "Eks", cluster_name="eks", kubectl_provider=kubectl
    ),
    image="server:1",
    instance_type="ml.g5.8xlarge",
    model=ModelSource.from_s3("models", "chat"),
    request_limits=RequestLimits(
        max_concurrent_requests=10, max_queue_size=5, overflow_status_code=503
    ),
)
app.synth()
