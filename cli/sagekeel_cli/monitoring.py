"""`sagekeel monitoring`: a Grafana dashboard, or Prometheus alerts."""

import argparse
import json
import sys

lazy import yaml

from sagekeel.monitoring.alerts import alert_rules
from sagekeel.monitoring.dashboard import dashboard


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "what",
        choices=("dashboard", "alerts"),
        help="a dashboard as JSON for Grafana to import, or a Prometheus rule file as YAML",
    )


def run(args: argparse.Namespace) -> int:
    if args.what == "dashboard":
        print(json.dumps(dashboard(), indent=2))
    else:
        yaml.safe_dump(alert_rules(), sys.stdout, sort_keys=False, width=sys.maxsize)
    return 0
