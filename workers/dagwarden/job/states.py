"""HTCondor's numbers for a job's states and universes."""

IDLE, RUNNING, HELD = 1, 2, 5
OFF_THE_POOLS = (7, 9, 12)  # the scheduler, grid and local universes
RERUN_UNIVERSES = (5, 10)  # vanilla, which takes in container and docker, and java
