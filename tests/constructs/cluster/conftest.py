"""A tiny chart, and synthesized templates in a form that is easy to ask questions of."""

import json

import pytest
from aws_cdk import App, Stack

from sagekeel_cdk.cluster import HyperPodCluster, InstanceGroup

STACK_ID = (
    "arn:aws:cloudformation:eu-west-1:111122223333:stack/S/0a1b2c3d-1111-2222-3333-444455556666"
)


class Deployed:
    """One stack's resources, with `<LogicalId>` or `<LogicalId.Attribute>` for each reference."""

    def __init__(self, template):
        self.template = template
        self.resources = template["Resources"]
        self._pseudo = {
            "AWS::StackId": STACK_ID,
            "AWS::AccountId": "111122223333",
            "AWS::Partition": "aws",
        }
        self._providers = self.ids("AWS::IAM::OIDCProvider")

    def ids(self, kind):
        return [id for id, resource in self.resources.items() if resource["Type"] == kind]

    def id(self, start):
        """The logical id that is `start` and CDK's hash."""
        (id,) = [id for id in self.resources if id[:-8] == start]
        return id

    def properties(self, id):
        return self._render(self.resources[id]["Properties"])

    def only(self, kind):
        (id,) = self.ids(kind)
        return self.properties(id)

    def addons(self):
        return {self.properties(id)["AddonName"]: id for id in self.ids("AWS::EKS::Addon")}

    def addon_values(self, name):
        return json.loads(self.properties(self.addons()[name])["ConfigurationValues"])

    def waits_for(self, id):
        """Everything that CloudFormation creates before this resource, and deletes after it."""
        found, pending = set(), [id]
        while pending:
            text = json.dumps(self.resources[pending.pop()])
            new = {other for other in self.resources if f'"{other}"' in text} - found
            found |= new
            pending += new
        return found

    def _render(self, value):
        if isinstance(value, list):
            return [self._render(item) for item in value]
        if not isinstance(value, dict):
            return value
        match {key: self._render(item) for key, item in value.items()}:
            case {"Ref": name} if name in self._providers:
                return f"arn:aws:iam::111122223333:oidc-provider/<{name}>"
            case {"Ref": name}:
                return self._pseudo.get(name, f"<{name}>")
            case {"Fn::GetAtt": [name, attribute]}:
                return f"<{name}.{attribute}>"
            case {"Fn::ImportValue": name} | {"Fn::GetStackOutput": {"OutputName": name}}:
                return f"<{name}>"
            case {"Fn::Join": [delimiter, parts]}:
                return delimiter.join(parts)
            case {"Fn::Split": [delimiter, text]}:
                return text.split(delimiter)
            case {"Fn::Select": [index, list(items)]}:
                return items[index]
            case rendered:
                return rendered


@pytest.fixture(scope="session")
def chart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chart")
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: tiny\nversion: 0.1.0\n")
    return folder


@pytest.fixture(scope="session")
def make(chart):
    """Adds a cluster of one GPU node to a stack, with any other options."""

    def make(scope, id="Cluster", **options):
        groups = [InstanceGroup("gpu", instance_type="ml.g5.8xlarge")]
        return HyperPodCluster(
            scope, id, **{"instance_groups": groups, "dependencies_chart": chart, **options}
        )

    return make


@pytest.fixture(scope="session")
def new_app(tmp_path_factory):
    """An app that leaves CDK's large Lambda layers where they are."""
    return lambda: App(
        outdir=str(tmp_path_factory.mktemp("out")), context={"aws:cdk:disable-asset-staging": True}
    )


@pytest.fixture
def stack(new_app):
    return Stack(new_app(), "Serving")


@pytest.fixture(scope="session")
def synth():
    """Synthesizes an app, and gives its stacks by name."""
    return lambda app: {stack.stack_name: Deployed(stack.template) for stack in app.synth().stacks}
