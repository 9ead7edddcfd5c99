"""One DAG's judge: attempts and orders in, verdicts out. The policy's only door."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

from dagwarden.model import (
    AnswerPending,
    Attempt,
    Decisions,
    Machines,
    Outcome,
    Override,
    Place,
    Removal,
    State,
)
from dagwarden.policy.agenda import Agenda
from dagwarden.policy.blame import is_named_pool_fault
from dagwarden.policy.docket import Docket
from dagwarden.policy.evidence import Evidence
from dagwarden.policy.outage import is_failing_everywhere
from dagwarden.policy.peer_rule import PeerRule
from dagwarden.policy.rule import OLDEST_CASE, Review
from dagwarden.policy.sentences import Sentences
from dagwarden.policy.settings import PolicySettings
from dagwarden.policy.standings import Standings
from dagwarden.policy.threshold_rule import ThresholdRule, window_for

STATE_FORMAT = 1
INHERITED_SECONDS = 24 * 3600.0  # older results say nothing to a rescue run
PROBATION_LOOK = 1.0  # a probe can pass by age alone
MAX_REVIEWS_IN_VAIN = 12  # in one decision, so that one DAG's storm delays no other's verdict
ANSWER_WAIT = 0.02  # for the collector
SUMMARY_SECONDS, IDLE_SECONDS = 1.0, 30.0  # between summaries, if they may have changed and if not
CLOCK_STEP = 1.0  # less than this is two processes reading one clock


class Policy:
    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        is_threshold = settings.rule == "threshold"
        self._evidence = Evidence(window_for(settings)) if is_threshold else Evidence()
        self._standings = Standings()
        rule = ThresholdRule if is_threshold else PeerRule
        self._rule = rule(settings, self._evidence, self._standings)
        self._docket = Docket(self._rule)
        self._sentences = Sentences(self._rule, self._docket)
        self._agenda = Agenda()
        self._now = 0.0
        self._suspects: tuple[str, ...] = ()
        self._is_failing_everywhere = False
        self._summarised = -inf
        self._is_summary_stale = False

    def observe(self, attempt: Attempt) -> None:
        pool = attempt.pool
        self._is_summary_stale = True
        if attempt.outcome is Outcome.RUNNING:
            if pool is not None:
                self._evidence.start(attempt, pool)
        else:
            if not attempt.started:  # it failed before its start event
                attempt = attempt._replace(started=attempt.ended)
            self._docket.observe(attempt)
            if pool is not None:
                self._evidence.end(attempt, pool)
        if pool is not None and (attempt.outcome is Outcome.FAILURE or self._standings.pasts):
            self._take_note(attempt, Place(pool))
            self._take_note(attempt, Place(pool, attempt.host))

    def observe_removal(self, removal: Removal) -> None:
        self._docket.observe_removal(removal)

    def observe_retry(self, cluster: int) -> None:
        """The node of this failed try has another, so it does not wait for a verdict."""
        self._docket.observe_retry(cluster)

    def override(self, override: Override) -> None:
        self._sentences.obey(override)

    @property
    def next_review(self) -> float:
        """When `decide` next has work to do. That may be in the past."""
        looks = self._agenda.next_due, self._standings.next_look, self._docket.next_look(self._now)
        return max(0.0, min(*looks, self._next_summary))

    def wants_review(self, now: float) -> bool:
        """Whether to call `decide` now."""
        if now < self._now or now >= self.next_review:
            return True
        self._now = now  # a step back of the clock is measured from here
        return False

    def decide(self, now: float, fleet: Machines) -> Decisions:
        if now < self._now - CLOCK_STEP:
            self._step_back(now)
        self._now = now
        if now >= self._standings.next_expiry:
            self._sentences.end_expired(now)
            self._watch_probations()
        if self._docket.are_doubts_due(now):  # no wait may end without a last review
            for place in self._docket.places_in_doubt():
                self._agenda.add(place)
        self._work_through_agenda(now, fleet)
        self._docket.settle(now, self._agenda.unanswered)
        decisions, retries = self._standings.take_decisions(), self._docket.take_rulings()
        self._is_summary_stale |= bool(decisions or retries)
        if now >= self._next_summary:
            self._summarise(now)
        return Decisions(
            self._standings.restrictions(),
            decisions,
            retries,
            self._docket.take_detours(),
            tuple(sorted(self._standings.trusted, key=str)),
            self._suspects,
            self._is_failing_everywhere,
        )

    def save(self) -> str:
        state = {
            "format": STATE_FORMAT,
            "now": self._now,
            "evidence": self._evidence.dump(),
            "standings": self._standings.dump(),
            "docket": self._docket.dump(),
            "agenda": self._agenda.dump(),
        }
        return json.dumps(state)

    @classmethod
    def load(cls, settings: PolicySettings, text: str | bytes) -> Policy:
        """Carry on from what `save` gave. Raises ValueError if that cannot be read."""
        policy = cls(settings)
        with _reading(text) as state:
            policy._now = state["now"]
            policy._evidence.restore(state["evidence"])
            policy._standings.restore(state["standings"])
            policy._docket.restore(state["docket"])
            policy._agenda.restore(state["agenda"])
        return policy

    @classmethod
    def inherit(cls, settings: PolicySettings, text: str | bytes, now: float) -> Policy:
        """Start a rescue run from what the run before saved. Raises ValueError as `load` does."""
        policy = cls(settings)
        with _reading(text) as state:
            policy._evidence.restore(state["evidence"])
            # A bug that failed everywhere is what the user has mended since.
            was_broken = is_failing_everywhere(policy._evidence, state["now"])
            policy._evidence.carry_over(now if was_broken else now - INHERITED_SECONDS)
            policy._standings.restore({**state["standings"], "decisions": []})
            policy._now = state["now"]
        for restriction in policy._standings.restrictions():
            policy._standings.announce(restriction, now)
        policy._watch_probations()
        return policy

    @property
    def _next_summary(self) -> float:
        # A running job ends "failing everywhere" by age alone.
        may_change = self._is_summary_stale or self._is_failing_everywhere
        return self._summarised + (SUMMARY_SECONDS if may_change else IDLE_SECONDS)

    def _summarise(self, now: float) -> None:
        self._suspects = tuple(sorted({place.pool for place in self._docket.places_in_doubt()}))
        self._is_failing_everywhere = is_failing_everywhere(self._evidence, now)
        self._summarised, self._is_summary_stale = now, False

    def _take_note(self, attempt: Attempt, place: Place) -> None:
        restriction = self._standings.restricted.get(place)
        if restriction is not None:
            if restriction.state is State.PROBATION:
                self._agenda.add(place)
        elif attempt.outcome is Outcome.FAILURE:
            self._agenda.note_failure(place, is_urgent=is_named_pool_fault(attempt, self._settings))
        elif attempt.outcome is Outcome.SUCCESS:
            self._standings.credit(place)

    def _work_through_agenda(self, now: float, fleet: Machines) -> None:
        if now < self._agenda.next_due:
            return
        in_vain, due = 0, self._agenda.due(now)
        if due:
            self._sentences.overturn(now)
        for place in due:
            try:
                in_vain += self._review(place, now, fleet).was_costly
            except AnswerPending:
                self._agenda.postpone(place, now + ANSWER_WAIT)
            if in_vain == MAX_REVIEWS_IN_VAIN:
                break
        self._agenda.update_next_due()

    def _review(self, place: Place, now: float, fleet: Machines) -> Review:
        review = Review()
        if not self._standings.covers(place) and not self._standings.trusts(place):
            review = self._rule.review(place, now, fleet)
        if review.finding is not None:
            self._sentences.impose(review.finding, now, fleet)
        restriction = self._standings.restricted.get(place)
        is_on_probation = restriction is not None and restriction.state is State.PROBATION
        if restriction and is_on_probation:
            self._sentences.review_probation(restriction, now, fleet)
        waited = self._agenda.take(place)  # only now, when no answer can be pending
        if review.wait is not None and waited < OLDEST_CASE:
            self._agenda.look_again(place, now, waited, review.wait)
        if review.failures_short:
            self._agenda.rest(place, review.failures_short)
        if is_on_probation:
            self._agenda.look_again(place, now, waited, PROBATION_LOOK)
        return review

    def _watch_probations(self) -> None:
        for restriction in self._standings.restrictions():
            if restriction.state is State.PROBATION:
                self._agenda.add(restriction.place)

    def _step_back(self, now: float) -> None:
        self._standings.step_back(self._now - now)
        self._docket.step_back(self._now - now)
        self._evidence.step_back(now, self._now - now)
        self._agenda.step_back()
        self._summarised = -inf


@contextmanager
def _reading(text: str | bytes) -> Iterator[dict[str, Any]]:
    try:
        state = json.loads(text)
        if (found := state.get("format")) != STATE_FORMAT:
            raise ValueError(
                f"The policy's state has format {found}; this version reads {STATE_FORMAT}."
            )
        yield state
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"The policy's state is damaged: {error!r}") from error
