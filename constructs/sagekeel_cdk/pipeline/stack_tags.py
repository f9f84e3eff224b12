"""Writes a stack's tags on a pipeline itself, since CloudFormation does not pass them on to one."""

import jsii
from aws_cdk import IAspect, Stack
from aws_cdk import aws_sagemaker as sagemaker
from constructs import IConstruct

_BELOW_OWN_TAGS = 40


@jsii.implements(IAspect)
class StackTags:
    def __init__(self, resource: sagemaker.CfnPipeline) -> None:
        self._resource = resource

    def visit(self, node: IConstruct) -> None:
        stack: Stack | None = Stack.of(node)
        priority = _BELOW_OWN_TAGS
        while stack:
            for key, value in stack.tags.tag_values().items():
                self._resource.tags.set_tag(key, value, priority)
            stack = stack.nested_stack_parent
            priority -= 1  # The nearest stack's tag wins.
