"""CDK constructs for SageMaker pipelines and HyperPod inference, checked at synth time."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if find_spec("aws_cdk") is None:
    raise ModuleNotFoundError(
        'sagekeel_cdk needs the "cdk" extra. Install sagekeel again as "sagekeel[cdk]".',
        name="aws_cdk",
    )

_SUBPACKAGES = ("pipeline", "inference", "cluster")

if TYPE_CHECKING:
    from sagekeel_cdk.cluster import *  # noqa: F403
    from sagekeel_cdk.inference import *  # noqa: F403
    from sagekeel_cdk.pipeline import *  # noqa: F403
else:
    # Names are loaded on first use, so that an app with only a pipeline does not wait for CDK's EKS modules.

    def _subpackages():
        return (import_module(f"{__name__}.{name}") for name in _SUBPACKAGES)

    def __dir__():
        return [name for subpackage in _subpackages() for name in subpackage.__all__]

    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        if name[:1].isupper():
            for subpackage in _subpackages():
                if name in subpackage.__all__:
                    return getattr(subpackage, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
