"""How `status`, `events` and `explain` print a report."""
