"""A Grafana dashboard and Prometheus alerts over the sidecar's metrics."""
