"""Puts one DAG's counted records before the policy, and stores what it decides."""

from __future__ import annotations

import dataclasses
import json
import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

from dagwarden.condor.fleet import LiveFleet
from dagwarden.model import Attempt, Decision, Decisions, Ending, Outcome, Removal
from dagwarden.policy.evidence import MAX_POOLS
from dagwarden.policy.policy import Policy
from dagwarden.registry import Registration
from dagwarden.service import hook_calls
from dagwarden.service.detours import Detours
from dagwarden.service.follower import Follower, naming_of, owns_guard
from dagwarden.service.keepsakes import Keepsakes
from dagwarden.store import records
from dagwarden.store.board import event
from dagwarden.store.ledger import Ledger, News
from dagwarden.store.verdicts import Standing

SNAPSHOT_RECORDS = 5000
MOST_UNSAVED_RECORDS = 4 * SNAPSHOT_RECORDS
SNAPSHOT_SECONDS = 60.0
SNAPSHOT_SHARE = 0.05  # of the time, at most
ORDERS_REMEMBERED = 50
log = logging.getLogger(__name__)


class Court:
    def __init__(
        self,
        registration: Registration,
        ledger: Ledger,
        follower: Follower,
        keepsakes: Keepsakes,
        fleet: LiveFleet,
    ) -> None:
        self._registration = registration
        self._ledger = ledger
        self._follower = follower
        self._keepsakes = keepsakes
        self._fleet = fleet
        self._judge = self._restored_judge(time.time())
        self._news = News()
        self._pools_seen: set[str] = set()  # up to two
        self._pools_tried: set[str] = set()  # on which an attempt has ended
        self.alarmed = float("-inf")  # when such an attempt, a pool's first, last failed
        self._unsaved = 0  # records since the last snapshot
        # DAGs that were opened together must not all be dumped in the same moment.
        self._saved = time.monotonic() - int(registration.key[:2], 16) / 512 * SNAPSHOT_SECONDS
        self._saving_seconds = 0.0
        self._has_unpublished = self._has_unsaved_verdict = False
        self.standing = ledger.standing or Standing()
        self._published = ledger.standing
        self._orders = self.standing.orders
        self.detours = registration.guard and Detours(registration.guard, naming_of(registration))
        for record in ledger.take_past():
            self._observe(record)

    def hear(self) -> bool:
        """Take in some of the journal. True if more may wait."""
        taken, more = self._ledger.take_journal()
        for record in taken:
            self._observe(record)
            if record["type"] != "attempt" or self._registration.settings.hooks:
                self._act_on(record)
        self._has_unpublished |= bool(taken)
        return more

    def decide(self, now: float, thorough: bool) -> bool:
        """True if the schedd should hear of it at once. `thorough` also asks the slow questions."""
        verdict = self._judge.decide(now, self._fleet)
        changed = verdict.restrictions != self.standing.restrictions
        if changed or thorough or verdict.detours or self._orders != self.standing.orders:
            self.standing = self._standing(verdict, now, changed)
        self._news.decisions = verdict.decisions
        if not self._registration.settings.observe:
            self._news.rulings = verdict.retries
        self._announce(verdict.decisions)
        self._publish()
        return changed

    def adjourn(self, succeeded: bool) -> None:
        if succeeded:
            self._keepsakes.bequeath_nothing()
        else:
            self._snapshot()
        if self.detours and owns_guard(self._registration):
            self.detours.remove()

    def _restored_judge(self, now: float) -> Policy:
        if self._ledger.snapshot is None:
            return self._keepsakes.inherited(now)
        snapshot, self._ledger.snapshot = self._ledger.snapshot, None
        try:
            return Policy.load(self._registration.settings, json.loads(snapshot))
        except (ValueError, KeyError, TypeError):
            log.exception("%s: judging afresh", self._registration.dag)
            return Policy(self._registration.settings)

    def _observe(self, record: records.Record) -> None:
        self._unsaved += 1
        try:
            self._put_before_judge(record)
        except Exception:  # it stays in the journal, and would stop this DAG at every try
            log.exception("The policy cannot take in %s", record)

    def _put_before_judge(self, record: records.Record) -> None:
        kind = record["type"]
        if kind == "attempt":
            self._judge.observe(attempt := Attempt.from_fields(record["attempt"]))
            if attempt.pool:
                self._note_pool(attempt.pool, attempt.outcome)
        elif kind == "removal":
            self._judge.observe_removal(Removal(*record["removal"]))
        elif kind == "order":
            self._judge.order(records.to_order(record))
            self._orders = (*self._orders, record["id"])[-ORDERS_REMEMBERED:]
            self._has_unsaved_verdict = True
        elif kind == "reclassify":
            self._follower.reclassify(record["cluster"], Outcome(record["outcome"]))
        elif kind == "completion":
            if (record["job_result"] == 0) != (record["result"] == 0):
                self._follower.take_result(record["cluster"], record["result"])
            if record.get("has_retry"):
                self._judge.observe_retry(record["cluster"])

    def _note_pool(self, pool: str, outcome: Outcome) -> None:
        if len(self._pools_seen) < 2:
            self._pools_seen.add(pool)
        is_first_end = outcome is not Outcome.RUNNING and pool not in self._pools_tried
        if is_first_end and len(self._pools_tried) < MAX_POOLS:
            self._pools_tried.add(pool)
            if outcome is Outcome.FAILURE:
                self._fleet.look_ahead(pool)
                self.alarmed = time.monotonic()

    def _act_on(self, record: records.Record) -> None:
        """What must not happen again when the journal is taken in a second time."""
        kind, has_hooks = record["type"], bool(self._registration.settings.hooks)
        if kind in ("order", "refund"):
            self._keepsakes.keep(record)
        if kind == "refund":
            pools = ", ".join(sorted({pool or "an unknown pool" for pool in record["pools"]}))
            tries = "a try" if len(record["clusters"]) == 1 else f"{len(record['clusters'])} tries"
            text = f"Node {record['node']} got back {tries} that failed on {pools}."
            self._tell("refund", text, node=record["node"])
        elif has_hooks and kind == "completion":
            self._news.calls.append(hook_calls.of_completion(record))
        elif has_hooks and kind == "attempt" and record["attempt"][10] == Ending.HOLD:
            attempt = Attempt.from_fields(record["attempt"])
            self._news.calls.append(hook_calls.of_hold(self._registration.key, attempt))

    def _standing(self, verdict: Decisions, now: float, changed: bool) -> Standing:
        return dataclasses.replace(
            self.standing,
            restrictions=verdict.restrictions,
            trusted=tuple(sorted(self._judge.trusted(), key=str)),
            in_doubt=self._pools_waited_on(),
            failing_everywhere=self._judge.failing_everywhere(now),
            detours_until=self._write_detours(verdict.detours, now),
            orders=self._orders,
            decided=now if changed else self.standing.decided,
        )

    def _pools_waited_on(self) -> tuple[str, ...]:
        settings = self._registration.settings
        has_refunds = self._registration.guard and settings.max_refunds and not settings.observe
        return tuple(sorted(self._judge.pools_in_doubt())) if has_refunds else ()

    def _write_detours(self, detours: Mapping[str, str], now: float) -> float:
        registration = self._registration
        may_write = detours and not registration.settings.observe and owns_guard(registration)
        if not (may_write and self.detours):
            return self.standing.detours_until
        # With one pool in all, a detour would only make each retry wait to be spared it.
        if len(self._pools_seen) < 2 and not self._fleet.has_pool_besides(set(detours.values())):
            return self.standing.detours_until
        return self.detours.write(detours, now)

    def _announce(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            details = {**decision.place._asdict(), "until": decision.until}
            self._tell(decision.state, decision.reason, **details)
            if self._registration.settings.hooks:
                self._news.calls.append(hook_calls.of_decision(self._registration.key, decision))
        was_failing = self._published and self._published.failing_everywhere
        if self.standing.failing_everywhere and not was_failing:
            self._tell(
                "failing_everywhere", "Jobs fail on every pool. Look at the jobs themselves."
            )

    def _tell(self, kind: str, text: str, **details: Any) -> None:
        self._news.events.append(event(kind, self._registration.cluster, text, **details))

    def _publish(self) -> None:
        news = self._news
        if self.standing != self._published:
            news.standing = self.standing
        self._has_unsaved_verdict |= bool(news.decisions)
        # A verdict should not wait for the dump, but only a snapshot shortens the journal.
        may_wait = news.decisions and self._unsaved < MOST_UNSAVED_RECORDS
        if not may_wait and self._is_snapshot_due():
            news.snapshot = self._snapshot()
        if self._has_unpublished or news != News():
            self._ledger.publish(news)
            self._news, self._published, self._has_unpublished = News(), self.standing, False

    def _is_snapshot_due(self) -> bool:
        age = time.monotonic() - self._saved
        is_wanted = self._has_unsaved_verdict or self._unsaved >= SNAPSHOT_RECORDS
        is_old = self._unsaved > 0 and age > SNAPSHOT_SECONDS
        return is_old or (is_wanted and age * SNAPSHOT_SHARE >= self._saving_seconds)

    def _snapshot(self) -> str:
        began = time.monotonic()
        snapshot = json.dumps(self._judge.dump())
        self._keepsakes.bequeath(snapshot)
        self._saved = time.monotonic()
        self._saving_seconds = self._saved - began
        self._unsaved, self._has_unsaved_verdict = 0, False
        return snapshot
