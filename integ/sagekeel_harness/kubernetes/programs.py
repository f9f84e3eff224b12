"""Finds Kubernetes' programs."""

import shutil
from pathlib import Path

from sagekeel.errors import SagekeelError


def find_program(name: str) -> Path:
    found = shutil.which(name)
    if found is None:
        raise SagekeelError(
            f"{name} is not on PATH. Install it with `micromamba create -p DIR -c conda-forge "
            "kubernetes-server kubernetes-client etcd`, and put DIR/bin on PATH."
        )
    return Path(found).absolute()
