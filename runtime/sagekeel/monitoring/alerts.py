"""Prometheus alerting rules, for each Deployment."""

from typing import Any, Literal

from sagekeel.monitoring.queries import Queries

_SUBJECT = "{{ $labels.namespace }}/{{ $labels.deployment }}"
_PERCENTAGE = "{{ $value | humanizePercentage }}"


def alert_rules() -> dict[str, Any]:
    """A rule file, which is also the `spec` of a PrometheusRule."""
    queries = Queries(window="5m")
    lost_relays = queries.rate("sagekeel_errors_total", 'reason="peer_lost"')
    rules = [
        _alert(
            "SagekeelRequestsRefused",
            f"{queries.share_refused()} > 0.01",
            lasting="10m",
            severity="critical",
            summary=f"refuses {_PERCENTAGE} of its requests for lack of room.",
            advice="Add pods. If the load comes in short bursts, lengthen the queue.",
        ),
        _alert(
            "SagekeelModelErrors",
            f"{queries.share_of_errors()} > 0.05",
            lasting="10m",
            severity="critical",
            summary=f"fails {_PERCENTAGE} of the requests that reach its model.",
            advice="sagekeel_errors_total and the sidecar's log give the reasons.",
        ),
        _alert(
            "SagekeelNoModelReady",
            f"{queries.gauge('sagekeel_model_ready')} == 0",
            lasting="15m",
            severity="critical",
            summary="has no pod whose model passes its health check.",
            advice="The sidecar logs the cause of each change of readiness.",
        ),
        _alert(
            "SagekeelSlotsNearlyFull",
            f"{queries.share_of_slots_in_use()} > 0.9",
            lasting="15m",
            severity="warning",
            summary=f"uses {_PERCENTAGE} of its slots.",
            advice="A little more load will queue. Add pods, or raise the autoscaler's maximum.",
        ),
        _alert(
            "SagekeelQueueWaitLong",
            f"{queries.quantile(0.99, 'sagekeel_queue_wait_seconds')} > 10",
            lasting="10m",
            severity="warning",
            summary="has a p99 queue wait of {{ $value | humanizeDuration }}.",
            advice="Add pods, or shorten the queue so that callers are refused sooner.",
        ),
        _alert(
            "SagekeelShedding",
            f"{queries.pods_shedding()} > 0.5",
            lasting="10m",
            severity="warning",
            summary="serves its newest requests first, because callers give up in its queue.",
            advice="The model is overloaded. Add pods.",
        ),
        _alert(
            "SagekeelHandOffsFail",
            f"{lost_relays} > 0",
            lasting="10m",
            severity="warning",
            summary="keeps losing requests that one pod handed to another.",
            advice="Look for pods that crash, and for a NetworkPolicy between them.",
        ),
        _alert(
            "SagekeelPeersUnreachable",
            f"{queries.gauge('sagekeel_unreachable_peers')} > 0",
            lasting="10m",
            severity="warning",
            summary="has pods that cannot reach each other, and so do not share their slots.",
            advice="The sidecar logs why. Let the pods reach each other on both ports.",
        ),
    ]
    return {"groups": [{"name": "sagekeel", "rules": rules}]}


def _alert(
    name: str,
    expression: str,
    *,
    lasting: str,
    severity: Literal["warning", "critical"],
    summary: str,
    advice: str,
) -> dict[str, Any]:
    """`lasting` is longer than the window, so that one bad moment fires nothing."""
    return {
        "alert": name,
        "expr": expression,
        "for": lasting,
        "labels": {"severity": severity},
        "annotations": {"summary": f"{_SUBJECT} {summary}", "description": advice},
    }
