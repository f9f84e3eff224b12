"""The Pipeline construct: it renders its steps, grants what they need, and has the definition checked at synth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import jsii
from aws_cdk import Aspects, Fn, IAspect, Names, RemovalPolicy, Resource, Stack, Tags
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from aws_cdk.interfaces.aws_sagemaker import PipelineReference
from constructs import Construct, IConstruct

from sagekeel import RetryPolicy
from sagekeel.lint.pipeline.arguments import value_problems
from sagekeel.lint.pipeline.structure import OVER_LIMIT
from sagekeel.permissions.account import Account
from sagekeel.pipeline.definition import VERSION, with_default_policies
from sagekeel.pipeline.shapes import named_shape
from sagekeel.problems import Problem, raise_errors
from sagekeel.sources import Document
from sagekeel_cdk.checks import check_at_synth, suppression_entries
from sagekeel_cdk.objects import refuse_names
from sagekeel_cdk.pipeline.adopt import Definition, adopted
from sagekeel_cdk.pipeline.expressions import Execution, Parameter
from sagekeel_cdk.pipeline.placement import Placement, given_placement
from sagekeel_cdk.pipeline.policies import attach_policies
from sagekeel_cdk.pipeline.step import Step, listed, present, refuse_unknown
from sagekeel_cdk.pipeline.supplies import Supplies
from sagekeel_cdk.tokens import TokenJson

if TYPE_CHECKING:
    from aws_cdk.aws_cloudwatch import Metric
    from aws_cdk.aws_events import IRuleTarget
    from aws_cdk.aws_s3 import IBucket

_TEMPLATE_LIMIT = 1_000_000
_EXPERIMENT_NAME_LIMIT = 120
_SHAPES = {
    "pipeline_name": "PipelineName",
    "display_name": "PipelineName",
    "description": "PipelineDescription",
    "max_parallel_steps": "MaxParallelExecutionSteps",
}


class PipelineOptions(TypedDict, total=False):
    pipeline_name: str | None
    """By default one is made from the construct's path. A new name replaces the pipeline."""
    display_name: str | None
    description: str | None
    role: iam.IRole | None
    """Starts the jobs and reads their results. It is granted what the steps need. By default one is made."""
    retry_policies: Sequence[RetryPolicy] | None
    """For each step that AWS documents an exception type for, unless the step has its own policy for that type."""
    max_parallel_steps: float | None
    """By default only SageMaker's quota limits how many steps run at once."""
    suppress: Mapping[str, str] | None
    """The warnings to keep quiet, each with its reason: {"SK110": "A scheduler starts it again each hour."}"""


class AdoptionOptions(PipelineOptions, total=False):
    tags: Mapping[str, str] | None


class BuildOptions(PipelineOptions, Placement, total=False):
    pass


