"""The job attributes by which a failed job decides, from its own ad, to run again elsewhere.

A job cannot write to its ad, but at each start the schedd expands `$$([...])` and keeps the result.
So each start leaves a memo: whether the run before was given back, and what the service had said.
An exit is judged by that memo alone. It then comes out the same in the shadow, in the queue and at
the next start, whatever the service edits in between.

The memo's fields:
    exits, starts, holds   HTCondor's counters at this start
    began                  the time
    extra                  the runs given back so far, and what they added to each counter:
    extraExits, extraStarts, extraHolds
    had                    those of them that the service has not refunded
    last                   the result of the run before
    requeues               the job's own policy asked for this run
    room                   no policy, of the user's or the site's, forbids another start
    works, probe           the service knows that this place works; the job is its probe
    own                    the results that the service has marked as this kind's own
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from dagwarden.job.as_if import as_if, fields
from dagwarden.job.expressions import PROBE, SHUNS, Naming, list_of, parent_slot
from dagwarden.job.states import HELD, IDLE, RERUN_UNIVERSES, RUNNING
from dagwarden.job.terms import Terms
from dagwarden.model import HOLD_RESULTS

# Set at submit
HEAD_START = "DagwardenHeadStart"
OWN_EXIT = "DagwardenOwnExit"  # the OnExitRemove that the job would have without us
# Set by the service
ADVISED = "DagwardenAdvised"  # the NumShadowStarts that the next two are for
ADVICE, ADVICE_UNTIL = "DagwardenAdvice", "DagwardenAdviceUntil"
WORKS = "DagwardenWorks"
REFUNDS = "DagwardenRefunds"
OWN_RESULTS = "DagwardenOwnResults"
IN_DOUBT = "DagwardenInDoubt"  # when the place on which it runs came under suspicion
# Worked out by the job
START, MEMO, NEXT_MEMO = "DagwardenStart", "DagwardenMemo", "DagwardenNextMemo"
RESULT, ROOM, PLAIN = "DagwardenResult", "DagwardenRoom", "DagwardenPlain"
IF_WAITING, IF_RESTARTED = "DagwardenIfWaiting", "DagwardenIfRestarted"
DESERVES, AGAIN, WAS_AGAIN = "DagwardenDeserves", "DagwardenAgain", "DagwardenWasAgain"
PARKED, FAILED_AT, DEADLINE = "DagwardenParked", "DagwardenFailedAt", "DagwardenDeadline"

ON_EXIT_REMOVE, ON_EXIT_HOLD, PERIODIC_RELEASE = "OnExitRemove", "OnExitHold", "PeriodicRelease"
PERIODIC_HOLD, PERIODIC_REMOVE = "PeriodicHold", "PeriodicRemove"
POLICIES = {
    ON_EXIT_REMOVE: "on_exit_remove",
    ON_EXIT_HOLD: "on_exit_hold",
    PERIODIC_HOLD: "periodic_hold",
    PERIODIC_RELEASE: "periodic_release",
    PERIODIC_REMOVE: "periodic_remove",
}
REQUESTS = {"RequestMemory": "request_memory", "RequestDisk": "request_disk"}
FOLLOWS_USAGE = "Usage|ImageSize|SetSize"  # in a request
RUN_COUNTERS = "NumJobStarts|NumJobCompletions|NumShadowStarts|JobRunCount|NumJobMatches"
HISTORY_LENGTH = "JobMachineAttrsHistoryLength"
PLACES_REMEMBERED = 3  # the last one takes two entries of the history
ADVICE_SECONDS = 10  # for which a job that has just failed waits for the service's word
RELEASE_SECONDS = 60  # HTCondor's default PERIODIC_EXPR_INTERVAL

# A start, a transfer, a hook or a container has failed.
_MACHINES_HOLDS = frozenset({6, 7, 8, 12, 13, 18, 19, 35, 45})
_LIMIT_HOLDS = (3, 21, 46, 47)  # by periodic_hold, by the startd, or for an allowed duration
RELEASED_HOLDS = (*sorted(_MACHINES_HOLDS), *_LIMIT_HOLDS)
_EXIT = "(ExitBySignal =?= true ? -ExitSignal : ExitCode)"
_SUCCESS = "JobSuccessExitCode ?: 0"
_STARTS, _HOLDS, _SHADOWS = (
    f"({name} ?: 0)" for name in ("NumJobStarts", "NumHolds", "NumShadowStarts")
)
# For a job that was running when `watch` reached it, or has yet to start.
_FIRST_MEMO = (
    "[exits=0;starts=0;holds=0;began=0;extra=0;extraExits=0;extraStarts=0;extraHolds=0;had=0;"
    f"last=0;requeues=false;room={ROOM};works=false;probe=false;own={{0}}]"
)


class HeadStart(IntEnum):
    """The extra runs that a job's node has had, or will get, outside this job."""

    NONE = 0
    SPARE_TRY = 1
    RETRIED = 2


