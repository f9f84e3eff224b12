"""Synthesized stacks with their intrinsics resolved, so that a test can ask what is deployed."""

import json
from fnmatch import fnmatchcase

import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs

import sagekeel_cdk as sk
from sagekeel.pipeline.definition import walk_steps
from sagekeel.sources import assembly
from sagekeel.sources.intrinsics import Resolver

# China, so that any ARN which assumes the usual partition shows.
PSEUDO = {
    "AWS::Partition": "aws-cn",
    "AWS::Region": "cn-north-1",
    "AWS::AccountId": "111122223333",
    "AWS::URLSuffix": "amazonaws.com.cn",
}
IMAGE = "444455556666.dkr.ecr.cn-north-1.amazonaws.com.cn/team/jobs:1"


def as_list(value):
    return value if isinstance(value, list) else [value]


class Deployed:
    """One stack. A resource's name is `<Its/Path>`, and an attribute is `<Its/Path.Attribute>`."""

    def __init__(self, stack, parameters, warnings):
        cloud = stack.node.root.synth()
        self.directory = cloud.directory
        (self.assembled,) = (
            each for each in assembly.stacks(cloud.directory) if each.name == stack.stack_name
        )
        self.template = json.loads(self.assembled.template.read_text())
        self.warnings = "\n".join(text for _, text in warnings)
        self._paths = {
            id: resource["Metadata"]["aws:cdk:path"].partition("/")[2].removesuffix("/Resource")
            for id, resource in self.template["Resources"].items()
        }
        resolver = Resolver(
            {key: self.template.get(key) for key in ("Parameters", "Mappings")},
            {**PSEUDO, **parameters},
        )
        self.resources = {
            path: resolver.resolve(self._named(self.template["Resources"][id]))
            for id, path in self._paths.items()
        }

    def of_type(self, kind):
        return [
            resource["Properties"]
            for resource in self.resources.values()
            if resource["Type"] == kind
        ]

    def body(self, id="P"):
        return self.resources[id]["Properties"]["PipelineDefinition"]["PipelineDefinitionBody"]

    def definition(self, id="P"):
        return json.loads(self.body(id))

    def step(self, name):
        return next(step for _, step in walk_steps(self.definition()) if step["Name"] == name)

    def request(self, name):
        return self.step(name)["Arguments"]

    def statements(self, role):
        policies = [
            policy for policy in self.of_type("AWS::IAM::Policy") if f"<{role}>" in policy["Roles"]
        ]
        return [
            statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]
        ]

    def granting(self, role, action, resource):
        """The statements that allow this call, which is falsy if none does."""
        return [
            statement
            for statement in self.statements(role)
            if any(fnmatchcase(action, pattern) for pattern in as_list(statement["Action"]))
            and any(fnmatchcase(resource, pattern) for pattern in as_list(statement["Resource"]))
        ]

    def uploaded(self, uri):
        (file,) = (file for file in self.assembled.files if uri.endswith(f"/{file.key}"))
        return file.path.read_bytes()

    def cfn_lint(self):
        from cfnlint.api import ManualArgs, lint

        # W3005 is a DependsOn that a reference implies. I3510 matches actions with resources.
        config = ManualArgs(
            regions=["us-east-1", "cn-north-1"], ignore_checks=["W3005"], include_checks=["I3510"]
        )
        return [str(match) for match in lint(self.assembled.template.read_text(), config=config)]

    def _named(self, value):
        match value:
            case {"Ref": str(id)} if id in self._paths:
                return f"<{self._paths[id]}>"
            case {"Fn::GetAtt": [id, attribute]}:
                return f"<{self._paths[id]}.{attribute}>"
            case {"Fn::ImportValue": _} | {"Fn::GetStackOutput": _}:
                return "<imported>"
            case dict():
                return {key: self._named(item) for key, item in value.items()}
            case list():
                return [self._named(item) for item in value]
        return value


@pytest.fixture(scope="session")
def new_stack(tmp_path_factory):
    def new_stack(**options):
        app = App(
            outdir=str(tmp_path_factory.mktemp("out")),
            context={"aws:cdk:enable-path-metadata": True},
        )
        return Stack(app, "S", **options)

    return new_stack


@pytest.fixture
def stack(new_stack):
    return new_stack()


@pytest.fixture(scope="session")
def deployed(synth_warnings):
    return lambda stack, **parameters: Deployed(stack, parameters, synth_warnings(stack))


@pytest.fixture
def built(stack, deployed):
    """Synthesizes a pipeline called P, of these steps."""

    def built(*steps, **options):
        sk.Pipeline(stack, "P", steps=steps, **options)
        return deployed(stack)

    return built


@pytest.fixture(scope="session")
def job():
    """The options that every job needs."""
    return {"image": IMAGE, "instance_type": "ml.m5.xlarge"}


@pytest.fixture(scope="session")
def everything(new_stack, deployed, job):
    """A pipeline with every type of step."""
    stack, image = new_stack(), job["image"]
    data = sk.ParameterString("Data", "s3://inputs/raw/")
    prepare = sk.ProcessingStep(
        "Prepare", inputs={"raw": data}, outputs=["a"], property_files={"R": "a/r.json"}, **job
    )
    rows = prepare.output("a")
    train = sk.TrainingStep("Train", inputs={"train": rows}, **job)
    tune = sk.TuningStep(
        "Tune",
        ranges={"depth": sk.Range.integer(1, 5)},
        minimize="loss",
        metrics={"loss": "loss=(.*)"},
        max_jobs=2,
        **job,
    )
    model = sk.ModelStep("Model", image=image, model_data=tune.top_model_artifacts())
    register = sk.RegisterModelStep(
        "Register", group="Prices", image=image, model_data=train.model_artifacts
    )
    analysis = {"dataset_type": "text/csv"}
    steps = [
        *(prepare, train, tune, model),
        sk.TransformStep(
            "Score", model=model, instance_type="ml.m5.large", data="s3://batches/today"
        ),
        sk.AutoMLStep("Search", data=rows, target="label"),
        sk.QualityCheckStep(
            "Quality", data=rows, group="Prices", baseline_statistics="s3://baselines/s.json", **job
        ),
        sk.ClarifyCheckStep(
            "Bias",
            check_type="MODEL_BIAS",
            data=rows,
            analysis_config=analysis,
            model=model,
            group="Prices",
            **job,
        ),
        sk.LambdaStep("Call", function="arn:aws-cn:lambda:cn-north-1:111122223333:function:score"),
        sk.CallbackStep(
            "Ask", queue=sqs.Queue(stack, "Q", encryption_master_key=kms.Key(stack, "K"))
        ),
        sk.CallbackStep(
            "AskElsewhere", queue="https://sqs.cn-north-1.amazonaws.com.cn/444455556666/approvals"
        ),
        sk.ConditionStep(
            "Gate",
            conditions=[
                sk.Condition.less_than(
                    prepare.json_get("R", "loss"), sk.JsonGet("s3://limits/l.json", "max")
                )
            ],
            if_steps=[register],
            else_steps=[sk.FailStep("Stop", "Too wrong")],
        ),
    ]
    sk.Pipeline(stack, "P", steps=steps, pipeline_name="n")
    return deployed(stack)
