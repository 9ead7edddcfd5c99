"""What the pusher needs from Redis to answer a parked or held job: decisions and refunds."""

from __future__ import annotations

import json
from collections.abc import Sequence

from dagwarden.model import DecidedTry
from dagwarden.store import keys
from dagwarden.store.connection import Client
from dagwarden.store.desired import DesiredState

_DECISIONS = {letter: decision for decision, letter in keys.RETRY_LETTERS.items()}


class JobRefunds:
    def __init__(self, client: Client, key: str) -> None:
        self._client = client
        self._retries = keys.of_dag(key, keys.RETRIES)
        self._granted = keys.of_dag(key, keys.GRANTED)
        self._info = keys.of_dag(key, "info")
        self._desired = keys.of_dag(key, keys.DESIRED)

    def decisions(self, tries: Sequence[str]) -> dict[str, DecidedTry]:
        texts = self._client.hmget(self._retries, tries) if tries else []
        return {
            each: DecidedTry(_DECISIONS[text[0]], text[1:] or None)
            for each, text in zip(tries, texts, strict=True)
            if text
        }

    def holds(self, tries: Sequence[str]) -> dict[str, int | None]:
        """Those that ended in a hold, each with its code; None if that is no failure.

        Ask after `decisions`: a hold is stored no later than the decision on it.
        """
        names = [each + keys.HOLD_SUFFIX for each in tries]
        texts = self._client.hmget(self._retries, names) if names else []
        return {
            each: int(text[1:]) if text[1:] else None
            for each, text in zip(tries, texts, strict=True)
            if text
        }

    def unread(self, now: float) -> set[str]:
        """The tries whose stderr a further run would overwrite. Ask after `decisions`."""
        times = json.loads(self._client.hget(self._info, keys.UNREAD) or "{}")
        return {each for each, until in times.items() if until > now}

    def is_ahead_of(self, pushed: DesiredState) -> bool:
        """Whether decisions just read may rest on an exclusion that the jobs have yet to get."""
        return DesiredState.from_json(self._client.get(self._desired)).avoids_more_than(pushed)

    def grant(self, job: str, wanted: Sequence[str], most: int) -> list[str]:
        """Those of the wanted refunds that the job gets. Asking again changes nothing.

        `job` is a name that it keeps through its node's retries, which share the `most`.
        """
        before = (self._client.hget(self._granted, job) or "").split()
        granted = list(dict.fromkeys([*before, *wanted]))[:most]
        if granted != before:
            self._client.hset(self._granted, job, " ".join(granted))
        return [each for each in wanted if each in granted]
