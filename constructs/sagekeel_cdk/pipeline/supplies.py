"""What a step leaves open until it joins a pipeline: its role, its place in S3, and CDK objects' URIs.

Steps are plain Python values. Every call into CDK that they need is made here, once for each distinct object.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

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

    from sagekeel_cdk.pipeline.pipeline import Pipeline
    from sagekeel_cdk.pipeline.placement import Placement

_T = TypeVar("_T")
_image_uri: Callable[[Any], str] = lru_cache(maxsize=64)(image_uri)


@dataclass(frozen=True)
class Supplied:
    """A value in a step's JSON that the pipeline fills in."""

    get: Callable[["Supplies"], Any]


class Supplies:
    """Fills in one pipeline's steps, and remembers which CDK object each name in the definition came from."""

    def __init__(
        self, pipeline: "Pipeline", name: str, account: Account, placement: "Placement"
    ) -> None:
        self.pipeline = pipeline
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
        self._name = name
        self._made: dict[object, Any] = {}

    def filled(self, value: Any) -> Any:
        """`value` as plain JSON, with everything filled in."""
        return _plain(value, self._fill)

    def once(self, key: object, make: Callable[[], _T]) -> _T:
        if key not in self._made:
            self._made[key] = make()
        return cast(_T, self._made[key])

    def role_arn(self, role: iam.IRole | None) -> str:
        role = role or self.pipeline.job_role
        arn = self.once(role, lambda: role.role_arn)
        self.roles[arn] = role
        return arn

    def image_uri(self, image: Image, uri: str) -> str:
        self.images[uri] = image
        return uri

    def upload_uri(self, upload: Upload) -> str:
        return self.once(upload, lambda: upload.publish(Stack.of(self.pipeline)))

    def bucket_uri(self, bucket: "IBucket") -> str:
        return "s3://" + self.once(
            bucket, lambda: self._encrypted(bucket.bucket_name, bucket.encryption_key)
        )

    def output_root(self) -> str:
        return f"{self.bucket_uri(self.pipeline.bucket)}/{self._name}"

    def queue_url(self, queue: "IQueue") -> str:
        url = self._encrypted(queue.queue_url, queue.encryption_master_key)
        self.queue_arns[url] = queue.queue_arn
        return url

    def _encrypted(self, name: str, key: "IKey | None") -> str:
        if key:
            self.key_arns[name] = key.key_arn
        return name

    def _fill(self, value: Supplied | Expression) -> Any:
        if isinstance(value, Supplied):
            return value.get(self)
        if isinstance(value, Parameter):
            first = self.parameters.setdefault(value.name, value.declaration)
            if first != value.declaration:
                raise ValueError(
                    f"Two parameters are named {value.name}: {first} and {value.declaration}. Keep one."
                )
        return value.source


def unfilled(value: Any) -> Any:
    """`value` as plain JSON for the rules to check, with an unknown wherever the pipeline has yet to fill it in."""
    return _plain(
        value, lambda part: token_for("supplied") if isinstance(part, Supplied) else part.source
    )


def _plain(value: Any, fill: Callable[[Supplied | Expression], Any]) -> Any:
    def convert(part: object) -> Any:
        if isinstance(part, Supplied | Expression):
            return fill(part)
        return dict(part) if isinstance(part, Mapping) else as_token(part)

    return json.loads(
        json.dumps(value, default=convert)
    )  # In C, and so several times faster than a walk.


def supplied_image(image: "Image | Expression") -> Any:
    """An `image` option as it stands in a step's JSON."""
    if isinstance(image, Expression):
        return image
    if isinstance(image, ContainerImage):
        return Supplied(lambda supplies: supplies.once(image, lambda: image.uri(supplies.pipeline)))
    uri = _image_uri(image)
    return (
        uri if isinstance(image, str) else Supplied(lambda supplies: supplies.image_uri(image, uri))
    )
