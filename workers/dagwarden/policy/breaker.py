"""The circuit breaker: how a place goes from one state to the next.

healthy <--the evidence is out--> paused
healthy or paused --convicted--> excluded --time--> probation --probes pass--> healthy
healthy --another workflow has excluded it--> probation
probation --a probe fails--> excluded, for longer
"""

from __future__ import annotations

from dataclasses import replace

from dagwarden.model import (
    SERVICE_KIND,
    Action,
    Attempt,
    Cause,
    Decision,
    Override,
    Place,
    Restriction,
    State,
)
from dagwarden.policy import probation
from dagwarden.policy.evidence import ANY, EVICTION, FAILURE, SUCCESS, Evidence, duration, put
from dagwarden.policy.places import TRAIT, around, key, level, places_of
from dagwarden.policy.reasons import reason
from dagwarden.policy.standings import Backoff, Standings, Trust
from dagwarden.policy.tuning import SETTLING, SEVERAL, WINDOW
from dagwarden.policy.verdict import Moment, Verdict

MAX_PLACES, MAX_EXAMPLES = 4096, 5
MOST_REPEATS = 8  # by then every exclusion is at its longest
Kinds = tuple[str, ...]


class Breaker:
    def __init__(self, evidence: Evidence, standings: Standings) -> None:
        self._evidence, self._standings = evidence, standings
        self.has_changed = True

    def apply(self, moment: Moment, place: Place, verdict: Verdict) -> None:
        standings, before = self._standings, self._standings.restricted.get(key(place))
        if verdict.state is State.EXCLUDED and len(standings.restricted) < MAX_PLACES:
            self._convict(moment, place, verdict)
        elif before and before.state is State.PROBATION:
            self._review_probation(moment, before)
        if verdict.state is State.PAUSED:
            self._pause(moment, place, verdict)
        elif standings.paused.pop(key(place), None):
            self.has_changed = True

    def expire(self, now: float) -> list[Place]:
        """End the trust and the exclusions whose time is up. Returns the places of the latter."""
        standings = self._standings
        trusted = standings.trusted.items()
        standings.trusted = {n: t for n, t in trusted if t.until is None or t.until > now}
        ended = [r for r in standings.restricted.values() if r.until is not None and r.until <= now]
        for each in ended:
            self._evidence.restart(each.place, now)
            why = Verdict(State.HEALTHY if each.manual else State.PROBATION, Cause.EXPIRY)
            self._change(each.place, now, why, probes=1, kinds=each.kinds)
        self.has_changed = True
        return [each.place for each in ended]

    def forewarn(self, place: Place, now: float) -> None:
        self._evidence.restart(place, 0.0)
        self._change(place, now, Verdict(State.PROBATION, Cause.HEARSAY), probes=1)

    def override(self, override: Override) -> None:
        place, standings, now = override.place, self._standings, override.time
        standings.trusted.pop(key(place), None)
        why = Verdict(State.HEALTHY, Cause.OVERRIDE, override=override)
        if override.action is Action.EXCLUDE:
            why = replace(why, state=State.EXCLUDED, vacate=override.vacate)
            self._change(place, now, why, until=override.until)
            return
        for each in (place, *self._within(place)):
            self._change(each, now, why)
            standings.backoffs.pop(key(each), None)
        self._evidence.restart(place, now)
        if override.action is Action.TRUST:
            standings.trusted[key(place)] = Trust(place, override.until)

    def credit(self, place: Place, success: Attempt) -> None:
        """Count it towards a shorter back-off. One is enough to refute the case against a trait."""
        backoff = self._standings.backoffs.get(key(place))
        if level(place) == TRAIT and self._standings.blames(place, success.kind):
            self._change(place, success.ended, Verdict(cause=Cause.UNFOUNDED))
        elif backoff and key(place) not in self._standings.restricted:
            backoff.successes += 1
            if backoff.successes >= WINDOW:
                backoff.successes, backoff.exclusions = 0, backoff.exclusions - 1
            if backoff.exclusions <= 0:
                del self._standings.backoffs[key(place)]

    def lift_unfounded(self, now: float) -> None:
        """While jobs fail everywhere: lift what rested on running jobs that then failed alike."""
        for name, each in list(self._standings.restricted.items()):
            backoff = self._standings.backoffs.get(name)
            if each.manual or not backoff or not (example := backoff.example):
                continue
            kind, running = self._evidence.kind(example.kind), self._evidence.all_running()
            if kind.longest is not None or any(a.started <= each.since for a in running):
                continue
            failures = [a for a in kind.results if a.outcome is FAILURE and a.ended > each.since]
            if backoff.cause is Cause.FAILURES and {a.result for a in failures} == {example.result}:
                self._change(each.place, now, Verdict(cause=Cause.UNFOUNDED))
                del self._standings.backoffs[name]

    def _pause(self, moment: Moment, place: Place, why: Verdict) -> None:
        kinds = self._kinds_to_keep_out(moment, place, why)
        new = Restriction(place, State.PAUSED, moment.now, None, reason(place, why), kinds=kinds)
        new = replace(new, vacate=why.vacate, cause=why.cause)
        old = self._standings.paused.get(key(place))
        if old is None or replace(new, since=old.since) != old:
            self._standings.paused[key(place)], self.has_changed = new, True

    def _convict(self, moment: Moment, place: Place, why: Verdict) -> None:
        backoff, before = self._backoff(place), self._standings.restricted.get(key(place))
        backoff.cause, backoff.example = why.cause, why.runs[0]
        backoff.slowest = why.numbers.get("seconds_stuck") or max(map(duration, why.runs))
        # A place that failed only some of its jobs could pass one probe by luck.
        backoff.passes_needed = SEVERAL if why.numbers.get("good_runs") else 1
        kinds = self._kinds_to_keep_out(moment, place, why)
        self._exclude(
            moment, place, why, kinds and tuple({*(before.kinds if before else ()), *kinds})
        )

    def _review_probation(self, moment: Moment, on: Restriction) -> None:
        result = probation.review(moment, on)
        if isinstance(result, int):
            self._standings.restricted[key(on.place)] = replace(on, probes=result)
            self.has_changed |= result != on.probes
        elif result.cause is Cause.FAILED_PROBE:
            self._exclude(moment, on.place, result, on.kinds)
        elif result.state is State.EXCLUDED:
            self._convict(moment, on.place, result)
        else:
            self._change(on.place, moment.now, result)

    def _exclude(self, moment: Moment, place: Place, why: Verdict, kinds: Kinds) -> None:
        backoff = self._backoff(place)
        seconds = moment.exclusion_seconds(backoff.slowest, backoff.exclusions)
        if level(place) == TRAIT:  # no repair changes a machine's make
            seconds = max(seconds, moment.settings.max_exclusion_seconds)
        is_growing = seconds < moment.exclusion_seconds(backoff.slowest, MOST_REPEATS)
        backoff.exclusions += is_growing or not backoff.exclusions
        backoff.successes = 0
        why = replace(why, numbers={**why.numbers, "exclusion_seconds": seconds})
        self._change(place, moment.now, why, until=moment.now + seconds, kinds=tuple(sorted(kinds)))
        # Were its hosts restricted too, a pool's probes might have nowhere to land.
        for each in self._within(place):
            if not kinds or set(kinds) >= set(self._standings.restricted[key(each)].kinds or [ANY]):
                self._take_over(place, each, moment.now)

    def _take_over(self, wider: Place, place: Place, now: float) -> None:
        """A trait clears a host's name at once. A pool does when it is readmitted itself."""
        if level(wider) == TRAIT:
            self._change(place, now, Verdict(cause=Cause.REPLACED))
        else:
            del self._standings.restricted[key(place)]
            covered = self._standings.covered
            covered.setdefault(key(wider), []).extend([place, *covered.pop(key(place), ())])

    def _change(
        self,
        place: Place,
        now: float,
        why: Verdict,
        *,
        until: float | None = None,
        probes: int = 0,
        kinds: Kinds = (),
    ) -> None:
        standings, words = self._standings, reason(place, why)
        before = standings.restricted.pop(key(place), None)
        if why.state is not State.HEALTHY:
            words = before.reason if before and level(place) == TRAIT else words  # what to mend
            manner = probes, why.override is not None, kinds, why.vacate, why.cause
            standings.restricted[key(place)] = Restriction(
                place, why.state, now, until, words, *manner
            )
        examples = tuple(why.runs[:MAX_EXAMPLES])
        change = now, place, why.state, until, words, why.numbers, examples, why.cause
        standings.decisions.append(Decision(*change))
        for each in standings.covered.pop(key(place), ()) if why.state is State.HEALTHY else ():
            if key(each) not in standings.restricted:
                self._change(each, now, Verdict(cause=Cause.REPLACED))
        standings.paused = {
            n: p for n, p in standings.paused.items() if place not in around(p.place)
        }
        self.has_changed = True

    def _within(self, place: Place) -> list[Place]:
        """The automatic restrictions of narrower places that this one covers."""
        found = []
        for name, each in self._standings.restricted.items():
            example = (self._standings.backoffs.get(name) or Backoff()).example
            is_its = place in around(each.place) or (example and place in places_of(example))
            if is_its and not each.manual and level(each.place) > level(place):
                found += [each.place] if each.place.host else []
        return found

    def _kinds_to_keep_out(self, moment: Moment, place: Place, why: Verdict) -> Kinds:
        """Only this one, if another common kind runs well there. Otherwise none, which is all."""
        evidence = self._evidence
        if level(place) == TRAIT or why.vacate:  # a trait is bad for the program that needs more
            return (why.kind,) if why.kind and len(evidence.kinds) > 2 else ()
        running = evidence.running_at(place)
        does_well = {each.kind: True for each in running if moment.now - each.started > SETTLING}
        for each in (*evidence.record(Place(place.pool)).results, *evidence.record(place).results):
            if place in places_of(each) and each.outcome is not EVICTION:
                does_well[each.kind] = each.outcome is SUCCESS
        others = (kind for kind in does_well.keys() - {why.kind, SERVICE_KIND} if does_well[kind])
        is_mixed = any(len(evidence.kind(kind).nodes) >= SEVERAL for kind in others)
        return (why.kind,) if why.kind and is_mixed else ()

    def _backoff(self, place: Place) -> Backoff:
        backoffs = self._standings.backoffs
        return put(backoffs, key(place), backoffs.get(key(place)) or Backoff(), MAX_PLACES)
