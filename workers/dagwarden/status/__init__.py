"""One snapshot of the service and its DAGs, for the command line, the page and the metrics."""

from dagwarden.status.reporter import Reporter
from dagwarden.status.snapshot import DagReport, Histogram, PoolReport, Report, ServiceReport

__all__ = ["DagReport", "Histogram", "PoolReport", "Report", "Reporter", "ServiceReport"]
