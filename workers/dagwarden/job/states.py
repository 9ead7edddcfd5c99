"""HTCondor's numbers for a job's states and universes."""

IDLE, RUNNING, HELD = 1, 2, 5
RERUN_UNIVERSES = (5, 10)  # vanilla, which takes in container and docker, and java
