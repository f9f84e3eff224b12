"""examples/cluster.py, as a user's own checks would see it."""

import json
import runpy
from functools import partial
from pathlib import Path

import aws_cdk
import cfnlint.api
import pytest
from cdk_nag import AwsSolutionsChecks

from sagekeel.lint import check
from sagekeel.sources import load

# With these, CDK spells ARNs differently, and cdk-nag spells its findings with them.
NEWER_FLAGS = {
    "@aws-cdk/core:enablePartitionLiterals": True,
    "@aws-cdk/aws-iam:minimizePolicies": True,
}


@pytest.fixture(scope="module")
def app(root, chart, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        outdir = str(tmp_path_factory.mktemp("cdk.out"))
        patch.setattr(
            aws_cdk, "App", partial(aws_cdk.App, outdir=outdir, context={"chart": str(chart)})
        )
        return runpy.run_path(str(root / "examples/cluster.py"))["app"]


def nag_findings(scope):
    violations = AwsSolutionsChecks().validate_scope(scope).violations
    return {
        (v.rule_name, resource.construct_path)
        for v in violations
        for resource in v.violating_resources
    }


def test_cdk_out_needs_no_lookup_and_holds_every_asset(app, synth_warnings):
    out = Path(app.outdir)
    assets = json.loads((out / "Serving.assets.json").read_text())
    sources = [out / asset["source"]["path"] for asset in assets["files"].values()]

    assert "missing" not in json.loads((out / "manifest.json").read_text())
    assert all(source.exists() for source in sources)
    assert any((source / "Chart.yaml").is_file() for source in sources)
    assert synth_warnings(app.node.find_child("Serving")) == []


def test_the_endpoint_has_its_limits_and_lints_clean(app):
    (document,) = load(app.outdir).documents

    assert document.data["spec"]["worker"]["requestLimits"]["maxConcurrentRequests"] == 10
    assert check(document) == []


def test_the_endpoint_comes_after_every_addon_and_is_deleted_before_them(app, synth):
    stack = synth(app)["Serving"]
    (endpoint,) = stack.ids("Custom::AWSCDK-EKS-KubernetesResource")

    assert len(stack.addons()) == 9
    assert set(stack.addons().values()) <= stack.waits_for(endpoint)


def test_cfn_lint_finds_nothing(app):
    assert cfnlint.api.lint((Path(app.outdir) / "Serving.template.json").read_text()) == []


def test_cdk_nag_finds_nothing(app):
    assert nag_findings(app) == set()


def test_every_suppression_has_a_reason_and_those_for_iam_name_one_finding(app):
    key = aws_cdk.Validations.ACKNOWLEDGED_RULES_METADATA_KEY
    entries = [
        entry.data
        for node in app.node.find_all()
        for entry in node.node.metadata
        if entry.type == key
    ]
    pairs = [
        (id.partition("AwsSolutions-")[2], reason)
        for entry in entries
        for id, reason in entry.items()
    ]
    reasons = {id: reason for id, reason in pairs if id}

    assert {id for id in reasons if "[" not in id} == {"EKS1", "L1", "S1"}
    assert {id.split("[")[0] for id in reasons if "[" in id} == {"IAM4", "IAM5"}
    assert all(len(reason.split()) >= 5 for reason in reasons.values())


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1"])
def test_cdk_nag_reports_only_what_the_user_adds(make, region):
    environment = aws_cdk.Environment(account="111122223333", region=region)
    stack = aws_cdk.Stack(aws_cdk.App(context=NEWER_FLAGS), "Serving", env=environment)
    cluster = make(stack)
    cluster.grant_model_read(
        aws_cdk.aws_s3.Bucket.from_bucket_name(stack, "Models", "models"), "chat"
    )
    cluster.node_role.add_managed_policy(
        aws_cdk.aws_iam.ManagedPolicy.from_aws_managed_policy_name("PowerUserAccess")
    )
    cluster.node_role.add_to_policy(
        aws_cdk.aws_iam.PolicyStatement(actions=["sqs:SendMessage"], resources=["*"])
    )

    assert {rule for rule, _ in nag_findings(stack)} == {
        "AwsSolutions-IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/PowerUserAccess]",
        "AwsSolutions-IAM5[Resource::*]",
    }
