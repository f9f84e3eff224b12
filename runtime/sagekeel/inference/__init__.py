"""Request limits, the manifests that carry them, and a client that cooperates with the sidecar."""

from sagekeel.inference.limits import RequestLimits
lazy from sagekeel.inference.overflow import RetryBudget
lazy from sagekeel.inference.transport import AsyncOverflowTransport, OverflowTransport

__all__ = ["AsyncOverflowTransport", "OverflowTransport", "RequestLimits", "RetryBudget"]
