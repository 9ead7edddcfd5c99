"""One snapshot of Redis for the command line, the page and the metrics."""
