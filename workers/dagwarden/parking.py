"""The job attributes that park a failed job until it is refunded or charged.

A failure puts the job back in the queue, where the schedd's cool-down keeps it from running. That
costs the negotiator nothing, and lapses by itself. The service answers by raising `SETTLED`. Only
the first unanswered failure parks, so without the service a job runs once more at most.

A guard folder holds a copy of this file, so it uses the standard library only.
"""

from __future__ import annotations

from collections.abc import Iterable

SETTLED = "DagwardenSettled"  # the job's exits that have been answered; undefined: it never parks
REFUNDS = "DagwardenRefunds"
REFUNDED_RUNS = "DagwardenRefundedRuns"  # their numbers, so that none is given back twice
# Each of these two names a hold by the job's NumShadowStarts. NumHolds may count one hold thrice.
HOLD_STAYS, HOLD_REFUNDED = "DagwardenHoldStays", "DagwardenHoldRefunded"
BUG = "DagwardenBugResult"  # jobs like this one end so on every pool, so it is not worth parking
PARKED = "DagwardenParked"
PARKED_UNTIL = "DagwardenParkedUntil"  # the service puts this off while the job should wait
UNANSWERED = "DagwardenUnanswered"
DEADLINE = "DagwardenDeadline"
COOL_DOWN = "JobCoolDownExpiration"
ON_EXIT_REMOVE = "OnExitRemove"
# The user's other policies, by submit command. They must not see a parked job or a refunded run.
POLICIES = {
    "on_exit_hold": "OnExitHold",
    "periodic_hold": "PeriodicHold",
    "periodic_release": "PeriodicRelease",
    "periodic_remove": "PeriodicRemove",
}
RUN_COUNTERS = "NumJobStarts|NumJobCompletions|NumShadowStarts|JobRunCount"
# The schedd overwrites the cool-down if the site has one of its own.
HAS_COOL_DOWN = f'regexp("{PARKED}", unparse({COOL_DOWN}))'
FIRST_VERSION = (23, 8)  # an older schedd has no cool-down, and would run a parked job again
FAILED = "(ExitBySignal =?= true || (ExitCode ?: 0) != 0)"
IDLE, HELD = 1, 5
BY_A_PERSON, BY_ITS_POLICY, BY_THE_SITES_POLICY = 1, 3, 26  # hold codes
# condor_hold overwrites the code of a job that is held already.
HELD_IN_A_RUN = f"JobStatus == {HELD} && LastJobStatus > {IDLE} && HoldReasonCode != {BY_A_PERSON}"
UNIVERSES = "{5, 10}"  # vanilla, which takes in container and docker, and java
HEARTBEAT_SECONDS = 60


def attributes(park_seconds: int) -> dict[str, str]:
    """All but `SETTLED`, which turns parking on, and the policies."""
    # A job that comes from a hold has been dealt with, by its policy or by a person.
    just_failed = f"JobStatus == {IDLE} && LastJobStatus =!= {HELD} && {UNANSWERED}"
    return {
        REFUNDS: "0",
        UNANSWERED: f"NumJobCompletions - 1 =?= {SETTLED} && {FAILED}",
        DEADLINE: f"max({{EnteredCurrentStatus + {park_seconds}, {PARKED_UNTIL} ?: 0}})",
        PARKED: f"{just_failed} && time() < {DEADLINE}",
        COOL_DOWN: cool_down(),
    }


def cool_down(sites_own: int = 0) -> str:
    return f"ifThenElse({PARKED}, {DEADLINE}, {sites_own})"


def on_exit_remove(own: str, max_refunds: int, final_codes: str, futile: str = "false") -> str:
    """`own` is what the job would have without us, and decides again once the job is idle.

    A failure is not parked if it could never be refunded: its result is one of `final_codes`, or
    the `futile` expression holds.
    """
    result = "ifThenElse(ExitBySignal, -ExitSignal, ExitCode)"
    conditions = [
        UNANSWERED,
        f"JobStatus != {IDLE}",
        f"{REFUNDS} < {max_refunds}",
        f"member(JobUniverse, {UNIVERSES})",
        HAS_COOL_DOWN,
        'versionLT(split(CondorVersion)[1], "{}.{}") =!= true'.format(*FIRST_VERSION),
        f"!member({result}, {{JobSuccessExitCode ?: 0, {BUG} ?: 0, {final_codes}}})",
        f"({futile}) =!= true",
        # Such a job may refuse a second run, and would be stranded.
        f'!regexp("{RUN_COUNTERS}", unparse(Requirements), "i")',
    ]
    return f"ifThenElse(({' && '.join(conditions)}) =?= true, false, {own})"


def policy(attribute: str, own: str, max_refunds: int) -> str:
    """One of `POLICIES`. A job is not removed for a hold that may yet be refunded."""
    waits = PARKED
    if attribute == POLICIES["periodic_remove"]:
        hold_waits = [
            HELD_IN_A_RUN,
            f"{SETTLED} isnt undefined && {HOLD_STAYS} =!= NumShadowStarts",
            f"time() < {DEADLINE}",
            # Or a job that is released each time would never be removed.
            f"PeriodicRelease =!= true && NumShadowStarts <= {max_refunds}",
        ]
        waits = f"({PARKED} || {' && '.join(hold_waits)})"
    return f"{waits} =!= true && {without_refunds(own)}"


def without_refunds(expression: str) -> str:
    """Its value, were the refunded runs not counted.

    By rewriting its text: in a daemon's cache, a nested ad cannot see the job's attributes.
    """
    counter = f"[[:<:]](MY[.])?({RUN_COUNTERS})[[:>:]]"
    text = rf'replaceAll("{counter}", string({{{expression}}}), "(\0 - {REFUNDS})", "i")'
    return f'ifThenElse({REFUNDS} > 0, eval(strcat({text}, "[0]")), {expression})'


def codes(results: Iterable[int]) -> str:
    """For `final_codes`, which must not be empty."""
    return ", ".join(map(str, sorted(results))) or "0"


def heartbeat(now: float) -> str:
    """Submit lines that turn parking on, for as long as the service is likely to be there."""
    return (
        f"DagwardenIsUp = time() < {int(now) + HEARTBEAT_SECONDS} ? 1 : 0\n"
        f"if $INT(DagwardenIsUp)\nMY.{SETTLED} = 0\nendif\n"
    )
