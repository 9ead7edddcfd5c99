"""Whether the way in which an attempt ended says anything about where it ran."""

from __future__ import annotations

from dagwarden.model import Attempt, Ending, Outcome
from dagwarden.policy.settings import PolicySettings

# Hold codes that no machine can cause.
_BLAMELESS_HOLDS = frozenset(
    {
        1,  # condor_hold
        4,  # the job's credential is bad
        5,  # the job's policy expression is undefined
        9,  # a streamed output file, which lives on the access point, cannot be opened
        10,  # nor a streamed input file
        14,  # the initial folder is missing
        15,  # submitted on hold
        16,  # input is being spooled
        17,  # the shadow does not suit the job
        22,  # the event log cannot be written
        23,  # the access point cannot use the owner's account
        24,  # the access point has no suitable shadow
        25,  # bad cron settings
        27,  # the access point's policy expression is undefined
        32,  # the input is over the access point's size limit
        33,  # the output is over it
        48,  # the shadow's own hook failed
    }
)
# Vacate codes that mean a fault of the machine. All others are some form of preemption.
_FAULTY_VACATES = frozenset(
    {
        1002,  # shadow exception
        1007,  # starter error
        1008,  # reconnection failed
        1012,  # startd exception
        1020,  # virtual machine error
        1021,  # container error
        1024,  # no scratch folder
        1031,  # the slot is broken
        1036,  # the slot is unhealthy
    }
)
_FIRST_VACATE_CODE = 1000
# Out of memory or disk. As evictions, these come of retry_request_memory or retry_request_disk.
_OUTGROWN_REQUESTS = frozenset({(21, 102), (21, 104), (34, 102), (34, 104)})
_EXITS = (Ending.EXIT, Ending.REQUEUE)
_HOLDS = (Ending.HOLD, Ending.EVICT)


def classify(
    ending: Ending, code: int, subcode: int, reason: str, settings: PolicySettings
) -> Outcome:
    match ending:
        case Ending.NONE:
            return Outcome.RUNNING
        case Ending.EXIT | Ending.REQUEUE:
            return _of_exit(code, settings)
        case Ending.POST:
            return Outcome.FAILURE if code else Outcome.SUCCESS
        case Ending.HOLD:
            return _of_hold(code, reason, settings)
        case Ending.EVICT:
            return _of_eviction(code, subcode, reason, settings)
        case Ending.REMOVE:
            return _failure_if(is_policy_removal(reason))
        case Ending.SHADOW | Ending.DISCONNECT:
            return _failure_if(not _is_access_point_fault(reason))


def is_policy_removal(reason: str) -> bool:
    """Whether a removal's reason names periodic_remove or the site's equivalent."""
    return "periodicremove" in reason.lower().replace("_", "")


def is_named_pool_fault(attempt: Attempt, settings: PolicySettings) -> bool:
    """Whether the settings say that this failure is always the pool's."""
    if attempt.ending in _EXITS:
        return attempt.code in settings.pool_fault_exit_codes
    return attempt.ending in _HOLDS and attempt.code in settings.pool_fault_hold_codes


def named_fault(attempt: Attempt) -> str:
    return f"{'exit' if attempt.ending in _EXITS else 'hold'} code {attempt.code}"


def _of_exit(code: int, settings: PolicySettings) -> Outcome:
    if code == 0:
        return Outcome.SUCCESS
    return _failure_if(code not in settings.job_fault_exit_codes)


def _of_hold(code: int, reason: str, settings: PolicySettings) -> Outcome:
    if code in settings.pool_fault_hold_codes:
        return Outcome.FAILURE
    if code in settings.job_fault_hold_codes or code in _BLAMELESS_HOLDS:
        return Outcome.NEUTRAL
    return _failure_if(not _is_access_point_fault(reason))


def _of_eviction(code: int, subcode: int, reason: str, settings: PolicySettings) -> Outcome:
    # Newer versions put a job back in the queue, with a hold code, where older ones held it.
    is_fault = 0 < code < _FIRST_VACATE_CODE or code in _FAULTY_VACATES
    is_fault &= (code, subcode) not in _OUTGROWN_REQUESTS
    if is_fault or code in settings.pool_fault_hold_codes:
        return _of_hold(code, reason, settings)
    return Outcome.NEUTRAL


def _is_access_point_fault(reason: str) -> bool:
    # A transfer's reason names both ends, so only the words after "failure at" tell.
    if "files failure at " in reason:
        return "files failure at access point" in reason
    # The unedited form, as in shadow exceptions, starts with the side that failed.
    first_part = reason.partition("; STARTER")[0]
    return "SHADOW at " in first_part and (
        "failed to write to file" in first_part
        or ("reading from" in first_part and "STARTER at " not in first_part)
    )


def _failure_if(is_failure: bool) -> Outcome:
    return Outcome.FAILURE if is_failure else Outcome.NEUTRAL
