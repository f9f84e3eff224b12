"""The permissions that S3 asks of one HTTP request, and its answer when one is missing."""

from urllib.parse import unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from werkzeug import Request, Response

from sagekeel_harness.aws.iam.statements import Access

# By the query parameter that names the subresource, and then by method.
_OBJECT_ACTIONS = {
    "uploadId": {
        "GET": "ListMultipartUploadParts",
        "PUT": "PutObject",
        "POST": "PutObject",
        "DELETE": "AbortMultipartUpload",
    },
    "uploads": {"POST": "PutObject"},
    "tagging": {
        "GET": "GetObjectTagging",
        "PUT": "PutObjectTagging",
        "DELETE": "DeleteObjectTagging",
    },
    "acl": {"GET": "GetObjectAcl", "PUT": "PutObjectAcl"},
    "versionId": {
        "GET": "GetObjectVersion",
        "HEAD": "GetObjectVersion",
        "DELETE": "DeleteObjectVersion",
    },
    "": {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject", "DELETE": "DeleteObject"},
}
_BUCKET_ACTIONS = {
    "location": {"GET": "GetBucketLocation"},
    "versions": {"GET": "ListBucketVersions"},
    "uploads": {"GET": "ListBucketMultipartUploads"},
    "": {
        "GET": "ListBucket",
        "HEAD": "ListBucket",
        "PUT": "CreateBucket",
        "DELETE": "DeleteBucket",
    },
}
_NOT_SUBRESOURCES = (
    "awsaccesskeyid",
    "continuation-token",
    "delimiter",
    "encoding-type",
    "expires",
    "fetch-owner",
    "list-type",
    "marker",
    "max-keys",
    "partnumber",
    "prefix",
    "response-",
    "signature",
    "start-after",
    "x-",
)


def accesses_of(request: Request, partition: str) -> list[Access] | None:
    """None for a call that is not known here, such as one that configures a bucket."""
    bucket, _, key = request.path.removeprefix("/").partition("/")
    arn = f"arn:{partition}:s3:::"
    if not bucket:
        return [Access("s3:ListAllMyBuckets", f"{arn}*")]
    if not key and "delete" in request.args:
        return [Access("s3:DeleteObject", f"{arn}{bucket}/{each}") for each in _keys_in(request)]
    action = _action(request, _OBJECT_ACTIONS if key else _BUCKET_ACTIONS)
    if action is None:
        return None
    if not key:
        context = {"s3:prefix": request.args["prefix"]} if "prefix" in request.args else {}
        return [Access(action, f"{arn}{bucket}", context=context)]
    resource = f"{arn}{bucket}/{key}"
    # Code often makes up the name that it writes, so a grant on this key would serve only once.
    family = f"{resource.rpartition('/')[0]}/*" if action == "s3:PutObject" else None
    accesses = [Access(action, resource, family=family)]
    if source := request.headers.get("x-amz-copy-source"):
        source_path = unquote(source.partition("?")[0]).removeprefix("/")
        accesses.append(Access("s3:GetObject", f"{arn}{source_path}"))
    return accesses


def access_denied(message: str) -> Response:
    error = f"<Error><Code>AccessDenied</Code><Message>{escape(message)}</Message></Error>"
    return Response(error, 403, mimetype="application/xml")


def _action(request: Request, actions: dict[str, dict[str, str]]) -> str | None:
    subresource = next((name for name in actions if name in request.args), "")
    if not subresource and not all(
        name.lower().startswith(_NOT_SUBRESOURCES) for name in request.args
    ):
        return None
    action = actions[subresource].get(request.method)
    return action and f"s3:{action}"


def _keys_in(request: Request) -> list[str]:
    """The keys of a DeleteObjects call."""
    try:
        body = ElementTree.fromstring(request.get_data())
    except ElementTree.ParseError:
        return []  # moto refuses it.
    return [key.text or "" for key in body.iterfind(".//{*}Key")]
