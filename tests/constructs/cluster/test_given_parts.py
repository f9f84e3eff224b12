"""Clusters on the user's own EKS, imported ones, and models in other stacks."""

import pytest
from aws_cdk import CfnResource, Stack, aws_eks, aws_eks_v2
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk.lambda_layer_kubectl_v34 import KubectlV34Layer

from sagekeel_cdk.cluster import AddonSettings, HyperPodCluster

S3_DRIVER = "aws-mountpoint-s3-csi-driver"
INFERENCE = "amazon-sagemaker-hyperpod-inference"
CERTIFICATE = "arn:aws:acm:eu-west-1:111122223333:certificate/1"
KINDS = ["MadeV1", "MadeV2", "ImportedV1", "ImportedV2"]


def imported_vpc(stack, **subnets):
    subnets = subnets or {"private_subnet_ids": ["subnet-0a1b2c3d", "subnet-4e5f6a7b"]}
    return ec2.Vpc.from_vpc_attributes(
        stack, "Vpc", vpc_id="vpc-0a1b2c3d", availability_zones=["a", "b"], **subnets
    )


def imported_eks(stack, module=aws_eks_v2):
    provider = "arn:aws:iam::111122223333:oidc-provider/oidc.example/id/1"
    role = iam.Role.from_role_name(stack, "Kubectl", "kubectl")
    token = "arn:aws:lambda:eu-west-1:111122223333:function:kubectl"
    handler = {"service_token": token, "role": role}
    if module is aws_eks:
        handler = {"function_arn": token, "kubectl_role_arn": role.role_arn, "handler_role": role}
    return module.Cluster.from_cluster_attributes(
        stack,
        "Eks",
        cluster_name="ours",
        vpc=imported_vpc(stack),
        cluster_security_group_id="sg-0a1b2c3d",
        open_id_connect_provider=iam.OpenIdConnectProvider.from_open_id_connect_provider_arn(
            stack, "Oidc", provider
        ),
        kubectl_provider=module.KubectlProvider.from_kubectl_provider_attributes(
            stack, "Provider", **handler
        ),
    )


def made_v1(stack, **options):
    layer = KubectlV34Layer(stack, "Layer")
    return aws_eks.Cluster(
        stack,
        "Eks",
        version=aws_eks.KubernetesVersion.V1_34,
        kubectl_layer=layer,
        default_capacity=0,
        **options,
    )


def made_v2(stack):
    return aws_eks_v2.Cluster(
        stack,
        "Eks",
        version=aws_eks_v2.KubernetesVersion.V1_34,
        default_capacity_type=aws_eks_v2.DefaultCapacityType.NODEGROUP,
        kubectl_provider_options=aws_eks_v2.KubectlProviderOptions(
            kubectl_layer=KubectlV34Layer(stack, "Layer")
        ),
    )


def use(cluster, stack, bucket, prefix):
    """What an endpoint does with a cluster."""
    user = CfnResource(stack, "Chat", type="AWS::CloudFormation::WaitConditionHandle")
    user.node.add_dependency(
        cluster.inference_ready, cluster.grant_model_read(bucket, prefix, scope=user)
    )


@pytest.fixture(scope="module")
def app(new_app, make):
    app = new_app()
    v1 = made_v1(
        Stack(app, "EksV1"), authentication_mode=aws_eks.AuthenticationMode.API_AND_CONFIG_MAP
    )
    make(Stack(app, "MadeV1"), eks_cluster=v1)
    v2 = made_v2(Stack(app, "EksV2"))
    make(Stack(app, "MadeV2"), eks_cluster=v2, vpc=v2.vpc)
    stack = Stack(app, "ImportedV1")
    make(stack, eks_cluster=imported_eks(stack, aws_eks))

    stack = Stack(app, "ImportedV2")
    cluster = make(
        stack,
        eks_cluster=imported_eks(stack),
        existing_addons=["cert-manager", S3_DRIVER],
        model_reader_roles=(iam.Role.from_role_name(stack, "Driver", "their-driver"),),
    )
    cluster.grant_model_read(s3.Bucket.from_bucket_name(stack, "Models", "models"), "/a*b (1/")
    cluster.grant_tls(
        certificate_arn=CERTIFICATE, hosted_zone_id="Z1", output_uri="s3://ours/certificates/"
    )
    cluster.grant_tls(output_uri="s3://hyperpod-tls-ours")

    storage = Stack(app, "Storage")
    cluster = make(Stack(app, "Platform"), vpc=ec2.Vpc(storage, "Vpc"))
    use(cluster, Stack(app, "Early"), s3.Bucket(storage, "Models"), "chat")
    late = Stack(app, "Late")
    use(cluster, late, s3.Bucket(late, "Models", encryption=s3.BucketEncryption.KMS), "")

    for name, roles in [("WithRole", ["driver"]), ("WithoutRole", [])]:
        stack = Stack(app, name)
        readers = [iam.Role.from_role_name(stack, role, role) for role in roles]
        eks = aws_eks_v2.Cluster.from_cluster_attributes(stack, "Eks", cluster_name="ours")
        cluster = HyperPodCluster.from_attributes(
            stack, "Cluster", eks_cluster=eks, model_reader_roles=readers
        )
        use(cluster, stack, s3.Bucket.from_bucket_name(stack, "Models", "models"), "chat")
    return app


