"""The alerts under `promtool test rules`: each fires on its own fault, and on no other."""

import subprocess

import pytest
import yaml

from sagekeel.monitoring.alerts import alert_rules
from sagekeel_cli import main

MINUTES = 40


def steady(value):
    return f"{value}x{MINUTES}"


def per_minute(count):
    return f"0+{count}x{MINUTES}"


HEALTHY = {
    "sagekeel_slots{}": steady(10),
    "sagekeel_active_requests{}": steady(8),
    "sagekeel_model_ready{}": steady(1),
    "sagekeel_shedding{}": steady(0),
    "sagekeel_unreachable_peers{}": steady(0),
    "model_invocations_total{}": per_minute(600),
    "model_errors_total{}": per_minute(6),
    'sagekeel_refusals_total{reason="queue_full"}': per_minute(1),
    'sagekeel_refusals_total{reason="body_too_large"}': per_minute(300),
    'sagekeel_errors_total{reason="peer_lost"}': steady(0),
    'sagekeel_queue_wait_seconds_bucket{le="10"}': per_minute(600),
    'sagekeel_queue_wait_seconds_bucket{le="30"}': per_minute(600),
    'sagekeel_queue_wait_seconds_bucket{le="+Inf"}': per_minute(600),
}
FAULTS = {
    "SagekeelRequestsRefused": {'sagekeel_refusals_total{reason="queue_full"}': per_minute(60)},
    "SagekeelModelErrors": {"model_errors_total{}": per_minute(60)},
    "SagekeelNoModelReady": {"sagekeel_model_ready{}": steady(0)},
    "SagekeelSlotsNearlyFull": {"sagekeel_active_requests{}": steady(10)},
    "SagekeelQueueWaitLong": {'sagekeel_queue_wait_seconds_bucket{le="10"}': per_minute(500)},
    "SagekeelPeersUnreachable": {"sagekeel_unreachable_peers{}": steady(1)},
    "SagekeelShedding": {"sagekeel_shedding{}": steady(1)},
    "SagekeelHandOffsFail": {'sagekeel_errors_total{reason="peer_lost"}': per_minute(1)},
}


def series_of(pod, changes):
    labels = f'namespace="models", pod="{pod}", '
    return [
        {"series": name.replace("{", "{" + labels).replace(", }", "}"), "values": values}
        for name, values in (HEALTHY | changes).items()
    ]


@pytest.fixture
def assert_firing(tmp_path, capsys):
    """Asserts which (alert, Deployment) pairs fire at any of the given minutes."""
    assert main(["monitoring", "alerts"]) == 0
    (tmp_path / "alerts.yaml").write_text(capsys.readouterr().out)

    def assert_firing(expected, changes_by_pod, minutes=(30,)):
        samples = [
            {"labels": f'{{alertname="{alert}", deployment="{deployment}"}}', "value": 1}
            for alert, deployment in expected
        ]
        query = 'sum by (alertname, deployment) (ALERTS{alertstate="firing"})'
        case = {
            "interval": "1m",
            "input_series": [
                series for item in changes_by_pod.items() for series in series_of(*item)
            ],
            "promql_expr_test": [
                {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}
                for minute in minutes
            ],
        }
        tests = {"rule_files": ["alerts.yaml"], "tests": [case]}
        (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
        command = ["promtool", "test", "rules", "tests.yaml"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return assert_firing


@pytest.mark.parametrize("alert", [rule["alert"] for rule in alert_rules()["groups"][0]["rules"]])
def test_each_alert_fires_for_the_deployment_that_has_its_fault(assert_firing, alert):
    pods = {
        "chat-7d9c5b6f4d-x2bkq": FAULTS[alert],
        "chat-5f8b9d7c6-m4zvw": FAULTS[alert],
        "chat-large-7d9c5b6f4d-x2bkq": {},
    }
    assert_firing([(alert, "chat")], pods)


@pytest.mark.parametrize(
    ("pod", "deployment"),
    [("llama-3-0", "llama-3"), ("llama-3-6b8f7c9d54-77zzb", "llama-3"), ("alone", "alone")],
)
def test_a_pods_name_tells_its_deployment_or_stateful_set(assert_firing, pod, deployment):
    assert_firing([("SagekeelShedding", deployment)], {pod: FAULTS["SagekeelShedding"]})


def test_nothing_fires_for_a_blip_an_idle_or_uncapped_pod_or_one_that_loads(assert_firing):
    jump = "0x10 500x30"
    idle = {name: steady(0) for name in HEALTHY if "_total" in name or "_bucket" in name}
    pods = {
        "blip-0": {
            'sagekeel_refusals_total{reason="queue_full"}': jump,
            'sagekeel_errors_total{reason="peer_lost"}': jump,
            "model_errors_total{}": jump,
        },
        "idle-0": idle,
        "uncapped-0": {"sagekeel_slots{}": steady(0)},
        "growing-0": {},
        "growing-1": {"sagekeel_model_ready{}": steady(0)},
    }
    assert_firing([], pods, minutes=range(MINUTES))
