"""What an instance type's name tells of its hardware."""

import re

# EC2 puts a "d" after the generation (m5d, p3dn). Newer accelerated families all have disks.
_WITH_LOCAL_STORAGE = re.compile(r"ml\.([a-z]+[0-9]+[a-z]?d|gr?[5-9]|p[5-9]|trn[0-9]|dl1|i[0-9])")
_WITH_NVIDIA_GPUS = re.compile(r"ml\.(p|gr?)[0-9]")
_CPU_ONLY = re.compile(r"ml\.[cmrti][0-9]")

# The total of an instance's own disks in GB, by family and size, where a volume can be larger.
_LOCAL_STORAGE_GB = {
    "g4dn": {
        "xlarge": 125,
        "2xlarge": 225,
        "4xlarge": 225,
        "8xlarge": 900,
        "12xlarge": 900,
        "16xlarge": 900,
    },
    "g5": {
        "xlarge": 250,
        "2xlarge": 450,
        "4xlarge": 600,
        "8xlarge": 900,
        "12xlarge": 3800,
        "16xlarge": 1900,
        "24xlarge": 3800,
        "48xlarge": 7600,
    },
    "g6": {
        "xlarge": 250,
        "2xlarge": 450,
        "4xlarge": 600,
        "8xlarge": 900,
        "12xlarge": 3760,
        "16xlarge": 1880,
        "24xlarge": 3760,
        "48xlarge": 7520,
    },
    "g6e": {
        "xlarge": 250,
        "2xlarge": 450,
        "4xlarge": 600,
        "8xlarge": 900,
        "12xlarge": 3800,
        "16xlarge": 1900,
        "24xlarge": 3800,
        "48xlarge": 7600,
    },
    "g7": {
        "2xlarge": 440,
        "4xlarge": 875,
        "8xlarge": 930,
        "12xlarge": 1900,
        "24xlarge": 3800,
        "48xlarge": 7600,
    },
    "g7e": {
        "2xlarge": 1900,
        "4xlarge": 1900,
        "8xlarge": 1900,
        "12xlarge": 3800,
        "24xlarge": 7600,
        "48xlarge": 15200,
    },
    "p3dn": {"24xlarge": 1800},
    "p4d": {"24xlarge": 8000},
    "p4de": {"24xlarge": 8000},
    "p5": {"4xlarge": 3800},
    "r5d": {
        "large": 75,
        "xlarge": 150,
        "2xlarge": 300,
        "4xlarge": 600,
        "8xlarge": 1200,
        "12xlarge": 1800,
        "16xlarge": 2400,
        "24xlarge": 3600,
    },
    "trn1": {"2xlarge": 474, "32xlarge": 7600},
    "trn1n": {"32xlarge": 7600},
    "trn2": {"48xlarge": 7600},
}


def has_local_storage(instance_type: str) -> bool:
    """Whether it has NVMe disks of its own, in place of an EBS volume."""
    return _WITH_LOCAL_STORAGE.match(instance_type) is not None


def local_storage_gb(instance_type: str) -> int | None:
    """The total size of its own disks, if that is known."""
    family, _, size = instance_type.removeprefix("ml.").partition(".")
    return _LOCAL_STORAGE_GB.get(family, {}).get(size)


def has_nvidia_gpus(instance_type: str) -> bool:
    return _WITH_NVIDIA_GPUS.match(instance_type) is not None


def is_cpu_only(instance_type: str) -> bool:
    return _CPU_ONLY.match(instance_type) is not None
