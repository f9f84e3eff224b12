"""The one loader: pipeline definitions and Kubernetes manifests, from whatever holds them."""

from sagekeel.sources.document import Document, Loaded
lazy from sagekeel.sources.files import read_values
lazy from sagekeel.sources.loader import load, scan

__all__ = ["Document", "Loaded", "load", "read_values", "scan"]
