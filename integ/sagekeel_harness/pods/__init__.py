"""Local pods: the real sidecar in front of a scripted model, or the user's server or image."""

from sagekeel_harness.pods.burst import Burst, rehearse_burst
from sagekeel_harness.pods.call import Call
from sagekeel_harness.pods.model import ScriptedModel
from sagekeel_harness.pods.model_image import ModelImage
from sagekeel_harness.pods.pod import Pod
from sagekeel_harness.pods.reply import Reply, Seen
from sagekeel_harness.pods.service import Service
from sagekeel_harness.pods.sockets import Address, peer_addresses
from sagekeel_harness.pods.waiting import wait_until

__all__ = [
    "Address",
    "Burst",
    "Call",
    "ModelImage",
    "Pod",
    "Reply",
    "ScriptedModel",
    "Seen",
    "Service",
    "peer_addresses",
    "rehearse_burst",
    "wait_until",
]
