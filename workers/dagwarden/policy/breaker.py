"""The circuit breaker: how a place goes from one state to the next.

healthy <--the evidence is out--> paused
healthy or paused --convicted--> excluded --time--> probation --probes pass--> healthy
healthy or paused --convicted on little, or by another DAG--> probation
probation --a probe fails--> excluded, for longer
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil, inf, nextafter

from dagwarden.model import (
    Action,
    Cause,
    Decision,
    Ending,
    Override,
    OwnResult,
    Place,
    Restriction,
    State,
)
from dagwarden.policy import probation, tuning
from dagwarden.policy.places import Backoff, Places
from dagwarden.policy.reasons import reason
from dagwarden.policy.tables import Table
from dagwarden.policy.verdict import Moment, Verdict
from dagwarden.policy.window import duration

MAX_PLACES, MAX_EXAMPLES = 4096, 5
Kinds = tuple[str, ...]


def _restriction(
    place: Place, state: State, now: float, until: float | None, why: Verdict, kinds: Kinds = ()
) -> Restriction:
    return Restriction(place, state, now, until, reason(why), kinds=kinds, cause=why.cause)


class Breaker:
    def __init__(self, places: Places) -> None:
        self._places, self._evidence, self._states = places, places.evidence, places.states
        self.has_changed = True

    def apply(self, place: Place, verdict: Verdict, moment: Moment) -> None:
        states, before = self._states, self._states.restricted.get(place)
        is_convicted = verdict.state in (State.EXCLUDED, State.PROBATION)
        if is_convicted and len(states.restricted) < MAX_PLACES:
            self._convict(place, verdict, moment)
        elif before and before.state is State.PROBATION:
            self._review_probation(before, verdict, moment)
        if verdict.state is State.PAUSED:
            self._pause(place, moment.now, verdict)
        elif states.paused.pop(place, None):
            self.has_changed = True

    def expire(self, now: float) -> list[Place]:
        """End the trust and the exclusions whose time is up. Returns the places of the latter."""
        states = self._states
        states.trusted = Table((p, e) for p, e in states.trusted.items() if e is None or e > now)
        ended = [r for r in states.restricted.values() if r.until is not None and r.until <= now]
        for each in ended:
            self._evidence.restart(each.place, now)
            if each.manual:
                self._lift(each.place, now, Verdict(cause=Cause.EXPIRY))
                continue
            backoff = self._backoff(each.place)
            why = Verdict(State.PROBATION, Cause.EXPIRY)
            why.numbers = {
                "exclusions": backoff.exclusions,
                "good_runs_needed": backoff.passes_needed,
            }
            self._put_on_probation(each.place, now, why, each.kinds)
        self.has_changed = True
        return [each.place for each in ended]

    def forewarn(self, place: Place, now: float) -> None:
        self._states.backoffs.put(place, Backoff(exclusions=1, is_hearsay=True), MAX_PLACES)
        self._evidence.restart(place, 0.0)
        self._put_on_probation(place, now, Verdict(State.PROBATION, Cause.HEARSAY), ())

    def override(self, override: Override) -> None:
        place, states, now = override.place, self._states, override.time
        states.trusted.pop(place, None)
        why = Verdict(cause=Cause.OVERRIDE, override=override)
        if override.action is Action.EXCLUDE:
            excluded = _restriction(place, State.EXCLUDED, now, override.until, why)
            self._restrict(replace(excluded, manual=True, vacate=override.vacate), why)
            return
        for each in (place, *self._automatic_hosts(place)):
            self._lift(each, now, why)
            states.backoffs.pop(each, None)
        self._end_pauses(place)
        self._evidence.restart(place, now)
        if override.action is Action.TRUST:
            states.trusted[place] = override.until

    def credit(self, place: Place) -> None:
        """Count a success towards a shorter back-off."""
        if (backoff := self._states.backoffs.get(place)) and place not in self._states.restricted:
            backoff.successes += 1
            if backoff.successes * backoff.pace >= tuning.SUCCESSES_FOR_A_HALVING:
                backoff.successes, backoff.exclusions = 0, backoff.exclusions - 1
                if backoff.exclusions <= 0:
                    del self._states.backoffs[place]

    def lift_unfounded(self, bug: OwnResult, now: float) -> None:
        """Lift what rested on running jobs, once those have all failed in the same way."""
        jobs = (job for window in self._evidence.pools.values() for job in window.running.values())
        oldest = min((job.started for job in jobs if job.kind == bug.kind), default=inf)
        why = Verdict(cause=Cause.UNFOUNDED)
        for place, each in list(self._states.restricted.items()):
            backoff = None if each.manual else self._states.backoffs.get(place)
            if backoff and (backoff.kind, backoff.code) == bug and each.since < oldest:
                self._lift(place, now, why)
                del self._states.backoffs[place]

    def _pause(self, place: Place, now: float, why: Verdict) -> None:
        kinds = self._places.kinds_to_keep_out(place, why.kind, now)
        if place not in self._states.paused or self._states.paused[place].kinds != kinds:
            pause = _restriction(place, State.PAUSED, now, None, why, kinds)
            self._states.paused[place], self.has_changed = pause, True

    def _convict(self, place: Place, verdict: Verdict, moment: Moment) -> None:
        now, before = moment.now, self._states.restricted.get(place)
        pass_age = max(Backoff().pass_age, tuning.PASS_RATIO * max(map(duration, verdict.bad)))
        pass_age = verdict.stuck_seconds or pass_age
        # A pool is probed as often as its hosts would be one by one: they all stand idle.
        is_cheap = place.host is None and pass_age <= self._places.settings.exclusion_seconds
        hosts = self._places.hosts(place.pool, moment.machines) if is_cheap else 1
        old, pace = self._backoff(place), min(hosts, tuning.QUICKEST_PACE)
        self._states.backoffs[place] = Backoff(
            exclusions=ceil(old.exclusions * pace / old.pace),
            passes_needed=1 if verdict.share >= tuning.TOTAL_SHARE else tuning.PASSES,
            failures_allowed=int(verdict.peer_share >= 2 * tuning.CLEAN_SHARE),
            pass_age=pass_age,
            post_wait=tuning.PUSH * any(each.ending is Ending.POST for each in verdict.bad),
            pace=pace,
            trouble=verdict.trouble,
            kind=verdict.kind,
            code=verdict.bad[0].code,
        )
        kinds = self._places.kinds_to_keep_out(place, verdict.kind, now)
        kinds = kinds and (*(before.kinds if before else ()), *kinds)
        if verdict.state is State.EXCLUDED or before:
            self._exclude(place, now, verdict, kinds)
        else:  # jobs that followed the failures there serve as its probes
            self._evidence.restart(place, nextafter(max(a.started for a in verdict.bad), inf))
            self._put_on_probation(place, now, verdict, kinds)

    def _review_probation(self, on: Restriction, verdict: Verdict, moment: Moment) -> None:
        place, is_hearsay = on.place, self._backoff(on.place).is_hearsay
        if not (self._evidence.window(place).counts_from or is_hearsay):
            self._evidence.restart(place, on.since)  # other places had crowded it out
        is_in_doubt = verdict.state is State.PAUSED or verdict.is_near
        result = probation.review(self._places, on, moment, is_in_doubt=is_in_doubt)
        if isinstance(result, int):
            self._states.restricted[place] = replace(on, probes=result)
            self.has_changed |= result != on.probes
        elif result.state is State.EXCLUDED:
            self._exclude(place, moment.now, result, on.kinds)
        else:
            self._lift(place, moment.now, result)
            if is_hearsay:
                del self._states.backoffs[place]

    def _exclude(self, place: Place, now: float, why: Verdict, kinds: Kinds) -> None:
        backoff, settings = self._backoff(place), self._places.settings
        first, is_fixed = settings.exclusion_seconds, settings.rule == "threshold"
        most = first if is_fixed else max(first, settings.max_exclusion_seconds)
        growth = 1 if is_fixed else 2.0 ** (backoff.exclusions / backoff.pace) / backoff.pace
        # Or the jobs that were moved off it would come straight back as probes, and hang again.
        seconds = max(first * growth, backoff.pass_age if backoff.trouble == "stuck" else 0)
        # Exclusions at the cap add no back-off that good runs would then have to work off.
        backoff.exclusions += seconds < most or not backoff.exclusions
        seconds, backoff.successes = min(seconds, most), 0
        excluded = _restriction(place, State.EXCLUDED, now, now + seconds, why, kinds)
        why = replace(why, numbers={**why.numbers, "exclusion_seconds": seconds})
        self._restrict(replace(excluded, vacate=backoff.trouble == "stuck"), why)

    def _put_on_probation(self, place: Place, now: float, why: Verdict, kinds: Kinds) -> None:
        probes = int(not any(not kinds or a.kind in kinds for a in self._evidence.running(place)))
        new = _restriction(place, State.PROBATION, now, None, why, kinds)
        self._restrict(replace(new, probes=probes), why)

    def _restrict(self, new: Restriction, why: Verdict) -> None:
        self._states.restricted[new.place] = new
        self._tell(new, why)
        self._end_pauses(new.place)
        # Were its hosts restricted too, a pool's probes might have nowhere to land.
        replaced = Verdict(cause=Cause.REPLACED)
        for host in self._automatic_hosts(new.place) if not new.manual else ():
            if not new.kinds or set(new.kinds) >= set(self._states.restricted[host].kinds or [""]):
                self._lift(host, new.since, replaced)

    def _lift(self, place: Place, now: float, why: Verdict) -> None:
        self._states.restricted.pop(place, None)
        self._tell(_restriction(place, State.HEALTHY, now, None, why), why)

    def _tell(self, new: Restriction, why: Verdict) -> None:
        change = new.since, new.place, new.state, new.until, new.reason
        examples = tuple(why.bad[:MAX_EXAMPLES])
        self._states.decisions.append(Decision(*change, why.numbers, examples, why.cause))
        self.has_changed = True

    def _end_pauses(self, place: Place) -> None:
        for each in [p for p in self._states.paused if place in (p, Place(p.pool))]:
            del self._states.paused[each]

    def _automatic_hosts(self, pool: Place) -> list[Place]:
        automatic = (each.place for each in self._states.restricted.values() if not each.manual)
        return [each for each in automatic if each.host is not None and Place(each.pool) == pool]

    def _backoff(self, place: Place) -> Backoff:
        backoff = self._states.backoffs.get(place) or Backoff()
        self._states.backoffs.put(place, backoff, MAX_PLACES)
        return backoff
