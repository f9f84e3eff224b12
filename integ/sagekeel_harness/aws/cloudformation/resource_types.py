"""The resources that a pipeline's steps and tests use, and a catch-all for other types.

They get their names and ARNs. Their other settings, such as encryption, are not applied.
"""

import json
from contextlib import suppress
from dataclasses import dataclass

from botocore.exceptions import ClientError

from sagekeel.errors import SagekeelError
from sagekeel_harness.aws.bootstrap import ASSET_BUCKET
from sagekeel_harness.aws.cloudformation.resource import Clients, Declared, Made, url_suffix
from sagekeel_harness.aws.storage import ensure_bucket, has_bucket


@dataclass(frozen=True)
class Buckets:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        name = declared.name("BucketName")
        suffix = url_suffix(declared.region)
        if old is None or old.ref != name:
            if has_bucket(name, declared.region) and not ASSET_BUCKET.fullmatch(name):
                raise SagekeelError(f"The bucket {name} already exists.")
            ensure_bucket(name, declared.region)
        domains = {
            "DomainName": f"{name}.s3.{suffix}",
            "RegionalDomainName": f"{name}.s3.{declared.region}.{suffix}",
        }
        return Made(declared, name, {"Arn": declared.arn("s3", name), **domains})

    def delete(self, made: Made) -> None:
        s3 = self.client("s3", made.declared.region)
        with suppress(s3.exceptions.NoSuchBucket):
            s3.delete_bucket(Bucket=made.ref)


@dataclass(frozen=True)
class BucketEmptiers:
    """CDK's `auto_delete_objects`."""

    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        return Made(declared, declared.required("BucketName"))

    def delete(self, made: Made) -> None:
        s3 = self.client("s3", made.declared.region)
        with suppress(s3.exceptions.NoSuchBucket):
            while objects := s3.list_objects_v2(Bucket=made.ref).get("Contents"):
                keys = [{"Key": each["Key"]} for each in objects]
                s3.delete_objects(Bucket=made.ref, Delete={"Objects": keys})


@dataclass(frozen=True)
class Queues:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        name = declared.name("QueueName").removesuffix(".fifo")
        settings = {}
        if declared.is_true("FifoQueue"):
            name += ".fifo"
            settings = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
        if old and old.attributes["QueueName"] == name:
            return Made(declared, old.ref, old.attributes)
        sqs = self.client("sqs", declared.region)
        url = sqs.create_queue(QueueName=name, Attributes=settings)["QueueUrl"]
        attributes = {"Arn": declared.arn("sqs", name), "QueueName": name, "QueueUrl": url}
        return Made(declared, url, attributes)

    def delete(self, made: Made) -> None:
        with suppress(ClientError):
            self.client("sqs", made.declared.region).delete_queue(QueueUrl=made.ref)


@dataclass(frozen=True)
class Topics:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        name = declared.name("TopicName")
        settings = {"FifoTopic": "true"} if name.endswith(".fifo") else {}
        sns = self.client("sns", declared.region)
        arn = sns.create_topic(Name=name, Attributes=settings)["TopicArn"]
        return Made(declared, arn, {"TopicArn": arn, "TopicName": name})

    def delete(self, made: Made) -> None:
        self.client("sns", made.declared.region).delete_topic(TopicArn=made.ref)


@dataclass(frozen=True)
class Roles:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        name = declared.name("RoleName", longest=64)
        if old and old.ref == name:
            return Made(declared, name, old.attributes)
        role = self.client("iam", declared.region).create_role(
            RoleName=name,
            Path=declared.properties.get("Path", "/"),
            AssumeRolePolicyDocument=json.dumps(declared.required("AssumeRolePolicyDocument")),
        )["Role"]
        return Made(declared, name, {"Arn": role["Arn"], "RoleId": role["RoleId"]})

    def delete(self, made: Made) -> None:
        iam = self.client("iam", made.declared.region)
        with suppress(iam.exceptions.NoSuchEntityException):
            iam.delete_role(RoleName=made.ref)


@dataclass(frozen=True)
class Parameters:
    client: Clients

    def put(self, declared: Declared, old: Made | None) -> Made:
        name = declared.name("Name")
        value = str(declared.required("Value"))
        kind = declared.required("Type")
        overwrite = old is not None and old.ref == name
        self.client("ssm", declared.region).put_parameter(
            Name=name, Value=value, Type=kind, Overwrite=overwrite
        )
        return Made(declared, name, {"Value": value, "Type": kind})

    def delete(self, made: Made) -> None:
        self.client("ssm", made.declared.region).delete_parameters(Names=[made.ref])


class ManagedPolicies:
    """Permissions are judged from the declared document, so only the ARN is needed."""

    def put(self, declared: Declared, old: Made | None) -> Made:
        path = declared.properties.get("Path", "/")
        arn = declared.arn("iam", f"policy{path}{declared.name('ManagedPolicyName', longest=128)}")
        return Made(declared, arn, {"PolicyArn": arn})

    def delete(self, made: Made) -> None:
        pass


class DeclaredOnly:
    """Nothing is made, but other resources can refer to it by a name and an ARN."""

    def put(self, declared: Declared, old: Made | None) -> Made:
        vendor, _, rest = declared.type.partition("::")
        service, _, kind = rest.rpartition("::")
        name = declared.name(f"{kind}Name" if f"{kind}Name" in declared.properties else "Name")
        separator = ":" if service == "Lambda" else "/"
        arn = declared.arn((service or vendor).lower(), f"{kind.lower()}{separator}{name}")
        attributes = {"Arn": arn, f"{kind}Arn": arn, "Name": name, f"{kind}Name": name}
        return Made(declared, name, attributes)

    def delete(self, made: Made) -> None:
        pass
