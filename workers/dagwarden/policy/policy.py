"""One DAG's policy: attempts and overrides in, decisions out.

A driver passes on what it observes, and calls `decide` whenever `wants_review` says so.
"""

from __future__ import annotations

import json
from math import inf

from msgspec import Struct, ValidationError, field

from dagwarden.model import (
    AnswerPending,
    Attempt,
    Decisions,
    Machines,
    Outcome,
    Override,
    Place,
    Removal,
)
from dagwarden.policy import tables
from dagwarden.policy.breaker import Breaker
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.outage import is_failing_everywhere
from dagwarden.policy.outcome import is_named_pool_fault
from dagwarden.policy.refunds import Refunds
from dagwarden.policy.review_queue import ReviewQueue
from dagwarden.policy.rule import OLDEST_FAILURE, Review
from dagwarden.policy.score import PeerRule
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.states import PlaceStates
from dagwarden.policy.threshold import ThresholdRule
from dagwarden.policy.tries import Tries

STATE_FORMAT = 1
INHERITED_SECONDS = 24 * 3600.0  # older results say nothing to a rescue run
PROBATION_LOOK = 1.0  # a probe can pass by age alone
MAX_REVIEWS_IN_VAIN = 12  # in one decision, so that one DAG's storm delays no other's
ANSWER_WAIT = 0.02  # for the collector
SUMMARY_SECONDS, IDLE_SECONDS = 1.0, 30.0  # between summaries, if they may have changed and if not
CLOCK_STEP = 1.0  # less than this is two processes reading one clock


class PolicyState(Struct):
    format: int
    now: float
    evidence: Evidence
    states: PlaceStates = field(name="standings")
    tries: Tries = field(name="docket")
    queue: ReviewQueue = field(name="agenda")


