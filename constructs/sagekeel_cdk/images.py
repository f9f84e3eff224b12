"""The container images that constructs take: the URI of each, and the right to pull it."""

import re
from typing import TYPE_CHECKING

from aws_cdk import Aws
from aws_cdk import aws_iam as iam
from constructs import Construct

from sagekeel.tokens import is_unresolved
from sagekeel_cdk.container_image import ContainerImage

if TYPE_CHECKING:
    from aws_cdk.aws_ecr import IRepository
    from aws_cdk.aws_ecr_assets import DockerImageAsset, TarballImageAsset
    from aws_cdk.aws_ecs import EcrImage

type Image = str | ContainerImage | DockerImageAsset | TarballImageAsset | IRepository | EcrImage
"""An ECR repository stands for its `latest` tag."""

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


def image_uri(image: Image, scope: Construct | None = None) -> str:
    """The reference by which a container runtime pulls `image`. Anything else raises ValueError.

    Args:
        scope: Gives the region of a ContainerImage. Other images know their own.
    """
    if isinstance(image, ContainerImage):
        if scope is None:
            raise ValueError("image is a ContainerImage; here, give its uri(stack).")
        return image.uri(scope)
    # By attribute, not by class: importing CDK's ECS module alone takes a third of a second.
    if hasattr(image, "repository_uri_for_tag"):
        return image.repository_uri_for_tag("latest")
    uri = getattr(image, "image_uri", None) or getattr(image, "image_name", image)
    if not isinstance(uri, str) or not uri.strip():
        raise ValueError(
            f"image is {image!r}; it must be a URI, a ContainerImage, a DockerImageAsset, a "
            "TarballImageAsset, an ECR repository, or ecs.ContainerImage.from_ecr_repository(...)."
        )
    return uri


def grant_pull(image: Image, grantee: iam.IGrantable) -> None:
    """Let `grantee` pull `image` from ECR, in any account. Other registries need no grant."""
    repository = getattr(image, "repository", image)
    arn = getattr(repository, "repository_arn", None) or _repository_arn(image_uri(image))
    if arn is None:
        return
    iam.Grant.add_to_principal(grantee=grantee, actions=_PULL, resource_arns=[arn])
    iam.Grant.add_to_principal(
        grantee=grantee, actions=["ecr:GetAuthorizationToken"], resource_arns=["*"]
    )


def region_of(uri: str) -> str | None:
    """The region of an image in ECR, if that is known at synth."""
    match = _ECR_URI.match(uri)
    if match is None or is_unresolved(match["region"]):
        return None
    return match["region"]


def _repository_arn(uri: str) -> str | None:
    if match := _ECR_URI.match(uri):
        name = match["name"]
        if uri.endswith(name) and is_unresolved(name):
            name = "*"  # A token at the very end may hold the tag as well as the name.
        return f"arn:{Aws.PARTITION}:ecr:{match['region']}:{match['account']}:repository/{name}"
    registry = uri.partition("/")[0]
    if is_unresolved(registry):
        return f"arn:{Aws.PARTITION}:ecr:{Aws.REGION}:*:repository/*"
    return None
