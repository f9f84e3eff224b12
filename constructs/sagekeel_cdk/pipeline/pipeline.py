"""The Pipeline construct: it renders its steps, grants what they need, and has them checked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import jsii
from aws_cdk import Annotations, Aspects, Fn, Names, RemovalPolicy, Resource, Stack, Tags
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from aws_cdk.interfaces.aws_sagemaker import PipelineReference
from constructs import Construct
lazy import aws_cdk.aws_cloudwatch as cloudwatch
lazy import aws_cdk.aws_s3 as s3

from sagekeel import RetryPolicy
from sagekeel.lint.pipeline.structure import OVER_LIMIT
from sagekeel.permissions.account import Account
from sagekeel.pipeline.definition import VERSION, with_default_policies
from sagekeel.pipeline.shape_checks import value_problems
from sagekeel.pipeline.shapes import named_shape
from sagekeel.problems import Problem, raise_errors
from sagekeel.sources import Document
from sagekeel_cdk.checks import check_at_synth, suppression_entries
from sagekeel_cdk.objects import refuse_names
from sagekeel_cdk.pipeline.adopt import Definition, adopted
from sagekeel_cdk.pipeline.expressions import Execution, Parameter, texts
from sagekeel_cdk.pipeline.options import listed, present, refuse_unknown
from sagekeel_cdk.pipeline.placement import Placement, given_placement
from sagekeel_cdk.pipeline.policies import attach_policies
from sagekeel_cdk.pipeline.render_context import RenderContext
from sagekeel_cdk.pipeline.stack_tags import StackTags
from sagekeel_cdk.pipeline.step import Step, render_all
from sagekeel_cdk.pipeline.triggers import TriggerValidation, check_start_parameters
from sagekeel_cdk.tokens import TokenJson
lazy from sagekeel_cdk.pipeline.events import EventTarget, failure_rule

if TYPE_CHECKING:
    from aws_cdk.aws_events import IRuleTarget, Rule

RENAMED = "sagekeel:renamed"
"""The id of the warning that an adopted pipeline does not keep its name."""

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
    """Starts the jobs, and is granted what that needs. By default one is made."""
    retry_policies: Sequence[RetryPolicy] | None
    """For each step that can retry an exception type, unless it has its own policy for that."""
    max_parallel_steps: float | None
    """By default only SageMaker's quota limits how many steps run at once."""
    suppress: Mapping[str, str] | None
    """The warnings to keep quiet, each with its reason: {"SK110": "It starts again each hour."}"""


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
        job_role: Runs the containers, and is granted what they need. By default one is made.
        bucket: Holds the outputs that are given no other place. By default a private one is made,
            and kept when the stack is deleted.
        experiments: Whether SageMaker Experiments records each execution, as it does for the SDK.
    """

    _is_adopted = False

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        steps: Sequence[Step],
        parameters: Sequence[Parameter] = (),
        job_role: iam.IRole | None = None,
        bucket: s3.IBucket | None = None,
        experiments: bool = True,
        **options: Unpack[BuildOptions],
    ) -> None:
        refuse_unknown("Pipeline", options, BuildOptions.__optional_keys__)
        steps = listed("steps", steps, Step)
        parameters = listed("parameters", parameters, Parameter)
        context = self._begin(scope, id, {**options, "job_role": job_role, "bucket": bucket})
        if job_role:
            context.role_arn(job_role)  # So that a raw step which names it gets its grants.
        context.resolve(parameters)
        rendered = context.resolve(render_all(steps, context))
        data = {
            "Version": VERSION,
            "Metadata": {},
            "Parameters": context.resolve(list(context.parameters.values())),
        }
        if experiments:
            names = {"ExperimentName": Execution.PIPELINE_NAME, "TrialName": Execution.ID}
            data["PipelineExperimentConfig"] = context.resolve(names)
        data["Steps"] = rendered
        self._finish(Document("pipeline", id, data), context, options)

    @classmethod
    def from_definition(
        cls, scope: Construct, id: str, definition: Definition, **options: Unpack[AdoptionOptions]
    ) -> Pipeline:
        """Adopt a definition that the SageMaker SDK made. Only `retry_policies` are added to it.

        Args:
            definition: A file, JSON text as `pipeline.definition()` gives it, or a mapping, which
                may hold tokens.
        """
        refuse_unknown("from_definition", options, AdoptionOptions.__optional_keys__)
        document = adopted(definition)
        self = cls.__new__(cls)
        self._is_adopted = True
        context = self._begin(scope, id, options)
        self._finish(replace(document, data=context.resolve(document.data)), context, options)
        old_name = document.properties.get("PipelineName")
        if old_name and not options.get("pipeline_name"):
            self._warn_of_new_name(old_name)
        return self

    def _begin(self, scope: Construct, id: str, options: Mapping[str, Any]) -> RenderContext:
        for option, shape in _SHAPES.items():
            if options.get(option) is not None:
                raise_errors(value_problems(options[option], named_shape(shape), option))
        refuse_names(options)
        super().__init__(scope, id)
        stack = Stack.of(self)
        self._account = Account(stack.partition, stack.region, stack.account, _select_part)
        self._name: str = options.get("pipeline_name") or self._make_name()
        self._placement = given_placement(options)
        self._job_role: iam.IRole | None = options.get("job_role")
        self._bucket: s3.IBucket | None = options.get("bucket")
        self.role: iam.IRole = options.get("role") or self._make_role("Role", "Starts the jobs of")
        """The role that starts jobs. It runs no code of yours."""
        return RenderContext(
            self,
            self._name,
            self._account,
            self._placement,
            job_role=lambda: self.job_role,
            bucket=lambda: self.bucket,
        )

    def _finish(self, document: Document, context: RenderContext, options: PipelineOptions) -> None:
        retry_policies = listed("retry_policies", options.get("retry_policies"), RetryPolicy)
        self._definition = with_default_policies(document.data, retry_policies)
        body = TokenJson(self, self._definition)
        parallelism = options.get("max_parallel_steps") or document.parallelism
        self._resource = sagemaker.CfnPipeline(
            self,
            "Resource",
            pipeline_name=self._name,
            pipeline_display_name=options.get("display_name"),
            pipeline_description=options.get("description"),
            role_arn=self.role.role_arn,
            # As mappings, because CDK's typed properties write these keys in the wrong case.
            pipeline_definition={"PipelineDefinitionBody": body.text()},
            parallelism_configuration=parallelism and {"MaxParallelExecutionSteps": parallelism},
        )
        policies = attach_policies(self._definition, context, self.role, self._job_role)
        self._resource.node.add_dependency(self.role, *policies)
        for key, reason in suppression_entries(options.get("suppress")).items():
            self._resource.add_metadata(key, reason)
        for key, value in self._placement.get("tags", {}).items():
            Tags.of(self).add(key, value)
        Aspects.of(self._resource).add(StackTags(self._resource))
        check_at_synth(
            self,
            "pipeline",
            body.known,
            suppress=options.get("suppress"),
            problems=_problems_beyond_lint(document, body),
        )

    def _warn_of_new_name(self, old_name: str) -> None:
        Annotations.of(self).add_warning_v2(
            RENAMED,
            f"The file describes the pipeline {old_name}, but this deploys a new one, "
            f"{self._name}. Whatever starts {old_name} goes on starting the old pipeline, without "
            "these retry policies. Point it at the new one; or, to keep the name, delete the old "
            f'pipeline and give pipeline_name="{old_name}".',
        )

    @property
    def pipeline_name(self) -> str:
        return self._resource.ref

    @cached_property
    def _arn(self) -> str:
        arn = self._account.arn("sagemaker", f"pipeline/{self.pipeline_name}")
        # Only now, since nothing can start the pipeline without its ARN, and the search takes time.
        self.node.add_validation(TriggerValidation(self, arn, self._definition))
        return arn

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
        self._job_role = self._job_role or self._make_role("JobRole", "Runs the containers of")
        return self._job_role

    @property
    def bucket(self) -> s3.IBucket:
        """Holds the outputs that were given no other place."""
        self._refuse_if_adopted("bucket", "buckets")
        self._bucket = self._bucket or self._make_bucket()
        return self._bucket

    def grant_start_pipeline_execution(self, grantee: iam.IGrantable) -> iam.Grant:
        return self.grant(grantee, "sagemaker:StartPipelineExecution")

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` describe the pipeline, its executions and their steps."""
        return self.grant(
            grantee,
            "sagemaker:DescribePipeline",
            "sagemaker:DescribePipelineExecution",
            "sagemaker:DescribePipelineDefinitionForExecution",
            "sagemaker:ListPipelineExecutions",
            "sagemaker:ListPipelineExecutionSteps",
            "sagemaker:ListPipelineParametersForExecution",
        )

    def grant_control(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` start, stop and retry executions."""
        return self.grant(
            grantee,
            "sagemaker:StartPipelineExecution",
            "sagemaker:StopPipelineExecution",
            "sagemaker:RetryPipelineExecution",
        )

    def grant_callback(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` answer the pipeline's Callback steps."""
        return self.grant(
            grantee,
            "sagemaker:SendPipelineExecutionStepSuccess",
            "sagemaker:SendPipelineExecutionStepFailure",
        )

    def grant(self, grantee: iam.IGrantable, *actions: str) -> iam.Grant:
        """Allow `actions` on the pipeline and its executions."""
        # By name, not by reference: a function that a step invokes then makes no cycle.
        arns = self._account.sagemaker("pipeline", self._name, f"{self._name}/execution/*")
        return iam.Grant.add_to_principal(
            grantee=grantee, actions=list(actions), resource_arns=arns
        )

    def metric(
        self, metric_name: str, *, step: Step | str | None = None, **options: Any
    ) -> cloudwatch.Metric:
        """A CloudWatch metric of the pipeline or of one step, such as StepFailed.

        `options` are CDK's MetricOptions.
        """
        dimensions = {
            "PipelineName": self.pipeline_name,
            "StepName": step.name if isinstance(step, Step) else step,
        }
        settings: dict[str, Any] = {
            "statistic": "Sum",
            "dimensions_map": present(dimensions),
            **options,
        }
        return cloudwatch.Metric(
            namespace="AWS/Sagemaker/ModelBuildingPipeline", metric_name=metric_name, **settings
        )

    def metric_failed(self, **options: Any) -> cloudwatch.Metric:
        """The number of executions that failed: the one to alarm on."""
        return self.metric("ExecutionFailed", **options)

    def metric_succeeded(self, **options: Any) -> cloudwatch.Metric:
        return self.metric("ExecutionSucceeded", **options)

    def metric_duration(self, **options: Any) -> cloudwatch.Metric:
        """How long executions take, on average, in milliseconds."""
        return self.metric("ExecutionDuration", **{"statistic": "Average", **options})

    def as_event_target(self, parameters: Mapping[str, Any] | None = None) -> IRuleTarget:
        """A target that starts the pipeline from an EventBridge rule.

        A parameter's value may be a path in the event, such as $.detail.key.
        """
        values = texts("parameters", parameters) or {}
        check_start_parameters(self._definition, values)
        return EventTarget(self, values)

    def on_failure(self, target: IRuleTarget) -> Rule:
        """Send an event to `target`, such as `SnsTopic(topic)`, whenever an execution fails.

        Each call adds a target to the same rule. An execution that is stopped has not failed.
        """
        if not hasattr(target, "bind"):
            raise ValueError(
                f"on_failure takes an EventBridge target, not a {type(target).__name__}. Wrap it "
                "in one from aws_cdk.aws_events_targets, such as SnsTopic(topic)."
            )
        self._failure_rule.add_target(target)
        return self._failure_rule

    @cached_property
    def _failure_rule(self) -> Rule:
        return failure_rule(self, self._name, self._account.sagemaker("pipeline", self._name))

    def _make_name(self) -> str:
        # In lower case, as SageMaker may write it in the ARN. It also names the experiment.
        name = Names.unique_resource_name(self, max_length=_EXPERIMENT_NAME_LIMIT, separator="-")
        return name.lower().strip("-")

    def _make_role(self, id: str, job: str) -> iam.Role:
        service = iam.ServicePrincipal("sagemaker.amazonaws.com")
        return iam.Role(
            self, id, assumed_by=service, description=f"{job} the SageMaker pipeline {self._name}"
        )

    def _make_bucket(self) -> s3.IBucket:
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
                f"An adopted pipeline has no {name}: its definition names its own {things}."
            )


def _select_part(text: str, separator: str, index: int) -> str:
    return Fn.select(index, Fn.split(separator, text))


def _problems_beyond_lint(document: Document, body: TokenJson) -> Iterator[Problem]:
    yield from document.problems
    size = body.template_size()
    if size > _TEMPLATE_LIMIT:
        yield OVER_LIMIT.at(
            (),
            f"The definition takes about {size:,} bytes of the template; CloudFormation allows "
            f"{_TEMPLATE_LIMIT:,} in all. Split the pipeline.",
        )
