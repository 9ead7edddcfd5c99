"""The processes that protect running DAGs."""
