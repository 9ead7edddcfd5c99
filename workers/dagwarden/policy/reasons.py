"""A verdict in one plain sentence. Nothing reads these words back."""

from __future__ import annotations

from signal import Signals

from dagwarden.model import Action, Attempt, Cause, Ending, Place, State
from dagwarden.policy.evidence import ANY, EVICTION
from dagwarden.policy.outcome import named_fault
from dagwarden.policy.places import TRAIT, level, site_of
from dagwarden.policy.tuning import SLOWER
from dagwarden.policy.verdict import Verdict

_FIXED = {
    (State.PAUSED, Cause.FAILURES): "Its latest jobs failed. It waits until more is known.",
    (State.PAUSED, Cause.EVICTIONS): "Its latest jobs were evicted. It waits until more is known.",
    (State.PAUSED, Cause.HANG): (
        f"Its jobs have run for over {SLOWER:.0f} times as long as any that succeeded."
        " It waits for one of them to end."
    ),
    (State.PAUSED, Cause.SILENCE): (
        "Jobs succeed there far more quickly than anywhere else. Check that they did their work."
    ),
    (State.PROBATION, Cause.OUTAGE): (
        "Jobs that have worked now fail everywhere, so they wait until a probe succeeds."
    ),
    (State.PROBATION, Cause.EXPIRY): (
        "Its exclusion has run out, so it gets a few jobs to prove itself."
    ),
    (State.PROBATION, Cause.HEARSAY): (
        "Another of your workflows had trouble there lately, so it gets a few jobs first."
    ),
    (State.HEALTHY, Cause.EXPIRY): "The manual exclusion has run out.",
    (State.HEALTHY, Cause.UNUSED): "The machine has left.",
    (State.HEALTHY, Cause.UNFOUNDED): "Its failures do not stand out from those elsewhere.",
    (State.HEALTHY, Cause.LAST_POOL): "It is the last pool left.",
    (State.HEALTHY, Cause.REPLACED): "The decision on a wider place replaces its own.",
}
_VERBS = {Action.EXCLUDE: "Excluded", Action.READMIT: "Readmitted", Action.TRUST: "Trusted"}
_SIGNALS = {-each.value: each.name for each in Signals}


def reason(place: Place, why: Verdict) -> str:
    if why.override:
        return f"{_VERBS[why.override.action]} by {why.override.by}."
    if fixed := _FIXED.get((why.state, why.cause)):
        return fixed
    numbers, jobs = why.numbers, _counted(len(why.runs), "job")
    match why.cause:
        case Cause.POOL_FAULT_CODE:
            code = named_fault(why.runs[0])
            return f"A job ended with {code}, which the settings blame on the pool."
        case Cause.THRESHOLD:
            nodes, share = numbers["failed_nodes"], numbers["failure_share"]
            return f"{nodes} nodes failed here, in {share:.0%} of its recent attempts."
        case Cause.HANG:
            here, there = numbers["seconds_stuck"], numbers["seconds_elsewhere"]
            return f"A job that had not ended there after {here:,} s took {there:,} s elsewhere."
        case Cause.FAILED_PROBE:
            is_evicted = all(each.outcome is EVICTION for each in why.runs)
            return f"It {'evicted' if is_evicted else 'failed'} {jobs} on probation."
        case Cause.GOOD_PROBE:
            return f"It ran {jobs} well on probation."
    return _of_trait(place, why) if level(place) == TRAIT else _comparison(why)


def _comparison(why: Verdict) -> str:
    jobs = "jobs of any kind" if why.kind == ANY else "jobs of the same kind"
    bad, good = why.numbers["failures_elsewhere"], why.numbers["good_runs_elsewhere"]
    ended = "failed" if why.cause is Cause.FAILURES else "were evicted"
    here = f"{len(why.runs)} of its last {len(why.runs) + why.numbers['good_runs']} jobs {ended}"
    return f"{here}, against {bad} of {bad + good} {jobs} elsewhere."


def _of_trait(place: Place, why: Verdict) -> str:
    numbers, sites = why.numbers, _counted(len(set(map(site_of, why.runs))), "site")
    here = f"on the {numbers['failing_hosts']} hosts with {place}, at {sites}"
    others = f"{numbers['failing_hosts_elsewhere'] or 'none'} of the {numbers['hosts_elsewhere']}"
    return f"Jobs {_ending(why.runs[0])} {here}, and on {others} others."


def _ending(failure: Attempt) -> str:
    if failure.ending not in (Ending.EXIT, Ending.REQUEUE):
        return "are held" if failure.ending is Ending.HOLD else "fail"
    if failure.code > 0:
        return f"exit with {failure.code}"
    return f"die of {_SIGNALS.get(failure.code, f'signal {-failure.code}')}"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
