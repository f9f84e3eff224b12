from copy import deepcopy

import pytest

from sagekeel.inference.crd import read_crds

V1 = "inference.sagemaker.aws.amazon.com/v1"
CONFIG = {
    "apiVersion": V1,
    "kind": "InferenceEndpointConfig",
    "metadata": {"name": "chat"},
    "spec": {
        "modelName": "chat",
        "instanceType": "ml.g5.xlarge",
        "modelSourceConfig": {
            "modelSourceType": "s3",
            "s3Storage": {"bucketName": "models", "region": "cn-north-1"},
        },
        "worker": {
            "image": "server:1",
            "modelInvocationPort": {"containerPort": 8000},
            "modelVolumeMount": {"name": "weights"},
            "resources": {"limits": {"nvidia.com/gpu": 1}},
            "requestLimits": {
                "maxConcurrentRequests": 10,
                "maxQueueSize": 5,
                "overflowStatusCode": 503,
            },
        },
    },
}
JUMPSTART = {
    "apiVersion": V1,
    "kind": "JumpStartModel",
    "metadata": {"name": "hub"},
    "spec": {"model": {"modelId": "small-model"}, "server": {"instanceType": "ml.g5.xlarge"}},
}


def _edited(original):
    def edit(changes=()):
        """A copy, with a value set at each dotted path. `...` removes the key."""
        manifest = deepcopy(original)
        for path, value in dict(changes).items():
            *parents, key = path.split(".")
            place = manifest
            for parent in parents:
                place = place.setdefault(parent, {})
            if value is ...:
                del place[key]
            else:
                place[key] = value
        return manifest

    return edit


@pytest.fixture(scope="session")
def config():
    return _edited(CONFIG)


@pytest.fixture(scope="session")
def jumpstart():
    return _edited(JUMPSTART)


@pytest.fixture(scope="session")
def deployment():
    def build(grace=120, **settings):
        env = [
            {"name": f"SAGEKEEL_{name}", **(value if isinstance(value, dict) else {"value": value})}
            for name, value in settings.items()
        ]
        pod = {
            "containers": [
                {"name": "model", "resources": {"limits": {"cpu": 0.5}}},
                {"name": "proxy", "env": env},
            ],
            "terminationGracePeriodSeconds": grace,
        }
        spec = {"replicas": 3, "selector": {}, "template": {"spec": pod}}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "chat"},
            "spec": spec,
        }

    return build


@pytest.fixture(scope="session")
def aws_crds(shared_data):
    return [crd for file in sorted((shared_data / "crd").iterdir()) for crd in read_crds(file)]
