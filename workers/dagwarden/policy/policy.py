"""One DAG's policy: attempts and overrides in, decisions out.

A driver passes on what it observes, and calls `decide` whenever `wants_review` says so.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from dagwarden.model import (
    AnswerPending,
    Attempt,
    Decision,
    Decisions,
    Ending,
    Machines,
    Outcome,
    Override,
    OwnResult,
    Place,
    Removal,
    State,
)
from dagwarden.policy import rule, saved, stuck, tables, threshold, tuning
from dagwarden.policy.breaker import MAX_PLACES, Breaker
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.opinions import Cases, Opinions
from dagwarden.policy.outage import failure_everywhere
from dagwarden.policy.places import Places, PlaceStates
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.verdict import Moment, Verdict, gravest

INHERITED_SECONDS = 24 * 3600.0  # older results say nothing to a rescue run
OLDEST_FAILURE = 2 * 3600.0  # then its place is left alone: no pause lasts so long
# These set what deciding costs, and how soon it notices what time alone has changed.
MAX_REVIEWS = 24  # in one decision, so that one DAG's storm delays no other's
ANSWER_WAIT = 0.02  # for the collector
ROUND, SWEEP = 1.0, 15.0
ADVICE_WAIT = 0.3  # for the other failures of the same moment
JOBS_A_ROUND, MOST_ROUNDS = 500, 5  # advice costs more with more jobs, so it comes less often


class Policy:
    def __init__(self, settings: PolicySettings, state: saved.PolicyState | None = None) -> None:
        new = saved.PolicyState(saved.FORMAT, 0, Evidence(), PlaceStates(), tables.Table())
        self._state = state = state or new
        self._evidence, self._states, self._looks = state.evidence, state.states, state.looks
        self._is_threshold = settings.rule == "threshold"
        room = 4 * settings.threshold_failures * self._is_threshold  # for successes among them
        self._evidence.resize(max(tuning.WINDOW, room))
        self._places = places = Places(settings, state.evidence, state.states)
        self._breaker, self._opinions = Breaker(places), Opinions(places, state.cases)
        self._told = Decisions()  # the parts that stand until they change
        self._next_look = self._next_expiry = 0.0
        self._summarised, self._is_summary_stale = -inf, True
        self._summary_pace = 1.0
        self._latest_failure = max(state.cases.parked.values(), default=-inf)

    def observe(self, attempt: Attempt) -> None:
        pool, outcome, states = attempt.pool, attempt.outcome, self._states
        self._is_summary_stale = True
        if not attempt.started:  # it failed before its start event
            attempt = attempt._replace(started=attempt.ended)
        self._opinions.observe(attempt)
        if outcome is Outcome.FAILURE:
            self._latest_failure = max(self._latest_failure, attempt.ended)
        if pool is None:
            return
        (self._evidence.start if outcome is Outcome.RUNNING else self._evidence.end)(attempt, pool)
        is_bad = outcome is Outcome.FAILURE or attempt.ending is Ending.EVICT
        if is_bad or states.backoffs or states.paused:
            for place in (Place(pool), Place(pool, attempt.host)):
                self._take_note(attempt, place, is_bad)

    def observe_removal(self, removal: Removal) -> None:
        self._opinions.observe_removal(removal)
        self._is_summary_stale = True

    def observe_post(self, node: str, job_result: int, result: int) -> None:
        self._opinions.observe_post(node, job_result, result)
        self._is_summary_stale = True

    def forewarn(self, place: Place, now: float) -> None:
        """Another DAG has lately excluded the place. What this one has seen of it outranks that."""
        pool, states = self._evidence.window(Place(place.pool)), self._states
        is_known = place in self._evidence.hosts or place in states.backoffs or pool.counts_from
        is_known = is_known or any(place.host in (None, each.host) for each in pool.results)
        is_decided = {place, Place(place.pool)} & {*states.restricted, *states.trusted}
        if not (is_known or is_decided or any(self._evidence.running(place))):
            self._breaker.forewarn(place, now)
            self._look_at(place)

    def override(self, override: Override) -> None:
        self._breaker.override(override)
        self._is_summary_stale = True

    @property
    def next_review(self) -> float:
        """When `decide` next has work to do. That may be in the past."""
        state, cases = self._state, self._state.cases
        if cases.refunds or cases.detours or self._breaker.has_changed:
            return 0.0
        dues = self._next_look, self._next_expiry, self._next_summary
        return min(*dues, state.next_round if self._looks else inf, state.next_sweep)

    def wants_review(self, now: float) -> bool:
        """Whether to call `decide` now."""
        if now < self._state.now or now >= self.next_review:
            return True
        self._state.now = now  # a step back of the clock is measured from here
        return False

    def decide(self, now: float, machines: Machines, *, has_idle_jobs: bool = False) -> Decisions:
        state, cases, moment = self._state, self._state.cases, Moment(now, machines, has_idle_jobs)
        if now < state.now - ROUND:  # less than that is two processes reading one clock
            self._step_back(now, state.now - now)
        state.now = now
        self._note_changes()
        is_round = bool(self._looks) and now >= state.next_round
        for place in self._due_by_time(moment, is_round):
            self._look_at(place)
        if now >= self._next_look:
            self._review_places(moment)
        if self._states.decisions:
            self._opinions.refund_parked()
            self._is_summary_stale = True
        if now >= self._next_summary:
            self._summarise(moment)
        self._note_changes()
        decided = replace(
            self._told,
            decisions=tuple(self._states.decisions),
            refunds=tuple(cases.refunds),
            detours=dict(cases.detours),
        )
        for told in (self._states.decisions, cases.refunds, cases.detours):
            told.clear()
        return decided

    def save(self) -> str:
        return tables.encode(self._state)

    @classmethod
    def load(cls, settings: PolicySettings, text: str | bytes) -> Policy:
        """Carry on from what `save` gave. Raises ValueError if that cannot be read."""
        return cls(settings, saved.read(text))

    @classmethod
    def inherit(cls, settings: PolicySettings, text: str | bytes, now: float) -> Policy:
        """Start a rescue run from what the run before saved. Raises ValueError as `load` does."""
        state = saved.read(text)
        state.cases, states = Cases(), state.states
        policy = cls(settings, state)
        # A bug that failed everywhere is what the user has mended since.
        was_broken = bool(state.evidence.pools) and failure_everywhere(state.evidence, state.now)
        state.evidence.carry_over(now if was_broken else now - INHERITED_SECONDS)
        for told in (states.decisions, states.paused, state.looks):
            told.clear()
        for each in states.restricted.values():
            policy._look_at(each.place)
            if each.until is None or each.until > now:
                reason = f"From the run before: {each.reason[:1].lower()}{each.reason[1:]}"
                change = now, each.place, each.state, each.until, reason
                states.decisions.append(Decision(*change, cause=each.cause))
        return policy

    def _take_note(self, attempt: Attempt, place: Place, is_bad: bool) -> None:
        restriction, pause = self._states.restricted.get(place), self._states.paused.get(place)
        if pause and not pause.kinds and attempt.started > pause.since + tuning.PUSH:
            self._evidence.window(place).is_needed = True
        if is_bad or (pause and attempt.ended) or (restriction and restriction.until is None):
            self._look_at(place)
        if attempt.outcome is Outcome.SUCCESS:
            self._breaker.credit(place)

    def _look_at(self, place: Place) -> None:
        """At once. It keeps its position in the queue."""
        self._looks[place] = 0.0
        self._next_look = 0.0
        if len(self._looks) > 2 * MAX_PLACES:
            self._states.paused.pop(self._looks.popitem(last=False)[0], None)
            self._breaker.has_changed = True

    def _due_by_time(self, moment: Moment, is_round: bool) -> list[Place]:
        state, now = self._state, moment.now
        places = self._breaker.expire(now) if now >= self._next_expiry else []
        if now >= state.next_sweep:
            state.next_sweep, self._is_summary_stale = now + SWEEP, True
            self._opinions.forget_parked(now)
            places += stuck.places_with_stuck_jobs(self._evidence, now)
        if is_round:
            was_busy, state.next_round = state.is_busy, now + ROUND
            state.is_busy = moment.has_idle_jobs or self._evidence.is_running(None)
            places += self._looks if was_busy and not state.is_busy else ()  # no more will show
        return places

    def _review_places(self, moment: Moment) -> None:
        due = [place for place, time in self._looks.items() if time <= moment.now]
        # A pool before its hosts, or they would be convicted one by one.
        both = dict.fromkeys(each for place in due for each in (Place(place.pool), place))
        for place in [each for each in both if each in self._looks][:MAX_REVIEWS]:
            try:
                again = self._review(place, moment)
            except AnswerPending:
                again = moment.now + ANSWER_WAIT
            else:
                del self._looks[place]
            if again:
                self._looks[place] = again
        self._next_look = min(self._looks.values(), default=inf)

    def _review(self, place: Place, moment: Moment) -> float | None:
        """Returns when to look again."""
        now, results = moment.now, reversed(self._evidence.window(place).results)
        age = now - next((a.ended for a in results if a.outcome is not Outcome.SUCCESS), -inf)
        verdict = gravest([Verdict(), *self._verdicts(place, moment, age)])
        self._breaker.apply(place, verdict, moment)
        restriction = self._states.restricted.get(place)
        if restriction and restriction.state is State.PROBATION:  # a probe can pass by age alone
            probes = [each.started for each in self._evidence.running(place)]
            age = min(age, now - max(probes, default=restriction.since))
        elif not (verdict.is_open or verdict.state is State.PAUSED):
            return None
        # The longer nothing has come of it, the later the next look.
        return now + min(SWEEP, max(ROUND, age / 4))

    def _verdicts(self, place: Place, moment: Moment, age: float) -> Iterator[Verdict]:
        if self._places.trusts(place) or self._places.blames(place, None):
            return
        if self._is_threshold:
            yield threshold.review(self._places, place, moment)
            return
        if age <= OLDEST_FAILURE:
            yield from rule.review(self._places, place, moment)
        yield from stuck.review(self._places, place, moment)

    def _note_changes(self) -> None:
        states = self._states
        if self._breaker.has_changed:
            self._breaker.has_changed = False
            ends = [*states.trusted.values(), *(each.until for each in states.restricted.values())]
            self._next_expiry = min((end for end in ends if end is not None), default=inf)
            restrictions, pauses = (
                tuple(table[place] for place in sorted(table, key=lambda p: (p.pool, p.host or "")))
                for table in (states.restricted, states.paused)
            )
            whole = {each.place for each in pauses if not each.kinds}  # spares the schedd an edit
            pauses = tuple(
                p for p in pauses if not p.place.host or (p.place.pool, None) not in whole
            )
            trusted = tuple(sorted(states.trusted, key=str))
            self._told = replace(
                self._told, restrictions=restrictions, pauses=pauses, trusted=trusted
            )

    @property
    def _next_summary(self) -> float:
        if self._latest_failure > self._summarised:  # its job waits for advice
            return self._summarised + ADVICE_WAIT * self._summary_pace
        # A running job becomes a good run by age alone.
        is_young = self._told.advice and self._summarised < self._latest_failure + tuning.PUSH
        may_change = self._is_summary_stale or self._told.failing_everywhere or is_young
        return self._summarised + ROUND * self._summary_pace if may_change else inf

    def _summarise(self, moment: Moment) -> None:
        now, opinions, told = moment.now, self._opinions, self._told
        self._summarised, self._is_summary_stale = now, False
        self._latest_failure = min(self._latest_failure, now)
        failures = [] if self._states.paused else failure_everywhere(self._evidence, now)
        try:
            own_results = opinions.own_results(now, moment.machines)
        except AnswerPending:
            own_results, self._summarised = told.own_results, now - ROUND + ANSWER_WAIT
            self._is_summary_stale = True
        self._told = replace(
            told,
            failing_everywhere=bool(failures),
            own_results=own_results,
            advice=opinions.advice(now, has_idle_jobs=moment.has_idle_jobs),
            in_doubt=opinions.pools_in_doubt(),
            clean_pools=opinions.clean_pools(),
        )
        parked, pools = len(self._state.cases.parked), self._evidence.pools.values()
        jobs = parked and parked + sum(len(each.running) for each in pools)
        self._summary_pace = min(max(jobs / JOBS_A_ROUND, 1), MOST_ROUNDS)
        new = (OwnResult(a.kind, a.code) for a in failures if a.kind not in self._evidence.longest)
        for bug, count in Counter(new).items():
            if 2 * count > len(failures) and 2 * len(failures) > len(self._evidence.pools):
                self._breaker.lift_unfounded(bug, now)

    def _step_back(self, now: float, seconds: float) -> None:
        """Let no time of ours lie ahead, and keep automatic restrictions at their length."""
        state, states = self._state, self._states
        for table in (states.restricted, states.paused):
            for place, each in table.items():
                if not each.manual:
                    until = each.until and each.until - seconds
                    table[place] = replace(each, since=each.since - seconds, until=until)
        for window in (*self._evidence.pools.values(), *self._evidence.hosts.values()):
            window.step_back(now, seconds)
        for place in list(self._looks):
            self._look_at(place)
        state.next_round = state.next_sweep = 0.0
        self._summarised, self._breaker.has_changed = -inf, True
