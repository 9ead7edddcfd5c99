"""Jobs that fail wherever they run, which no exclusion can mend.

If their kind has worked, something that they share may be down. So they wait, but for probes.
"""

from __future__ import annotations

from math import inf
from statistics import median

from msgspec import Struct

from dagwarden.model import EVERYWHERE, Attempt, Cause, Restriction, State
from dagwarden.policy.comparison import Counts, chance
from dagwarden.policy.evidence import ANY, FAILURE, SUCCESS, duration, horizon, job_of, slowest
from dagwarden.policy.places import host_of, part_of, site_of
from dagwarden.policy.reasons import reason
from dagwarden.policy.tuning import (
    EXCLUDE,
    FAR,
    FEW_SITES,
    GRACE,
    SETTLING,
    SEVERAL,
    SLOWER,
    WINDOW,
)
from dagwarden.policy.verdict import Moment, Verdict

SHORTEST_WAIT = 120.0


class Outage(Struct):
    onset: float  # when its first failure began
    until: float
    slowest: float  # of its failures, in seconds
    probed: float  # when the latest probes were asked for


class Outages(Struct):
    kinds: dict[str, Outage] = {}  # one that has outlasted its wait stays until a job does well

    def held(self, now: float) -> list[str]:
        return [kind for kind, each in self.kinds.items() if now < each.until]

    def pauses(self, moment: Moment) -> tuple[Restriction, ...]:
        """One for all kinds, since a place has one restriction."""
        if not (kinds := self.held(moment.now)):
            return ()
        since = max(self.kinds[kind].probed for kind in kinds)
        until = min(self.kinds[kind].until for kind in kinds)
        running = (each for each in moment.evidence.all_running() if each.kind in kinds)
        runs = *running, *(a for kind in kinds for a in moment.evidence.kind(kind).results)
        probes = int(not any(each.started > since for each in runs))
        why = reason(EVERYWHERE, Verdict(State.PROBATION, Cause.OUTAGE))
        state = EVERYWHERE, State.PROBATION, since, until, why, probes
        return (Restriction(*state, kinds=tuple(sorted(kinds)), cause=Cause.OUTAGE),)

    def review(self, moment: Moment, kind: str) -> None:
        now, failures = moment.now, spell(moment, kind)
        if (outage := self.kinds.get(kind)) is None:
            if _is_outage(moment, kind, failures):
                wait = max(SHORTEST_WAIT, (now - moment.evidence.began) / FAR)
                until = now + min(wait, moment.settings.max_wait_seconds)
                onset = min(each.started for each in failures)
                self.kinds[kind] = Outage(onset, until, slowest(failures), now)
        elif _latest_good(moment, kind, outage.slowest) > outage.onset:
            del self.kinds[kind]
            moment.evidence.forget(lambda a: a.kind == kind and a.outcome is FAILURE)
        elif now - outage.probed >= max(GRACE, (now - outage.onset) / SLOWER):
            has_failed = any(each.started > outage.probed for each in failures)
            outage.probed = now if has_failed else outage.probed


def is_failing_everywhere(moment: Moment) -> bool:
    evidence = moment.evidence
    if any(each.outcome is SUCCESS for each in evidence.kind(ANY).results[-1:]):
        return False
    failures = spell(moment, ANY)
    if len({each.node for each in failures}) <= FEW_SITES:
        return False
    sites, kinds = set(map(site_of, failures)), {each.kind for each in failures}
    begun_by = moment.now - horizon(slowest(failures))
    running = (each for each in evidence.all_running() if each.kind in kinds)
    if any(each.started <= begun_by or site_of(each) not in sites for each in running):
        return False
    if any(map(moment.opinions.gets_further, kinds)):
        return False
    has_worked = any(evidence.kind(kind).longest is not None for kind in kinds)
    if has_worked and not any(evidence.has_worked(part_of(each)) for each in failures):
        return False  # scattered holes
    pools = {each.pool for each in sites}
    return len(sites) > FEW_SITES or not moment.machines.has_pool_besides(pools)


def spell(moment: Moment, kind: str) -> list[Attempt]:
    """The kind's failures that began after its latest good run did."""
    results = moment.evidence.kind(kind).results
    since = _latest_good(moment, kind, inf)
    failures = [
        each
        for each in results
        if each.outcome is FAILURE and each.started > since
        if not (moment.opinions.is_habit(each) or moment.standings.explains(each))
    ]
    since = _latest_good(moment, kind, slowest(failures)) if failures else since
    return [each for each in failures if each.started > since]


def _latest_good(moment: Moment, kind: str, failure_seconds: float) -> float:
    results = moment.evidence.kind(kind).results
    good = [a for a in results if a.outcome is SUCCESS or moment.opinions.is_habit(a)]
    if failure_seconds < inf:
        begun_by = moment.now - horizon(failure_seconds) - SETTLING
        good += [each for each in moment.evidence.all_running(kind) if each.started <= begun_by]
    return max((each.started for each in good), default=0.0)


def _is_outage(moment: Moment, kind: str, failures: list[Attempt]) -> bool:
    if len(failures) < SEVERAL:
        return False
    # A job that has outlived most of them may well succeed, and so may a younger one.
    begun_by = moment.now - 2 * median(map(duration, failures))
    starts = [each.started for each in moment.evidence.all_running(kind)]
    onset = max((start for start in starts if start < begun_by), default=0.0)
    if not (failures := [each for each in failures if each.started > onset]):
        return False
    onset, results = min(a.started for a in failures), moment.evidence.kind(kind).results
    since = Counts(len(set(map(job_of, failures))), sum(start >= onset for start in starts))
    cases = (moment.opinions.failures_of(each) for each in results[-WINDOW:])
    if len({case[0].node for case in cases if case[1:] and case[0].started < onset}) >= SEVERAL:
        return False  # jobs that failed again while others did well: there are bad nodes about
    before = [each for each in results if each.started < onset]
    successes = [each for each in before if each.outcome is SUCCESS]
    earlier = sum(a.outcome is FAILURE and not moment.standings.explains(a) for a in before)
    if chance(since, Counts(earlier, len(successes))) * moment.evidence.attempts >= EXCLUDE:
        return False
    for zone in (site_of, host_of, part_of):  # the widest of which the kind has used several
        if len(worked := set(map(zone, successes))) > 1:
            break
    failing = set(map(zone, failures))
    return bool(worked) and (len(failing) > FEW_SITES or failing >= worked)
