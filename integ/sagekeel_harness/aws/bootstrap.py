"""What `cdk bootstrap` would have made. Each piece appears when it is first asked for.

So every account number, region and qualifier is bootstrapped, and a run that deploys nothing pays
for none of it.
"""

import json
import re
from threading import Lock
from typing import Any

from moto.backends import get_backend
from werkzeug import Request, Response

from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.storage import ensure_bucket

VERSION = "99"
_VERSION_PARAMETER = re.compile(r"/cdk-bootstrap/[\w-]+/version")
ASSET_BUCKET = re.compile(r"cdk-[\w-]+-assets-\d{12}-(?P<region>[a-z0-9-]+)")
_REPOSITORY = re.compile(r"cdk-[\w-]+-container-assets-\d{12}-[a-z0-9-]+")
_ASSET_TAG = re.compile(r".*[0-9a-f]{64}")
_MAKING = Lock()  # The CDK CLI publishes assets in parallel.


def is_version_parameter(name: str) -> bool:
    return bool(_VERSION_PARAMETER.fullmatch(name))


def intercept(service: str, request: Request) -> Response | None:
    """Makes what the request is about to look for, or answers it."""
    action = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
    if service == "s3":
        _prepare_bucket(request.path.split("/")[1])
    elif service == "ecr":
        _prepare_registry(action, request)
    elif service == "ssm" and action == "GetParameter":
        return _answer_version(_body(request).get("Name", ""))
    return None


def _prepare_bucket(name: str) -> None:
    if asset_bucket := ASSET_BUCKET.fullmatch(name):
        with _MAKING:
            ensure_bucket(name, asset_bucket["region"])


def _answer_version(name: str) -> Response | None:
    if not is_version_parameter(name):
        return None
    parameter = {"Name": name, "Type": "String", "Value": VERSION}
    return Response(json.dumps({"Parameter": parameter}), mimetype="application/x-amz-json-1.1")


def _prepare_registry(action: str, request: Request) -> None:
    """Every image asset counts as published, so the CDK CLI builds nothing and pushes nothing."""
    if action == "GetAuthorizationToken":  # moto's answer names a registry of the real AWS.
        raise NotImplementedError("There is no registry to log in to.")
    body = _body(request)
    region = request.headers["Authorization"].split("/")[2]
    with _MAKING:
        ecr = get_backend("ecr")[ACCOUNT_ID][region]
        if action == "DescribeRepositories":
            for name in body.get("repositoryNames", []):
                _ensure_repository(ecr, name)
        elif action == "DescribeImages":
            for image in body.get("imageIds", []):
                _ensure_image(ecr, body.get("repositoryName", ""), image.get("imageTag", ""))


def _ensure_repository(ecr: Any, name: str) -> None:
    if _REPOSITORY.fullmatch(name) and name not in ecr.repositories:
        ecr.create_repository(name, None, {"encryptionType": "AES256"}, None, "MUTABLE", [])


def _ensure_image(ecr: Any, repository: str, tag: str) -> None:
    if repository not in ecr.repositories or not _ASSET_TAG.fullmatch(tag):
        return
    if not any(tag in image.image_tags for image in ecr.repositories[repository].images):
        empty_image = {
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "annotations": {"asset": tag},
        }
        ecr.put_image(repository, json.dumps(empty_image), tag)


def _body(request: Request) -> dict[str, Any]:
    return request.get_json(force=True, silent=True) or {}