def attributes(terms: Terms, final_codes: str, futile: str = "false") -> dict[str, str]:
    """All but `HEAD_START`, `OWN_EXIT` and the policies.

    `final_codes` are results that the job's node acts on, and `futile` is its retry_until.
    """
    faults = [*map(str, terms.job_fault_exit_codes), final_codes]
    return {
        START: f'"$$([isString({NEXT_MEMO}) ? {NEXT_MEMO} : 0])"',
        # Only the shadow's copy of the ad has it expanded in place.
        MEMO: f'eval(regexp("[$]", {START}) ? (MATCH_EXP_{START} ?: "{_FIRST_MEMO}") : {START})',
        NEXT_MEMO: _next_memo(),
        RESULT: _result(terms),
        ROOM: _room(terms),
        **_states_to_come(),
        PLAIN: _plain_counters(),
        DESERVES: _deserves(terms, faults, futile),
        AGAIN: _again(terms, _seconds_run()),
        WAS_AGAIN: _again(terms, "LastRemoteWallClockTime"),
        **_parking(terms),
    }


def overruling(policy: str, own: str) -> dict[str, str]:
    """The user's or the site's own expression has the word wherever our ruling is undefined.

    HTCondor then judges that text itself, and the lines of its log that quote it stay short.
    """
    return {policy: f"{ruling_of(policy)} ?: ({own})", ruling_of(policy): _ruling(policy)}


def ruling_of(policy: str) -> str:
    return f"Dagwarden{policy}"


def _ruling(policy: str) -> str:
    """Ours while a run is given back. After that it is the job's own, on plain counters."""
    is_ours, value = AGAIN, "false"
    if policy == PERIODIC_RELEASE:
        is_ours, value = f"{AGAIN} && {RESULT} >= {HOLD_RESULTS}", "true"
    if policy in (PERIODIC_HOLD, PERIODIC_REMOVE):
        is_ours = f"(JobStatus == {IDLE} && time() < {DEADLINE} && {AGAIN}) =?= true"
    plain = _own(policy, PLAIN, follow=True)
    ruling = f"{is_ours} ? {value} : ({MEMO}.extra > 0) =?= true ? {plain} : undefined"
    # The schedd asks this of every queued job, so one that has never run must be quick to tell.
    return f"{_SHADOWS} == 0 ? undefined : {ruling}"


def history_length(own: str) -> str:
    return f"max({{{own}, {PLACES_REMEMBERED}}})"


def floored(request: str, own: str) -> str:
    """A request that follows the job's usage would shrink after a short run."""
    return f"max({{int(MATCH_EXP_{_first(request)} ?: 0), {own}}})"


def floor_of(request: str) -> dict[str, str]:
    """What `floored` reads."""
    return {_first(request): f'"$$([isError(int({request})) ? 0 : (int({request}) ?: 0)])"'}


def last_places(naming: Naming) -> dict[str, str]:
    """True on the pools, the hosts and the slot of the job's last failures."""

    def same(name: str, age: int) -> str:
        return f"TARGET.{name} == MachineAttr{name}{age}"

    def either(terms: Iterable[str]) -> str:
        return " || ".join(f"({term}) =?= true" for term in terms)

    pool, host = naming.pool, naming.host
    return {
        "pool": either(f"({same(pool, age)}) ?: ({same(host, age)})" for age in (0, 2)),
        "host": either(f"({same(pool, age)}) =!= false && {same(host, age)}" for age in (0, 2)),
        "slot": f"{parent_slot('TARGET.Name')} =?= {parent_slot('LastRemoteHost')}",
    }


