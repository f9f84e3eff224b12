"""What a step leaves open until it joins a pipeline: its role, its place in S3, CDK objects' URIs.

Steps are plain Python values. The calls into CDK that they need are made here, once for each
distinct object.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from sagekeel.permissions.account import Account
from sagekeel.tokens import token_for
from sagekeel_cdk.container_image import ContainerImage
from sagekeel_cdk.images import Image, image_uri
from sagekeel_cdk.pipeline.expressions import Expression, Parameter
from sagekeel_cdk.pipeline.uploads import Upload
from sagekeel_cdk.tokens import as_token

if TYPE_CHECKING:
    from aws_cdk.aws_kms import IKey
    from aws_cdk.aws_s3 import IBucket
    from aws_cdk.aws_sqs import IQueue

_cached_image_uri: Callable[[Any], str] = lru_cache(maxsize=64)(image_uri)


@dataclass(frozen=True)
class Deferred:
    """A value in a step's JSON that is known only once the step is in a pipeline."""

    resolve: Callable[[RenderContext], Any]


class RenderContext:
    """Resolves one pipeline's steps, and remembers which CDK object each name in them came from.

    Args:
        scope: The pipeline.
        placement: The pipeline's network, keys and tags, by option.
        job_role: Gives the pipeline's job role, which is made only if a step needs it.
        bucket: Gives the pipeline's bucket, likewise.
    """

    def __init__(
        self,
        scope: Construct,
        pipeline_name: str,
        account: Account,
        placement: Mapping[str, Any],
        job_role: Callable[[], iam.IRole],
        bucket: Callable[[], IBucket],
    ) -> None:
        self.scope = scope
        self.account = account
        self.placement = placement
        self.parameters: dict[str, dict[str, Any]] = {}
        self.roles: dict[str, iam.IRole] = {}
        self.images: dict[str, Image] = {}
        self.queue_arns: dict[str, str] = {}
        self.key_arns: dict[str, str] = {}
        """The key that encrypts each bucket and queue, by its name or URL."""
        self.statements: dict[str, list[iam.PolicyStatement]] = {}
        """What raw steps say that the pipeline's role needs, by step."""
        self._pipeline_name = pipeline_name
        self._job_role = job_role
        self._bucket = bucket
        self._cache: dict[object, Any] = {}

    def resolve(self, value: Any) -> Any:
        """`value` as plain JSON. The parameters in it are declared."""
        return _as_json(value, self._resolve_part)

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = make()
        return cast(T, self._cache[key])

    def role_arn(self, role: iam.IRole | None) -> str:
        """The ARN of `role` or, by default, of the pipeline's job role."""
        role = role or self._job_role()
        arn = self.once(role, lambda: role.role_arn)
        self.roles[arn] = role
        return arn

    def aws_image_uri(self, image: ContainerImage) -> str:
        return self.once(image, lambda: image.uri(self.scope))

    def own_image_uri(self, image: Image) -> str:
        uri = _cached_image_uri(image)
        self.images[uri] = image
        return uri

    def upload_uri(self, upload: Upload) -> str:
        return self.once(upload, lambda: upload.publish(Stack.of(self.scope)))

    def bucket_uri(self, bucket: IBucket) -> str:
        def look_up() -> str:
            name = bucket.bucket_name
            self._note_key(name, bucket.encryption_key)
            return f"s3://{name}"

        return self.once(bucket, look_up)

    def output_root(self) -> str:
        return f"{self.bucket_uri(self._bucket())}/{self._pipeline_name}"

    def queue_url(self, queue: IQueue) -> str:
        url = queue.queue_url
        self._note_key(url, queue.encryption_master_key)
        self.queue_arns[url] = queue.queue_arn
        return url

    def _note_key(self, name: str, key: IKey | None) -> None:
        if key:
            self.key_arns[name] = key.key_arn

    def _resolve_part(self, part: Deferred | Expression) -> Any:
        if isinstance(part, Deferred):
            return part.resolve(self)
        if isinstance(part, Parameter):
            first = self.parameters.setdefault(part.name, part.declaration)
            if first != part.declaration:
                raise ValueError(
                    f"Two parameters are named {part.name}: {first} and {part.declaration}. "
                    "Keep one."
                )
        return part.source


def preview(value: Any) -> Any:
    """`value` as plain JSON for the rules to check, with a token for each deferred value."""

    def preview_part(part: Deferred | Expression) -> Any:
        return token_for("deferred") if isinstance(part, Deferred) else part.source

    return _as_json(value, preview_part)


def image_value(image: Image | Expression) -> Any:
    """An `image` option as it stands in a step's JSON."""
    if isinstance(image, Expression):
        return image
    if isinstance(image, ContainerImage):
        return Deferred(lambda context: context.aws_image_uri(image))
    uri = _cached_image_uri(image)  # Now, so that what is not an image raises in the step's call.
    if isinstance(image, str):
        return uri
    return Deferred(lambda context: context.own_image_uri(image))


def upload_value(upload: Upload) -> Deferred:
    """The S3 URI of a file that the pipeline uploads."""
    return Deferred(lambda context: context.upload_uri(upload))


def _as_json(value: Any, resolve: Callable[[Deferred | Expression], Any]) -> Any:
    def convert(part: object) -> Any:
        if isinstance(part, Deferred | Expression):
            return resolve(part)
        if isinstance(part, Mapping):
            return dict(part)
        return as_token(part)

    # The json module walks in C, several times faster than Python would.
    return json.loads(json.dumps(value, default=convert))
