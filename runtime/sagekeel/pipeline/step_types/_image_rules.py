"""Where a container's image may come from, in any request."""

from sagekeel.pipeline.fields import Fields, Problems, refused, required
from sagekeel.pipeline.images import is_outside_ecr, registry_of
from sagekeel.pipeline.request_codes import OUTSIDE_ECR, PLACEHOLDER_IMAGE
from sagekeel.problems import shown

# No registry can be here, so such an image is an example that is not meant for AWS yet.
_PLACEHOLDER_REGISTRY = "example.com"


def ecr_image_problems(holder: Fields, key: str, other_way: str | None = None) -> Problems:
    """`other_way` is how this request can use a private registry instead, if it can."""
    uri = holder.value(key)
    if not isinstance(uri, str) or not is_outside_ecr(uri):
        return
    if registry_of(uri) == _PLACEHOLDER_REGISTRY:
        complaint = f"is {shown(uri)}, a placeholder that AWS would refuse. Name an image in ECR."
        yield holder.problem(PLACEHOLDER_IMAGE, key, complaint)
        return
    fix = "Push it to one"
    if other_way:
        fix += f", or {other_way}"
    complaint = f"is {shown(uri)}; SageMaker pulls only from private ECR repositories. {fix}."
    yield holder.problem(OUTSIDE_ECR, key, complaint)


def registry_problems(request: Fields, holder: Fields, key: str, prefix: str = "") -> Problems:
    """The image at `key` is in ECR, or in a private registry that the request's VPC reaches.

    A training job's keys for this are a model's, with the `prefix` Training.
    """
    config = holder[f"{prefix}ImageConfig"]
    access_mode = config.text(f"{prefix}RepositoryAccessMode", default="Platform")
    if access_mode == "Vpc":
        yield from required(request, "VpcConfig", "to reach a private registry")
    elif access_mode == "Platform":
        other_way = f"set {prefix}ImageConfig.{prefix}RepositoryAccessMode to Vpc"
        yield from ecr_image_problems(holder, key, other_way)
        yield from refused(config, f"{prefix}RepositoryAuthConfig", "unless the access mode is Vpc")
