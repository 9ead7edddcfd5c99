"""The default rule: a place is bad if it fails, or evicts, jobs that do well elsewhere.

    its latest jobs                                    so it is
    failed, and it has never worked                    paused, until other places show more
    all failed, which chance hardly explains           paused
    failed beyond chance, and then did well elsewhere  excluded

The same goes for a trait, a pool, a host and a slot. The narrowest that explains the failures
answers for them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dagwarden.model import AnswerPending, Attempt, Cause, Outcome, Place, State
from dagwarden.policy import tuning
from dagwarden.policy.comparison import Comparison, Counts, chance, is_spread, is_whole
from dagwarden.policy.evidence import EVICTION, FAILURE, SUCCESS, duration, slowest
from dagwarden.policy.opinions import STAYS_QUEUED
from dagwarden.policy.outcome import is_named_pool_fault
from dagwarden.policy.places import (
    HOST,
    PART,
    POOL,
    TRAIT,
    host_of,
    key,
    level,
    part_of,
    places_of,
    site_of,
)
from dagwarden.policy.tuning import MANY, SEVERAL
from dagwarden.policy.verdict import Moment, Verdict


def review(moment: Moment, place: Place) -> Iterator[Verdict]:
    is_new = not moment.evidence.has_worked(place)
    # Ordinary preemption may hit one slot, or a place that works, a few times in a row.
    evictions = SEVERAL if is_new and level(place) != PART else 2 * SEVERAL
    for outcome, fewest in ((FAILURE, 2 - is_new), (EVICTION, evictions)):
        if len(found := setbacks(moment, place, outcome)) >= fewest:
            compared = Comparison(moment, place, found)
            if len(compared.setbacks) < fewest or not _may_answer(moment, compared):
                continue
            if level(place) == TRAIT and not _is_narrower_than_its_sites(compared):
                yield Verdict(is_open=_may_ripen(moment, compared))
            else:
                excluded = _exclusion(moment, compared, max(fewest, SEVERAL - is_new))
                yield excluded or _pause(moment, compared)


def setbacks(moment: Moment, place: Place, outcome: Outcome) -> list[Attempt]:
    """Those that count against the place, newest first."""
    standings, opinions = moment.standings, moment.opinions
    is_new = not moment.evidence.has_worked(place)
    is_new_slot = is_new and level(place) == PART

    def is_jobs_fault(failure: Attempt) -> bool:
        # A job counts where it failed first, or bad nodes would convict one place after another.
        is_repeat = not is_new_slot and opinions.is_repeat(failure, unless_explained=is_new)
        return is_repeat or opinions.is_jobs_own(failure)

    def counts(run: Attempt) -> bool:
        wider = (p for p in places_of(run) if p != place and level(p) <= level(place))
        return not (
            standings.trusts(part_of(run))
            or (standings.restricted and any(standings.blames(p, run.kind) for p in wider))
            or (outcome is FAILURE and is_jobs_fault(run))
        )

    results = reversed(moment.evidence.record(place).results)
    return [each for each in results if each.outcome is outcome and counts(each)]


def _may_answer(moment: Moment, compared: Comparison) -> bool:
    place, bad = compared.place, compared.setbacks
    if moment.standings.blames(place, compared.latest.kind) or compared.has_recovered:
        return False
    if level(place) != TRAIT:
        return True
    # The kind must never do well with the trait.
    if key(place) in moment.evidence.kind(compared.latest.kind).traits or compared.tails[-1].good:
        return False
    return compared.latest.outcome is FAILURE and is_spread(moment, place, bad)


def _is_narrower_than_its_sites(compared: Comparison) -> bool:
    """Whether the kind does well without the trait at one of the sites where it failed."""
    pools = {each.pool for each in compared.setbacks}
    return any(each.pool in pools for each in compared.good_elsewhere)


def _exclusion(moment: Moment, compared: Comparison, fewest: int) -> Verdict | None:
    place, evidence = compared.place, moment.evidence
    tails = compared.hopeful_tails[fewest - 1 :]
    if not any(tail.share > 1 / tuning.SLOWER for tail in tails) or not compared.good_elsewhere:
        return None
    here = min(tails, key=lambda tail: chance(tail, compared.peers(tail)))
    # A place that has only failed is put to the test once, and any other at every job.
    is_barren = compared.is_new and not compared.tails[-1].good
    tests: float = evidence.seen[level(place)] if is_barren else evidence.attempts
    if here.good or compared.is_noisy:  # each stretch is another chance, and the rate is a guess
        tests = evidence.attempts * tuning.SLOWER
    luck, bad = chance(here, compared.peers(here)) * tests, compared.setbacks[: here.bad]
    # Beside a few long jobs no more evidence comes, and failed jobs do not wait for ever.
    is_overdue = moment.now - bad[-1].ended > moment.settings.max_wait_seconds
    is_plain = is_barren and here.bad >= SEVERAL and not compared.elsewhere.bad
    if luck >= tuning.EXCLUDE and not (is_overdue and is_plain):
        return None
    if not _are_jobs_sound(moment, compared, bad):
        return None
    working = set(map(part_of, compared.good_elsewhere))
    alike = (each for each in compared.bad_elsewhere if part_of(each) not in working)
    if is_whole(moment, place, bad[0], *alike):
        return None
    return conviction(compared, here) if is_spread(moment, place, _beyond_one_host(bad)) else None


def _are_jobs_sound(moment: Moment, compared: Comparison, bad: Sequence[Attempt]) -> bool:
    """An outage, or a block of bad nodes, may meet one place before the others."""
    if compared.pairs(bad) > 1:
        return True
    is_pending = any(each.ending in STAYS_QUEUED for each in bad)
    # Only a pair can vouch for a job that had failed before it came to a place that has worked.
    fresh = [each for each in bad if compared.is_new or not moment.opinions.had_failed(each)]
    if len(fresh) >= (SEVERAL if is_pending else 2) and compared.has_witness(fresh):
        return True
    # Where no second opinion is to come, a place that has never worked gets no benefit of doubt.
    is_last_word = compared.is_new and not is_pending
    return is_last_word and bool(compared.sure_elsewhere) and not compared.is_noisy


def _beyond_one_host(bad: Sequence[Attempt]) -> Sequence[Attempt]:
    """Stray failures beside a sick host's many do not make them its pool's."""
    hosts = list(map(host_of, bad))
    worst = max(hosts, key=hosts.count)
    is_mostly_one = hosts.count(worst) > max(len(bad) / 2, SEVERAL) and len(set(hosts)) >= SEVERAL
    return [each for each in bad if host_of(each) == worst] if is_mostly_one else bad


def conviction(compared: Comparison, here: Counts) -> Verdict:
    bad, elsewhere = compared.setbacks[: here.bad], compared.peers(here)
    is_eviction = compared.latest.outcome is EVICTION
    working, failing = compared.good_elsewhere, compared.bad_elsewhere
    numbers: dict[str, float] = {
        "evicted_jobs" if is_eviction else "failed_jobs": here.bad,
        "good_runs": here.good,
        "jobs_that_did_well_elsewhere": compared.pairs(bad),
        "failing_hosts": len(set(map(host_of, bad))),
        "slowest_failure_seconds": round(max(map(duration, bad)), 2),
        "failures_elsewhere": elsewhere.bad,
        "good_runs_elsewhere": elsewhere.good,
        "working_pools_compared": len(set(map(site_of, working))),
        "other_failing_pools": len(set(map(site_of, failing)) - set(map(site_of, working))),
        "odds_against_chance": round(1 / max(chance(here, elsewhere), 1e-13)),
    }
    if level(compared.place) == TRAIT:
        numbers["hosts_elsewhere"] = len(set(map(host_of, (*working, *failing))))
        alike = (each for each in failing if each.result == compared.latest.result)
        numbers["failing_hosts_elsewhere"] = len(set(map(host_of, alike)))
    cause = Cause.EVICTIONS if is_eviction else Cause.FAILURES
    return Verdict(State.EXCLUDED, cause, numbers, bad, compared.kind)


def _pause(moment: Moment, compared: Comparison) -> Verdict:
    streak, latest, good = compared.streak, compared.latest, compared.good_elsewhere
    seconds = moment.exclusion_seconds(duration(latest))
    # Jobs that are still young elsewhere, or have yet to start, may bring the conviction.
    is_open = moment.now - latest.ended < seconds and _may_ripen(moment, compared)
    if streak.bad < 2 - compared.is_new:
        return Verdict(is_open=is_open)
    if len(good) < MANY:  # the other machines are busy, so the more it has failed the longer
        seconds *= tuning.SLOWER ** min(streak.bad - 1, MANY)
    waited = moment.now - max(latest.ended, good[0].started if good else 0.0)
    bad = compared.setbacks[: streak.bad]
    if (
        waited < min(seconds, moment.settings.max_wait_seconds)
        and (_is_unlikely(compared) or _is_too_soon_to_tell(moment, compared))
        and is_spread(moment, compared.place, bad)
    ):
        cause = Cause.EVICTIONS if latest.outcome is EVICTION else Cause.FAILURES
        return Verdict(State.PAUSED, cause, {}, bad, compared.kind, is_open=True)
    return Verdict(is_open=is_open or (compared.is_new and waited < tuning.GRACE))


def _is_unlikely(compared: Comparison) -> bool:
    if not compared.good_elsewhere:
        return False
    streak, is_suspect = compared.streak, compared.is_new and not compared.is_noisy
    bar = tuning.PAUSE_NEW if is_suspect else tuning.PAUSE_PROVEN
    if streak.bad > 1:
        return chance(streak, compared.elsewhere) < bar
    return is_suspect and chance(streak, compared.seasoned) < bar


def _may_ripen(moment: Moment, compared: Comparison) -> bool:
    tails = [tail for tail in compared.tails[1:] if tail.share > 1 / tuning.SLOWER]
    if not tails or len(compared.good_elsewhere) < MANY:
        running = moment.evidence.all_running(compared.kind) if tails else ()
        return any(site_of(each) != site_of(compared.latest) for each in running)
    return any(chance(tail, compared.elsewhere) < tuning.PAUSE_NEW for tail in tails)


def _is_too_soon_to_tell(moment: Moment, compared: Comparison) -> bool:
    """Of a place that has only failed."""
    latest, good = compared.latest, compared.good_elsewhere
    if not compared.is_new or compared.tails[-1].good or level(compared.place) == TRAIT:
        return False
    failures = *compared.setbacks, *compared.bad_elsewhere
    barren = moment.evidence.barren_pools()
    unexplained = {pool for pool in barren if not moment.standings.blames(Place(pool), latest.kind)}
    are_few = len({each.pool or each.host for each in failures} | unexplained) <= tuning.FEW_SITES
    if good:
        if compared.is_noisy:
            return False
        is_one_host = len(set(map(host_of, compared.setbacks))) == 1
        if len(good) < MANY:
            return are_few or (is_one_host and slowest(failures) < tuning.GRACE)
        return (
            is_one_host and moment.now - max(latest.started, good[MANY - 1].started) < tuning.GRACE
        )
    # No job of this kind has done well anywhere, so it may be broken.
    evidence, site = moment.evidence, site_of(latest)
    has_other_work = any(each.kind != latest.kind for each in evidence.running_at(site))
    if not are_few or has_other_work or evidence.record(compared.place).is_needed:
        return False
    try:
        return moment.machines.has_slot_besides({each.slot for each in failures}) is not False
    except AnswerPending:  # a hole eats jobs meanwhile
        return True


def named_faults(moment: Moment, place: Place) -> Iterator[Verdict]:
    """The place's latest run of failures whose codes are always the machine's."""
    named: list[Attempt] = []
    for each in reversed(moment.evidence.record(place).results):
        if each.outcome is SUCCESS and named:
            break
        if is_named_pool_fault(each, moment.settings) and not moment.standings.trusts(
            host_of(each)
        ):
            named.append(each)
    if not named or level(place) not in (POOL, HOST):
        return
    is_sole_host = is_whole(moment, host_of(named[0]), named[0])
    if (
        not is_sole_host
        if level(place) == HOST
        else is_sole_host or is_spread(moment, place, named)
    ):
        yield Verdict(State.EXCLUDED, Cause.POOL_FAULT_CODE, {"failed_jobs": len(named)}, named)
