import pytest

from sagekeel import RequestLimits, SagekeelError
from sagekeel.inference.endpoint import Endpoint, endpoint_of


def test_an_endpoint_config_is_rehearsed_as_aws_documents_it(config):
    settings = {
        "SAGEKEEL_MAX_CONCURRENT_REQUESTS": "10",
        "SAGEKEEL_MAX_QUEUE_SIZE": "5",
        "SAGEKEEL_OVERFLOW_STATUS_CODE": "503",
        "SAGEKEEL_SHED_LATE": "false",
    }
    assert endpoint_of(config()) == Endpoint(
        "chat", "InferenceEndpointConfig", RequestLimits(10, 5, 503), None, 60, settings
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"spec.metrics.enabled": False},
        {"apiVersion": "inference.sagemaker.aws.amazon.com/v1alpha1"},
    ],
)
def test_limits_that_the_operator_ignores_are_not_in_force(config, changes):
    assert endpoint_of(config(changes)).limits == RequestLimits()


def test_a_jumpstart_model_has_no_limits(jumpstart):
    endpoint = endpoint_of(jumpstart({"spec.replicas": 2}))
    assert (endpoint.kind, endpoint.limits, endpoint.replicas) == (
        "JumpStartModel",
        RequestLimits(),
        2,
    )


def test_a_deployment_gives_its_sidecars_settings_without_addresses(deployment):
    manifest = deployment(
        MAX_CONCURRENT_REQUESTS="4", QUEUE_TIMEOUT="2.5", LISTEN=":1", UPSTREAM="model:2"
    )
    settings = {"SAGEKEEL_MAX_CONCURRENT_REQUESTS": "4", "SAGEKEEL_QUEUE_TIMEOUT": "2.5"}
    assert endpoint_of(manifest) == Endpoint(
        "chat", "Deployment", RequestLimits(4), 3, 2.5, settings
    )


def test_a_fleet_gives_its_peers_its_order_and_its_fewest_pods(deployment):
    manifest = deployment(PEERS="chat-peers.a.svc", PRIORITIES="chat=10", TENANT_HEADER="x-team")
    manifest["metadata"]["annotations"] = {"sagekeel/min-replicas": "2"}
    fleet = endpoint_of(manifest)
    assert (fleet.peers, fleet.min_replicas) == (True, 2)
    assert (fleet.priorities, fleet.tenant_header) == ({"chat": 10}, "x-team")
    assert not endpoint_of(deployment(PEERS="")).peers


def test_a_deployment_without_our_sidecar_is_no_endpoint(deployment):
    assert endpoint_of(deployment()) is None


def test_invalid_limits_are_refused_with_the_endpoints_name(config):
    with pytest.raises(SagekeelError, match="chat: overflowStatusCode is 200"):
        endpoint_of(config({"spec.worker.requestLimits.overflowStatusCode": 200}))
