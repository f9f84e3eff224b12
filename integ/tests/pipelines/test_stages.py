"""Stages in different accounts may give their pipelines one name."""

import json

import pytest

from sagekeel import SagekeelError

TEST = "111111111111"
PRODUCTION = "222222222222"


@pytest.fixture
def stages(cdk_out, make):
    def resources(step):
        properties = {
            "PipelineName": "nightly",
            "RoleArn": make.ROLE,
            "PipelineDefinition": {"PipelineDefinitionBody": json.dumps(make.pipeline(step))},
        }
        return {"Pipeline": {"Type": "AWS::SageMaker::Pipeline", "Properties": properties}}

    return cdk_out(
        ("Test-App", TEST, resources(make.training())),
        ("Production-App", PRODUCTION, resources(make.fail())),
    )


def test_each_is_run_by_its_stack_or_its_account(local_aws, stages):
    local_aws.deploy(stages)
    with pytest.raises(SagekeelError, match="There are Test-App/nightly, Production-App/nightly"):
        local_aws.run("nightly")
    assert local_aws.run("Test-App/nightly").status == "Succeeded"
    production = local_aws.run(f"{PRODUCTION}/nightly")
    assert (production.status, production.name) == ("Failed", "nightly")


def test_rehearse_says_which_is_which(stages, sagekeel, tmp_path):
    _, out, _ = sagekeel("rehearse", stages, "--html", tmp_path / "page.html")
    assert f"Pipeline nightly (stack Test-App, account {TEST}): Succeeded" in out
    assert f"Pipeline nightly (stack Production-App, account {PRODUCTION}): Failed" in out
    assert f"stack Production-App, account {PRODUCTION}" in (tmp_path / "page.html").read_text()
