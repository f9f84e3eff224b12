"""The container images that constructs take, and how each gives its URI and the right to pull it."""

import re
from typing import TYPE_CHECKING, TypeAlias

from aws_cdk import Aws
from aws_cdk import aws_iam as iam

from sagekeel.tokens import is_unresolved

if TYPE_CHECKING:
    from aws_cdk.aws_ecr import IRepository
    from aws_cdk.aws_ecr_assets import DockerImageAsset, TarballImageAsset
    from aws_cdk.aws_ecs import EcrImage

Image: TypeAlias = "str | DockerImageAsset | TarballImageAsset | IRepository | EcrImage"
"""A URI, an image asset, an ECR repository (its `latest` tag), or `ContainerImage.from_ecr_repository(...)`."""

_TOKEN = r"\$\{Token\[[^\]]*\]\}"
_ECR_URI = re.compile(
    rf"(?P<account>{_TOKEN}|\d+)\.dkr[.-]ecr(?:-fips)?\.(?P<region>{_TOKEN}|[^./]+)\.[^/]+"
    rf"/(?P<name>(?:{_TOKEN}|[^:@])+)"
)
_PULL = [
    "ecr:BatchCheckLayerAvailability",
    "ecr:BatchGetImage",
    "ecr:DescribeImages",
    "ecr:GetDownloadUrlForLayer",
]


def image_uri(image: Image) -> str:
    """The reference by which a container runtime pulls `image`. Anything that is not an image raises ValueError."""
    # By attribute, not by class: importing CDK's ECS module alone takes a third of a second.
    if hasattr(image, "repository_uri_for_tag"):
        return image.repository_uri_for_tag("latest")
    uri = getattr(image, "image_uri", None) or getattr(image, "image_name", image)
    if not isinstance(uri, str) or not uri.strip():
        raise ValueError(
            f"image is {image!r}; it must be a URI, a DockerImageAsset, a TarballImageAsset, an ECR repository, "
            "or ContainerImage.from_ecr_repository(...)."
        )
    return uri


def grant_pull(image: Image, grantee: iam.IGrantable) -> None:
    """Let `grantee` pull `image` from ECR, in whichever account it is. Other registries need no grant."""
    repository = getattr(image, "repository", image)
    if arn := getattr(repository, "repository_arn", None) or _repository_arn(image_uri(image)):
        iam.Grant.add_to_principal(grantee=grantee, actions=_PULL, resource_arns=[arn])
        iam.Grant.add_to_principal(
            grantee=grantee, actions=["ecr:GetAuthorizationToken"], resource_arns=["*"]
        )


def _repository_arn(uri: str) -> str | None:
    if match := _ECR_URI.match(uri):
        # A token at the very end may hold the tag as well as the name, and then the name is not known.
        name = (
            "*" if uri.endswith(match["name"]) and is_unresolved(match["name"]) else match["name"]
        )
        return f"arn:{Aws.PARTITION}:ecr:{match['region']}:{match['account']}:repository/{name}"
    registry_is_unresolved = is_unresolved(uri.partition("/")[0])
    return (
        f"arn:{Aws.PARTITION}:ecr:{Aws.REGION}:*:repository/*" if registry_is_unresolved else None
    )