class Policy:
    def __init__(self, settings: PolicySettings, saved: PolicyState | None = None) -> None:
        self._settings = settings
        self._now = saved.now if saved else 0.0
        self._evidence = saved.evidence if saved else Evidence()
        self._states = saved.states if saved else PlaceStates()
        self._tries = saved.tries if saved else Tries()
        self._queue = saved.queue if saved else ReviewQueue()
        rule = ThresholdRule if settings.rule == "threshold" else PeerRule
        self._rule = rule(settings, self._evidence, self._states)
        self._evidence.resize(self._rule.window_size)
        self._refunds = Refunds(self._rule, self._tries)
        self._breaker = Breaker(self._rule, self._refunds)
        # The summary: the two parts of a decision that are costly to work out.
        self._suspects: tuple[str, ...] = ()
        self._is_failing_everywhere = False
        self._summarised = -inf
        self._is_summary_stale = False

    def observe(self, attempt: Attempt) -> None:
        pool, outcome = attempt.pool, attempt.outcome
        self._is_summary_stale = True
        if outcome is Outcome.RUNNING:
            if pool is not None:
                self._evidence.start(attempt, pool)
        else:
            if not attempt.started:  # it failed before its start event
                attempt = attempt._replace(started=attempt.ended)
            self._refunds.observe(attempt)
            if pool is not None:
                self._evidence.end(attempt, pool)
        if pool is not None and (outcome is Outcome.FAILURE or self._states.backoffs):
            self._take_note(attempt, Place(pool))
            self._take_note(attempt, Place(pool, attempt.host))

    def observe_removal(self, removal: Removal) -> None:
        self._refunds.observe_removal(removal)

    def observe_retry(self, cluster: int) -> None:
        """The node of this failed try has another, so it does not wait on a suspect."""
        if failed := self._tries.failed.get(cluster):
            failed.has_retry = True

    def forewarn(self, place: Place, now: float) -> None:
        """Another DAG has lately excluded the place. A repeat does nothing."""

    def override(self, override: Override) -> None:
        self._breaker.override(override)

    @property
    def next_review(self) -> float:
        """When `decide` next has work to do. That may be in the past."""
        dues = self._queue.next_due, self._states.next_due, self._tries.next_due(self._now)
        return max(0.0, min(*dues, self._next_summary))

    def wants_review(self, now: float) -> bool:
        """Whether to call `decide` now."""
        if now < self._now or now >= self.next_review:
            return True
        self._now = now  # a step back of the clock is measured from here
        return False

    def decide(self, now: float, machines: Machines, *, has_idle_jobs: bool = False) -> Decisions:
        states, tries = self._states, self._tries
        if now < self._now - CLOCK_STEP:
            self._step_back(now, self._now - now)
        self._now = now
        if now >= states.next_expiry:
            self._breaker.end_expired(now)
            self._watch_probations()
        if tries.are_suspects_due(now, self._evidence):  # no wait may end without a last review
            for place in tries.suspects():
                self._queue.add(place)
        if now >= self._queue.next_due:
            self._work_through_queue(now, machines)
        self._refunds.decide(now, self._queue.unanswered)
        self._is_summary_stale |= bool(states.decisions or tries.unsent)
        if now >= self._next_summary:
            self._summarise(now)
        decided = Decisions(
            states.restrictions(),
            tuple(states.decisions),
            dict(tries.unsent),
            dict(tries.detours),
            tuple(sorted(states.trusted, key=str)),
            self._suspects,
            self._is_failing_everywhere,
        )
        for told in (states.decisions, tries.unsent, tries.detours):
            told.clear()
        return decided

    def save(self) -> str:
        parts = self._evidence, self._states, self._tries, self._queue
        return tables.encode(PolicyState(STATE_FORMAT, self._now, *parts))

    @classmethod
    def load(cls, settings: PolicySettings, text: str | bytes) -> Policy:
        """Carry on from what `save` gave. Raises ValueError if that cannot be read."""
        return cls(settings, _read(text))

    @classmethod
    def inherit(cls, settings: PolicySettings, text: str | bytes, now: float) -> Policy:
        """Start a rescue run from what the run before saved. Raises ValueError as `load` does."""
        saved = _read(text)
        saved.tries, saved.queue = Tries(), ReviewQueue()
        policy = cls(settings, saved)
        # A bug that failed everywhere is what the user has mended since.
        was_broken = is_failing_everywhere(saved.evidence, saved.now)
        saved.evidence.carry_over(now if was_broken else now - INHERITED_SECONDS)
        saved.states.carry_over(now)
        policy._watch_probations()
        return policy

    @property
    def _next_summary(self) -> float:
        # A running job ends "failing everywhere" by age alone.
        may_change = self._is_summary_stale or self._is_failing_everywhere
        return self._summarised + (SUMMARY_SECONDS if may_change else IDLE_SECONDS)

    def _summarise(self, now: float) -> None:
        self._suspects = tuple(sorted({place.pool for place in self._tries.suspects()}))
        self._is_failing_everywhere = is_failing_everywhere(self._evidence, now)
        self._summarised, self._is_summary_stale = now, False

    def _take_note(self, attempt: Attempt, place: Place) -> None:
        if place in self._states.restricted:
            if self._states.probation(place):
                self._queue.add(place)
        elif attempt.outcome is Outcome.FAILURE:
            self._queue.note_failure(place, is_urgent=is_named_pool_fault(attempt, self._settings))
        elif attempt.outcome is Outcome.SUCCESS:
            self._states.credit(place)

    def _work_through_queue(self, now: float, machines: Machines) -> None:
        in_vain, due = 0, self._queue.due(now)
        if due:
            self._breaker.lift_unfounded(now)
        for place in due:
            try:
                in_vain += self._review(place, now, machines).was_costly
            except AnswerPending:
                self._queue.await_answer(place, now + ANSWER_WAIT)
            if in_vain == MAX_REVIEWS_IN_VAIN:
                break
        self._queue.update_next_due()

    def _review(self, place: Place, now: float, machines: Machines) -> Review:
        is_exempt = self._states.covers(place) or self._states.trusts(place)
        review = Review() if is_exempt else self._rule.review(place, now, machines)
        if review.proposal:
            self._breaker.restrict(review.proposal, now, machines)
        if probation := self._states.probation(place):
            self._breaker.review_probation(probation, now, machines)
        waited = self._queue.take(place)  # only now, when no answer can be pending
        if review.wait is not None and waited < OLDEST_FAILURE:
            self._queue.look_again(place, now, waited, review.wait)
        if review.failures_short:
            self._queue.rest(place, review.failures_short)
        if probation:
            self._queue.look_again(place, now, waited, PROBATION_LOOK)
        return review

    def _watch_probations(self) -> None:
        for restriction in self._states.restrictions():
            if self._states.probation(restriction.place):
                self._queue.add(restriction.place)

    def _step_back(self, now: float, seconds: float) -> None:
        self._states.step_back(seconds)
        self._tries.step_back(seconds)
        self._evidence.step_back(now, seconds)
        self._queue.step_back()
        self._summarised = -inf


def _read(text: str | bytes) -> PolicyState:
    try:
        data = json.loads(text)  # msgspec's parser refuses lone surrogates
        if (found := data["format"]) != STATE_FORMAT:
            raise ValueError(f"It has format {found}; this version reads {STATE_FORMAT}.")
        return tables.decode(data, PolicyState)
    except (ValueError, ValidationError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"The policy's saved state cannot be read: {error}") from error
