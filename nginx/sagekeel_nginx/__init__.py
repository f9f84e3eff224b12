"""The sidecar: nginx with Lua. This folder is also the build context of its image."""

from pathlib import Path
lazy import subprocess

from sagekeel_nginx.settings import SETTINGS as SETTINGS
from sagekeel_nginx.settings import Setting as Setting

CONTEXT = Path(__file__).parent
"""The image's build context. The Dockerfile's base image is the build argument BASE."""

ENTRYPOINT = CONTEXT / "entrypoint.sh"
"""Runs the sidecar in the foreground. Its settings are the SAGEKEEL_* variables."""

PRE_STOP = CONTEXT / "pre-stop.sh"
"""Tells each sidecar that was started with the same TMPDIR that it will soon be stopped."""

UID = 10001
"""The image's user and group."""

PORT = 8081
ADMIN_PORT = 9113
"""Serves /metrics, /ready and /live, and the claims of peers."""

IMAGE_VARIABLES = {"SAGEKEEL_LISTEN": f":{PORT}", "SAGEKEEL_ADMIN_LISTEN": f":{ADMIN_PORT}"}
"""Where the image's defaults differ from the table's."""

WRITABLE_FOLDER = "/tmp"
"""The one folder that the image writes to. Large uploads wait there, up to --upload-space."""


def pre_stop_command(seconds: float) -> list[str]:
    """The container's preStop hook: close connections after each answer, and wait `seconds`.

    An image that is too old to have the script still waits.
    """
    script = f'/bin/sh /opt/sagekeel/{PRE_STOP.name}; exec sleep "$0"'
    return ["/bin/sh", "-c", script, str(seconds)]


def native_nginx_problem() -> str | None:
    """Why this machine's nginx cannot run the sidecar, and what to install; None if it can."""
    check = subprocess.run(
        ["/bin/sh", ENTRYPOINT, "--check-nginx"], capture_output=True, text=True, check=False
    )
    if check.returncode == 0:
        return None
    return check.stderr.strip().removeprefix("sagekeel: ")
