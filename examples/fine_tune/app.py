"""Fine-tunes a language model on two GPU instances, of whichever type has capacity.

A retry goes on from the last checkpoint, and finds the instances still warm.
"""

from pathlib import Path

from aws_cdk import App, Stack

from sagekeel import RetryPolicy
from sagekeel_cdk import (
    ContainerImage,
    Input,
    ParameterFloat,
    ParameterInteger,
    ParameterString,
    Pipeline,
    TrainingStep,
)

fine_tune = TrainingStep(
    "FineTune",
    image=ContainerImage.deep_learning(
        "huggingface-pytorch-training", "2.9.0-transformers5.3.0-gpu-py312-cu130-ubuntu22.04"
    ),
    instance_type=["ml.g6e.12xlarge", "ml.g6.12xlarge", "ml.g5.12xlarge"],
    instance_count=2,
    max_pending_seconds=4 * 3600,
    keep_alive_seconds=600,
    code=Path(__file__).parent / "jobs/train.py",
    torchrun=True,
    inputs={
        "base": ParameterString("BaseModel", "s3://example-data/models/base/"),
        "train": Input(ParameterString("Texts", "s3://example-data/texts/"), mode="FastFile"),
    },
    hyperparameters={
        "epochs": ParameterInteger("Epochs", 3),
        "learning-rate": ParameterFloat("LearningRate", 0.00002),
    },
    metrics={"loss": r"final loss=(\S+)"},
    checkpoints=True,
)

app = App()
Pipeline(
    Stack(app, "FineTune"),
    "Pipeline",
    pipeline_name="fine-tune",
    steps=[fine_tune],
    retry_policies=[RetryPolicy.surviving("4h")],
)
app.synth()