@jsii.implements(sagemaker.IPipeline)
class Pipeline(Resource):
    """A SageMaker pipeline.

    Args:
        steps: In any order. Those in a Condition step's branches are listed only there.
        parameters: Needed only for those that no step uses.
        job_role: Runs the steps' containers. It is granted what they need. By default one is made.
        bucket: Holds the outputs that are given no other place. By default a private one is made, and kept when the
            stack is deleted.
        experiments: Whether SageMaker Experiments records each execution, as it does for the SageMaker SDK.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        steps: Sequence[Step],
        parameters: Sequence[Parameter] = (),
        job_role: iam.IRole | None = None,
        bucket: "IBucket | None" = None,
        experiments: bool = True,
        **options: Unpack[BuildOptions],
    ) -> None:
        refuse_unknown("Pipeline", options, BuildOptions.__annotations__)
        steps, parameters = (
            listed("steps", steps, Step),
            listed("parameters", parameters, Parameter),
        )
        supplies = self._begin(scope, id, {**options, "job_role": job_role, "bucket": bucket})
        self._is_adopted, self._job_role, self._bucket = False, job_role, bucket
        if job_role:
            supplies.role_arn(job_role)
        supplies.filled(parameters)
        rendered = supplies.filled([step.render(supplies) for step in steps])
        experiment = (
            {"ExperimentName": Execution.PIPELINE_NAME, "TrialName": Execution.ID}
            if experiments
            else None
        )
        head = {
            "Parameters": list(supplies.parameters.values()),
            "PipelineExperimentConfig": experiment,
        }
        data = {
            "Version": VERSION,
            "Metadata": {},
            **supplies.filled(present(head)),
            "Steps": rendered,
        }
        self._finish(Document("pipeline", id, data), supplies, options)

    @classmethod
    def from_definition(
        cls, scope: Construct, id: str, definition: Definition, **options: Unpack[AdoptionOptions]
    ) -> "Pipeline":
        """Adopt a definition that the SageMaker SDK made. `retry_policies` are added, and nothing else in it changes.

        Args:
            definition: A file, JSON text as `pipeline.definition()` gives it, or a mapping, which may hold tokens.
        """
        refuse_unknown("from_definition", options, AdoptionOptions.__annotations__)
        document = adopted(definition)
        self = cls.__new__(cls)
        supplies = self._begin(scope, id, options)
        self._is_adopted, self._job_role, self._bucket = True, None, None
        self._finish(replace(document, data=supplies.filled(document.data)), supplies, options)
        return self

    def _begin(self, scope: Construct, id: str, options: Mapping[str, Any]) -> Supplies:
        for option, value in present({option: options.get(option) for option in _SHAPES}).items():
            raise_errors(value_problems(value, named_shape(_SHAPES[option]), option))
        refuse_names(options)
        super().__init__(scope, id)
        stack = Stack.of(self)
        self._account = Account(stack.partition, stack.region, stack.account, _select_part)
        self._name: str = options.get("pipeline_name") or self._made_name()
        self._placement: Placement = given_placement(options)
        self.role: iam.IRole = options.get("role") or self._made_role("Role", "Starts the jobs of")
        """The role that starts jobs. It runs no code of yours."""
        return Supplies(self, self._name, self._account, self._placement)

    def _finish(self, document: Document, supplies: Supplies, options: PipelineOptions) -> None:
        policies = listed("retry_policies", options.get("retry_policies"), RetryPolicy)
        data = with_default_policies(document.data, policies)
        body = TokenJson(self, data)
        parallelism = options.get("max_parallel_steps") or document.parallelism
        self._resource = sagemaker.CfnPipeline(
            self,
            "Resource",
            pipeline_name=self._name,
            pipeline_display_name=options.get("display_name"),
            pipeline_description=options.get("description"),
            role_arn=self.role.role_arn,
            # As mappings, because CDK's typed properties write these keys in the wrong letter case.
            pipeline_definition={"PipelineDefinitionBody": body.text()},
            parallelism_configuration=parallelism and {"MaxParallelExecutionSteps": parallelism},
        )
        self._resource.node.add_dependency(self.role, *attach_policies(self, data, supplies))
        for key, reason in suppression_entries(options.get("suppress")).items():
            self._resource.add_metadata(key, reason)
        for key, value in (self._placement.get("tags") or {}).items():
            Tags.of(self).add(key, value)
        Aspects.of(self._resource).add(_StackTags(self._resource))
        check_at_synth(
            self,
            "pipeline",
            body.known,
            suppress=options.get("suppress"),
            problems=_unfit(document, body),
        )

    @property
    def pipeline_name(self) -> str:
        return self._resource.ref

    @cached_property
    def _arn(self) -> str:
        return self._account.arn("sagemaker", f"pipeline/{self.pipeline_name}")

    @property
    def pipeline_arn(self) -> str:
        return self._arn

    @property
    def pipeline_ref(self) -> PipelineReference:
        return self._resource.pipeline_ref

    @property
    def job_role(self) -> iam.IRole:
        """The role that runs the steps' containers. Grant it whatever your code calls."""
        self._refuse_if_adopted("job_role", "roles")
        self._job_role = self._job_role or self._made_role("JobRole", "Runs the containers of")
        return self._job_role

    @property
    def bucket(self) -> "IBucket":
        """Holds the outputs that were given no other place."""
        self._refuse_if_adopted("bucket", "buckets")
        self._bucket = self._bucket or self._made_bucket()
        return self._bucket

    def grant_start_pipeline_execution(self, grantee: iam.IGrantable) -> iam.Grant:
        return self.grant(grantee, "sagemaker:StartPipelineExecution")

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` describe the pipeline, and list and describe its executions and their steps."""
        described = ("Pipeline", "PipelineExecution", "PipelineDefinitionForExecution")
        enumerated = (
            "PipelineExecutions",
            "PipelineExecutionSteps",
            "PipelineParametersForExecution",
        )
        return self.grant(
            grantee,
            *(f"sagemaker:Describe{noun}" for noun in described),
            *(f"sagemaker:List{n}" for n in enumerated),
        )

    def grant_control(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` start, stop and retry executions."""
        return self.grant(
            grantee, *(f"sagemaker:{verb}PipelineExecution" for verb in ("Start", "Stop", "Retry"))
        )

    def grant_callback(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` answer the pipeline's Callback steps."""
        return self.grant(
            grantee,
            *(f"sagemaker:SendPipelineExecutionStep{end}" for end in ("Success", "Failure")),
        )

    def grant(self, grantee: iam.IGrantable, *actions: str) -> iam.Grant:
        """Allow `actions` on the pipeline and its executions."""
        # By name, not by reference, so that a function which a step invokes can be granted this without a cycle.
        arns = self._account.sagemaker("pipeline", self._name, f"{self._name}/execution/*")
        return iam.Grant.add_to_principal(
            grantee=grantee, actions=list(actions), resource_arns=arns
        )

    def metric(
        self, metric_name: str, *, step: Step | str | None = None, **options: Any
    ) -> "Metric":
        """A CloudWatch metric of the pipeline or of one step, such as StepFailed. `options` are CDK's MetricOptions."""
        from aws_cdk.aws_cloudwatch import Metric

        dimensions = {
            "PipelineName": self.pipeline_name,
            "StepName": step.name if isinstance(step, Step) else step,
        }
        settings: dict[str, Any] = {
            "statistic": "Sum",
            "dimensions_map": present(dimensions),
            **options,
        }
        return Metric(
            namespace="AWS/Sagemaker/ModelBuildingPipeline", metric_name=metric_name, **settings
        )

    def metric_failed(self, **options: Any) -> "Metric":
        """The number of executions that failed: the one to alarm on."""
        return self.metric("ExecutionFailed", **options)

    def metric_succeeded(self, **options: Any) -> "Metric":
        return self.metric("ExecutionSucceeded", **options)

    def metric_duration(self, **options: Any) -> "Metric":
        """How long executions take, on average, in milliseconds."""
        return self.metric("ExecutionDuration", **{"statistic": "Average", **options})

    def as_event_target(self, parameters: Mapping[str, Any] | None = None) -> "IRuleTarget":
        """A target for an EventBridge rule. A parameter's value may be a path in the event, such as $.detail.key."""
        from sagekeel_cdk.pipeline.event_target import EventTarget

        return EventTarget(self, parameters)

    def _made_name(self) -> str:
        # In lower case, as SageMaker may write it in the ARN. It also names the pipeline's experiment.
        name = Names.unique_resource_name(self, max_length=_EXPERIMENT_NAME_LIMIT, separator="-")
        return name.lower().strip("-")

    def _made_role(self, id: str, job: str) -> iam.Role:
        service = iam.ServicePrincipal("sagemaker.amazonaws.com")
        return iam.Role(
            self, id, assumed_by=service, description=f"{job} the SageMaker pipeline {self._name}"
        )

    def _made_bucket(self) -> "IBucket":
        from aws_cdk import aws_s3 as s3

        key = self._placement.get("encryption_key")
        return s3.Bucket(
            self,
            "Bucket",
            encryption=s3.BucketEncryption.KMS if key else s3.BucketEncryption.S3_MANAGED,
            encryption_key=key,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            enforce_ssl=True,
            removal_policy=RemovalPolicy.RETAIN,
        )

    def _refuse_if_adopted(self, name: str, things: str) -> None:
        if self._is_adopted:
            raise ValueError(
                f"An adopted pipeline has no {name}: its definition names the {things} that it uses."
            )


def _select_part(text: str, separator: str, index: int) -> str:
    return Fn.select(index, Fn.split(separator, text))


def _unfit(document: Document, body: TokenJson) -> Iterator[Problem]:
    yield from document.problems
    if (size := body.template_size()) > _TEMPLATE_LIMIT:
        finding = f"The definition takes about {size:,} bytes of the template"
        yield OVER_LIMIT.at(
            (), f"{finding}; CloudFormation allows {_TEMPLATE_LIMIT:,} in all. Split the pipeline."
        )


@jsii.implements(IAspect)
class _StackTags:
    """Writes the stack's tags on the pipeline itself, since CloudFormation does not pass them on to one."""

    def __init__(self, resource: sagemaker.CfnPipeline) -> None:
        self._resource = resource

    def visit(self, node: IConstruct) -> None:
        stack: Stack | None = Stack.of(node)
        priority = (
            40  # Below a tag of the pipeline's own, and lower still for each stack further out.
        )
        while stack:
            for key, value in stack.tags.tag_values().items():
                self._resource.tags.set_tag(key, value, priority)
            stack, priority = stack.nested_stack_parent, priority - 1