@pytest.fixture(scope="module")
def stacks(app, synth):
    return synth(app)


@pytest.mark.parametrize("kind", KINDS)
def test_a_given_eks_cluster_gets_the_chart_then_nodes_then_the_operator(stacks, kind):
    stack = stacks[kind]

    assert stack.id("ClusterChart") in stack.waits_for(stack.id("Cluster"))
    assert stack.id("Cluster") in stack.waits_for(stack.addons()["metrics-server"])
    assert stack.addons()["metrics-server"] in stack.waits_for(stack.addons()[INFERENCE])
    assert stack.ids("AWS::EKS::Cluster") == stack.ids("AWS::EC2::VPC") == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_given_eks_cluster_keeps_its_networking_and_has_nothing_overwritten(stacks, kind):
    stack = stacks[kind]

    assert not {"vpc-cni", "kube-proxy", "coredns"} & set(stack.addons())
    assert [
        id for id in stack.addons().values() if "ResolveConflicts" in stack.properties(id)
    ] == []


def test_roles_trust_the_imported_clusters_own_provider(stacks):
    stack = stacks["ImportedV2"]
    (trust,) = stack.properties(stack.id("ClusterAddonsKedaRole"))["AssumeRolePolicyDocument"][
        "Statement"
    ]

    assert trust["Principal"] == {
        "Federated": "arn:aws:iam::111122223333:oidc-provider/oidc.example/id/1"
    }
    assert trust["Condition"]["StringEquals"]["oidc.example/id/1:sub"].endswith(":keda-operator")


def test_existing_addons_are_left_out_and_the_existing_drivers_role_reads_models(stacks):
    stack = stacks["ImportedV2"]

    assert set(stack.addons()) == {
        "eks-pod-identity-agent",
        "metrics-server",
        "aws-fsx-csi-driver",
        INFERENCE,
    }
    roles = stack.properties(stack.id("ClusterModelReadPolicy"))["Roles"]
    assert roles == [f"<{stack.id('ClusterAddonsOperatorRole')}>", "their-driver"]


def test_a_prefix_with_a_star_grants_only_that_folder(stacks):
    stack = stacks["ImportedV2"]
    _, get = stack.properties(stack.id("ClusterModelReadPolicy"))["PolicyDocument"]["Statement"]

    assert get["Resource"] == ["arn:aws:s3:::models/a${*}b (1/*", "arn:aws:s3:::models/a${*}b (1"]


def test_the_operator_gets_only_the_tls_access_that_its_managed_policy_lacks(stacks):
    stack = stacks["ImportedV2"]
    (policy,) = [stack.properties(id) for id in stack.ids("AWS::IAM::Policy") if "TlsGrant" in id]

    assert policy["Roles"] == [f"<{stack.id('ClusterAddonsOperatorRole')}>"]
    assert {
        statement["Resource"]: statement["Action"]
        for statement in policy["PolicyDocument"]["Statement"]
    } == {
        CERTIFICATE: ["acm:DescribeCertificate", "acm:GetCertificate"],
        "arn:aws:route53:::hostedzone/Z1": [
            "route53:GetHostedZone",
            "route53:ListResourceRecordSets",
            "route53:ChangeResourceRecordSets",
        ],
        "arn:aws:s3:::ours/certificates/*": [
            "s3:GetObject",
            "s3:PutObject",
            "s3:PutObjectTagging",
            "s3:DeleteObject",
        ],
    }


