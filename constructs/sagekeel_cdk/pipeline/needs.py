"""The IAM that a definition's steps need, read from their JSON, so that built, raw and adopted steps are served alike.

The pipeline's role starts jobs and reads their results. The role that a request names runs users' code.
"""

import json
from collections.abc import Mapping
from typing import Any

from aws_cdk import Fn

from sagekeel.nested import mapping_at, value_at
from sagekeel.pipeline.definition import without_branches
from sagekeel.pipeline.expressions import expressions_in
from sagekeel.pipeline.step_types import step_type
from sagekeel.resources import Resource
from sagekeel.tokens import token_for
from sagekeel_cdk.pipeline.origins import Kind, Origins
from sagekeel_cdk.pipeline.statements import Account, Statements

_ANY_IMAGE = token_for("image")
_LOGS = (
    "logs:CreateLogGroup",
    "logs:CreateLogStream",
    "logs:DescribeLogStreams",
    "logs:PutLogEvents",
)
_OWN_METRICS = {
    "StringLike": {"cloudwatch:namespace": ["*SageMaker*", "*Sagemaker*", "*sagemaker*"]}
}
_NETWORK = tuple(
    f"ec2:{action}"
    for action in (
        *(
            f"{verb}NetworkInterface{noun}"
            for verb in ("Create", "Delete")
            for noun in ("", "Permission")
        ),
        *(
            f"Describe{noun}"
            for noun in ("DhcpOptions", "NetworkInterfaces", "SecurityGroups", "Subnets", "Vpcs")
        ),
    )
)
_EXPERIMENTS = ("AddTags", "AssociateTrialComponent", "CreateExperiment", "CreateTrial")
_EXPERIMENTS_READ = ("DescribeExperiment", "DescribeTrial", "DescribeTrialComponent")
_TRIAL_ENDPOINT = (
    "CreateEndpoint",
    "DeleteEndpoint",
    "DescribeEndpoint",
    "InvokeEndpoint",
    "AddTags",
    "ListTags",
)
_TRIAL_CONFIG = ("CreateEndpointConfig", "DeleteEndpointConfig", "DescribeEndpointConfig")
_SAFE_NAME_LENGTH = 20  # SageMaker cuts a job's own name short to fit the execution's id after it.


