"""The same score for jobs that hang: those that far outlast every success of their kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dagwarden.model import Attempt, Cause, Place, State
from dagwarden.policy import tuning
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.places import Places
from dagwarden.policy.score import Counts, score
from dagwarden.policy.verdict import Moment, Verdict
from dagwarden.policy.window import SUCCESS


def places_with_stuck_jobs(evidence: Evidence, now: float) -> Iterator[Place]:
    for pool in evidence.pools:
        stuck = _stuck(evidence, pool, now, tuning.STUCK_RATIO)
        hosts = [host for host, jobs in Counter(a.host for a in stuck).items() if jobs > 1]
        if len(stuck) > 1:
            yield from (Place(pool, host) for host in [None, *hosts])


def review(places: Places, place: Place, moment: Moment) -> Iterator[Verdict]:
    if verdict := _judge(places, place, moment, tuning.STUCK_RATIO, State.PAUSED):
        yield verdict
    if places.settings.vacate_stuck:
        yield _judge(places, place, moment, tuning.VACATE_RATIO, State.EXCLUDED) or Verdict()


def _judge(
    places: Places, place: Place, moment: Moment, ratio: float, state: State
) -> Verdict | None:
    evidence, now = places.evidence, moment.now
    stuck = [a for a in _stuck(evidence, place.pool, now, ratio) if place.host in (None, a.host)]
    if len(stuck := [a for a in stuck if a.kind == stuck[0].kind]) < tuning.REPEATS:
        return None
    kind, good, stuck_elsewhere = stuck[0].kind, 0, 0
    for pool, window in evidence.pools.items():
        ends = [each for each in window.latest(SUCCESS) if each.kind == kind]
        here = [a for a in ends if pool == place.pool and place.host in (None, a.host)]
        if any(each.started >= stuck[0].started - tuning.WAVE for each in here):
            return None  # its jobs do end
        if pool != place.pool:
            good += len(ends)
            stuck_elsewhere += sum(
                a.kind == kind for a in _stuck(evidence, pool, now, tuning.STUCK_RATIO)
            )
    odds = score(Counts(len(stuck), 0), Counts(stuck_elsewhere, good))
    odds += tuning.HEAD_START * (not evidence.pools[place.pool].has_succeeded)
    if odds < tuning.PAUSE_BAR or places.blames(place, kind):
        return None
    if not places.is_spread(place, stuck, tuning.REPEATS, moment.machines):
        return None
    limit = _limit(evidence.longest[kind], ratio)
    numbers: dict[str, float] = {
        "stuck_jobs": len(stuck),
        "good_runs": 0,
        "seconds_to_count_as_stuck": round(limit),
    }
    numbers |= {"failures_elsewhere": stuck_elsewhere, "good_runs_elsewhere": good}
    return Verdict(state, Cause.HANG, numbers, stuck, kind, "stuck", stuck_seconds=round(limit))


def _stuck(evidence: Evidence, pool: str, now: float, ratio: float) -> list[Attempt]:
    """Oldest first."""
    longest, found = evidence.longest, []
    begun_by = now - _limit(min(longest.values(), default=now), ratio)
    for each in evidence.window(Place(pool)).running.values():
        if each.started > begun_by:
            break
        if each.kind in longest and now - each.started >= _limit(longest[each.kind], ratio):
            found.append(each)
    return found


def _limit(longest: float, ratio: float) -> float:
    return max(tuning.PUSH, ratio * longest)