def test_models_in_an_earlier_or_later_stack_make_no_cycle(app, stacks):
    def after(name):
        return {stack.stack_name for stack in app.node.find_child(name).dependencies}

    assert after("Platform") == {"Storage"}
    assert after("Early") == {"Storage", "Platform"}
    assert after("Late") == {"Platform"}


def test_endpoints_of_one_name_in_two_stacks_do_not_overwrite_each_others_grant(stacks):
    early, late = (stacks[name].only("AWS::IAM::Policy") for name in ("Early", "Late"))

    assert len(early["Roles"]) == 2
    assert early["Roles"] == late["Roles"]
    assert early["PolicyName"] != late["PolicyName"]


def test_an_encrypted_bucket_is_granted_with_its_key_and_nothing_but_reading(stacks):
    late = stacks["Late"]
    statements = late.only("AWS::IAM::Policy")["PolicyDocument"]["Statement"]

    assert {statement["Action"]: statement["Resource"] for statement in statements} == {
        "s3:ListBucket": f"<{late.id('Models')}.Arn>",
        "s3:GetObject": f"<{late.id('Models')}.Arn>/*",
        "kms:Decrypt": f"<{late.id('ModelsKey')}.Arn>",
    }


def test_an_imported_cluster_makes_only_the_grants_that_it_has_roles_for(stacks):
    assert list(stacks["WithoutRole"].resources) == ["Chat"]
    assert len(stacks["WithRole"].resources) == 2
    assert stacks["WithRole"].only("AWS::IAM::Policy")["Roles"] == ["driver"]


def test_eks_that_takes_no_access_entries_is_refused(stack, make):
    with pytest.raises(ValueError, match=r"ConfigMap alone.*API_AND_CONFIG_MAP"):
        make(stack, eks_cluster=made_v1(stack))


def test_an_import_that_says_too_little_is_refused_with_all_that_it_lacks(stack, make):
    eks = aws_eks_v2.Cluster.from_cluster_attributes(stack, "Eks", cluster_name="ours")

    with pytest.raises(
        ValueError,
        match="no vpc, cluster_security_group_id, open_id_connect_provider, kubectl_prov",
    ):
        make(stack, eks_cluster=eks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eks_options": {"prune": False}}, "eks_options cannot be given with eks_cluster"),
        ({"existing_addons": [S3_DRIVER]}, "give its role in model_reader_roles"),
        ({"existing_addons": ["certmanager"]}, "Did you mean cert-manager"),
        ({"existing_addons": "cert-manager"}, "must be a list"),
        ({"existing_addons": [INFERENCE]}, "from_attributes"),
        (
            {"addons": {"vpc-cni": AddonSettings(version="v1")}},
            "vpc-cni, which eks_cluster has already",
        ),
        ({"addons": {"cert-manager": "v1"}}, "must be an AddonSettings"),
    ],
)
def test_options_that_contradict_a_given_eks_cluster_are_refused(stack, make, options, message):
    with pytest.raises(ValueError, match=message):
        make(stack, eks_cluster=imported_eks(stack), **options)


def test_a_new_eks_cluster_has_no_existing_addons(stack, make):
    with pytest.raises(ValueError, match="existing_addons needs eks_cluster"):
        make(stack, existing_addons=["cert-manager"])


def test_eks_cannot_be_put_in_another_vpc_than_the_nodes(stack, make):
    with pytest.raises(ValueError, match="eks_options has vpc"):
        make(stack, eks_options={"vpc": imported_vpc(stack)})


def test_a_vpc_of_only_public_subnets_is_refused(stack, make):
    with pytest.raises(ValueError, match="private subnets, and vpc_subnets selects public ones"):
        make(stack, vpc=imported_vpc(stack, public_subnet_ids=["subnet-1", "subnet-2"]))


def test_one_zone_is_too_few_for_a_new_eks_cluster(stack, make):
    with pytest.raises(ValueError, match="EKS needs subnets in two zones"):
        make(
            stack,
            vpc=imported_vpc(stack),
            vpc_subnets=ec2.SubnetSelection(availability_zones=["a"]),
        )
