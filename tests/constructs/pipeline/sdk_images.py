"""Prints the SageMaker SDK's URI of each image, in each region. It runs beside the SDK alone."""

import json
import socket

lazy from sagemaker.core import image_uris


def refuse(*_):
    raise OSError("The SDK's telemetry must stay on this machine.")


# Before the SDK is loaded, which is when it sends some.
socket.getaddrinfo = refuse
socket.socket.connect = refuse


def uris(framework, version, **options):
    versions = image_uris.config_for_framework(framework)["training"]["versions"]
    return {
        region: image_uris.retrieve(framework, region, version, image_scope="training", **options)
        for region in versions[version]["registries"]
    }


def each_version(framework):
    versions = image_uris.config_for_framework(framework)["training"]["versions"]
    # XGBoost's version 1 is the retired algorithm, in another repository.
    return {version: uris(framework, version) for version in versions if version != "1"}


if __name__ == "__main__":
    pytorch = {}
    for version in ("2.8.0", "2.9.0", "2.10.0"):
        pytorch[version] = uris("pytorch", version, instance_type="ml.g5.xlarge")
    found = {"xgboost": each_version("xgboost"), "sklearn": each_version("sklearn")}
    monitor = image_uris.config_for_framework("model-monitor")["versions"][""]
    clarify = image_uris.config_for_framework("clarify")["processing"]["versions"]["1.0"]
    for framework, config in (("model-monitor", monitor), ("clarify", clarify)):
        found[framework] = {
            region: image_uris.retrieve(framework, region) for region in config["registries"]
        }
    print(json.dumps({**found, "pytorch": pytorch}))
