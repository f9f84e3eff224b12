"""What the AWS Load Balancer Controller may do. AWS has no managed policy for it."""

from sagekeel_cdk.cluster.roles import Statement, allow, arn

_ELB = "elasticloadbalancing"
# The controller puts this tag on all that it makes. It may change or delete only what has the tag.
_TAG = "elbv2.k8s.aws/cluster"
_OWNED = {f"aws:ResourceTag/{_TAG}": "false"}
_TAGGING_AS_OWNED = {f"aws:RequestTag/{_TAG}": "false"}
_OWNED_AND_KEEPING_THE_TAG = {**_OWNED, f"aws:RequestTag/{_TAG}": "true"}


def load_balancer_statements() -> list[Statement]:
    security_groups = [arn("ec2", "security-group/*")]
    target_groups = [arn(_ELB, "targetgroup/*")]
    balancers = [arn(_ELB, "loadbalancer/*"), *target_groups]
    listeners = [arn(_ELB, "listener/*"), arn(_ELB, "listener-rule/*")]
    return [
        allow(_ELB, "Describe*"),
        allow(
            "ec2",
            "DescribeAccountAttributes DescribeAddresses DescribeAvailabilityZones "
            "DescribeCoipPools DescribeInstances DescribeInternetGateways DescribeIpamPools "
            "DescribeNetworkInterfaces DescribeRouteTables DescribeSecurityGroups DescribeSubnets "
            "DescribeTags DescribeVpcPeeringConnections DescribeVpcs GetCoipPoolUsage "
            "GetSecurityGroupsForVpc",
        ),
        allow(
            "iam",
            "CreateServiceLinkedRole",
            StringEquals={"iam:AWSServiceName": f"{_ELB}.amazonaws.com"},
        ),
        # Its own security groups, and the rules that let them reach the nodes' group.
        allow(
            "ec2", "CreateSecurityGroup AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress"
        ),
        allow(
            "ec2",
            "CreateTags",
            security_groups,
            Null=_TAGGING_AS_OWNED,
            StringEquals={"ec2:CreateAction": "CreateSecurityGroup"},
        ),
        allow("ec2", "CreateTags DeleteTags", security_groups, Null=_OWNED_AND_KEEPING_THE_TAG),
        allow("ec2", "DeleteSecurityGroup", Null=_OWNED),
        # Load balancers and target groups.
        allow(_ELB, "CreateLoadBalancer CreateTargetGroup", Null=_TAGGING_AS_OWNED),
        allow(
            _ELB,
            "AddTags",
            balancers,
            Null=_TAGGING_AS_OWNED,
            StringEquals={f"{_ELB}:CreateAction": ["CreateLoadBalancer", "CreateTargetGroup"]},
        ),
        allow(_ELB, "AddTags RemoveTags", balancers, Null=_OWNED_AND_KEEPING_THE_TAG),
        allow(
            _ELB,
            "DeleteLoadBalancer DeleteTargetGroup ModifyCapacityReservation ModifyIpPools "
            "ModifyListenerAttributes ModifyLoadBalancerAttributes ModifyTargetGroup "
            "ModifyTargetGroupAttributes SetIpAddressType SetSecurityGroups SetSubnets",
            Null=_OWNED,
        ),
        allow(_ELB, "RegisterTargets DeregisterTargets", target_groups),
        # Listeners and their rules.
        allow(
            _ELB,
            "CreateListener ModifyListener DeleteListener AddListenerCertificates "
            "RemoveListenerCertificates CreateRule ModifyRule DeleteRule SetRulePriorities "
            "SetWebAcl",
        ),
        allow(_ELB, "AddTags RemoveTags", listeners),
        # What an Ingress's annotations can ask for.
        allow("acm", "ListCertificates DescribeCertificate"),
        allow("iam", "ListServerCertificates GetServerCertificate"),
        allow("cognito-idp", "DescribeUserPoolClient"),
        allow(
            "shield", "GetSubscriptionState DescribeProtection CreateProtection DeleteProtection"
        ),
        *(
            allow(waf, "GetWebACL GetWebACLForResource AssociateWebACL DisassociateWebACL")
            for waf in ("wafv2", "waf-regional")
        ),
    ]