class Needs:
    """What each role needs.

    Args:
        key_arns: The key of each encrypted bucket and queue, by its name or URL.
        queue_arns: The ARN of each queue that was given as an object, by its URL.
    """

    def __init__(
        self,
        definition: Mapping[str, Any],
        account: Account,
        key_arns: Mapping[str, str],
        queue_arns: Mapping[str, str],
    ) -> None:
        self.pipeline = Statements(account, key_arns)
        self.jobs: dict[str, Statements] = {}
        """By the role's ARN."""
        self.gaps: list[tuple[Statements, str, str]] = []
        """What could not be worked out: for which role, in which step, and what it is."""
        self._account, self._key_arns, self._queue_arns = account, key_arns, queue_arns
        self._origins = Origins(definition)
        self._reads_json = "Std:JsonGet" in json.dumps(
            definition, default=repr
        )  # Far quicker than looking in vain.
        if definition.get("PipelineExperimentConfig"):
            kinds = ("experiment", "experiment-trial", "experiment-trial-component")
            self._sagemaker(self.pipeline, _EXPERIMENTS + _EXPERIMENTS_READ, *kinds)
        for name, step in self._origins.steps.items():
            self._step(name, step)

    def _step(self, name: str, step: Mapping[str, Any]) -> None:
        for _, expression in expressions_in(without_branches(step)) if self._reads_json else ():
            if lookup := mapping_at(expression, "Std:JsonGet"):
                self._use(
                    self.pipeline, name, "read", lookup.get("PropertyFile") or lookup.get("S3Uri")
                )
        kind = step_type(str(step.get("Type")))
        if kind.resource:
            self._request(name, step, kind.resource)
        elif kind.name == "Lambda":
            if arn := self._known(name, "its function", step.get("FunctionArn")):
                self.pipeline.allow(["lambda:InvokeFunction"], [arn])
        elif kind.name == "Callback":
            if url := self._known(name, "its queue", step.get("SqsQueueUrl")):
                self._queue(url)
        elif kind.name not in ("Condition", "Fail"):
            self.gaps.append((self.pipeline, name, f"what a step of type {kind.name} calls"))

    def _request(self, name: str, step: Mapping[str, Any], resource: Resource) -> None:
        request, uses = mapping_at(step, "Arguments"), self._origins.uses[name]
        self.pipeline.allow(
            resource.actions,
            self._account.sagemaker(resource.arn_type, *self._names(step, resource)),
        )
        for kind, value in uses:
            if kind == "key":
                self._use(self.pipeline, name, kind, value)
            elif kind == "role" and (arn := self._known(name, "the role that it passes", value)):
                self.pipeline.pass_role(arn)
        # A transform job runs as its model. SageMaker checks a package's image and data as whoever registers it.
        model = (
            next(self._origins.steps_behind(request.get("ModelName")), "")
            if step["Type"] == "Transform"
            else name
        )
        roles = [
            self._origins.whole(value)
            for kind, value in self._origins.uses.get(model, [])
            if kind == "role"
        ]
        jobs = {arn: self._job(arn) for arn in roles if arn}
        for user in [self.pipeline] if step["Type"] == "RegisterModel" else jobs.values():
            for kind, value in uses:
                self._use(user, name, kind, value)

        match step["Type"]:
            case "RegisterModel":
                groups = self._account.sagemaker("model-package-group", self._group(request))
                self.pipeline.allow(
                    _named("CreateModelPackageGroup", "DescribeModelPackageGroup", "AddTags"),
                    groups,
                )
            case "QualityCheck" | "ClarifyCheck":
                self._check(name, step, jobs)
            case "AutoML":
                self._auto_ml(jobs)
            case "Model" if value_at(request, "PrimaryContainer", "ModelPackageName"):
                self._sagemaker(
                    self.pipeline, ("CreateModel", "DescribeModelPackage"), "model-package"
                )
            case "Endpoint":
                self._sagemaker(
                    self.pipeline, ("CreateEndpoint", "UpdateEndpoint"), "endpoint-config"
                )
                endpoints = self._account.sagemaker("endpoint", *self._names(step, resource))
                self.pipeline.allow(_named("UpdateEndpoint"), endpoints)

    def _names(self, step: Mapping[str, Any], resource: Resource) -> list[str]:
        request = mapping_at(step, "Arguments")
        if "ModelPackageGroupName" in request:
            return [f"{self._group(request)}/*"]
        if (
            resource.name_limit < 63
        ):  # Too short for "pipelines-": such a name starts with the execution's id.
            return ["*"]
        if request.get(resource.name_key) is None:
            return ["pipelines-*"]
        own = self._origins.start(request[resource.name_key]).text.partition("${")[0]
        return ["pipelines-*", f"{own[:_SAFE_NAME_LENGTH]}*"]

    def _group(self, holder: Mapping[str, Any]) -> str:
        """A parameter's other values must work too, and a token's letter case is not known."""
        group = holder.get("ModelPackageGroupName")
        return group if isinstance(group, str) and "${" not in group else "*"

    def _job(self, arn: str) -> Statements:
        if arn not in self.jobs:
            self.jobs[arn] = job = Statements(self._account, self._key_arns)
            job.allow(_LOGS, [self._account.arn("logs", "log-group:/aws/sagemaker/*")])
            job.allow(["cloudwatch:PutMetricData"], ["*"], _OWN_METRICS)
        return self.jobs[arn]

    def _use(self, user: Statements, step: str, kind: Kind, value: Any) -> None:
        if kind in ("read", "write"):
            if (prefixes := self._origins.prefixes(value)) is None:
                self.gaps.append((user, step, f"the place in S3 that it {kind}s"))
            (user.reads if kind == "read" else user.writes).update(dict.fromkeys(prefixes or ()))
        elif kind == "image":
            user.images[self._origins.whole(value) or _ANY_IMAGE] = None
        elif kind == "key":
            if key := self._known(step, "its KMS key", value, user):
                user.use_key(key)
        elif kind == "vpc":
            user.allow(
                _NETWORK, ["*"]
            )  # SageMaker tries these without a resource before it starts a job.

    def _known(
        self, step: str, what: str, value: Any, user: Statements | None = None
    ) -> str | None:
        if (text := self._origins.whole(value)) is None:
            self.gaps.append((user or self.pipeline, step, what))
        return text

    def _queue(self, url: str) -> None:
        arn = self._queue_arns.get(url)
        if arn is None and (url.count("/") == 4 or "${" in url):
            account, name = (Fn.select(index, Fn.split("/", url)) for index in (3, 4))
            arn = f"arn:{self._account.partition}:sqs:*:{account}:{name}"
        if arn:
            self.pipeline.allow(["sqs:SendMessage"], [arn])
        if url in self._key_arns:
            self.pipeline.allow(["kms:Decrypt", "kms:GenerateDataKey*"], [self._key_arns[url]])

    def _check(self, name: str, step: Mapping[str, Any], jobs: Mapping[str, Statements]) -> None:
        """The pipeline itself finds the baseline, compares it with the job's result, and writes the violations."""
        baselines = [
            value for key, value in step.items() if key.startswith("SuppliedBaseline") and value
        ]
        for kind, value in self._origins.uses[name]:
            if kind == "write" or (
                kind == "read" and (value in baselines or step["Type"] == "ClarifyCheck")
            ):
                self._use(self.pipeline, name, kind, value)
        if step.get("ModelPackageGroupName"):
            packages = self._account.sagemaker("model-package", f"{self._group(step)}/*")
            groups = self._account.sagemaker("model-package-group", self._group(step))
            self.pipeline.allow(
                _named("DescribeModelPackage", "DescribeModelPackageGroup"), packages + groups
            )
            self.pipeline.allow(_named("ListModelPackages"), ["*"])
        if step.get("ModelName"):  # Clarify asks the model through an endpoint of its own.
            for job in jobs.values():
                self._trial_endpoints(job, "sm-clarify-*", "sagemaker-clarify-*")
                self._sagemaker(job, ("DescribeModel", "ListTags"), "model", "processing-job")

    def _auto_ml(self, jobs: Mapping[str, Statements]) -> None:
        """Autopilot tries its candidates out as the job's role, with images of AWS's choosing."""
        self._sagemaker(self.pipeline, ("DescribeAutoMLJobV2",), "automl-job")
        for arn, job in jobs.items():
            job.pass_role(arn)
            job.images[_ANY_IMAGE] = None
            self._trial_endpoints(job, "*")
            self._sagemaker(
                job, ("CreateModel", "DeleteModel", "DescribeModel", "AddTags", "ListTags"), "model"
            )

    def _trial_endpoints(self, job: Statements, *names: str) -> None:
        arns = [
            arn
            for kind in ("endpoint", "endpoint-config")
            for arn in self._account.sagemaker(kind, *names)
        ]
        job.allow(_named(*_TRIAL_ENDPOINT, *_TRIAL_CONFIG), arns)

    def _sagemaker(self, user: Statements, operations: tuple[str, ...], *kinds: str) -> None:
        user.allow(
            _named(*operations), [self._account.arn("sagemaker", f"{kind}/*") for kind in kinds]
        )


def _named(*operations: str) -> list[str]:
    return [f"sagemaker:{operation}" for operation in operations]
