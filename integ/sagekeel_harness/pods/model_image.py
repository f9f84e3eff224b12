"""A model server that comes as a container image."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ModelImage:
    """A model server's image. Each pod runs a container of it, and waits for its health path.

    Args:
        port: Where the server listens in the container, on every interface.
        volumes: Folders of this machine, each with its read-only place in the container.
        startup_timeout: Seconds that the model may take to load.
    """

    image: str
    port: int = 8080
    command: Sequence[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    volumes: Mapping[str | os.PathLike[str], str] = field(default_factory=dict)
    startup_timeout: float = 300
