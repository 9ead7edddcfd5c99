"""HTCondor behind one adapter: the schedd, the collector, event logs and expressions."""
