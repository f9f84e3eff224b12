"""Typed models of the manifests that carry request limits, and their schemas."""
