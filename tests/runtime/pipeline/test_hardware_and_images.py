"""What instance types' names and images' URIs tell."""

import gzip
import json
from importlib.resources import files

import pytest

from sagekeel.pipeline.images import built_in_algorithm
from sagekeel.pipeline.instances import has_local_storage, has_nvidia_gpus, local_storage_gb
from sagekeel.pipeline.shapes import named_shape


def test_what_a_name_tells_agrees_with_ec2s_own_table():
    table = files("moto").joinpath("ec2/resources/instance_types.json.gz").read_bytes()
    ec2 = json.loads(gzip.decompress(table))
    shapes = ("TrainingInstanceType", "ProcessingInstanceType", "ProductionVariantInstanceType")
    names = {name for shape in shapes for name in named_shape(shape).enum if name[3:] in ec2}
    assert len(names) > 200
    for name in names:
        facts = ec2[name[3:]]
        assert has_local_storage(name) == facts["InstanceStorageSupported"], name
        assert has_nvidia_gpus(name) == ("NVIDIA" in str(facts.get("GpuInfo"))), name
        if size := local_storage_gb(name):
            assert size == facts["InstanceStorageInfo"]["TotalSizeInGB"], name
    assert sum(local_storage_gb(name) is not None for name in names) > 50


@pytest.mark.parametrize(
    ("uri", "algorithm"),
    [
        ("382416733822.dkr.ecr.us-east-1.amazonaws.com/kmeans:1", "kmeans"),
        ("123456789012.dkr.ecr.us-east-1.amazonaws.com/kmeans:1", None),
        ("382416733822.dkr.ecr.us-east-1.amazonaws.com/team/kmeans:1", None),
        ("${Token[1]}.dkr.ecr.${Token[2]}.${Token[3]}/sagemaker-xgboost:1", "sagemaker-xgboost"),
    ],
)
def test_a_built_in_algorithm_is_told_from_a_users_image_of_the_same_name(uri, algorithm):
    assert built_in_algorithm(uri) == algorithm
