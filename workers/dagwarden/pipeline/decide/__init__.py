"""Stage 3: from counted records to what the schedd should have."""