def _first(request: str) -> str:
    return f"Dagwarden{request}"


def _next_memo() -> str:
    def added(field: str, amount: str) -> str:
        return f"{MEMO}.{field} + ({WAS_AGAIN} ? {amount} : 0)"

    memo = fields(
        {
            "exits": "NumJobCompletions",
            "starts": _STARTS,
            "holds": _HOLDS,
            "began": "time()",
            "extra": added("extra", "1"),
            "extraExits": added("extraExits", f"int(NumJobCompletions > {MEMO}.exits)"),
            "extraStarts": added("extraStarts", f"int({_STARTS} > {MEMO}.starts)"),
            "extraHolds": added("extraHolds", f"{_HOLDS} - {MEMO}.holds"),
            "had": f"{added('extra', '1')} - ({REFUNDS} ?: 0)",
            "last": f"{RESULT} == 0 ? {MEMO}.last : {RESULT}",
            "requeues": f"JobMaxRetries is undefined && ({OWN_EXIT} == 0) =?= true",
            "room": ROOM,
            "works": f"{WORKS} =?= true",
            "probe": f"{PROBE} isnt undefined",
            "own": f'"{{0", {OWN_RESULTS} ?: "", "}}"',
        },
    )
    return f'strcat("[", {memo}, "]")'


def _in_doubt() -> str:
    return f"({MEMO}.probe || ({IN_DOUBT} >= {MEMO}.began) =?= true)"


def _by_the_machine(terms: Terms, prefix: str) -> str:
    codes = _MACHINES_HOLDS - {*terms.job_fault_hold_codes}
    code, named = f"{prefix}HoldReasonCode", sorted(terms.pool_fault_hold_codes)
    is_ours = f'regexp("files failure at access point", {prefix}HoldReason)'
    usual = f"member({code}, {list_of(sorted(codes))}) && {is_ours} =!= true"
    return f"(member({code}, {list_of(named)}) || {usual})" if named else usual


def _result(terms: Terms) -> str:
    """How the run of the memo has ended, as `Attempt.result` has it. 0: in no failure."""
    limits = list_of(sorted({*_LIMIT_HOLDS} - {*terms.job_fault_hold_codes}))

    def of_hold(prefix: str) -> str:
        code = f"{prefix}HoldReasonCode"
        has_hung = f"member({code}, {limits}) && !{has_exited} && {IN_DOUBT} >= {MEMO}.began"
        counts = f"({_by_the_machine(terms, prefix)} || {has_hung}) =?= true"
        return f"{counts} ? {HOLD_RESULTS} + {code} : {exited}"

    has_exited = f"(NumJobCompletions > {MEMO}.exits)"
    exited = f"{has_exited} ? {_EXIT} : 0"
    was_held = f"{_HOLDS} > {MEMO}.holds"
    return f"JobStatus == {HELD} ? ({of_hold('')}) : {was_held} ? ({of_hold('Last')}) : {exited}"


def _states_to_come() -> dict[str, str]:
    waiting = dict.fromkeys(RUN_COUNTERS.split("|"), _SHADOWS)
    restarted = dict.fromkeys(waiting, f"{_SHADOWS} + 1") | {"NumJobCompletions": _SHADOWS}
    return {
        IF_WAITING: fields(waiting | {"JobStatus": str(IDLE)}),
        IF_RESTARTED: fields(restarted | {"JobStatus": str(RUNNING)}),
    }


