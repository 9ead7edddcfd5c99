"""The jobs that wait for an answer in the queue, and the edits that give one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from dagwarden import parking
from dagwarden.condor import expressions
from dagwarden.condor.schedd import Schedd
from dagwarden.model import try_id
from dagwarden.parking import COOL_DOWN, HELD, IDLE, PARKED, PARKED_UNTIL, REFUNDS, SETTLED

JOBS_AT_ONCE = 2000  # their ids must fit in one argument, of 128 KiB
RUNS_REMEMBERED = 64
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
    refunded_runs: str
    shadows: int
    result: int  # its last exit code, or minus the signal
    hold_code: int
    is_hold_answered: bool
    is_hold_refunded: bool
    is_removal_put_off: bool  # while its hold has no answer

    @property
    def refunded(self) -> list[str]:
        return [try_id(self.cluster, self.proc, int(run)) for run in self.refunded_runs.split()]

    def tries(self, first: int = 1) -> list[str]:
        """Its last attempt is one of those from `starts` on: not every attempt is a start."""
        runs = range(max(first, 1, self.most_runs - RUNS_REMEMBERED), self.most_runs + 1)
        return [try_id(self.cluster, self.proc, run) for run in runs]


def unanswered(schedd: Schedd, key: str, pool_attribute: str) -> list[Job]:
    """A running job is left alone: its exit may be counted a moment before it parks."""
    has_news = f"NumJobCompletions =!= {SETTLED} || !{parking.HAS_COOL_DOWN}"
    waits = f"member(JobStatus, {{{IDLE}, {HELD}}}) && {REFUNDS} >= 0 && ({has_news})"
    constraint = f"{expressions.of_dag(key)} && ({IS_OFF} || {waits})"
    return _jobs(schedd, constraint, pool_attribute, JOBS_AT_ONCE)


def held(schedd: Schedd, key: str, pool_attribute: str, *, answered_too: bool) -> list[Job]:
    """Those whose last run ended in the hold that they are in."""
    constraint = f"{expressions.of_dag(key)} && {parking.HELD_IN_A_RUN} && {REFUNDS} >= 0"
    if answered_too:
        return _jobs(schedd, constraint, pool_attribute, 0)
    constraint += f" && {parking.HOLD_STAYS} =!= NumShadowStarts"
    return _jobs(schedd, constraint, pool_attribute, JOBS_AT_ONCE)


def _jobs(schedd: Schedd, constraint: str, pool_attribute: str, most: int) -> list[Job]:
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
        "node": 'string(DAGNodeName ?: strcat(ClusterId, ".", ProcId))',
        "pool": f'string(MachineAttr{pool_attribute}0 ?: "")',
        "refunded_runs": f'string({parking.REFUNDED_RUNS} ?: "")',
        "shadows": "NumShadowStarts ?: 0",
        "result": "(ExitBySignal ? -ExitSignal : ExitCode) ?: 0",
        "hold_code": "HoldReasonCode ?: 0",
        "is_hold_answered": f"({parking.HOLD_STAYS} == NumShadowStarts) =?= true",
        "is_hold_refunded": f"({parking.HOLD_REFUNDED} == NumShadowStarts) =?= true",
        "is_removal_put_off": f'regexp("{parking.HOLD_STAYS}", unparse(PeriodicRemove))',
    }
    return [Job(*row) for row in schedd.values(constraint, list(columns.values()), most)]


def run_again(job: Job, tries: Iterable[str], refunds: int, detour: str) -> dict[str, str]:
    """`tries` are those that it is given back now."""
    runs = [*job.refunded_runs.split(), *(each.rpartition(".")[2] for each in tries)]
    return {
        SETTLED: str(job.exits),
        REFUNDS: str(refunds),
        parking.REFUNDED_RUNS: expressions.literal(" ".join(runs)),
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
