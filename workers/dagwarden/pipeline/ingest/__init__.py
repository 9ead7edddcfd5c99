"""Stage 1: from the event logs and the spool into the Redis stream."""
