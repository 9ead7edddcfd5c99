"""One DAG's judge: attempts and orders in, verdicts out. The policy's only door."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dagwarden.model import Attempt, Decisions, Machines, Outcome, Override, Place, Removal, State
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

    def observe(self, attempt: Attempt) -> None:
        pool = attempt.pool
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

    def order(self, order: Override) -> None:
        self._sentences.obey(order)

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
        self._docket.settle(now)
        return Decisions(
            self._standings.restrictions(),
            self._standings.take_decisions(),
            self._docket.take_rulings(),
            self._docket.take_detours(),
        )

    def trusted(self) -> set[Place]:
        return set(self._standings.trusted)

    def pools_in_doubt(self) -> set[str]:
        return {place.pool for place in self._docket.places_in_doubt()}

    def failing_everywhere(self, now: float) -> bool:
        return is_failing_everywhere(self._evidence, now)

    def dump(self) -> dict[str, Any]:
        return {
            "format": STATE_FORMAT,
            "now": self._now,
            "evidence": self._evidence.dump(),
            "standings": self._standings.dump(),
            "docket": self._docket.dump(),
            "agenda": self._agenda.dump(),
        }

    @classmethod
    def load(cls, settings: PolicySettings, state: Mapping[str, Any]) -> Policy:
        """Carry on from a dump. Raises ValueError for one in another format."""
        _check_format(state)
        judge = cls(settings)
        judge._now = state["now"]
        judge._evidence.restore(state["evidence"])
        judge._standings.restore(state["standings"])
        judge._docket.restore(state["docket"])
        judge._agenda.restore(state["agenda"])
        return judge

    def inherit(self, state: Mapping[str, Any], now: float) -> None:
        """Start a rescue run from the dump of the run before."""
        _check_format(state)
        self._evidence.restore(state["evidence"])
        # A bug that failed everywhere is what the user has mended since.
        was_broken = self.failing_everywhere(state["now"])
        self._evidence.carry_over(now if was_broken else now - INHERITED_SECONDS)
        self._standings.restore({**state["standings"], "decisions": []})
        for restriction in self._standings.restrictions():
            self._standings.announce(restriction, now)
        self._now = state["now"]
        self._watch_probations()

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
        in_vain, due = 0, self._agenda.due(now)
        if due:
            self._sentences.overturn(now)
        for place in due:
            waited = self._agenda.take(place)
            if not self._standings.covers(place) and not self._standings.trusts(place):
                in_vain += self._review(place, waited, now, fleet).was_costly
            self._review_probation(place, waited, now, fleet)
            if in_vain == MAX_REVIEWS_IN_VAIN:
                return

    def _review(self, place: Place, waited: float, now: float, fleet: Machines) -> Review:
        review = self._rule.review(place, now, fleet)
        if review.finding is not None:
            self._sentences.impose(review.finding, now, fleet)
        if review.wait is not None and waited < OLDEST_CASE:
            self._agenda.look_again(place, now, waited, review.wait)
        if review.failures_short:
            self._agenda.rest(place, review.failures_short)
        return review

    def _review_probation(self, place: Place, waited: float, now: float, fleet: Machines) -> None:
        restriction = self._standings.restricted.get(place)
        if restriction is not None and restriction.state is State.PROBATION:
            self._sentences.review_probation(restriction, now, fleet)
            self._agenda.look_again(place, now, waited, PROBATION_LOOK)

    def _watch_probations(self) -> None:
        for restriction in self._standings.restrictions():
            if restriction.state is State.PROBATION:
                self._agenda.add(restriction.place)

    def _step_back(self, now: float) -> None:
        self._standings.step_back(self._now - now)
        self._docket.step_back(self._now - now)
        self._evidence.step_back(now, self._now - now)
        self._agenda.step_back()


def _check_format(state: Mapping[str, Any]) -> None:
    if state.get("format") != STATE_FORMAT:
        found = state.get("format")
        raise ValueError(
            f"The judge's state has format {found}; this version reads {STATE_FORMAT}."
        )
