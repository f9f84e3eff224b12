"""Jobs are judged by the policies that the deploy made, and denied only when that is sure."""

import json

import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

import sagekeel_cdk as sk

ACCOUNT = "123456789012"
JOB_ROLE = f"arn:aws:iam::{ACCOUNT}:role/jobs"
KEY = f"arn:aws:kms:us-east-1:{ACCOUNT}:key/1234"
REPOSITORY = f"arn:aws:ecr:us-east-1:{ACCOUNT}:repository/trainer"
JOBS = f"arn:aws:sagemaker:us-east-1:{ACCOUNT}:training-job/pipelines-*"
PIPELINE_NEEDS = {
    "sagemaker:CreateTrainingJob": JOBS,
    "sagemaker:AddTags": JOBS,
    "iam:PassRole": JOB_ROLE,
}
JOB_NEEDS = {
    "ecr:BatchGetImage": REPOSITORY,
    "ecr:GetDownloadUrlForLayer": REPOSITORY,
    "kms:GenerateDataKey": KEY,
    "s3:ListBucket": "arn:aws:s3:::code",
    "s3:GetObject": "arn:aws:s3:::code/*",
    "s3:PutObject": "arn:aws:s3:::results/models/*",
}
OUTPUT = {"S3OutputPath": "s3://results/models", "KmsKeyId": KEY}


def allow(action, resource, **keys):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **keys}


def role(name, statements, service="sagemaker.amazonaws.com", **properties):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": service}}
    properties |= {
        "RoleName": name,
        "AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [trust]},
        "Policies": [
            {
                "PolicyName": "own",
                "PolicyDocument": {"Version": "2012-10-17", "Statement": statements},
            }
        ],
    }
    return {"Type": "AWS::IAM::Role", "Properties": properties}


@pytest.fixture
def stack(coded, make):
    """The resources of a stack whose roles have just what they need, less `without`."""

    def stack(without=None, more=(), code="pass", step=None, **job_role):
        def granted(needs):
            return [allow(action, arn) for action, arn in needs.items() if action != without]

        step = step or coded.training(code, OutputDataConfig=OUTPUT)
        pipeline = {
            "PipelineName": "nightly",
            "RoleArn": {"Fn::GetAtt": ["PipelineRole", "Arn"]},
            "PipelineDefinition": {"PipelineDefinitionBody": json.dumps(make.pipeline(step))},
        }
        return {
            "PipelineRole": role("pipeline", granted(PIPELINE_NEEDS)),
            "JobRole": role("jobs", [*granted(JOB_NEEDS), *more], **job_role),
            "Pipeline": {"Type": "AWS::SageMaker::Pipeline", "Properties": pipeline},
        }

    return stack


@pytest.fixture
def run_stack(local_aws, cdk_out, coded):
    def run_stack(resources):
        local_aws.deploy(cdk_out(("App", ACCOUNT, resources)))
        local_aws.upload("s3://code/", coded.folder)
        return local_aws.run()

    return run_stack


def test_roles_with_just_what_they_need_pass_and_all_is_judged(stack, run_stack):
    execution = run_stack(stack())
    assert (execution.status, execution.not_judged) == ("Succeeded", [])


@pytest.mark.parametrize("action", [*PIPELINE_NEEDS, *JOB_NEEDS])
def test_a_denial_names_the_role_and_a_grant_that_mends_it(stack, run_stack, action):
    step = run_stack(stack(without=action)).steps["Train"]
    name = "pipeline" if action in PIPELINE_NEEDS else "jobs"
    assert (step.status, step.attempt_count) == ("Failed", 1)
    assert f":role/{name} is not authorized to perform {action} on arn:aws:" in step.failure_reason
    # As on AWS, the pipeline's role fails the call, and the job's role fails the job.
    assert (step.attempts[0].job_name is None) == (name == "pipeline")

    grant = step.failure_reason[step.failure_reason.index("{") : step.failure_reason.index("}") + 1]
    mended = stack(without=action)
    properties = mended["PipelineRole" if name == "pipeline" else "JobRole"]["Properties"]
    properties["Policies"][0]["PolicyDocument"]["Statement"].append(json.loads(grant))
    assert run_stack(mended).status == "Succeeded"


