"""Says whose fault each failure is, and when a workflow has stalled. It changes no job."""
