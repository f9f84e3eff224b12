"""What each of a pipeline's two roles may do, as its synthesized policies say."""

from fnmatch import fnmatchcase

import pytest
from aws_cdk import CfnParameter
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_ecr_assets as ecr_assets
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

import sagekeel_cdk as sk

HERE = "cn-north-1:111122223333"
SAGEMAKER = f"arn:aws-cn:sagemaker:{HERE}"
OUTPUTS = "arn:aws-cn:s3:::<P/Bucket>/n"
STARTS = "P/Role"
RUNS = "P/JobRole"
FUNCTION = f"arn:aws-cn:lambda:{HERE}:function:score"

READ = {"s3:GetObject"}
WRITE = READ | {"s3:AbortMultipartUpload", "s3:PutObject"}
LIST = {"s3:GetBucketLocation", "s3:ListBucket"}
DECRYPT = {"kms:Decrypt", "kms:DescribeKey"}
USE_KEY = DECRYPT | {"kms:CreateGrant", "kms:Encrypt", "kms:GenerateDataKey*", "kms:ReEncrypt*"}
PULL = {
    "ecr:BatchCheckLayerAvailability",
    "ecr:BatchGetImage",
    "ecr:DescribeImages",
    "ecr:GetAuthorizationToken",
    "ecr:GetDownloadUrlForLayer",
}
LOG = {
    "logs:CreateLogGroup",
    "logs:CreateLogStream",
    "logs:DescribeLogStreams",
    "logs:PutLogEvents",
}


def as_list(value):
    return value if isinstance(value, list) else [value]


def actions_of(result, role, resource=None):
    """All of the role's actions, or those of the statements that name `resource` or a prefix."""
    actions = set()
    for statement in result.statements(role):
        patterns = [each for each in as_list(statement["Resource"]) if each != "*"]
        if resource is None or any(fnmatchcase(resource, pattern) for pattern in patterns):
            actions.update(as_list(statement["Action"]))
    return actions


def sagemaker(verbs, *nouns):
    return {f"sagemaker:{verb}{noun}" for verb in verbs for noun in nouns}


def test_the_pipelines_role_has_exactly_these_actions(everything):
    jobs = ("ProcessingJob", "TrainingJob", "TransformJob", "HyperParameterTuningJob", "AutoMLJob")
    others = ("Model", "ModelPackage", "ModelPackageGroup", "Experiment", "Trial")
    assert actions_of(everything, STARTS) == {
        *sagemaker(["Create", "Describe", "Stop"], *jobs),
        *sagemaker(["Create", "Describe"], *others),
        *sagemaker(["Associate", "Describe"], "TrialComponent"),
        *sagemaker(["List"], "ModelPackages", "TrainingJobsForHyperParameterTuningJob"),
        "sagemaker:AddTags",
        "sagemaker:DescribeAutoMLJobV2",
        "iam:PassRole",
        "kms:Decrypt",
        "kms:GenerateDataKey*",
        "lambda:InvokeFunction",
        "sqs:SendMessage",
        *WRITE,
        *LIST,
        *PULL,
    }


def test_the_job_role_has_exactly_these_actions(everything):
    assert actions_of(everything, RUNS) == {
        # Clarify and AutoML try models out on endpoints of their own.
        *sagemaker(["Create", "Describe", "Delete"], "Model", "Endpoint", "EndpointConfig"),
        *sagemaker(["Add", "List"], "Tags"),
        "sagemaker:InvokeEndpoint",
        "iam:PassRole",
        "cloudwatch:PutMetricData",
        *LOG,
        *WRITE,
        *LIST,
        *PULL,
    }


def test_a_plain_jobs_role_can_call_neither_sagemaker_nor_iam(built, job):
    result = built(sk.TrainingStep("Train", inputs={"train": "s3://inputs/raw/"}, **job))
    assert actions_of(result, RUNS) == {"cloudwatch:PutMetricData", *LOG, *WRITE, *LIST, *PULL}


@pytest.mark.parametrize(
    ("role", "resource", "actions"),
    [
        (RUNS, "arn:aws-cn:s3:::inputs/raw/1.csv", READ),
        (RUNS, "arn:aws-cn:s3:::inputs", LIST),
        (RUNS, f"{OUTPUTS}/abc/Train/job/output/model.tar.gz", WRITE),
        (STARTS, "arn:aws-cn:s3:::limits/l.json", READ),
        (STARTS, FUNCTION, {"lambda:InvokeFunction"}),
        (STARTS, "<Q.Arn>", {"sqs:SendMessage"}),
    ],
)
def test_each_resource_gets_exactly_these_actions(everything, role, resource, actions):
    assert actions_of(everything, role, resource) == actions


