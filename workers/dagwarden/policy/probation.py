"""What a place's probes have shown."""

from __future__ import annotations

from dagwarden.model import Attempt, Cause, Ending, Restriction, State
from dagwarden.policy import rule, threshold
from dagwarden.policy.comparison import Comparison
from dagwarden.policy.evidence import EVICTION, FAILURE, SUCCESS
from dagwarden.policy.places import key
from dagwarden.policy.standings import Backoff
from dagwarden.policy.tuning import PUSH, SETTLING, SEVERAL, SLOWER
from dagwarden.policy.verdict import Moment, Verdict


def review(moment: Moment, on: Restriction) -> Verdict | int:
    """How the probation ends, or else how many more probes it wants."""
    backoff = moment.standings.backoffs.get(key(on.place)) or Backoff()
    failed = rule.setbacks(moment, on.place, FAILURE)
    if moment.settings.rule == "threshold":
        failed = threshold.failures(moment, on.place)
    failed += rule.setbacks(moment, on.place, EVICTION) if backoff.cause is Cause.EVICTIONS else []
    failed = [each for each in failed if on.binds(each.kind)]
    results = moment.evidence.record(on.place).results
    probes = [*(a for a in results if a.outcome is SUCCESS), *moment.evidence.running_at(on.place)]
    probes = [each for each in probes if on.binds(each.kind)]
    passed = [each for each in probes if _has_passed(moment, each, backoff)]
    numbers: dict[str, float] = {"failed_probes": len(failed), "good_probes": len(passed)}
    if failed and on.cause is Cause.HEARSAY:
        return _of_hearsay(Comparison(moment, on.place, failed))
    if failed:
        if moment.settings.rule == "threshold" and threshold.is_last_pool(moment, on.place):
            return Verdict(State.HEALTHY, Cause.LAST_POOL, numbers, failed)
        return Verdict(State.EXCLUDED, Cause.FAILED_PROBE, numbers, failed)
    if len(passed) >= backoff.passes_needed:
        return Verdict(State.HEALTHY, Cause.GOOD_PROBE, numbers, passed)
    is_unused = not probes and moment.now - on.since > moment.settings.max_exclusion_seconds
    if is_unused and on.place.host and moment.machines.has_slot_besides(set(), on.place) is False:
        return Verdict(State.HEALTHY, Cause.UNUSED, numbers)  # pilots' hosts seldom come back
    wanted = min(1 + len(passed), backoff.passes_needed - len(passed))
    return max(0, wanted - (len(probes) - len(passed)))


def _has_passed(moment: Moment, probe: Attempt, backoff: Backoff) -> bool:
    is_by_post = backoff.example is not None and backoff.example.ending is Ending.POST
    if probe.ended:
        return not is_by_post or moment.now - probe.ended >= PUSH
    # A long run proves nothing where jobs hung, were evicted, or failed only at their end.
    if is_by_post or backoff.cause in (Cause.HANG, Cause.EVICTIONS):
        return False
    seconds, longest = SLOWER * backoff.slowest + SETTLING, moment.evidence.kind(probe.kind).longest
    return moment.now - probe.started >= seconds and (longest is None or seconds < longest)


def _of_hearsay(compared: Comparison) -> Verdict | int:
    """One failed probe is enough, but only if the jobs do well elsewhere."""
    bad, good = len(compared.bad_elsewhere), len(compared.sure_elsewhere)
    if good >= SEVERAL and compared.elsewhere.share < 1 / SLOWER:
        return rule.conviction(compared, compared.tails[-1])
    return Verdict(State.HEALTHY, Cause.UNFOUNDED) if max(bad, good) >= SEVERAL else 0
