"""A verdict in one plain sentence. Nothing reads these words back."""

from __future__ import annotations

from dagwarden.model import Action, Cause, State
from dagwarden.policy import tuning
from dagwarden.policy.outcome import named_fault
from dagwarden.policy.verdict import Verdict

_FIXED = {
    (State.PAUSED, Cause.FAILURES): (
        "Its latest jobs failed. It waits for one to run well on another pool."
    ),
    (State.PAUSED, Cause.HANG): (
        f"Its jobs have run for over {tuning.STUCK_RATIO:.0f} times as long as any that succeeded."
        " It waits for one of them to end."
    ),
    (State.EXCLUDED, Cause.HANG): (
        f"Its jobs have run for over {tuning.VACATE_RATIO:.0f} times as long as any that succeeded."
    ),
    (State.PROBATION, Cause.EXPIRY): (
        "Its exclusion has run out, so it gets a few jobs to prove itself."
    ),
    (State.PROBATION, Cause.HEARSAY): (
        "Another of your DAGs has excluded it lately, so it gets a few jobs first."
    ),
    (State.HEALTHY, Cause.EXPIRY): "The manual exclusion has run out.",
    (State.HEALTHY, Cause.UNUSED): "No job has gone there for hours.",
    (State.HEALTHY, Cause.UNFOUNDED): "Its failures do not stand out from those elsewhere.",
    (State.HEALTHY, Cause.LAST_POOL): "It is the last pool left.",
    (State.HEALTHY, Cause.REPLACED): "The decision on its pool replaces its own.",
}
_VERBS = {Action.EXCLUDE: "Excluded", Action.READMIT: "Readmitted", Action.TRUST: "Trusted"}


def reason(why: Verdict) -> str:
    if why.override:
        return f"{_VERBS[why.override.action]} by {why.override.by}."
    if fixed := _FIXED.get((why.state, why.cause)):
        return fixed
    match why.cause:
        case Cause.POOL_FAULT_CODE:
            code = named_fault(why.bad[0])
            return f"A job ended with {code}, which the settings blame on the pool."
        case Cause.THRESHOLD:
            nodes, share = why.numbers["failed_nodes"], why.numbers["failure_share"]
            return f"{nodes} nodes failed here, in {share:.0%} of its recent attempts."
        case Cause.FAILED_PROBE:
            return f"It failed {_jobs(why)} on probation."
        case Cause.GOOD_PROBE:
            return f"It ran {_jobs(why)} well on probation."
    return _comparison(why)


def _comparison(why: Verdict) -> str:
    jobs = "jobs of any kind" if why.kind is None else "jobs of the same kind"
    bad, good = why.numbers["failures_elsewhere"], why.numbers["good_runs_elsewhere"]
    if why.state is State.PROBATION:
        here = f"It has failed {_jobs(why)} and run none well since"
        return f"{here}, while {good} {jobs} did well elsewhere."
    ended = "failed" if why.cause is Cause.FAILURES else "were evicted"
    here = f"{len(why.bad)} of its last {len(why.bad) + why.numbers['good_runs']} jobs {ended}"
    return f"{here}, against {bad} of {bad + good} {jobs} elsewhere."


def _jobs(why: Verdict) -> str:
    return "1 job" if len(why.bad) == 1 else f"{len(why.bad)} jobs"
