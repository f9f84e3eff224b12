"""What the user tells `add-sidecar`. Whatever is left out is read from the manifests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sagekeel.inference.pod.sidecar import DRAIN_SECONDS


@dataclass(frozen=True, kw_only=True)
class Options:
    image: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """The sidecar's SAGEKEEL_* settings. An empty SAGEKEEL_PEERS turns peers off."""
    workloads: Sequence[str] = ()
    """Names, or patterns such as chat-*."""
    container: str | None = None
    port: int | None = None
    drain_seconds: float = DRAIN_SECONDS
    stop_delay_seconds: int | None = None
    model_metrics_path: str = "/metrics"
    """Empty if the model has no metrics."""
    keep_services: bool = False
    """Leave each Service's target port as it is."""
