"""Kubernetes for local deploys: a real API server on loopback, or objects kept in memory."""

lazy from sagekeel_harness.kubernetes.api import ApiServer, ManifestRejected

__all__ = ["ApiServer", "ManifestRejected"]
