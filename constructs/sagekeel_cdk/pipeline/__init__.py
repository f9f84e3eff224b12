"""SageMaker pipelines: the construct, its steps, and the values that pass between them."""

from sagekeel_cdk.pipeline.automl import AutoMLStep
from sagekeel_cdk.pipeline.conditions import Condition
from sagekeel_cdk.pipeline.drift import ClarifyCheckStep, QualityCheckStep
from sagekeel_cdk.pipeline.expressions import (
    Execution,
    Expression,
    Get,
    Join,
    JsonGet,
    ParameterBoolean,
    ParameterFloat,
    ParameterInteger,
    ParameterString,
)
from sagekeel_cdk.pipeline.flow import CallbackStep, ConditionStep, FailStep, LambdaStep
from sagekeel_cdk.pipeline.locations import Input, Output, S3Prefix
from sagekeel_cdk.pipeline.models import ModelStep, TransformStep
from sagekeel_cdk.pipeline.pipeline import Pipeline
from sagekeel_cdk.pipeline.processing import ProcessingStep
from sagekeel_cdk.pipeline.register import RegisterModelStep
from sagekeel_cdk.pipeline.step import RawStep, Step
from sagekeel_cdk.pipeline.training import TrainingStep
from sagekeel_cdk.pipeline.tuning import Range, TuningStep

__all__ = [
    "AutoMLStep",
    "CallbackStep",
    "ClarifyCheckStep",
    "Condition",
    "ConditionStep",
    "Execution",
    "Expression",
    "FailStep",
    "Get",
    "Input",
    "Join",
    "JsonGet",
    "LambdaStep",
    "ModelStep",
    "Output",
    "ParameterBoolean",
    "ParameterFloat",
    "ParameterInteger",
    "ParameterString",
    "Pipeline",
    "ProcessingStep",
    "QualityCheckStep",
    "Range",
    "RawStep",
    "RegisterModelStep",
    "S3Prefix",
    "Step",
    "TrainingStep",
    "TransformStep",
    "TuningStep",
]
