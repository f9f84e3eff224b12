"""Updates and rollbacks of a stack, judged by the pods that then serve."""

import pytest

from sagekeel.errors import SagekeelError
from sagekeel.nested import value_at

OBJECTS = "deployments,services,poddisruptionbudgets,persistentvolumeclaims,scaledobjects"


def test_a_lone_pod_with_no_spare_gpu_serves_on_and_a_deploy_that_waits_fails(
    deploy, endpoint, gpus
):
    gpus.provide(1)
    deploy(wait=True)
    endpoint.wait_for_rollout()

    with endpoint.load() as load, pytest.raises(SagekeelError, match="Timeout waiting"):
        deploy(version=2, wait=True, patience=5)

    load.assert_nothing_lost()
    endpoint.wait_for_rollout()
    assert endpoint.answer() == "chat-1 1"


def test_a_new_model_takes_over_before_the_old_volume_goes(deploy, endpoint):
    deploy(model="chat-1")
    endpoint.wait_for_rollout()
    (old_claim,) = endpoint.kubectl.uids("persistentvolumeclaims")

    with endpoint.load() as load:
        deploy(model="chat-2", load_seconds=3)
        # The deploy has dropped the old volume and its grant, so no old pod may be running.
        assert [pod for pod in endpoint.pods() if runs_with_claim(pod, old_claim[1])] == []

    load.assert_nothing_lost()
    assert endpoint.answer() == "chat-2 1"
    assert old_claim not in endpoint.kubectl.uids("persistentvolumeclaims")


def runs_with_claim(pod, claim):
    volumes = pod["spec"]["volumes"]
    claims = [value_at(volume, "persistentVolumeClaim", "claimName") for volume in volumes]
    return claim in claims and pod["status"]["phase"] == "Running"


def test_a_model_that_never_loads_rolls_back_to_one_that_can_start_new_pods(deploy, endpoint):
    deploy(model="chat-1")
    endpoint.wait_for_rollout()

    with endpoint.load() as load, pytest.raises(SagekeelError, match="Timeout waiting"):
        deploy(model="no-such-prefix", patience=5)

    load.assert_nothing_lost()
    endpoint.kubectl("scale", "deployment/chat", "--replicas=2")
    endpoint.wait_for_rollout()
    assert endpoint.answer() == "chat-1 1"


def test_a_failure_after_the_old_volume_has_gone_rolls_back_to_the_old_model(
    deploy, endpoint, model_server
):
    # Its pod, and so its claim, stays for a while after the sidecar has drained.
    slow_to_stop = ["sh", "-c", 'trap "sleep 10; exit" TERM; "$@" & wait', "sh"]
    deploy(model="chat-1", command=[*slow_to_stop, *model_server.command])
    endpoint.wait_for_rollout()

    with endpoint.load() as load:
        with pytest.raises(SagekeelError, match="Later"):
            deploy(model="chat-2", later={"Later": {"kind": "time-out"}})
        endpoint.wait_for_rollout()

    load.assert_nothing_lost()
    assert ("one-shot", "chat-2 1") in load.answers
    assert endpoint.answer() == "chat-1 1"


def test_deleting_the_stack_leaves_none_of_its_objects(deploy, endpoint, account):
    deploy(model="chat-2", previous_models=["chat-1"], replicas=2)
    endpoint.wait_for_rollout()

    account.client("cloudformation").delete_stack(StackName="Serving")

    assert endpoint.kubectl.uids(OBJECTS) == {}
    assert endpoint.kubectl.namespace not in endpoint.kubectl("get", "persistentvolumes")


def test_the_previous_model_can_be_brought_back_without_a_deploy(deploy, endpoint):
    deploy(model="chat-1")
    endpoint.wait_for_rollout()
    deploy(model="chat-2", previous_models=["chat-1"])
    endpoint.wait_for_rollout()

    endpoint.kubectl("rollout", "undo", "deployment/chat")

    endpoint.wait_for_rollout()
    assert endpoint.answer() == "chat-1 1"


def test_a_running_stack_of_the_released_version_updates_and_loses_nothing(deploy, endpoint):
    scaling = {"min_replicas": 2, "max_replicas": 4}
    deploy(released=True, scaling=scaling)
    endpoint.kubectl("scale", "deployment/chat", "--replicas=3")
    endpoint.wait_for_rollout()
    before = endpoint.kubectl.uids(OBJECTS)
    counts = endpoint.kubectl.watch_replicas("chat")

    # The released pods close kept connections as they stop, which no successor can mend.
    with endpoint.load(keep_alive=False) as load:
        deploy(version=2, scaling=scaling)
        endpoint.wait_for_rollout()

    load.assert_nothing_lost()
    assert before.items() <= endpoint.kubectl.uids(OBJECTS).items()
    assert set(counts()) == {3}
    assert endpoint.answer() == "chat-1 2"
