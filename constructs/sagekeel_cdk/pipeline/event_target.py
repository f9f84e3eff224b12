"""A pipeline as the target of an EventBridge rule, which CDK's own targets leave out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jsii
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam

from sagekeel_cdk.pipeline.request import texts

if TYPE_CHECKING:
    from sagekeel_cdk.pipeline.pipeline import Pipeline


@jsii.implements(events.IRuleTarget)
class EventTarget:
    def __init__(self, pipeline: "Pipeline", parameters: Mapping[str, Any] | None) -> None:
        self._pipeline = pipeline
        self._parameters = texts("parameters", parameters)

    def bind(self, rule: Any, id: str | None = None) -> events.RuleTargetConfig:
        role = iam.Role(rule, f"{id}Role", assumed_by=iam.ServicePrincipal("events.amazonaws.com"))
        self._pipeline.grant_start_pipeline_execution(role)
        if (
            self._parameters
        ):  # RuleTargetConfig has no place for these. CDK numbers its ids: Target0, Target1.
            rule.node.default_child.add_property_override(
                f"Targets.{str(id).removeprefix('Target')}.SageMakerPipelineParameters.PipelineParameterList",
                [{"Name": name, "Value": value} for name, value in self._parameters.items()],
            )
        return events.RuleTargetConfig(
            arn=self._pipeline.pipeline_arn, role=role, target_resource=self._pipeline
        )
