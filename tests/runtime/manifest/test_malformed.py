import subprocess
import sys
from contextlib import suppress
from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel import SagekeelError
from sagekeel.inference.endpoint import endpoint_of
from sagekeel.lint.manifest import check_manifest
from sagekeel.nested import value_at
from sagekeel.tokens import token_for

WORDS = st.sampled_from(
    ["name", "value", "enabled", "limits", "requests", "s3", "kubernetesVolume", "a/b", "", "1e999"]
)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | WORDS
    | st.just(token_for("P"))
)
JUNK = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner), max_leaves=4
)
RARER_FIELDS = {
    "spec.autoScalingSpec": {"minReplicaCount": 1, "maxReplicaCount": 2, "cloudWatchTrigger": {}},
    "spec.dnsConfig": {},
    "spec.tlsConfig": {},
    "spec.kvCacheSpec.l2CacheSpec": {},
    "spec.kubernetes.volumes": [{"name": "weights"}],
    "spec.metrics.enabled": True,
    "spec.replicas": 1,
    "spec.worker.environmentVariables": [{"name": "A"}, {"name": "B"}],
    "spec.worker.resources.requests": {"cpu": 1, "nvidia.com/gpu": 1},
}


def paths(value, path=()):
    members = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from paths(member, (*path, key))


@settings(max_examples=300)
@given(data=st.data())
def test_junk_anywhere_gives_problems_and_never_a_traceback(
    config, jumpstart, deployment, aws_crds, data
):
    sidecar = deployment(
        MAX_CONCURRENT_REQUESTS="1", MAX_QUEUE_SIZE="1", QUEUE_TIMEOUT="5", HEALTH_PATH="/"
    )
    manifest = deepcopy(
        data.draw(st.sampled_from([config(RARER_FIELDS), config(), jumpstart(), sidecar]))
    )
    for _ in range(data.draw(st.integers(1, 3))):
        *parent, key = data.draw(st.sampled_from(list(paths(manifest))))
        value_at(manifest, *parent)[key] = data.draw(JUNK)
    problems = list(check_manifest(manifest))
    assert all(
        problem.message and problem.path
        for problem in [*problems, *check_manifest(manifest, aws_crds)]
    )
    with suppress(*[SagekeelError] * any(problem.is_error for problem in problems)):
        endpoint_of(manifest)


def test_the_models_are_built_only_when_a_manifest_is_checked():
    code = (
        "import sys, sagekeel.inference.endpoint, sagekeel.lint.manifest as rules;"
        "rules.is_ours({});"
        "print([name for name in sys.modules if name.startswith('sagekeel.inference.manifest')])"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout
        == "[]\n"
    )
