"""What an instance type's name tells of its hardware."""

import re

# EC2 puts a "d" after the generation (m5d, p3dn). Newer accelerated families all have disks.
_WITH_LOCAL_STORAGE = re.compile(r"ml\.([a-z]+[0-9]+[a-z]?d|gr?[5-9]|p[5-9]|trn[0-9]|dl1|i[0-9])")
_WITH_NVIDIA_GPUS = re.compile(r"ml\.(p|gr?)[0-9]")
_CPU_ONLY = re.compile(r"ml\.[cmrti][0-9]")


def has_local_storage(instance_type: str) -> bool:
    """Whether it has NVMe disks of its own, in place of an EBS volume."""
    return _WITH_LOCAL_STORAGE.match(instance_type) is not None


def has_nvidia_gpus(instance_type: str) -> bool:
    return _WITH_NVIDIA_GPUS.match(instance_type) is not None


def is_cpu_only(instance_type: str) -> bool:
    return _CPU_ONLY.match(instance_type) is not None
