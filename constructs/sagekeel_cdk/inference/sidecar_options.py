"""InferenceDeployment's options for the sidecar, which follow from the table of its settings."""

from collections.abc import Mapping
from functools import cache

from aws_cdk import aws_ecr_assets as assets
from constructs import Construct

from sagekeel.inference.limits import LIMIT_RANGES
from sagekeel.inference.variables import holds_token
from sagekeel.problems import did_you_mean
from sagekeel.ranges import python_name
from sagekeel_nginx import CONTEXT, IMAGE_VARIABLES
from sagekeel_nginx.settings import SETTINGS, Option, Setting, refusals, text_of

# These come from `port` and `request_limits`, or are fixed.
_NOT_OPTIONS = {"listen", "admin_listen", "upstream", *map(python_name, LIMIT_RANGES)}


def _option_name(setting: Setting) -> str:
    return f"{setting.name}_seconds" if setting.kind == "seconds" else setting.name


_OPTIONS = {_option_name(each): each for each in SETTINGS if each.name not in _NOT_OPTIONS}


def variables_from(subject: str, options: Mapping[str, Option | None]) -> dict[str, str]:
    """The sidecar's variables. A value at which it would stop raises ValueError."""
    variables = {}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise TypeError(
                f"{subject}: InferenceDeployment has no option {name}."
                + did_you_mean(name, _OPTIONS)
            )
        if value is not None:
            variables[_OPTIONS[name].variable] = text_of(value)

    known: dict[str, str | None] = dict(IMAGE_VARIABLES)
    for variable, text in variables.items():
        known[variable] = None if holds_token(text) else text
    messages = [
        f"{subject}: {refusal.message(_option_name(refusal.setting))}"
        for refusal in refusals(known)
    ]
    if messages:
        raise ValueError("\n".join(messages))
    return variables


def build_image(scope: Construct, architecture: str) -> str:
    """An image asset for the nodes' processor, whatever machine runs `cdk deploy`."""
    asset = assets.DockerImageAsset(
        scope, "SidecarImage", directory=str(CONTEXT), platform=_platform(architecture)
    )
    return asset.image_uri


@cache
def _platform(architecture: str) -> assets.Platform:
    return assets.Platform.custom(f"linux/{architecture}")
