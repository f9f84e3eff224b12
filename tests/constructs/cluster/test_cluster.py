"""A cluster made from nothing."""

import json
import re
from fnmatch import fnmatchcase

import pytest
from aws_cdk import Environment, Stack, aws_eks_v2
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from moto.iam.aws_managed_policies import aws_managed_policies_data

from sagekeel_cdk.cluster import AddonSettings, InstanceGroup

INFERENCE = "amazon-sagemaker-hyperpod-inference"
BEFORE_NODES = {"vpc-cni", "kube-proxy", "eks-pod-identity-agent"}
PREREQUISITES = {
    "coredns",
    "metrics-server",
    "cert-manager",
    "aws-mountpoint-s3-csi-driver",
    "aws-fsx-csi-driver",
}


@pytest.fixture(scope="module")
def app(new_app, make):
    app = new_app()
    make(Stack(app, "Serving"))
    make(Stack(app, "Current"), eks_options={"version": aws_eks_v2.KubernetesVersion.V1_35})
    make(Stack(app, "China", env=Environment(region="cn-north-1")))

    stack = Stack(app, "Two")
    vpc = ec2.Vpc(stack, "Vpc")
    make(stack, "Plain", vpc=vpc)
    gpu = InstanceGroup(
        "gpu",
        instance_type="ml.p5.48xlarge",
        instance_count=2,
        volume_size_gb=500,
        lifecycle_script="s3://our-scripts/gpu/on_create.sh",
        subnets=vpc.private_subnets[1:],
        extra={"threads_per_core": 1},
    )
    tuned = make(
        stack,
        "Tuned",
        vpc=vpc,
        cluster_name="tuned",
        instance_groups=(
            gpu,
            InstanceGroup("spare", instance_type="ml.m5.xlarge", instance_count=0),
        ),
        node_recovery=False,
        chart_values={"health-monitoring-agent": {"debug": False}},
        admin_role=iam.Role.from_role_name(stack, "Admin", "admin"),
        eks_options={"endpoint_access": aws_eks_v2.EndpointAccess.PRIVATE},
        addons={
            INFERENCE: AddonSettings(
                version="v1.2.0-eksbuild.1", values={"keda": {"enabled": False}}
            ),
            "eks-pod-identity-agent": AddonSettings(version="v1.3.9-eksbuild.1"),
        },
    )
    tuned.eks_cluster.add_service_account("Irsa")
    tuned.eks_cluster.add_service_account("Pod", identity_type=aws_eks_v2.IdentityType.POD_IDENTITY)
    return app


@pytest.fixture(scope="module")
def stacks(app, synth):
    return synth(app)


@pytest.fixture
def serving(stacks):
    return stacks["Serving"]


def test_nodes_wait_for_the_network_the_chart_and_the_daemon_sets(serving):
    before = serving.waits_for(serving.id("Cluster"))

    assert {name for name, id in serving.addons().items() if id in before} == BEFORE_NODES
    kinds = [
        "Custom::AWSCDK-EKS-HelmChart",
        "AWS::EKS::Cluster",
        "AWS::EC2::Route",
        "AWS::EC2::VPCEndpoint",
    ]
    for kind in [*kinds, "AWS::EC2::SecurityGroupIngress", "AWS::EC2::SecurityGroupEgress"]:
        assert serving.ids(kind)
        assert set(serving.ids(kind)) <= before


def test_the_chart_waits_for_kubectl_access_and_not_for_pods(serving):
    chart = serving.id("ClusterChart")

    assert set(serving.ids("AWS::EKS::AccessEntry")) <= serving.waits_for(chart)
    assert "Wait" not in serving.properties(chart)
    assert serving.properties(chart)["Namespace"] == "kube-system"
    assert json.loads(serving.properties(chart)["Values"]) == {
        "health-monitoring-agent": {"region": "<AWS::Region>"}
    }


@pytest.mark.parametrize("name", sorted(PREREQUISITES))
def test_an_addon_with_pods_comes_after_the_nodes_and_before_the_operator(serving, name):
    addons = serving.addons()

    assert serving.id("Cluster") in serving.waits_for(addons[name])
    assert addons[name] in serving.waits_for(addons[INFERENCE])


def test_the_cluster_is_not_in_service_until_it_has_nodes(serving):
    assert "NodeProvisioningMode" not in serving.only("AWS::SageMaker::Cluster")


