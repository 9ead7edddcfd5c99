"""What a DAG's logs cannot tell again, kept on disk: orders, refunds, and evidence for a rescue."""

from __future__ import annotations

import json
import logging
from contextlib import suppress
from pathlib import Path

from dagwarden.files import replace_file
from dagwarden.policy.policy import Policy
from dagwarden.registry import Registration
from dagwarden.service.follower import owns_guard
from dagwarden.store import records

EVIDENCE_FORMAT = 1
log = logging.getLogger(__name__)


class Keepsakes:
    """A full disk costs only these, so no error here stops the judging."""

    def __init__(self, registration: Registration, folder: Path) -> None:
        self._registration = registration
        self._records = folder / "kept.jsonl"
        self._evidence = registration.guard and registration.guard / "evidence.json"

    def keep(self, record: records.Record) -> None:
        try:
            with self._records.open("a") as file:
                file.write(records.encode(record) + "\n")
        except OSError as error:
            log.warning("This record will not outlast Redis: %s", error)

    def kept(self) -> list[str]:
        with suppress(OSError):
            return list(dict.fromkeys(self._records.read_text().splitlines()))
        return []

    def bequeath(self, snapshot: str) -> None:
        if self._evidence and owns_guard(self._registration):
            head = {"format": EVIDENCE_FORMAT, **self._identity(), "key": self._registration.key}
            with suppress(OSError):
                text = f"{json.dumps(head)}\n{snapshot}\n"
                replace_file(self._evidence, text, mode=0o600, sync=False)

    def bequeath_nothing(self) -> None:
        if self._evidence and owns_guard(self._registration):
            self._evidence.unlink(missing_ok=True)

    def inherited(self, now: float) -> Policy:
        """A judge that knows what the run before knew, if that is still of use."""
        judge = Policy(self._registration.settings)
        if not self._evidence:
            return judge
        try:
            head, snapshot = map(json.loads, self._evidence.read_bytes().splitlines())
            # This run's own evidence is in its logs, and would be taken in twice.
            is_earlier = head["format"] == EVIDENCE_FORMAT and head["key"] != self._registration.key
            if is_earlier and self._identity().items() <= head.items():
                judge.inherit(snapshot, now)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.warning("%s: starting without this evidence: %r", self._evidence, error)
            return Policy(self._registration.settings)
        return judge

    def _identity(self) -> dict[str, str]:
        settings = self._registration.settings
        pool = self._registration.pool_attribute
        return {"pool": pool, "host": settings.host_attribute, "rule": settings.rule}
