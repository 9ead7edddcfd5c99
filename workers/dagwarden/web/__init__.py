"""The exporter: Prometheus metrics and the status page."""