def _room(terms: Terms) -> str:
    """At a start: whether the job may have one more, with all of its own retries."""
    conditions = [
        f"member(JobUniverse, {list_of(RERUN_UNIVERSES)})",
        "JobMaxRetries =!= 0",
        # Such a job may match no machine again, and would be stranded.
        f'!regexp("{RUN_COUNTERS}", unparse(Requirements), "i")',
        f'regexp("{ruling_of(ON_EXIT_REMOVE)}", unparse({ON_EXIT_REMOVE}))',
        *(
            f"({_own(policy, state)} != 0) =!= true"
            for policy in (PERIODIC_HOLD, PERIODIC_REMOVE)
            for state in (IF_WAITING, IF_RESTARTED)
        ),
    ]
    if terms.site.most_starts:
        conditions.append(f"{_SHADOWS} + (JobMaxRetries ?: 0) < {terms.site.most_starts}")
    return f"({' && '.join(conditions)}) =?= true"


def _plain_counters() -> str:
    less = {"NumJobCompletions": "extraExits", "NumJobStarts": "extraStarts"}
    less |= {"NumHolds": "extraHolds"}
    less |= dict.fromkeys(("NumShadowStarts", "JobRunCount", "NumJobMatches"), "extra")
    return fields({name: f"({name} ?: 0) - {MEMO}.{field}" for name, field in less.items()})


def _own(policy: str, changed: str, *, follow: bool = False) -> str:
    """The job's own policy, with those fields changed."""
    source, default = (OWN_EXIT, "true") if policy == ON_EXIT_REMOVE else (policy, "false")
    without_us = f'"{ruling_of(policy)}=undefined;"'
    return f"({as_if(source, changed, without_us, follow=follow)} ?: {default})"


def _deserves(terms: Terms, final: Iterable[str], futile: str) -> str:
    is_alike = f"member({MEMO}.last, {{0, {RESULT}}})"
    had = f"{MEMO}.had + ({_in_doubt()} ? 0 : {HEAD_START})"
    is_open = (
        f"{had} <= ({MEMO}.works && {is_alike} ? 0 : 1)"
        # Its own requeues have used up its runs, and this is another result.
        f" || {MEMO}.requeues && !{is_alike}"
    )
    conditions = [
        f"!member({RESULT}, {list_of([0, _SUCCESS, *final])})",
        f"!member({RESULT}, {MEMO}.own)",
        f"({RESULT} >= {HOLD_RESULTS} || ({futile}) =!= true)",
        f"{MEMO}.room && {MEMO}.extra < {terms.max_refunds} && ({is_open})",
        # A write-once store would refuse the second upload.
        '!regexp("(?<!Cedar)FilesCountLastRun = [1-9]", unparse(TransferOutputStats), "i")',
    ]
    if terms.site.most_holds:
        conditions.append(f"({RESULT} < {HOLD_RESULTS} || {_HOLDS} < {terms.site.most_holds})")
    return " && ".join(conditions)


def _seconds_run() -> str:
    has_ended = f"member(JobStatus, {list_of((IDLE, HELD))})"
    return f"({has_ended} ? LastRemoteWallClockTime : time() - JobCurrentStartDate)"


def _again(terms: Terms, seconds: str) -> str:
    is_long = f"({seconds} > {terms.long_run_seconds}) =?= true"
    return f"({DESERVES} && (!({is_long}) || {_in_doubt()})) =?= true"


def _parking(terms: Terms) -> dict[str, str]:
    """These go into matching, so they read no memo, and nothing in which unstarted jobs differ."""
    has_failed = f"!member({_EXIT} ?: 0, {{0, {_SUCCESS}}}) || {_by_the_machine(terms, 'Last')}"
    is_advised = f"{ADVISED} =?= NumShadowStarts"
    release = f"(LastHoldReasonCode is undefined ? 0 : {RELEASE_SECONDS})"
    naming = Naming(terms.pool_attribute, terms.host_attribute)
    by_itself = f"time() < {FAILED_AT} + {ADVICE_SECONDS} || {last_places(naming)['pool']}"
    return {
        PARKED: f"{_SHADOWS} > 0 && JobStatus == {IDLE} && ({has_failed}) =?= true",
        FAILED_AT: "JobCurrentStartDate + int(LastRemoteWallClockTime)",
        DEADLINE: f"{is_advised} ? {ADVICE_UNTIL} : {FAILED_AT} + {release} + {terms.park_seconds}",
        SHUNS: f"{PARKED} && time() < {DEADLINE} && ({is_advised} ? {ADVICE} : {by_itself})",
    }
