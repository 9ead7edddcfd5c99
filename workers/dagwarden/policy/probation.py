"""What a place's probes have shown."""

from __future__ import annotations

from dagwarden.model import Attempt, Cause, Restriction, State
from dagwarden.policy.places import Backoff, Places
from dagwarden.policy.verdict import Moment, Verdict
from dagwarden.policy.window import EVICTION, FAILURE, SUCCESS, duration

UNUSED_SECONDS = 6 * 3600.0  # then it is dropped: pilots' hosts never come back


def review(places: Places, on: Restriction, moment: Moment, *, is_in_doubt: bool) -> Verdict | int:
    """How the probation ends, or else how many more probes it wants."""
    backoff = places.states.backoffs.get(on.place) or Backoff()
    passed, failed, open_probes = _probes(places, on, backoff, moment.now)
    numbers: dict[str, float] = {"failed_probes": len(failed), "good_probes": len(passed)}
    if failed and backoff.is_hearsay:  # only the rule can convict it
        return 0 if is_in_doubt else Verdict(State.HEALTHY, Cause.UNFOUNDED, numbers)
    if len(failed) > backoff.failures_allowed:
        if places.settings.rule == "threshold" and places.is_last_pool(on.place, moment.machines):
            return Verdict(State.HEALTHY, Cause.LAST_POOL, numbers, failed)
        return Verdict(State.EXCLUDED, Cause.FAILED_PROBE, numbers, failed)
    if len(passed) >= backoff.passes_needed:
        return Verdict(State.HEALTHY, Cause.GOOD_PROBE, numbers, passed)
    if not open_probes and moment.now - on.since > UNUSED_SECONDS:
        return Verdict(State.HEALTHY, Cause.UNUSED, numbers)
    return max(0, min(1 + len(passed), backoff.passes_needed - len(passed)) - open_probes)


def _probes(
    places: Places, on: Restriction, backoff: Backoff, now: float
) -> tuple[list[Attempt], list[Attempt], int]:
    """The probes that passed, those that failed, and how many are still open."""
    evidence, age = places.evidence, backoff.pass_age
    probes = [*evidence.window(on.place).results, *evidence.running(on.place)]
    probes = [each for each in probes if on.binds(each.kind)]
    good = [each for each in probes if each.outcome is SUCCESS or not each.ended]
    old = [each for each in good if not each.ended and now - each.started >= age]
    passed = [a for a in good if a.ended and max(0, now - a.ended) >= backoff.post_wait]
    failed = [each for each in probes if each.outcome is FAILURE and places.counts(each)]
    if backoff.trouble == "evicted":
        failed += [each for each in probes if each.outcome is EVICTION and duration(each) < age]
    (failed if backoff.trouble == "stuck" else passed).extend(old)
    return passed, failed, len(good) - len(passed)
