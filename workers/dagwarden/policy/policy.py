"""One workflow's policy: attempts and overrides in, decisions out.

A driver passes on what it observes, and calls `decide` whenever `wants_review` says so.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

from dagwarden.model import (
    Action,
    AnswerPending,
    Attempt,
    Decision,
    Decisions,
    Ending,
    Machines,
    Outcome,
    Override,
    Place,
    Removal,
    State,
)
from dagwarden.policy import rule, saved, threshold
from dagwarden.policy.advice import Adviser
from dagwarden.policy.breaker import MAX_PLACES, Breaker
from dagwarden.policy.evidence import ANY, FAILURE, SUCCESS, put
from dagwarden.policy.opinions import Opinions
from dagwarden.policy.outage import is_failing_everywhere
from dagwarden.policy.places import around, key, level, places_of
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.tuning import PUSH, WINDOW
from dagwarden.policy.verdict import Moment, Verdict

INHERITED_SECONDS = 24 * 3600.0  # older results say nothing to a rescue run
# These set what deciding costs, and how soon it notices what time alone has changed.
MAX_REVIEWS = 24  # in one decision, so that one DAG's storm delays no other's
ANSWER_WAIT = 0.02  # for the collector
ROUND, SWEEP, SLOWEST_SWEEP = 1.0, 15.0, 300.0
SOON = 0.3  # for the other results of the same moment
JOBS_A_ROUND, MOST_ROUNDS = 500, 5  # advice costs more with more jobs, so it comes less often
_SEVERITY = [State.HEALTHY, State.PAUSED, State.EXCLUDED]


class Policy:
    def __init__(self, settings: PolicySettings, state: saved.PolicyState | None = None) -> None:
        self._settings, self._is_threshold = settings, settings.rule == "threshold"
        self._state = state = state or saved.PolicyState()
        self._evidence, self._standings = state.evidence, state.standings
        # The threshold's failures need room for the successes among them.
        state.evidence.window = max(WINDOW, 4 * settings.threshold_failures * self._is_threshold)
        self._breaker = Breaker(state.evidence, state.standings)
        self._opinions = Opinions(settings, state.evidence, state.standings, state.cases)
        self._adviser = Adviser(state.evidence, state.standings, state.cases, self._opinions)
        self._told = Decisions()  # the parts that stand until they change
        self._next_look = self._next_expiry = 0.0
        self._summarised, self._is_summary_stale = -inf, True
        self._pace = 1.0
        self._latest_failure = max(state.cases.parked.values(), default=-inf)

    def observe(self, attempt: Attempt) -> None:
        state, outcome, self._is_summary_stale = self._state, attempt.outcome, True
        if not attempt.started:  # it failed before its start event
            attempt = attempt._replace(started=attempt.ended)
        (self._evidence.start if outcome is Outcome.RUNNING else self._evidence.end)(attempt)
        if outcome is FAILURE:
            self._latest_failure = max(self._latest_failure, attempt.ended)
            for earlier in self._opinions.failures_of(attempt):  # this one may clear their places
                self._look_at(p for p in places_of(earlier) if key(p) in self._standings.paused)
        self._opinions.observe(attempt)
        self._breaker.has_changed |= bool(state.outages.held(state.now))  # it may be a probe
        if attempt.ended and not self._is_threshold:
            put(state.kinds_due, attempt.kind, None, MAX_PLACES)
            state.silences.note(attempt)
        if outcome is SUCCESS and state.hangs.moves:
            seconds = self._evidence.whole_seconds(attempt)
            self._look_at(filter(None, [state.hangs.note_success(attempt, seconds)]))
        if outcome is FAILURE or attempt.ending is Ending.EVICT:
            self._look_at(p for p in places_of(attempt) if key(p) in self._evidence.records)
        elif self._standings.backoffs or self._standings.paused or self._standings.restricted:
            self._take_note(attempt)

    def observe_removal(self, removal: Removal) -> None:
        self._opinions.observe_removal(removal)
        self._is_summary_stale = True

    def observe_post(self, node: str, job_result: int, result: int) -> None:
        self._opinions.observe_post(node, job_result, result)
        self._is_summary_stale = True

    def forewarn(self, place: Place, now: float) -> None:
        """Another DAG has lately excluded the place. What this one has seen of it outranks that."""
        is_decided = any(key(each) in self._standings.restricted for each in around(place))
        is_known = key(place) in self._evidence.worked or key(place) in self._evidence.records
        if not (is_known or is_decided or self._standings.trusts(place)):
            self._breaker.forewarn(place, now)
            self._look_at([place])

    def override(self, override: Override) -> None:
        self._breaker.override(override)
        if override.action is Action.TRUST:  # the user wants jobs to run there now
            for outage in self._state.outages.kinds.values():
                outage.until = min(outage.until, override.time)
        self._is_summary_stale = True

    @property
    def next_review(self) -> float:
        """When `decide` next has work to do. That may be in the past."""
        state = self._state
        if state.cases.refunds or state.cases.detours or self._breaker.has_changed:
            return 0.0
        dues = self._next_look, self._next_expiry, self._next_summary, state.next_sweep
        return min(*dues, state.next_search if state.kinds_due else inf)

    def wants_review(self, now: float) -> bool:
        """Whether to call `decide` now."""
        if now < self._state.now or now >= self.next_review:
            return True
        self._state.now = now  # a step back of the clock is measured from here
        return False

    def decide(self, now: float, machines: Machines, *, has_idle_jobs: bool = False) -> Decisions:
        state, cases, standings = self._state, self._state.cases, self._standings
        moment = Moment(now, machines, self._settings, self._evidence, standings, self._opinions)
        if now < state.now - ROUND:  # less than that is two processes reading one clock
            self._step_back(now, state.now - now)
        state.now = now
        self._opinions.begin_decision(now)
        self._note_changes(moment)
        if now >= self._next_expiry:
            self._look_at(self._breaker.expire(now))
        if now >= state.next_sweep:
            self._sweep(moment)
        if state.kinds_due and now >= state.next_search:
            self._search_kinds(moment)
        if now >= self._next_look:
            self._review_places(moment)
        if standings.decisions:
            self._opinions.refund_parked()
            self._is_summary_stale = True
        if now >= self._next_summary:
            self._summarise(moment, has_idle_jobs)
        self._note_changes(moment)
        decisions, refunds, detours = standings.decisions, cases.refunds, cases.detours
        standings.decisions, cases.refunds, cases.detours = [], [], {}
        return replace(
            self._told, decisions=tuple(decisions), refunds=tuple(refunds), detours=detours
        )

    def save(self) -> str:
        return saved.write(self._state)

    @classmethod
    def load(cls, settings: PolicySettings, text: str | bytes) -> Policy:
        """Carry on from what `save` gave. Raises ValueError if that cannot be read."""
        return cls(settings, saved.read(text))

    @classmethod
    def inherit(cls, settings: PolicySettings, text: str | bytes, now: float) -> Policy:
        """Start a rescue run from what the run before saved. Raises ValueError as `load` does."""
        old = saved.read(text)
        evidence, standings = old.evidence, old.standings
        # What failed the run is what the user has mended since.
        evidence.forget(lambda each: each.outcome is not SUCCESS)
        for kind in evidence.kinds.values():
            recent = (each for each in kind.results if each.ended >= now - INHERITED_SECONDS)
            kind.results, kind.longest = [a for a in recent if a.outcome is SUCCESS], None
        evidence.running, evidence.early_ends, evidence.starts, evidence.began = {}, {}, [], 0.0
        standings.paused, standings.decisions = {}, []
        policy = cls(
            settings, saved.PolicyState(now=old.now, evidence=evidence, standings=standings)
        )
        for each in standings.restricted.values():
            policy._look_at([each.place])
            if each.until is None or each.until > now:
                reason = f"From the run before: {each.reason[:1].lower()}{each.reason[1:]}"
                change = now, each.place, each.state, each.until, reason
                standings.decisions.append(Decision(*change, cause=each.cause))
        return policy

    def _take_note(self, attempt: Attempt) -> None:
        for place in places_of(attempt):
            restriction = self._standings.restricted.get(key(place))
            is_probe = restriction and restriction.state is State.PROBATION
            pause = self._standings.paused.get(key(place))
            if pause and pause.binds(attempt.kind) and attempt.started > pause.since + PUSH:
                self._evidence.record(place).is_needed = True
            if is_probe or (pause and attempt.ended):
                self._look_at([place])
            if attempt.outcome is SUCCESS:
                self._breaker.credit(place, attempt)

    def _look_at(self, places: Iterable[Place]) -> None:
        """At once. Each keeps its position in the queue."""
        looks = self._state.looks
        for place in places:
            looks[key(place)], self._next_look = (place, 0.0), 0.0
            if len(looks) > 2 * MAX_PLACES:
                del looks[oldest := next(iter(looks))]
                self._breaker.has_changed |= bool(self._standings.paused.pop(oldest, None))

    def _sweep(self, moment: Moment) -> None:
        state = self._state
        # Where jobs start seldom, little changes in a minute.
        state.sweep_seconds = min(
            max(SWEEP, self._evidence.seconds_between_starts / 4), SLOWEST_SWEEP
        )
        state.next_sweep, self._is_summary_stale = moment.now + state.sweep_seconds, True
        self._opinions.forget_parked(moment.now)
        if not self._is_threshold:
            self._look_at(state.hangs.suspects(moment))
            state.kinds_due |= dict.fromkeys(each.kind for each in self._evidence.all_running())

    def _search_kinds(self, moment: Moment) -> None:
        state = self._state
        state.next_search, held = moment.now + SOON * self._pace, state.outages.held(moment.now)
        for kind in list(state.kinds_due)[:MAX_REVIEWS]:
            del state.kinds_due[kind]
            state.outages.review(moment, kind)
            try:
                self._look_at(state.silences.search(moment, kind))
            except AnswerPending:
                state.kinds_due[kind], state.next_search = None, moment.now + ANSWER_WAIT
        if held != state.outages.held(moment.now):
            self._look_at(each.place for each in self._standings.paused.values())
        state.kinds_due |= dict.fromkeys(state.outages.held(moment.now))
        self._breaker.has_changed = True

    def _review_places(self, moment: Moment) -> None:
        looks = self._state.looks
        due = [place for place, time in looks.values() if time <= moment.now]
        due += [
            place for place, time in looks.values() if place.is_trait and time > moment.now and due
        ]
        # The widest first, or a pool's hosts would be convicted one by one.
        for place in sorted(due, key=self._precedence)[:MAX_REVIEWS]:
            try:
                again = self._review(moment, place)
            except AnswerPending:
                again = moment.now + ANSWER_WAIT
            else:
                del looks[key(place)]
            if again:
                looks[key(place)] = place, again
        self._next_look = min((time for _, time in looks.values()), default=inf)

    def _precedence(self, place: Place) -> tuple[int, int]:
        """Of traits that go together, the one that explains the most."""
        return level(place), -len(self._evidence.record(place).results) * (not level(place))

    def _review(self, moment: Moment, place: Place) -> float | None:
        """Returns when to look again."""
        verdicts = [Verdict(), *self._verdicts(moment, place)]
        self._breaker.apply(moment, place, max(verdicts, key=lambda v: _SEVERITY.index(v.state)))
        results = self._evidence.record(place).results
        latest = max((each.ended for each in results if each.outcome is not SUCCESS), default=0.0)
        restriction = self._standings.restricted.get(key(place))
        if restriction and restriction.state is State.PROBATION:  # a probe can pass by age alone
            latest = max(
                [restriction.since, *(a.started for a in self._evidence.running_at(place))]
            )
        elif not any(each.is_open for each in verdicts):
            return None
        # The longer nothing has come of it, the later the next look.
        return moment.now + min(self._state.sweep_seconds, max(SOON, (moment.now - latest) / 3))

    def _verdicts(self, moment: Moment, place: Place) -> Iterator[Verdict]:
        state, standings = self._state, self._standings
        restriction = standings.restricted.get(key(place))
        is_closed = restriction and restriction.state is State.EXCLUDED and not restriction.kinds
        if is_closed or standings.trusts(place):
            return
        if any(standings.blames(each, None) for each in around(place) if each != place):
            return
        if self._is_threshold:
            yield threshold.review(moment, place)
            return
        held = state.outages.held(moment.now)
        if not state.is_failing_everywhere:
            yield from (each for each in rule.review(moment, place) if each.kind not in held)
        yield from rule.named_faults(moment, place)
        yield from state.hangs.review(moment, place)
        yield from state.silences.review(moment, place)

    def _note_changes(self, moment: Moment) -> None:
        if not self._breaker.has_changed:
            return
        standings, self._breaker.has_changed = self._standings, False
        restrictions = tuple(each for _, each in sorted(standings.restricted.items()))
        trusted = [each for _, each in sorted(standings.trusted.items())]
        ends = *(each.until for each in restrictions), *(each.until for each in trusted)
        self._next_expiry = min((end for end in ends if end is not None), default=inf)
        whole = {each.place: each.kinds for each in standings.paused.values()}
        pauses = tuple(  # one within another would only cost the schedd an edit
            each
            for _, each in sorted(standings.paused.items())
            if each.vacate
            or all(
                p == each.place or whole.get(p) not in ((), each.kinds) for p in around(each.place)
            )
        )
        self._told = replace(
            self._told,
            restrictions=restrictions,
            pauses=pauses + self._state.outages.pauses(moment),
            trusted=tuple(each.place for each in trusted),
            silences=self._state.silences.told(),
        )

    @property
    def _next_summary(self) -> float:
        if self._latest_failure > self._summarised:  # its job waits for advice
            return self._summarised + SOON * self._pace
        # A running job becomes a good run by age alone.
        is_young = self._told.advice and self._summarised < self._latest_failure + PUSH
        may_change = self._is_summary_stale or self._told.failing_everywhere or is_young
        return self._summarised + ROUND * self._pace if may_change else inf

    def _summarise(self, moment: Moment, has_idle_jobs: bool) -> None:
        now, adviser, told = moment.now, self._adviser, self._told
        self._summarised, self._is_summary_stale = now, False
        self._latest_failure = min(self._latest_failure, now)
        try:
            own_results = adviser.own_results(now, moment.machines)
            is_failing = is_failing_everywhere(moment)
        except AnswerPending:
            own_results, is_failing = told.own_results, told.failing_everywhere
            self._summarised, self._is_summary_stale = now - ROUND + ANSWER_WAIT, True
        self._told = replace(
            told,
            failing_everywhere=is_failing,
            own_results=own_results,
            advice=adviser.advice(now, self._state.outages.held(now), has_idle_jobs=has_idle_jobs),
            in_doubt=adviser.pools_in_doubt(),
            clean_pools=adviser.clean_pools(),
        )
        jobs = len(self._state.cases.parked) + sum(map(len, self._evidence.running.values()))
        self._pace = min(max(jobs / JOBS_A_ROUND, 1), MOST_ROUNDS)
        if is_failing != self._state.is_failing_everywhere:
            self._state.is_failing_everywhere = is_failing
            latest = (each for each in self._evidence.kind(ANY).results if each.outcome is FAILURE)
            self._look_at(place for each in latest for place in places_of(each))
        if is_failing:
            self._breaker.lift_unfounded(now)

    def _step_back(self, now: float, seconds: float) -> None:
        """Let no time of ours lie ahead, and keep automatic restrictions at their length."""
        state = self._state
        for table in (state.standings.restricted, state.standings.paused):
            for name, each in table.items():
                if not each.manual:
                    until = each.until and each.until - seconds
                    table[name] = replace(each, since=each.since - seconds, until=until)
        state.evidence.step_back(now, seconds)
        state.outages.kinds.clear()
        self._look_at([place for place, _ in state.looks.values()])
        state.next_search = state.next_sweep = 0.0
        self._summarised, self._breaker.has_changed = -inf, True
