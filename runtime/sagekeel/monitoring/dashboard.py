"""A Grafana dashboard, in the classic JSON model."""

from dataclasses import dataclass
from typing import Any

from sagekeel.monitoring.queries import POD_SUFFIX, Queries

_DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_COLUMNS = 2
_GRID_WIDTH = 24
_PANEL_HEIGHT = 8


@dataclass(frozen=True)
class _Panel:
    title: str
    description: str
    unit: str
    queries: dict[str, str]
    """By what each adds to the legend."""


def dashboard() -> dict[str, Any]:
    return {
        "uid": "sagekeel",
        "title": "sagekeel",
        "tags": ["sagekeel"],
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,  # One crosshair over all panels.
        "templating": {"list": _variables()},
        "panels": [_panel_json(index, panel) for index, panel in enumerate(_panels())],
    }


def _panels() -> list[_Panel]:
    chosen_pods = ('namespace=~"$namespace"', f'pod=~"(?:$deployment){POD_SUFFIX}"')
    queries = Queries("$__rate_interval", chosen_pods)
    return [
        _Panel(
            "Slots in use",
            "The share of all pods' slots that hold a request.",
            "percentunit",
            {"": queries.share_of_slots_in_use()},
        ),
        _Panel(
            "Requests",
            "Abandoned requests are those that hold a slot for a caller who has left.",
            "short",
            {
                "running": queries.gauge("sagekeel_active_requests"),
                "waiting": queries.gauge("sagekeel_queued_requests"),
                "abandoned": queries.gauge("sagekeel_abandoned_requests"),
                "slots": queries.gauge("sagekeel_slots"),
            },
        ),
        _Panel(
            "Queue wait",
            "How long the requests that reached the model had waited for a slot.",
            "s",
            {
                "p50": queries.quantile(0.5, "sagekeel_queue_wait_seconds"),
                "p99": queries.quantile(0.99, "sagekeel_queue_wait_seconds"),
            },
        ),
        _Panel(
            "Refusals by reason",
            "Requests that the sidecar answered itself.",
            "reqps",
            {"{{reason}}": queries.rate("sagekeel_refusals_total", by="reason") + " > 0"},
        ),
        _Panel(
            "Shedding",
            "Pods that serve their newest waiter first, because callers give up in the queue.",
            "short",
            {"pods": queries.pods_shedding()},
        ),
        _Panel(
            "Hand-offs",
            "Requests that found no free slot on their own pod, and ran on another.",
            "reqps",
            {
                "handed off": queries.rate("sagekeel_handoffs_total", 'direction="sent"'),
                "all": queries.rate("model_invocations_total"),
            },
        ),
        _Panel(
            "Errors by reason",
            "The model's 5xx answers, and requests that broke on the way.",
            "reqps",
            {"{{reason}}": queries.rate("sagekeel_errors_total", by="reason") + " > 0"},
        ),
        _Panel(
            "Model latency",
            "From taking a slot to the answer's first byte, and to its end.",
            "ms",
            {
                "first byte p99": queries.quantile(0.99, "model_ttfb_milliseconds"),
                "whole answer p50": queries.quantile(0.5, "model_latency_milliseconds"),
                "whole answer p99": queries.quantile(0.99, "model_latency_milliseconds"),
            },
        ),
    ]


def _panel_json(index: int, panel: _Panel) -> dict[str, Any]:
    row, column = divmod(index, _COLUMNS)
    width = _GRID_WIDTH // _COLUMNS
    targets = [
        {
            "refId": chr(ord("A") + number),
            "datasource": _DATA_SOURCE,
            "expr": query,
            "legendFormat": "{{namespace}}/{{deployment}} " + legend,
        }
        for number, (legend, query) in enumerate(panel.queries.items())
    ]
    return {
        "id": index + 1,
        "type": "timeseries",
        "title": panel.title,
        "description": panel.description,
        "datasource": _DATA_SOURCE,
        "gridPos": {"x": column * width, "y": row * _PANEL_HEIGHT, "w": width, "h": _PANEL_HEIGHT},
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": targets,
    }


def _variables() -> list[dict[str, Any]]:
    one_or_all = {
        "type": "query",
        "datasource": _DATA_SOURCE,
        "refresh": 2,  # When the time range changes.
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }
    return [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        {
            "name": "namespace",
            "label": "Namespace",
            "query": "label_values(sagekeel_active_requests, namespace)",
            **one_or_all,
        },
        {
            "name": "deployment",
            "label": "Deployment",
            "query": 'label_values(sagekeel_active_requests{namespace=~"$namespace"}, pod)',
            "regex": f"/^(.+?){POD_SUFFIX}$/",
            **one_or_all,
        },
    ]