def test_no_permission_is_deleted_while_the_operator_runs(serving):
    held_apart = [
        id for id in serving.ids("AWS::IAM::Policy") if "Addons" in id or "NodeRole" in id
    ]

    assert held_apart == []
    assert set(serving.ids("AWS::IAM::Role")) <= serving.waits_for(serving.addons()[INFERENCE])


def test_logical_ids_stay_as_they_are_because_a_change_replaces_resources(serving):
    assert {
        "ClusterVpcFAA3CEDF",
        "ClusterVpcPrivateSubnet1SubnetA4EB481A",
        "ClusterVpcPrivateSubnet2SubnetBD1ECB6E",
        "ClusterEksDFE81F1F",
        "ClusterEksRole17F43665",
        "ClusterEksOidcProviderNative7F6E8EBA",
        "ClusterEksEksPodIdentityAgentAddon9C65E2EF",
        "ClusterChart58327CFA",
        "ClusterNodeSecurityGroupB127ED06",
        "ClusterNodeRole687A61BB",
        "ClusterEB0386A7",
        "ClusterTlsBucket9105BFAA",
        "ClusterAddonsvpccni1F1EB7C2",
        "ClusterAddonskubeproxy7D6E1A4A",
        "ClusterAddonscoredns6299BD6F",
        "ClusterAddonsmetricsserverA4502E46",
        "ClusterAddonscertmanager455250DF",
        "ClusterAddonsawsmountpoints3csidriver0DB01165",
        "ClusterAddonsawsfsxcsidriver9EBE3E4F",
        "ClusterAddonsamazonsagemakerhyperpodinference94C45E69",
        "ClusterAddonsS3DriverRoleF2466DB5",
        "ClusterAddonsFsxDriverRole45AE3277",
        "ClusterAddonsOperatorRole3DAEE459",
        "ClusterAddonsGatedModelsRoleD2073918",
        "ClusterAddonsLoadBalancerRole274BB8E5",
        "ClusterAddonsKedaRole3625CDC2",
    } <= set(serving.resources)


def test_physical_names_stay_as_they_are_too(serving):
    assert serving.only("AWS::SageMaker::Cluster")["ClusterName"] == "serving-cluster-3f70efe6"
    assert (
        serving.only("AWS::S3::Bucket")["BucketName"]
        == "hyperpod-tls-111122223333-b5dc1069-0a1b2c3d"
    )
    operator = serving.properties(serving.id("ClusterAddonsOperatorRole"))
    assert operator["RoleName"] == "SageMakerHyperPodInference-8dede17a-0a1b2c3d"


def test_the_operators_managed_policy_covers_its_role_and_bucket(serving):
    operator = serving.properties(serving.id("ClusterAddonsOperatorRole"))
    (policy,) = operator["ManagedPolicyArns"]
    document = json.loads(aws_managed_policies_data)[policy.split("/")[-1]]["Document"]
    resources = {statement["Sid"]: statement["Resource"] for statement in document["Statement"]}

    assert fnmatchcase(
        f"arn:aws:iam::1:role/{operator['RoleName']}", resources["AllowPassRoleToSageMaker"]
    )
    bucket = serving.only("AWS::S3::Bucket")["BucketName"]
    assert fnmatchcase(f"arn:aws:s3:::{bucket}/chat.pem", resources["S3PutObjectAccess"][0])


def test_the_operator_is_told_its_cluster_bucket_and_roles(serving):
    def arn(name):
        return f"<{serving.id(f'ClusterAddons{name}Role')}.Arn>"

    assert serving.addon_values(INFERENCE) == {
        "executionRoleArn": arn("Operator"),
        "hyperpodClusterArn": f"<{serving.id('Cluster')}.ClusterArn>",
        "tlsCertificateS3Bucket": f"<{serving.id('ClusterTlsBucket')}>",
        "jumpstartGatedModelDownloadRoleArn": arn("GatedModels"),
        "alb": {
            "enabled": True,
            "serviceAccount": {"create": True, "roleArn": arn("LoadBalancer")},
        },
        "keda": {
            "enabled": True,
            "auth": {"aws": {"irsa": {"enabled": True, "roleArn": arn("Keda")}}},
        },
        "inferenceGateway": {"enabled": False},
    }
    for name, role in [
        ("aws-mountpoint-s3-csi-driver", "S3Driver"),
        ("aws-fsx-csi-driver", "FsxDriver"),
    ]:
        assert serving.properties(serving.addons()[name])["ServiceAccountRoleArn"] == arn(role)


