"""Reading HTCondor's event logs: from bytes to events, and from events to attempts."""
