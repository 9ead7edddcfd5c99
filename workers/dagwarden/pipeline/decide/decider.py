"""Puts one DAG's counted records before the policy, and returns what follows from them.

It reads no clock, writes nothing, and calls nothing that blocks.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from dagwarden.condor.machines import LiveMachines
from dagwarden.model import AnswerPending, Attempt, Decision, Decisions, Ending, Outcome, try_id
from dagwarden.pipeline.decide import news
from dagwarden.pipeline.decide.news import News
from dagwarden.policy.policy import Policy
from dagwarden.state.notices import Notice
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.store import hook_calls, records
from dagwarden.store.dag_state import Publication
from dagwarden.store.desired import DesiredState, detour_end
from dagwarden.store.records import (
    AttemptRecord,
    Completion,
    OverrideRecord,
    Reclassification,
    Record,
    Refund,
    RemovalRecord,
)
from dagwarden.store.service_state import event

OVERRIDES_REMEMBERED = 50
POOLS_REMEMBERED = 2048
log = logging.getLogger(__name__)


class Decided(NamedTuple):
    publication: Publication
    detours: Mapping[str, str]  # node: the pool that its retry avoids
    is_urgent: bool  # for restrictions, pauses and parked jobs, the schedd should hear at once
    notices: Sequence[Notice]
    refunds: Sequence[Refund]  # to be counted


def amendments(counted: Sequence[Record]) -> list[Completion | Reclassification]:
    return [
        each
        for each in counted
        if type(each) is Reclassification
        or (type(each) is Completion and (each.job_result == 0) != (each.result == 0))
    ]


class Decider:
    def __init__(
        self,
        registration: Registration,
        policy: Policy,
        machines: LiveMachines,
        desired: DesiredState | None,
        is_unmade: Callable[[Decision], bool] = lambda _: True,
    ) -> None:
        self.policy, self._is_unmade = policy, is_unmade
        self.desired = desired or DesiredState()
        self.has_news = desired is None  # records that no decision has followed yet
        self._registration, self._settings = registration, registration.settings
        self._machines = machines
        self._published = desired
        self._news = Publication()
        self._user_news = News(registration)
        self._detours: dict[str, str] = {}
        self._has_ended_on: dict[str, bool] = {}  # by pool: whether any attempt has

    def consume(self, counted: Sequence[Record], *, is_repeat: bool = False) -> None:
        """A repeat is not announced, and calls no hook."""
        self.has_news |= bool(counted)
        for record in counted:
            try:
                self._observe(record)
            except Exception:  # it stays in the journal, and would stop this DAG at every try
                log.exception("The policy cannot take in %s", record)
            if not is_repeat and (self._settings.hooks or type(record) is Refund):
                self._announce_record(record)

    def wants_review(self, now: float) -> bool:
        return self.has_news or bool(self._detours) or self.policy.wants_review(now)

    def decide(self, now: float, has_idle_jobs: bool = False) -> Decided:
        before, notices, refunds = self._urgent_parts, [], []
        if self.policy.wants_review(now):
            decisions = self.policy.decide(now, self._machines, has_idle_jobs=has_idle_jobs)
            unmade = tuple(filter(self._is_unmade, decisions.decisions))
            decisions = dataclasses.replace(decisions, decisions=unmade)
            notices = self._user_news.of(decisions, self.desired, now)
            self._take(decisions, now)
            refunds = [self._refund(each) for each in decisions.refunds if self._is_ours(each)]
        if detours := self._useful_detours():
            self.desired = replace(self.desired, detours_until=detour_end(now))
        news, self._news, self.has_news = self._news, Publication(), False
        if self.desired != self._published:
            news.desired = self._published = self.desired
        return Decided(news, detours, self._urgent_parts != before, notices, refunds)

    def conclude(self, ended: float) -> Decided:
        """After the end nothing is decided, but the runs that jobs got back are still counted."""
        scratch = Policy.load(self._settings, self.policy.save()) if self.has_news else None
        refunded = scratch.decide(ended, self._machines).refunds if scratch else ()
        refunds = [self._refund(each) for each in refunded if self._is_ours(each)]
        news, self._news, self.has_news = self._news, Publication(), False
        return Decided(news, {}, False, (), refunds)

    @property
    def _urgent_parts(self) -> object:
        desired = self.desired
        return desired.avoided, desired.own_results, [each.jobs for each in desired.advice]

    def _is_ours(self, refunded: Attempt) -> bool:
        """Or the user's own retries have paid for it."""
        if refunded.ending is Ending.POST:
            return self._registration.may_have_spare_tries
        return self._registration.gives_second_opinions

    def _refund(self, failure: Attempt) -> Refund:
        name, key = f"r{try_id(*failure.id)}", self._registration.key
        where = [failure.cluster], [failure.pool or records.UNKNOWN_POOL]
        return Refund(records.VERSION, key, name, failure.ended, failure.node, *where)

    def _observe(self, record: Record) -> None:
        match record:
            case AttemptRecord():
                self.policy.observe(record.attempt)
                self._note_pool(record.attempt)
            case RemovalRecord():
                self.policy.observe_removal(record.removal)
            case Completion():
                self.policy.observe_post(record.node, record.job_result, record.result)
            case OverrideRecord():
                self.policy.override(record.override)
                overrides = (*self.desired.overrides, record.id)[-OVERRIDES_REMEMBERED:]
                self.desired = replace(self.desired, overrides=overrides)

    def _note_pool(self, attempt: Attempt) -> None:
        pool, known = attempt.pool, self._has_ended_on
        if pool and not known.get(pool) and len(known) < POOLS_REMEMBERED:
            known[pool] = attempt.outcome is not Outcome.RUNNING
            if attempt.outcome is Outcome.FAILURE:
                self._machines.look_ahead(pool)

    def _take(self, decisions: Decisions, now: float) -> None:
        before, settings = self.desired, self._settings
        is_same = decisions.restrictions + decisions.pauses == before.avoided
        may_steer = self._registration.kind is WorkflowKind.GUARDED_DAG and not settings.observe
        self.desired = replace(
            before,
            restrictions=decisions.restrictions,
            pauses=decisions.pauses,
            trusted=decisions.trusted,
            silences=decisions.silences,
            failing_everywhere=decisions.failing_everywhere,
            decided=before.decided if is_same else now,
        )
        if self._registration.gives_second_opinions:
            names = "advice", "own_results", "in_doubt", "clean_pools"
            self.desired = replace(self.desired, **{n: getattr(decisions, n) for n in names})
        self._detours |= decisions.detours if may_steer else {}
        self._news.decisions = decisions.decisions
        self._news.events += news.events(self._registration.cluster, decisions, before)
        for each in decisions.decisions if settings.hooks else ():
            if not each.place.is_trait:  # hooks hear of that as a notice
                self._news.calls.append(hook_calls.of_decision(self._registration.key, each))

    def _useful_detours(self) -> dict[str, str]:
        """With one pool in all, a detour would only make each retry wait to be spared it."""
        with suppress(AnswerPending):
            avoided = set(self._detours.values())
            has_choice = avoided and (
                len(self._has_ended_on) > 1 or self._machines.has_pool_besides(avoided)
            )
            detours, self._detours = self._detours, {}
            return detours if has_choice else {}
        return {}

    def _announce_record(self, record: Record) -> None:
        match record:
            case Refund(node=node, clusters=clusters):
                pools = ", ".join(sorted({p or "an unknown pool" for p in record.pools or ()}))
                runs = "a run" if len(clusters) == 1 else f"{len(clusters)} runs"
                noun = "Job" if self._registration.plain else "Node"
                text = f"{noun} {node} got back {runs} that failed on {pools}."
                self._announce("refund", text, node=node)
            case Completion():
                self._news.calls.append(hook_calls.of_completion(record))
            case AttemptRecord(attempt=Attempt(ending=Ending.HOLD)):
                self._news.calls.append(hook_calls.of_hold(record.dag, record.attempt))

    def _announce(self, kind: str, text: str, **details: Any) -> None:
        self._news.events.append(event(kind, self._registration.cluster, text, **details))
