"""Turns off moto's checks that refuse what AWS takes. Lint's rules have seen each request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from moto.sagemaker.models import FakeEndpointConfig, ModelPackage, SageMakerModelBackend

_check_that_models_exist = SageMakerModelBackend.validate_production_variants


@contextmanager
def without_outdated_checks() -> Iterator[None]:
    with (
        # moto's lists of instance types end before ml.g5.
        patch.object(FakeEndpointConfig, "validate_production_variants"),
        patch.object(ModelPackage, "validate_additional_inference_specifications"),
        patch.object(SageMakerModelBackend, "validate_production_variants", _check_named_models),
    ):
        yield


def _check_named_models(backend: SageMakerModelBackend, variants: list[dict[str, Any]]) -> None:
    """A variant for inference components names no model."""
    _check_that_models_exist(backend, [each for each in variants if "ModelName" in each])
