"""Pools that have real sites' rules, and the submit lines that each asks of a job."""

from typing import NamedTuple


class Profile(NamedTuple):
    config: str = ""
    submit: str = ""
    most_starts: int | None = None  # if that is fewer than a job gives itself


OSPOOL = Profile(
    """
STARTD_NAME = glidein_3141592_2718281828@a-worker-node-with-a-long-name.campus.example
START = TARGET.ProjectName isnt undefined
SYSTEM_PERIODIC_HOLD_NAMES = starts
SYSTEM_PERIODIC_HOLD_starts = JobUniverse == 5 && JobStatus == 1 && NumShadowStarts >= 30
SYSTEM_JOB_MACHINE_ATTRS = Cpus SlotWeight GLIDEIN_Site Name
SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH = 5
""",
    '+ProjectName = "Physics"',
)
STRICT = Profile(
    """
SUBMIT_REQUIREMENT_NAMES = group universe
SUBMIT_REQUIREMENT_group = JobUniverse == 7 || AcctGroup isnt undefined
SUBMIT_REQUIREMENT_universe = JobUniverse != 12
SYSTEM_PERIODIC_HOLD = JobUniverse == 5 && NumJobStarts > 2
""",
    "accounting_group = physics",
    most_starts=2,
)
# HTCondor's own, where the disposable pool has quick ones.
DEFAULT_INTERVALS = Profile(
    """
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_MIN_INTERVAL = 5
NEGOTIATOR_CYCLE_DELAY = 20
UPDATE_INTERVAL = 300
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
PERIODIC_EXPR_INTERVAL = 60
"""
)
PROFILES = {"quick": Profile(), "ospool": OSPOOL, "strict": STRICT}
