"""Inference on HyperPod with request limits: under AWS's operator, or with our sidecar."""

from sagekeel_cdk.inference.deployment import InferenceDeployment
from sagekeel_cdk.inference.endpoint import InferenceEndpoint
from sagekeel_cdk.inference.environment import SecretKey
from sagekeel_cdk.inference.jumpstart import JumpStartModel
from sagekeel_cdk.inference.model import ModelSource
from sagekeel_cdk.inference.operator_options import (
    AutoScaling,
    CloudWatchTrigger,
    KvCache,
    PrometheusTrigger,
    Tls,
)
from sagekeel_cdk.inference.queue_scaling import QueueScaling

__all__ = [
    "AutoScaling",
    "CloudWatchTrigger",
    "InferenceDeployment",
    "InferenceEndpoint",
    "JumpStartModel",
    "KvCache",
    "ModelSource",
    "PrometheusTrigger",
    "QueueScaling",
    "SecretKey",
    "Tls",
]
