"""What an instance type implies: its processor, and the accelerator that a model asks for."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sagekeel.inference.manifest.kubernetes import Resources
from sagekeel.nested import merged, plain
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.cluster.instance_groups import ARM
from sagekeel_cdk.inference.environment import as_text
from sagekeel_cdk.inference.option_checks import check_options

_GPU = "nvidia.com/gpu"
_NEURON = "aws.amazon.com/neuron"
_SIDES = ("requests", "limits")


def architecture(instance_type: str) -> str:
    """As Kubernetes and Docker name it. A type known only at deploy time is taken for amd64."""
    return "arm64" if ARM.match(instance_type) else "amd64"


def model_resources(
    subject: str, resources: Resources | None, instance_types: Sequence[str]
) -> Any:
    """The given resources, with one accelerator unless they name any: a container must ask."""
    given = _with_text_fractions(plain({} if resources is None else resources))
    check_options(subject, resources=(given, Resources))
    names = [name for side in _SIDES for name in given.get(side, ())]
    if "claims" in given or any(name.startswith(("nvidia.com/", _NEURON)) for name in names):
        return given
    accelerators = {_accelerator(name) for name in instance_types} or {_GPU}
    if len(accelerators) > 1:
        raise ValueError(
            f"{subject}: instance_types have different accelerators, so resources must name one."
        )
    (accelerator,) = accelerators
    if accelerator is None:
        return given
    return plain(merged(given, {side: {accelerator: 1} for side in _SIDES}))


def _accelerator(instance_type: str) -> str | None:
    if re.match(r"ml\.(inf|trn)", instance_type):
        return _NEURON
    if re.match(r"ml\.[gp]", instance_type) or is_unresolved(instance_type):
        return _GPU
    return None


def _with_text_fractions(value: Any) -> Any:
    """A CRD takes a quantity of 0.5 only as text."""
    if isinstance(value, Mapping):
        return {key: _with_text_fractions(item) for key, item in value.items()}
    return as_text(value) if isinstance(value, float) else value