def test_a_role_that_sagemaker_may_not_assume_is_refused(stack, run_stack):
    reason = run_stack(stack(service="lambda.amazonaws.com")).steps["Train"].failure_reason
    assert f"Could not assume role {JOB_ROLE}" in reason


def test_a_deny_beats_an_allow(stack, run_stack):
    deny = allow("s3:Get*", "arn:aws:s3:::code/Train.py", Effect="Deny")
    assert "a policy denies it" in run_stack(stack(more=[deny])).steps["Train"].failure_reason


def test_a_permissions_boundary_limits_the_role(stack, run_stack):
    document = {"Version": "2012-10-17", "Statement": [allow(["s3:*", "ecr:*"], "*")]}
    boundary = {"Type": "AWS::IAM::ManagedPolicy", "Properties": {"PolicyDocument": document}}
    resources = stack(PermissionsBoundary={"Ref": "Boundary"}) | {"Boundary": boundary}
    reason = run_stack(resources).steps["Train"].failure_reason
    assert f"kms:GenerateDataKey on {KEY}. Add to its permissions boundary" in reason


def test_an_encrypted_bucket_needs_its_key_too(stack, run_stack):
    default = {"ServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KEY}}
    encryption = {"ServerSideEncryptionConfiguration": [default]}
    properties = {"BucketName": "code", "BucketEncryption": encryption}
    resources = stack() | {"Code": {"Type": "AWS::S3::Bucket", "Properties": properties}}
    assert f"kms:Decrypt on {KEY}" in run_stack(resources).steps["Train"].failure_reason


def test_a_bucket_policy_can_grant_what_the_role_lacks(stack, run_stack):
    statement = allow("s3:GetObject", "arn:aws:s3:::code/*", Principal={"AWS": JOB_ROLE})
    policy = {"Bucket": "code", "PolicyDocument": {"Statement": [statement]}}
    resources = stack(without="s3:GetObject") | {
        "Code": {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": "code"}},
        "Policy": {"Type": "AWS::S3::BucketPolicy", "Properties": policy, "DependsOn": "Code"},
    }
    execution = run_stack(resources)
    assert (execution.status, execution.not_judged) == ("Succeeded", [])


@pytest.mark.parametrize(
    ("policy", "status"),
    [("AmazonS3ReadOnlyAccess", "Succeeded"), ("AmazonSQSFullAccess", "Failed")],
)
def test_awss_managed_policies_are_read(stack, run_stack, policy, status):
    policies = [f"arn:aws:iam::aws:policy/{policy}"]
    assert run_stack(stack(without="s3:GetObject", ManagedPolicyArns=policies)).status == status


@pytest.mark.parametrize(
    "options",
    [
        {"more": [allow("s3:GetObject", "*", Condition={"IpAddress": {"aws:SourceIp": "::/0"}})]},
        {"ManagedPolicyArns": [f"arn:aws:iam::{ACCOUNT}:policy/made-elsewhere"]},
    ],
    ids=["a condition that is not understood", "a policy that no stack made"],
)
def test_what_is_not_sure_is_let_through_and_said_to_be(stack, run_stack, options):
    execution = run_stack(stack(without="s3:GetObject", **options))
    [sentence] = execution.not_judged
    assert execution.status == "Succeeded"
    assert "s3:GetObject on arn:aws:s3:::code/Train.py by jobs" in sentence


def test_a_role_that_no_stack_made_is_not_judged_and_the_result_says_so(command, make):
    status, out, _ = command("rehearse", make.pipeline(make.training()))
    assert status == 0
    assert f"Permissions not judged: {JOB_ROLE}, a role that no deployed stack made." in out


def test_the_command_judges_a_lone_template(command, stack):
    status, out, _ = command("rehearse", {"Resources": stack(without="s3:PutObject")})
    assert status == 1
    assert "is not authorized to perform s3:PutObject on arn:aws:s3:::results/models/*" in out


def test_the_codes_own_s3_calls_are_judged_as_the_jobs_role(stack, run_stack, local_aws):
    code = """
        import boto3, botocore
        s3 = boto3.client("s3")
        place = dict(Bucket="results", Key="models/a")
        for name, arguments in [
            ("put_object", place),
            ("copy_object", dict(place, CopySource="code/Train.py")),
            ("put_object", dict(place, Key="elsewhere")),
            ("head_object", place),
            ("copy_object", dict(place, CopySource="results/models/a")),
            ("list_objects_v2", dict(Bucket="results")),
            ("delete_objects", dict(Bucket="results", Delete={"Objects": [{"Key": "models/a"}]})),
        ]:
            try:
                print(getattr(s3, name)(**arguments)["ResponseMetadata"]["HTTPStatusCode"])
            except botocore.exceptions.ClientError as error:
                print(error.response["Error"]["Code"])
    """
    local_aws.client("s3").create_bucket(Bucket="results")
    local_aws.step("Train", run="process")
    step = run_stack(stack(code=code)).steps["Train"]
    denied = "AccessDenied"
    assert step.attempts[0].log.split() == ["200", "200", denied, "403", denied, denied, denied]
    assert "s3:PutObject on arn:aws:s3:::results/elsewhere" in step.notes[0]
    assert '"Resource": "arn:aws:s3:::results/*"' in step.notes[0]
    listed = local_aws.client("s3").list_objects_v2(Bucket="results")
    assert [each["Key"] for each in listed["Contents"]] == ["models/a"]


def test_a_job_that_may_not_write_leaves_no_checkpoint(stack, run_stack, coded, local_aws):
    code = "open('/opt/ml/checkpoints/epoch', 'w').write('1')"
    step = coded.training(code, CheckpointConfig={"S3Uri": "s3://results/checkpoints"})
    local_aws.client("s3").create_bucket(Bucket="results")
    local_aws.step("Train", run="process")
    assert "results/checkpoints" in run_stack(stack(step=step)).steps["Train"].failure_reason
    assert "Contents" not in local_aws.client("s3").list_objects_v2(Bucket="results")


def test_the_constructs_grant_enough_but_not_a_bucket_that_a_parameter_is_pointed_at(
    tmp_path, sagekeel
):
    app = App(outdir=str(tmp_path))
    stack = Stack(app, "App")
    encrypted = s3.Bucket(stack, "Data", encryption_key=kms.Key(stack, "Key"), enforce_ssl=True)
    train = sk.TrainingStep(
        "Train",
        image=f"{stack.account}.dkr.ecr.{stack.region}.{stack.url_suffix}/trainer:1",
        instance_type="ml.m5.xlarge",
        inputs={
            "rows": sk.ParameterString("Rows", "s3://granted/rows/"),
            "secret": sk.S3Prefix(encrypted, "secret"),
        },
    )
    sk.Pipeline(stack, "Nightly", steps=[train])
    app.synth()

    status, out, _ = sagekeel("rehearse", tmp_path)
    assert status == 0
    assert "not judged" not in out
    status, out, _ = sagekeel("rehearse", tmp_path, "--parameter", "Rows=s3://ungranted/rows/")
    assert status == 1
    assert "s3:GetObject on arn:aws:s3:::ungranted/rows/*" in out


def test_the_policy_simulator_is_refused_in_the_way_that_the_sagemaker_sdk_passes_over(local_aws):
    iam = local_aws.client("iam")
    with pytest.raises(iam.exceptions.ClientError) as caught:
        iam.simulate_principal_policy(PolicySourceArn=JOB_ROLE, ActionNames=["s3:GetObject"])
    assert caught.value.response["Error"]["Code"] == "AccessDenied"
