"""Cuts this process, and those that it starts, off from real AWS.

The environment steers new clients and child processes to the local gateway. Clients that already
exist have read the old environment, so botocore's one way out, its HTTP session, is rerouted too.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.credentials import Credentials
from botocore.httpsession import URLLib3Session
from botocore.signers import RequestSigner
from moto.core.config import default_user_config
from moto.core.models import MockAWS, botocore_stubber
from moto.utilities.utils import get_partition

ACCOUNT_ID = "123456789012"
CREDENTIALS = Credentials("local", "local")

# Whatever can name an account, a credential or a place to send requests.
_DROPPED_PREFIXES = ("AWS_", "BOTO_", "MOTO_", "CDK_DEFAULT_", "CDK_ROLE_ARN")
_DROPPED_NAMES = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}


def local_environment(
    inherited: Mapping[str, str], port: int, region: str, kubeconfig: Path | None
) -> dict[str, str]:
    """The inherited environment, with every AWS tool pointed at the gateway's port alone."""
    kept = {
        name: value
        for name, value in inherited.items()
        if not name.upper().startswith(_DROPPED_PREFIXES) and name.upper() not in _DROPPED_NAMES
    }
    return kept | {
        # The CDK CLI remembers each key's partition.
        "AWS_ACCESS_KEY_ID": f"local-{get_partition(region)}",
        "AWS_SECRET_ACCESS_KEY": CREDENTIALS.secret_key,
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DISABLE_HOST_PREFIX_INJECTION": "true",
        # With an IP address, S3 clients put the bucket in the path and not in the host name.
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION": f"http://localhost:{port}",
        "NO_PROXY": "localhost,127.0.0.1",
        "no_proxy": "localhost,127.0.0.1",
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "CDK_DISABLE_VERSION_CHECK": "true",
        "CDK_NOTICES": "false",
        "CDK_REQUIRE_APPROVAL": "never",
        "CDK_PROFILE": "",  # These two override cdk.json.
        "CDK_PROXY": "",
        # The user's own may name a real EKS cluster.
        "KUBECONFIG": str(kubeconfig or os.devnull),
        "MOTO_ACCOUNT_ID": ACCOUNT_ID,  # One account, whichever role a caller has assumed.
        "MOTO_ALLOW_NONEXISTENT_REGION": "true",
    }


@contextmanager
def isolated(
    environment: Mapping[str, str], send: Callable[[AWSPreparedRequest], AWSResponse]
) -> Iterator[None]:
    """Runs with that environment and an empty moto, while `send` answers every botocore client."""
    signing = RequestSigner.get_auth_instance

    def sign_locally(signer: Any, *args: Any, **kwargs: Any) -> Any:
        # An older client's credentials may be missing, or may come from a process or a server.
        kwargs["request_credentials"] = CREDENTIALS
        return signing(signer, *args, **kwargs)

    without_docker = {"lambda": {"use_docker": False}, "batch": {"use_docker": False}}
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, environment, clear=True))
        stack.enter_context(patch("boto3.DEFAULT_SESSION", None))
        stack.enter_context(
            patch.object(URLLib3Session, "send", lambda _session, request: send(request))
        )
        stack.enter_context(patch.object(RequestSigner, "get_auth_instance", sign_locally))
        core = {"core": {"mock_credentials": False, "reset_boto3_session": False}}
        stack.enter_context(patch.dict(default_user_config, without_docker | core))
        # Not mock_aws(), which TEST_SERVER_MODE would send to another server.
        stack.enter_context(MockAWS())
        # It would answer clients that have AWS's own endpoints before `send` could.
        botocore_stubber.enabled = False
        yield
