"""Renders a model's pod and the objects around it, for InferenceDeployment and `add-sidecar`."""
