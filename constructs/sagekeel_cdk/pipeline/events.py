"""A pipeline in EventBridge: as a rule's target, which CDK leaves out, and as a source."""

from collections.abc import Mapping
from typing import Any

import jsii
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from sagekeel.tokens import is_unresolved


@jsii.implements(events.IRuleTarget)
class EventTarget:
    def __init__(self, pipeline: sagemaker.IPipeline, parameters: Mapping[str, Any]) -> None:
        self._pipeline = pipeline
        self._parameters = parameters

    def bind(self, rule: Any, id: str | None = None) -> events.RuleTargetConfig:
        role = iam.Role(rule, f"{id}Role", assumed_by=iam.ServicePrincipal("events.amazonaws.com"))
        self._pipeline.grant_start_pipeline_execution(role)
        if self._parameters:
            # RuleTargetConfig has no place for these. CDK numbers its ids: Target0, Target1.
            index = str(id).removeprefix("Target")
            rule.node.default_child.add_property_override(
                f"Targets.{index}.SageMakerPipelineParameters.PipelineParameterList",
                [{"Name": name, "Value": value} for name, value in self._parameters.items()],
            )
        return events.RuleTargetConfig(
            arn=self._pipeline.pipeline_arn, role=role, target_resource=self._pipeline
        )


def failure_rule(scope: Construct, pipeline_name: str, arns: list[str]) -> events.Rule:
    """A rule that matches each failed execution. `arns` are the spellings of the pipeline's ARN."""
    matches: list[Any] = list(arns)
    if is_unresolved(pipeline_name):  # Its spelling in lower case is not known at synth.
        matches = [{"equals-ignore-case": arns[0]}]
    pattern = events.EventPattern(
        source=["aws.sagemaker"],
        detail_type=["SageMaker Model Building Pipeline Execution Status Change"],
        detail={"currentPipelineExecutionStatus": ["Failed"], "pipelineArn": matches},
    )
    return events.Rule(scope, "OnFailure", event_pattern=pattern)