@pytest.mark.parametrize(
    ("role", "action", "resource"),
    [
        (
            STARTS,
            "sagemaker:CreateProcessingJob",
            f"{SAGEMAKER}:processing-job/pipelines-abc-prepare-xyz",
        ),
        (STARTS, "sagemaker:AddTags", f"{SAGEMAKER}:training-job/pipelines-abc-train-xyz"),
        (
            STARTS,
            "sagemaker:StopTransformJob",
            f"{SAGEMAKER}:transform-job/pipelines-abc-score-xyz",
        ),
        (STARTS, "sagemaker:CreateModel", f"{SAGEMAKER}:model/pipelines-abc-model-xyz"),
        (
            STARTS,
            "sagemaker:ListTrainingJobsForHyperParameterTuningJob",
            f"{SAGEMAKER}:hyper-parameter-tuning-job/abc",
        ),
        (STARTS, "sagemaker:DescribeAutoMLJob", f"{SAGEMAKER}:automl-job/abc-search-xyz"),
        (STARTS, "sagemaker:CreateModelPackage", f"{SAGEMAKER}:model-package/prices/1"),
        (STARTS, "sagemaker:CreateModelPackageGroup", f"{SAGEMAKER}:model-package-group/Prices"),
        (STARTS, "sagemaker:ListModelPackages", "*"),
        (STARTS, "sagemaker:CreateTrial", f"{SAGEMAKER}:experiment-trial/abc"),
        (
            STARTS,
            "ecr:BatchGetImage",
            "arn:aws-cn:ecr:cn-north-1:444455556666:repository/team/jobs",
        ),
        (STARTS, "s3:GetObject", f"{OUTPUTS}/abc/Prepare/a/r.json"),
        (STARTS, "s3:GetObject", "arn:aws-cn:s3:::limits/l.json"),
        (STARTS, "s3:GetObject", "arn:aws-cn:s3:::baselines/s.json"),
        (STARTS, "lambda:InvokeFunction", FUNCTION),
        (STARTS, "sqs:SendMessage", "<Q.Arn>"),
        (STARTS, "kms:GenerateDataKey", "<K.Arn>"),
        (STARTS, "sqs:SendMessage", "arn:aws-cn:sqs:cn-north-1:444455556666:approvals"),
        (RUNS, "s3:GetObject", "arn:aws-cn:s3:::inputs/raw/1.csv"),
        (RUNS, "s3:ListBucket", "arn:aws-cn:s3:::inputs"),
        (RUNS, "s3:GetObject", "arn:aws-cn:s3:::batches/today/1.csv"),
        (RUNS, "s3:PutObject", f"{OUTPUTS}/abc/Train/job/output/model.tar.gz"),
        (
            RUNS,
            "logs:PutLogEvents",
            f"arn:aws-cn:logs:{HERE}:log-group:/aws/sagemaker/TrainingJobs:log-stream:job",
        ),
        (RUNS, "sagemaker:InvokeEndpoint", f"{SAGEMAKER}:endpoint/sm-clarify-model-1"),
    ],
)
def test_each_role_may_make_the_calls_that_its_steps_need(everything, role, action, resource):
    assert everything.granting(role, action, resource)


@pytest.mark.parametrize(
    ("role", "action", "resource"),
    [
        (STARTS, "sagemaker:StopTrainingJob", f"{SAGEMAKER}:training-job/someone-elses"),
        (STARTS, "sagemaker:CreateModelPackage", f"{SAGEMAKER}:model-package/other/1"),
        (STARTS, "iam:PassRole", "<P/Role.Arn>"),
        (STARTS, "s3:GetObject", "arn:aws-cn:s3:::inputs/raw/1.csv"),
        (RUNS, "sagemaker:CreateTrainingJob", f"{SAGEMAKER}:training-job/pipelines-abc-train-xyz"),
        (RUNS, "lambda:InvokeFunction", FUNCTION),
        (RUNS, "s3:PutObject", "arn:aws-cn:s3:::inputs/raw/1.csv"),
        (RUNS, "s3:GetObject", "arn:aws-cn:s3:::inputs/private/1.csv"),
        (RUNS, "s3:DeleteObject", f"{OUTPUTS}/abc/Train/job/output/model.tar.gz"),
        (RUNS, "ec2:CreateNetworkInterface", "*"),
    ],
)
def test_neither_role_may_do_more(everything, role, action, resource):
    assert not everything.granting(role, action, resource)


