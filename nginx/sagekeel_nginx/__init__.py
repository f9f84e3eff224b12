"""The sidecar: nginx with Lua. This folder is also the build context of its image."""

import subprocess
from pathlib import Path
from typing import NamedTuple

CONTEXT = Path(__file__).parent
"""The image's build context. The Dockerfile's base image is the build argument BASE."""

ENTRYPOINT = CONTEXT / "entrypoint.sh"
"""Runs the sidecar in the foreground, with the SAGEKEEL_* variables of its environment as settings."""

UID = 10001
"""The image's user and group."""

PORT = 8081
ADMIN_PORT = 9113
"""Serves /metrics, /ready and /live."""

WRITABLE_FOLDER = "/tmp"
"""The one folder that the image writes to. Large uploads wait there, up to the setting --upload-space."""


class Setting(NamedTuple):
    """One setting. `default` holds natively; the image listens on every address."""

    flag: str
    variable: str
    default: str
    help: str


def _setting(name: str, default: str, summary: str) -> Setting:
    return Setting(f"--{name}", f"SAGEKEEL_{name.upper().replace('-', '_')}", default, summary)


SETTINGS = (
    _setting("listen", f"127.0.0.1:{PORT}", "HOST:PORT for callers; :PORT is every address"),
    _setting("admin-listen", f"127.0.0.1:{ADMIN_PORT}", "HOST:PORT for /metrics, /ready and /live"),
    _setting("upstream", "127.0.0.1:8080", "HOST:PORT of the model"),
    _setting(
        "max-concurrent-requests", "0", "the most requests at the model at once; 0 is no limit"
    ),
    _setting("max-queue-size", "0", "how many more may wait for a slot"),
    _setting("overflow-status-code", "429", "the status of a refusal, 400 to 599"),
    _setting("queue-timeout", "60", "seconds that a request may wait for a slot"),
    _setting(
        "model-timeout", "3600", "seconds that the model may be silent before the caller gets a 504"
    ),
    _setting("max-body-size", "100m", "larger request bodies get a 413; bytes, or k, m or g"),
    _setting("upload-space", "1g", "the space that all request bodies together may take"),
    _setting(
        "health-path",
        "/ping",
        "GET and HEAD of exactly this path skip the limit, and /ready asks it",
    ),
    Setting(
        "--no-shed-late",
        "SAGEKEEL_SHED_LATE",
        "true",
        "always serve in order, even while callers are giving up",
    ),
)


def native_nginx_problem() -> str | None:
    """Why this machine's nginx cannot run the sidecar, and what to install; None if it can."""
    check = subprocess.run(
        ["/bin/sh", ENTRYPOINT, "--check-nginx"], capture_output=True, text=True, check=False
    )
    return check.stderr.strip().removeprefix("sagekeel: ") if check.returncode else None