@pytest.mark.parametrize(
    ("role", "operator", "account", "services"),
    [
        (
            "Operator",
            "StringEquals",
            "hyperpod-inference-system:hyperpod-inference-controller-manager",
            ["sagemaker"],
        ),
        ("GatedModels", "StringLike", "*:hyperpod-inference-service-account*", ["sagemaker"]),
        (
            "LoadBalancer",
            "StringEquals",
            "hyperpod-inference-system:aws-load-balancer-controller",
            [],
        ),
        ("Keda", "StringEquals", "hyperpod-inference-system:keda-operator", []),
        ("S3Driver", "StringEquals", "kube-system:s3-csi-driver-sa", []),
        ("FsxDriver", "StringEquals", "kube-system:fsx-csi-controller-sa", []),
    ],
)
def test_a_role_trusts_only_its_service_account_on_this_cluster(
    serving, role, operator, account, services
):
    text = serving.properties(serving.id(f"ClusterAddons{role}Role"))["AssumeRolePolicyDocument"]
    web, *others = json.loads(text)["Statement"]
    issuer = f"<{serving.id('ClusterEksOidcProviderNative')}>"

    assert web["Action"] == "sts:AssumeRoleWithWebIdentity"
    assert web["Principal"]["Federated"].endswith(f":oidc-provider/{issuer}")
    assert web["Condition"] == {
        operator: {
            f"{issuer}:aud": "sts.amazonaws.com",
            f"{issuer}:sub": f"system:serviceaccount:{account}",
        }
    }
    assert [other["Principal"] for other in others] == [
        {"Service": f"{name}.amazonaws.com"} for name in services
    ]


def test_nodes_reach_each_other_for_efa_and_share_the_control_planes_group(serving):
    group = f"<{serving.id('ClusterNodeSecurityGroup')}.GroupId>"
    inbound, outbound = (
        serving.only(f"AWS::EC2::SecurityGroup{way}") for way in ("Ingress", "Egress")
    )

    assert (inbound["GroupId"], inbound["SourceSecurityGroupId"], inbound["IpProtocol"]) == (
        group,
        group,
        "-1",
    )
    assert (
        outbound["GroupId"],
        outbound["DestinationSecurityGroupId"],
        outbound["IpProtocol"],
    ) == (group, group, "-1")
    assert serving.only("AWS::SageMaker::Cluster")["VpcConfig"]["SecurityGroupIds"] == [
        group,
        f"<{serving.id('ClusterEks')}.ClusterSecurityGroupId>",
    ]


def test_nodes_are_in_private_subnets_where_internal_load_balancers_go(serving):
    network = serving.only("AWS::SageMaker::Cluster")["VpcConfig"]
    allowed = serving.properties(serving.id("ClusterNodeRole"))["Policies"][0]["PolicyDocument"][
        "Statement"
    ][0]

    assert len(network["Subnets"]) == 2
    for subnet in network["Subnets"]:
        tags = {tag["Key"]: tag["Value"] for tag in serving.properties(subnet.strip("<>"))["Tags"]}
        assert (tags["aws-cdk:subnet-type"], tags["kubernetes.io/role/internal-elb"]) == (
            "Private",
            "1",
        )
    assert "ec2:CreateNetworkInterface" in allowed["Action"]
    assert {*network["Subnets"], *network["SecurityGroupIds"]} <= {
        arn.split("/")[-1] for arn in allowed["Resource"]
    }


def test_eks_brings_no_nodes_of_its_own_and_takes_access_entries(serving):
    eks = serving.only("AWS::EKS::Cluster")

    assert eks["ComputeConfig"] == {"Enabled": False}
    assert eks["AccessConfig"]["AuthenticationMode"] == "API"
    assert serving.ids("AWS::EKS::Nodegroup") == []


def test_two_clusters_share_no_name(stacks):
    two = stacks["Two"]
    for kind, key in [("AWS::S3::Bucket", "BucketName"), ("AWS::IAM::Role", "RoleName")]:
        names = {two.properties(id).get(key) for id in two.ids(kind)} - {None}
        assert len(names) == 2
    clusters = [
        stack.properties(id)
        for stack in stacks.values()
        for id in stack.ids("AWS::SageMaker::Cluster")
    ]
    assert len({cluster["ClusterName"] for cluster in clusters}) == len(clusters) == 5


