"""A deploy that changes the model of several pods waits for them in stages."""

import pytest

from sagekeel.errors import SagekeelError


def test_a_stage_holds_a_stuck_rollout_and_passes_a_sound_one(deploy, endpoint):
    deploy(model="chat-1", replicas=3)
    endpoint.wait_for_rollout()

    with pytest.raises(SagekeelError, match="Pods of the last model are down to 1"):
        deploy(model="no-such-prefix", replicas=3, patience=5)
    deploy(model="chat-2", replicas=3)

    assert endpoint.answer() == "chat-2 1"