def test_the_job_role_is_passed_only_to_sagemaker(everything):
    (statement,) = everything.granting(STARTS, "iam:PassRole", "<P/JobRole.Arn>")
    assert statement["Condition"] == {
        "StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}
    }


def test_every_type_of_step_passes_cfn_lint_with_no_warning_at_synth(everything):
    assert everything.cfn_lint() == []
    assert everything.warnings == ""


def test_a_steps_own_role_gets_only_that_steps_access(stack, built, job):
    own = iam.Role(stack, "Own", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com"))
    prepare = sk.ProcessingStep(
        "Prepare", inputs={"raw": "s3://secret/raw"}, outputs={"a": "s3://clean/a"}, **job
    )
    train = sk.TrainingStep("Train", inputs={"train": prepare.output("a")}, role=own, **job)
    result = built(prepare, train)
    assert result.granting(STARTS, "iam:PassRole", "<Own.Arn>")
    assert result.granting("Own", "s3:GetObject", "arn:aws-cn:s3:::clean/a/1.csv")
    assert not result.granting("Own", "s3:PutObject", "arn:aws-cn:s3:::clean/a/1.csv")
    assert not result.granting("Own", "s3:GetObject", "arn:aws-cn:s3:::secret/raw/1.csv")


def test_keys_encrypt_outputs_and_open_inputs(stack, built, job):
    key = kms.Key(stack, "Key")
    volumes = kms.Key(stack, "Volumes")
    source = s3.Bucket(stack, "In", encryption_key=kms.Key(stack, "InKey"))
    train = sk.TrainingStep(
        "Train", inputs={"train": sk.S3Prefix(source, "a/")}, volume_encryption_key=volumes, **job
    )
    result = built(train, sk.ProcessingStep("NoOutputs", **job), encryption_key=key)
    assert result.request("Train")["OutputDataConfig"]["KmsKeyId"] == "<Key.Arn>"
    assert result.request("Train")["ResourceConfig"]["VolumeKmsKeyId"] == "<Volumes.Arn>"
    assert "ProcessingOutputConfig" not in result.request("NoOutputs")
    assert "<Key.Arn>" in str(result.resources["P/Bucket"]["Properties"]["BucketEncryption"])
    assert actions_of(result, RUNS, "<Key.Arn>") == USE_KEY
    assert actions_of(result, RUNS, "<Volumes.Arn>") == USE_KEY
    assert actions_of(result, RUNS, "<InKey.Arn>") == DECRYPT


def test_a_key_given_by_alias_is_granted_by_condition(built, job):
    result = built(
        sk.TrainingStep(
            "Train", arguments={"OutputDataConfig": {"KmsKeyId": "alias/models"}}, **job
        )
    )
    (statement,) = result.granting(RUNS, "kms:Encrypt", f"arn:aws-cn:kms:{HERE}:key/1234")
    assert statement["Condition"] == {
        "ForAnyValue:StringEquals": {"kms:ResourceAliases": "alias/models"}
    }


def test_jobs_in_a_vpc_share_one_group_and_may_make_network_interfaces(stack, built, job):
    vpc = ec2.Vpc.from_vpc_attributes(
        stack,
        "V",
        vpc_id="vpc-1",
        availability_zones=["a"],
        private_subnet_ids=["s-1"],
        isolated_subnet_ids=["s-2"],
    )
    isolated = ec2.SubnetSelection(subnet_type=ec2.SubnetType.PRIVATE_ISOLATED)
    result = built(
        sk.ProcessingStep("Prepare", **job),
        sk.TrainingStep("Train", vpc_subnets=isolated, **job),
        vpc=vpc,
    )
    group = "<P/SecurityGroup.GroupId>"
    assert result.request("Prepare")["NetworkConfig"] == {
        "VpcConfig": {"SecurityGroupIds": [group], "Subnets": ["s-1"]}
    }
    assert result.request("Train")["VpcConfig"] == {"SecurityGroupIds": [group], "Subnets": ["s-2"]}
    (ingress,) = result.of_type("AWS::EC2::SecurityGroupIngress")
    assert ingress["SourceSecurityGroupId"] == ingress["GroupId"] == group
    assert result.granting(RUNS, "ec2:CreateNetworkInterface", "*")


def test_each_kind_of_image_can_be_pulled_and_no_other(stack, built, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch")
    dlc = "arn:aws-cn:ecr:cn-north-1:727897471807:repository/pytorch-training"
    tagged = ecr.Repository.from_repository_name(stack, "T", "tagged")
    images = {
        "Asset": ecr_assets.DockerImageAsset(stack, "A", directory=str(tmp_path)),
        "Repository": ecr.Repository.from_repository_arn(stack, "R", dlc),
        "Tagged": ecs.ContainerImage.from_ecr_repository(tagged, "v2"),
        "Public": "example.com/library/python:3",
    }
    result = built(*(sk.ModelStep(name, image=image) for name, image in images.items()))
    assert result.request("Repository")["PrimaryContainer"]["Image"].endswith(
        "/pytorch-training:latest"
    )
    assert result.request("Tagged")["PrimaryContainer"]["Image"].endswith("/tagged:v2")
    (statement,) = result.granting(RUNS, "ecr:BatchGetImage", dlc)[:1]
    pulled = [
        each["Resource"]
        for each in result.statements(RUNS)
        if each["Action"] == statement["Action"]
    ]
    own = f"arn:aws-cn:ecr:{HERE}:repository"
    assert pulled == [
        f"{own}/cdk-hnb659fds-container-assets-111122223333-cn-north-1",
        dlc,
        f"{own}/tagged",
    ]


def test_a_uri_that_comes_at_deploy_time_is_granted_at_deploy_time(stack, deployed, job):
    uri = CfnParameter(stack, "Uri").value_as_string
    sk.Pipeline(stack, "P", steps=[sk.TrainingStep("Train", inputs={"train": uri}, **job)])
    result = deployed(stack, Uri="s3://late/rows")
    assert result.granting(RUNS, "s3:GetObject", "arn:aws-cn:s3:::late/rows/1.csv")
    assert result.granting(RUNS, "s3:ListBucket", "arn:aws-cn:s3:::late")


def test_many_prefixes_in_one_bucket_become_their_common_folder(built, job):
    result = built(
        *(
            sk.TrainingStep(f"T{n}", inputs={"train": f"s3://in/shops/shop{n}/"}, **job)
            for n in range(21)
        )
    )
    (statement,) = result.granting(RUNS, "s3:GetObject", "arn:aws-cn:s3:::in/shops/shop7/1.csv")
    assert statement["Resource"] == "arn:aws-cn:s3:::in/shops/*"


def test_access_that_cannot_be_worked_out_is_a_warning_unless_a_raw_step_declares_it(built, job):
    statement = iam.PolicyStatement(
        actions=["elasticmapreduce:AddJobFlowSteps"], resources=["cluster"]
    )
    work = {"ClusterId": "j-1", "StepConfig": {"HadoopJarStep": {"Jar": "a.jar"}}}
    result = built(
        sk.TrainingStep("Train", inputs={"train": sk.ParameterString("Data")}, **job),
        sk.RawStep("Bare", "EMR", work),
        sk.RawStep("Declared", "EMR", work, policy_statements=[statement]),
    )
    gap = "Train: sagekeel cannot tell the place in S3 that it reads."
    assert f"{gap} Grant that to the pipeline's job_role" in result.warnings
    assert "Bare: sagekeel cannot tell what a step of type EMR calls" in result.warnings
    assert "Declared" not in result.warnings
    assert result.granting(STARTS, "elasticmapreduce:AddJobFlowSteps", "cluster")


def test_a_raw_step_of_a_known_type_is_granted_like_any_other(built, job):
    container = {"Image": job["image"], "ModelDataUrl": "s3://models/m.tar.gz"}
    request = {"ExecutionRoleArn": sk.RawStep.JOB_ROLE_ARN, "Containers": [container]}
    result = built(sk.RawStep("Model", "Model", request))
    assert result.request("Model") == {
        "ExecutionRoleArn": "<P/JobRole.Arn>",
        "Containers": [container],
    }
    assert result.granting(RUNS, "s3:GetObject", "arn:aws-cn:s3:::models/m.tar.gz")