def test_instance_group_options_reach_sagemaker(stacks):
    two = stacks["Two"]
    cluster = two.properties(two.id("Tuned"))
    gpu, spare = cluster["InstanceGroups"]

    assert (cluster["ClusterName"], cluster["NodeRecovery"], spare["InstanceCount"]) == (
        "tuned",
        "None",
        0,
    )
    assert gpu == {
        "InstanceGroupName": "gpu",
        "InstanceType": "ml.p5.48xlarge",
        "InstanceCount": 2,
        "ExecutionRole": f"<{two.id('TunedNodeRole')}.Arn>",
        "InstanceStorageConfigs": [{"EbsVolumeConfig": {"VolumeSizeInGB": 500}}],
        "LifeCycleConfig": {"SourceS3Uri": "s3://our-scripts/gpu/", "OnCreate": "on_create.sh"},
        "OverrideVpcConfig": {
            **cluster["VpcConfig"],
            "Subnets": [f"<{two.id('VpcPrivateSubnet2Subnet')}>"],
        },
        "ThreadsPerCore": 1,
    }


def test_nodes_can_read_their_lifecycle_script_from_any_bucket_before_they_start(stacks):
    two = stacks["Two"]
    policy = two.id("TunedScriptReadPolicy")

    assert policy in two.waits_for(two.id("Tuned"))
    assert two.properties(policy)["Roles"] == [f"<{two.id('TunedNodeRole')}>"]
    assert (
        "arn:aws:s3:::our-scripts/gpu/*"
        in two.properties(policy)["PolicyDocument"]["Statement"][1]["Resource"]
    )


def test_the_users_values_are_laid_over_ours(stacks):
    two = stacks["Two"]
    addon = two.properties(two.id("TunedAddonsamazonsagemakerhyperpodinference"))
    values = json.loads(addon["ConfigurationValues"])
    chart = json.loads(two.properties(two.id("TunedChart"))["Values"])

    assert chart == {"health-monitoring-agent": {"region": "<AWS::Region>", "debug": False}}
    assert addon["AddonVersion"] == "v1.2.0-eksbuild.1"
    assert values["keda"]["enabled"] is False
    assert values["keda"]["auth"]["aws"]["irsa"]["enabled"] is True
    assert "inferenceGateway" not in values, "v1 of the add-on refuses this key"
    assert (
        two.properties(two.id("TunedEksEksPodIdentityAgentAddon"))["AddonVersion"]
        == "v1.3.9-eksbuild.1"
    )


def test_eks_options_and_the_admin_role_reach_eks(stacks):
    two = stacks["Two"]

    assert two.properties(two.id("TunedEks"))["ResourcesVpcConfig"]["EndpointPublicAccess"] is False
    assert two.properties(two.id("TunedEksmastersRoleAccess"))["PrincipalArn"].endswith(
        ":role/admin"
    )


def test_the_users_service_accounts_add_no_second_provider_or_agent(stacks):
    two = stacks["Two"]
    agents = [
        id
        for id in two.ids("AWS::EKS::Addon")
        if two.properties(id)["AddonName"] == "eks-pod-identity-agent"
    ]

    assert (
        len(agents) == len(two.ids("AWS::IAM::OIDCProvider")) == len(two.ids("AWS::EKS::Cluster"))
    )
    assert two.ids("Custom::AWSCDKOpenIdConnectProvider") == []


def test_in_china_no_arn_or_host_assumes_the_aws_partition(stacks):
    text = json.dumps(stacks["China"].template)

    assert "arn:aws:" not in text
    # Service principals and the token's audience are the same in every partition.
    assert set(re.findall(r"([\w.-]+)\.amazonaws\.com", text)) == {
        "eks",
        "elasticloadbalancing",
        "lambda",
        "sagemaker",
        "sts",
        "vpc-flow-logs",
    }


def test_only_in_china_is_there_a_warning_about_the_health_agents_image(app, synth_warnings):
    assert synth_warnings(app.node.find_child("Current")) == []
    assert any("hmaimage" in text for _, text in synth_warnings(app.node.find_child("China")))


def test_the_default_version_upgrades_no_cluster_and_warns_that_its_support_has_ended(
    app, stacks, synth_warnings
):
    assert stacks["Serving"].only("AWS::EKS::Cluster")["Version"] == "1.34"
    ((_, text),) = synth_warnings(app.node.find_child("Serving"))
    assert "1.34 is past EKS's standard support" in text
