"""A model's inference code, which a step of its own adds to the model's archive.

Most of AWS's serving images read code only from the archive. There it also needs no network, and
a registered version stays whole after the stack's assets are gone.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sagekeel_cdk.container_image import ContainerImage
from sagekeel_cdk.pipeline.code import Code, CodePath, code_of
from sagekeel_cdk.pipeline.expressions import Join
from sagekeel_cdk.pipeline.locations import Location, optional_s3_uri
from sagekeel_cdk.pipeline.options import mapped, present
from sagekeel_cdk.pipeline.placement import given_placement
from sagekeel_cdk.pipeline.processing import INPUTS, OUTPUTS, ProcessingStep
from sagekeel_cdk.pipeline.render_context import RenderContext
from sagekeel_cdk.pipeline.request import RequestOptions, RequestStep
lazy from sagekeel_cdk.pipeline.in_container import repack

_ARCHIVE = "model.tar.gz"
_REPACK_DEFAULTS = {"image": ContainerImage.sklearn("1.2-1"), "instance_type": "ml.m5.large"}


class ModelOptions(RequestOptions, total=False):
    model_data: Location | None
    """The model.tar.gz, such as `train.model_artifacts`. By default the image holds the model."""
    code: CodePath | None
    """The script or folder that defines model_fn and the like. A step NAME-Repack adds it."""
    entry_point: str | None
    """The script to load when `code` is a folder or an archive."""
    repack: Mapping[str, Any] | None
    """Options for that Processing step, such as a `volume_size_gb` for a model over 14 GB."""


class ServingStep(RequestStep):
    """A step that names a model's archive, and perhaps the code that serves it."""

    _repack_step: ProcessingStep | None = None

    def render(self, context: RenderContext) -> list[dict[str, Any]]:
        added = self._repack_step.render(context) if self._repack_step else []
        return [*added, *super().render(context)]

    def _take_model_options(self, name: str, options: ModelOptions) -> tuple[Any, dict[str, Any]]:
        """The URI of the archive to serve, and the options that any request takes."""
        rest: dict[str, Any] = dict(options)
        model_data = rest.pop("model_data", None)
        code = code_of(rest.pop("code", None), rest.pop("entry_point", None), packed=True)
        repack_options = mapped("repack", rest.pop("repack", None))
        if code is None:
            if repack_options:
                raise ValueError(f"{name}: repack has no effect without code.")
            return optional_s3_uri(model_data), rest
        inherited = given_placement(rest) | {key: rest.get(key) for key in ("role", "depends_on")}
        self._repack_step = _repack_step(name, model_data, code, inherited | repack_options)
        rest["environment"] = {
            "SAGEMAKER_PROGRAM": code.script,
            "SAGEMAKER_SUBMIT_DIRECTORY": "/opt/ml/model/code",
            **mapped("environment", rest.get("environment")),
        }
        return Join("/", [self._repack_step.output("packed"), _ARCHIVE]), rest


def _repack_step(
    name: str, model_data: Location | None, code: Code, options: Mapping[str, Any]
) -> ProcessingStep:
    arguments = ["--code", f"{INPUTS}/inference", "--output", f"{OUTPUTS}/packed/{_ARCHIVE}"]
    if model_data is not None:
        arguments += ["--model", f"{INPUTS}/model"]
    return ProcessingStep(
        f"{name}-Repack",
        code=Path(repack.__file__),
        container_arguments=arguments,
        inputs=present({"model": model_data, "inference": code.uri}),
        outputs=["packed"],
        **{**_REPACK_DEFAULTS, **options},
    )
