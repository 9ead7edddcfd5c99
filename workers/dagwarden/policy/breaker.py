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
    Attempt,
    Bug,
    Decision,
    Ending,
    Override,
    Place,
    Restriction,
    State,
)
from dagwarden.policy import tuning
from dagwarden.policy.places import Backoff, Places
from dagwarden.policy.verdict import Moment, Verdict, counted
from dagwarden.policy.window import EVICTION, FAILURE, SUCCESS, duration
from dagwarden.tables import Table

MAX_PLACES, MAX_EXAMPLES = 4096, 5
UNUSED_PROBATION_SECONDS = 6 * 3600.0  # then it is dropped: pilots' hosts never come back


class Breaker:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._settings, self._evidence, self._states = (
            places.settings,
            places.evidence,
            places.states,
        )
        self._is_threshold = places.settings.rule == "threshold"
        self.convicted: set[str] = set()  # the pools whose victims have yet to be refunded
        self.has_changed = True

    def apply(self, place: Place, verdict: Verdict, moment: Moment) -> None:
        now, states = moment.now, self._states
        before, backoff = states.restricted.get(place), states.backoffs.get(place)
        is_convicted = verdict.state in (State.EXCLUDED, State.PROBATION)
        if is_convicted and len(states.restricted) < MAX_PLACES:
            self._convict(place, verdict, moment)
        elif before and before.state is State.PROBATION and backoff:
            self._review_probation(before, backoff, verdict, moment)
        paused = states.paused.get(place)
        if verdict.state is not State.PAUSED:
            self.has_changed |= states.paused.pop(place, None) is not None
        elif (kinds := self._places.kinds_to_keep_out(place, verdict.kind, now)) != (
            paused and paused.kinds
        ):
            states.paused[place] = Restriction(
                place, State.PAUSED, now, None, verdict.reason, kinds=kinds
            )
            self.has_changed = True

    def expire(self, now: float) -> list[Place]:
        """End the trust and the exclusions whose time is up. Returns the places of the latter."""
        states = self._states
        states.trusted = Table((p, e) for p, e in states.trusted.items() if e is None or e > now)
        ended = [r for r in states.restricted.values() if r.until is not None and r.until <= now]
        for each in ended:
            self._evidence.restart(each.place, now)
            if each.manual:
                self._lift(each.place, now, Verdict(reason="The manual exclusion has run out."))
                continue
            backoff = self._backoff(each.place)
            reason = "Its exclusion has run out, so it gets a few jobs to prove itself."
            numbers: dict[str, float] = {"exclusions": backoff.exclusions}
            numbers["good_runs_needed"] = backoff.passes_needed
            self._put_on_probation(
                each.place, now, Verdict(reason=reason, numbers=numbers), each.kinds
            )
        self.has_changed = True
        return [each.place for each in ended]

    def forewarn(self, place: Place, now: float) -> None:
        self._states.backoffs.put(place, Backoff(exclusions=1, is_hearsay=True), MAX_PLACES)
        self._evidence.restart(place, 0.0)
        reason = "Another of your DAGs has excluded it lately, so it gets a few jobs first."
        self._put_on_probation(place, now, Verdict(reason=reason), ())

    def override(self, override: Override) -> None:
        place, states, now = override.place, self._states, override.time
        states.trusted.pop(place, None)
        if override.action is Action.EXCLUDE:
            verdict = Verdict(reason=f"Excluded by {override.by}.")
            excluded = Restriction(place, State.EXCLUDED, now, override.until, verdict.reason)
            self._restrict(replace(excluded, manual=True, vacate=override.vacate), verdict)
            return
        verb = "Trusted" if override.action is Action.TRUST else "Readmitted"
        for each in (place, *self._automatic_hosts(place)):
            self._lift(each, now, Verdict(reason=f"{verb} by {override.by}."))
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

    def _lift(self, place: Place, now: float, why: Verdict) -> None:
        self._states.restricted.pop(place, None)
        self._tell(Restriction(place, State.HEALTHY, now, None, why.reason), why)

    def lift_unfounded(self, bug: Bug, now: float) -> None:
        """Lift what rested on running jobs, once those have all failed in the same way."""
        running = (
            job for window in self._evidence.pools.values() for job in window.running.values()
        )
        oldest = min((job.started for job in running if job.kind == bug.kind), default=inf)
        for place, each in list(self._states.restricted.items()):
            backoff = None if each.manual else self._states.backoffs.get(place)
            if backoff and (backoff.kind, backoff.code) == bug and each.since < oldest:
                self._lift(
                    place, now, Verdict(reason="The jobs that ran on elsewhere have failed too.")
                )
                del self._states.backoffs[place]

    def _convict(self, place: Place, verdict: Verdict, moment: Moment) -> None:
        now, before = moment.now, self._states.restricted.get(place)
        pass_age = max(Backoff().pass_age, tuning.PASS_RATIO * max(map(duration, verdict.bad)))
        pass_age = verdict.numbers.get("seconds_to_count_as_stuck", pass_age)
        # A pool is probed as often as its hosts would be one by one: they all stand idle.
        is_cheap = place.host is None and pass_age <= self._settings.exclusion_seconds
        pace = (
            min(self._places.hosts(place.pool, moment.machines), tuning.QUICKEST_PACE)
            if is_cheap
            else 1
        )
        old, by_post = self._backoff(place), any(a.ending is Ending.POST for a in verdict.bad)
        self._states.backoffs[place] = Backoff(
            exclusions=ceil(old.exclusions * pace / old.pace),
            passes_needed=1 if verdict.share >= tuning.TOTAL_SHARE else tuning.PASSES,
            failures_allowed=int(verdict.peer_share >= 2 * tuning.CLEAN_SHARE),
            pass_age=pass_age,
            post_wait=tuning.PUSH * by_post,
            pace=pace,
            trouble=verdict.trouble,
            code=verdict.bad[0].code,
            kind=verdict.kind,
        )
        kinds = self._places.kinds_to_keep_out(place, verdict.kind, now)
        kinds = kinds and (*(before.kinds if before else ()), *kinds)
        if verdict.state is State.EXCLUDED or before:
            self._exclude(place, now, verdict, kinds)
        else:  # jobs that followed the failures there serve as its probes
            self._evidence.restart(place, nextafter(max(a.started for a in verdict.bad), inf))
            self._put_on_probation(place, now, verdict, kinds)

    def _review_probation(
        self, probation: Restriction, backoff: Backoff, verdict: Verdict, moment: Moment
    ) -> None:
        place, now, kinds = probation.place, moment.now, probation.kinds
        passed, failed, open_probes = self._probes(probation, backoff, now)
        why = Verdict(numbers={"failed_probes": len(failed), "good_probes": len(passed)})
        wanted = min(1 + len(passed), backoff.passes_needed - len(passed)) - open_probes
        if failed and backoff.is_hearsay:
            if verdict.state is State.PAUSED or verdict.is_near:
                wanted = 0
            else:
                why.reason = "Its failures here do not stand out from those elsewhere."
        elif len(failed) > backoff.failures_allowed:
            why.bad, why.reason = failed, "It is the last pool left."
            if not (self._is_threshold and self._places.is_last_pool(place, moment.machines)):
                why.reason = f"It failed {counted(len(failed), 'job')} on probation."
                self._exclude(place, now, why, kinds)
                return
        elif len(passed) >= backoff.passes_needed:
            why.bad, why.reason = passed, f"It ran {counted(len(passed), 'job')} well on probation."
        elif not open_probes and now - probation.since > UNUSED_PROBATION_SECONDS:
            why.reason = "No job has gone there for hours."
        if why.reason:
            self._lift(place, now, why)
            if backoff.is_hearsay:
                del self._states.backoffs[place]
        elif max(0, wanted) != probation.probes:
            self._states.restricted[place] = replace(probation, probes=max(0, wanted))
            self.has_changed = True

    def _probes(
        self, probation: Restriction, backoff: Backoff, now: float
    ) -> tuple[list[Attempt], list[Attempt], int]:
        """The probes that passed, those that failed, and how many are still open."""
        place, kinds, age = probation.place, probation.kinds, backoff.pass_age
        if not (window := self._evidence.window(place)).counts_from and not backoff.is_hearsay:
            self._evidence.restart(place, probation.since)  # other places had crowded it out
        probes = [*window.results, *self._evidence.running(place)]
        probes = [each for each in probes if not kinds or each.kind in kinds]
        good = [each for each in probes if each.outcome is SUCCESS or not each.ended]
        old = [each for each in good if not each.ended and now - each.started >= age]
        passed = [
            each for each in good if each.ended and max(0, now - each.ended) >= backoff.post_wait
        ]
        failed = [each for each in probes if each.outcome is FAILURE and self._places.counts(each)]
        if backoff.trouble == "evicted":
            failed += [a for a in probes if a.outcome is EVICTION and duration(a) < age]
        (failed if backoff.trouble == "stuck" else passed).extend(old)
        return passed, failed, len(good) - len(passed)

    def _exclude(self, place: Place, now: float, why: Verdict, kinds: tuple[str, ...]) -> None:
        backoff, first = self._backoff(place), self._settings.exclusion_seconds
        most = max(first, self._settings.max_exclusion_seconds)
        seconds = first / backoff.pace * 2.0 ** (backoff.exclusions / backoff.pace)
        # Exclusions at the cap add no back-off that good runs would then have to work off.
        backoff.exclusions += seconds < most or not backoff.exclusions
        seconds, backoff.successes = first if self._is_threshold else min(seconds, most), 0
        excluded = Restriction(place, State.EXCLUDED, now, now + seconds, why.reason, kinds=kinds)
        why = replace(why, numbers={**why.numbers, "exclusion_seconds": seconds})
        self._restrict(replace(excluded, vacate=backoff.trouble == "stuck"), why)

    def _put_on_probation(
        self, place: Place, now: float, why: Verdict, kinds: tuple[str, ...]
    ) -> None:
        probes = int(not any(not kinds or a.kind in kinds for a in self._evidence.running(place)))
        self._restrict(
            Restriction(place, State.PROBATION, now, None, why.reason, probes, kinds=kinds), why
        )

    def _restrict(self, new: Restriction, why: Verdict) -> None:
        self._states.restricted[new.place] = new
        self._tell(new, why)
        self.convicted.add(new.place.pool)
        self._end_pauses(new.place)
        # Were its hosts restricted too, a pool's probes might have nowhere to land.
        for host in self._automatic_hosts(new.place) if not new.manual else ():
            if not new.kinds or set(new.kinds) >= set(self._states.restricted[host].kinds or [""]):
                self._lift(
                    host, new.since, Verdict(reason="The decision on its pool replaces its own.")
                )

    def _tell(self, new: Restriction, why: Verdict) -> None:
        shown, self.has_changed = tuple(why.bad[:MAX_EXAMPLES]), True
        decision = Decision(
            new.since, new.place, new.state, new.until, new.reason, why.numbers, shown
        )
        self._states.decisions.append(decision)

    def _end_pauses(self, place: Place) -> None:
        for each in [p for p in self._states.paused if place in (p, Place(p.pool))]:
            del self._states.paused[each]

    def _automatic_hosts(self, pool: Place) -> list[Place]:
        hosts = (
            p for p, r in self._states.restricted.items() if p.host is not None and not r.manual
        )
        return [host for host in hosts if Place(host.pool) == pool]

    def _backoff(self, place: Place) -> Backoff:
        backoff = self._states.backoffs.get(place) or Backoff()
        self._states.backoffs.put(place, backoff, MAX_PLACES)
        return backoff
