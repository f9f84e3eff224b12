"""The VPC, subnets and security group that HyperPod's nodes live in."""

from aws_cdk import aws_ec2 as ec2
from constructs import Construct


def make_vpc(scope: Construct) -> ec2.Vpc:
    return ec2.Vpc(
        scope,
        "Vpc",
        # A cluster's subnets cannot change, so their number must not depend on whether the stack
        # names its region.
        max_azs=2,
        subnet_configuration=[
            ec2.SubnetConfiguration(
                name="Public",
                subnet_type=ec2.SubnetType.PUBLIC,
                cidr_mask=24,
                map_public_ip_on_launch=False,
            ),
            # Every pod takes an address here.
            ec2.SubnetConfiguration(
                name="Private", subnet_type=ec2.SubnetType.PRIVATE_WITH_EGRESS, cidr_mask=18
            ),
        ],
        gateway_endpoints={
            "S3": ec2.GatewayVpcEndpointOptions(service=ec2.GatewayVpcEndpointAwsService.S3)
        },
        flow_logs={"Rejected": ec2.FlowLogOptions(traffic_type=ec2.FlowLogTrafficType.REJECT)},
    )


def private_subnets(vpc: ec2.IVpc, selection: ec2.SubnetSelection | None) -> list[ec2.ISubnet]:
    selected = vpc.select_subnets(**selection._values) if selection else vpc.select_subnets()
    if selected.is_pending_lookup:  # CDK runs the app again once it has looked the VPC up.
        return selected.subnets
    if selected.has_public or not 1 <= len(selected.subnets) <= 16:
        found = "public ones" if selected.has_public else len(selected.subnets)
        raise ValueError(
            f"HyperPod needs 1 to 16 private subnets, and vpc_subnets selects {found} in this VPC."
        )
    return selected.subnets


def node_security_group(scope: Construct, vpc: ec2.IVpc) -> ec2.SecurityGroup:
    """All traffic to and from itself, as EFA and Lustre need.

    A rule for 0.0.0.0/0 does not carry EFA's packets.
    """
    group = ec2.SecurityGroup(scope, "NodeSecurityGroup", vpc=vpc, allow_all_outbound=False)
    group.connections.allow_internally(ec2.Port.all_traffic(), "EFA and Lustre between nodes")
    return group


def security_group_rules(group: ec2.SecurityGroup) -> list[Construct]:
    """The rules that are resources of their own. A reference to the group waits for none."""
    kinds = ec2.CfnSecurityGroupIngress | ec2.CfnSecurityGroupEgress
    return [child for child in group.node.children if isinstance(child, kinds)]
