"""The jobs that wait for an answer in the queue, and the edits that give one."""

from __future__ import annotations

from typing import NamedTuple

from dagwarden import parking
from dagwarden.condor import expressions
from dagwarden.condor.schedd import Schedd
from dagwarden.parking import COOL_DOWN, HELD, IDLE, PARKED, PARKED_UNTIL, REFUNDS, SETTLED

JOBS_AT_ONCE = 2000  # their ids must fit in one argument, of 128 KiB
NOOP = "IsNoopJob"
IS_OFF = f"{REFUNDS} =?= 0 && {SETTLED} is undefined && NumJobCompletions == 0"
LONGEST_SCAN_SECONDS = 3600
FORGET_RESULT = {"ExitCode": "undefined", "ExitSignal": "undefined", "ExitBySignal": "false"}


class Job(NamedTuple):
    cluster: int
    proc: int
    exits: int
    starts: int
    most_runs: int  # its attempts, counting those that failed before they started
    refunds: int
    deadline: int
    sites_cool_down: int  # -1 while the cool-down is ours
    is_off: bool  # submitted while the service was down
    is_parked: bool
    is_charged: bool
    was_held: bool  # after a run that failed
    has_retry: bool  # its own policy runs it again
    dagman: int
    node: str
    pool: str


def unanswered(schedd: Schedd, key: str, pool_attribute: str) -> list[Job]:
    """A running job is left alone: its exit may be counted a moment before it parks."""
    has_news = f"NumJobCompletions =!= {SETTLED} || !{parking.HAS_COOL_DOWN}"
    waits = f"member(JobStatus, {{{IDLE}, {HELD}}}) && {REFUNDS} >= 0 && ({has_news})"
    columns = {
        "cluster": "ClusterId",
        "proc": "ProcId",
        "exits": "NumJobCompletions",
        "starts": "NumJobStarts ?: 0",
        "most_runs": "max({NumJobStarts ?: 0, NumShadowStarts ?: 0})",
        "refunds": REFUNDS,
        "deadline": f"{parking.DEADLINE} ?: 0",
        "sites_cool_down": f"{parking.HAS_COOL_DOWN} ? -1 : ({COOL_DOWN} ?: 0)",
        "is_off": f"({IS_OFF}) =?= true",
        "is_parked": f"{PARKED} =?= true",
        "is_charged": f"{NOOP} =?= true",
        "was_held": f"(JobStatus == {HELD} || LastJobStatus =?= {HELD}) && {parking.FAILED}",
        "has_retry": f"({parking.ON_EXIT_REMOVE} == 0) =?= true",
        "dagman": "DAGManJobId ?: 0",
        "node": 'string(DAGNodeName ?: "")',
        "pool": f'string(MachineAttr{pool_attribute}0 ?: "")',
    }
    constraint = f"{expressions.of_dag(key)} && ({IS_OFF} || {waits})"
    return [Job(*row) for row in schedd.values(constraint, list(columns.values()), JOBS_AT_ONCE)]


def run_again(exits: int, refunds: int, detour: str) -> dict[str, str]:
    return {
        SETTLED: str(exits),
        REFUNDS: str(refunds),
        PARKED_UNTIL: "undefined",
        expressions.DETOUR: detour,
        **dict.fromkeys(expressions.FOR_ONE_RUN, "undefined"),
        NOOP: "false",  # setting this makes the schedd look again at which jobs can run
    }


def charge(now: int) -> dict[str, str]:
    """The schedd ends a no-op job at its next scan, without running it, and logs this result."""
    return {
        "NoopJobExitCode": "ifThenElse(ExitBySignal, undefined, ExitCode)",
        "NoopJobExitSignal": "ifThenElse(ExitBySignal, ExitSignal, undefined)",
        PARKED_UNTIL: str(now + LONGEST_SCAN_SECONDS),
        NOOP: "true",
    }
