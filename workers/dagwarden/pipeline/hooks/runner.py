"""Runs one staged call of one hook, and hands on its actions."""

from __future__ import annotations

import fcntl
import hashlib
import logging
import os
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import get_args

from celery.exceptions import SoftTimeLimitExceeded

from dagwarden import hooks
from dagwarden.condor.bindings import Bindings
from dagwarden.model import Action, Override, Place
from dagwarden.pipeline.hooks.edits import checked
from dagwarden.pipeline.hooks.loading import load
from dagwarden.pipeline.hooks.staging import StagedCall
from dagwarden.state import edit_queue
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration
from dagwarden.state.stored import Stored
from dagwarden.store import records
from dagwarden.store.connection import Client, RedisError
from dagwarden.store.hook_calls import EVENT_TYPES
from dagwarden.store.inbox import Inbox
from dagwarden.store.service_state import ServiceState, event

MOST_TRIES = 3  # of a call whose process dies; one that raises is not called again
TRY_MARK = b"\n"
log = logging.getLogger(__name__)


def is_taken(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError):
        return True
    return False


class HookCall:
    def __init__(self, home: Home, client: Client, registration: Registration, path: Path) -> None:
        self._home = home
        self._registration = registration
        self._path = path
        self._inbox, self._service = Inbox(client), ServiceState(client, home.id)
        self._hook = registration.settings.hooks[int(path.name.partition(".")[0])]

    def run(self) -> None:
        try:
            with self._path.open("r+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(file.fileno()).st_nlink:
                    text = file.read()
                    file.write(TRY_MARK)
                    self._try(earlier=text.count(TRY_MARK))
                    self._path.unlink()
        except (BlockingIOError, FileNotFoundError):
            pass  # another worker has it, or has had it

    def _try(self, earlier: int) -> None:
        limit = self._registration.settings.hook_seconds
        if earlier:
            self._note(f"It hung past {limit:g} s and was killed, or its worker died.")
        if earlier >= MOST_TRIES:
            return
        began = time.monotonic()
        try:
            call = Stored(self._path, StagedCall).load()
            assert call  # we hold its lock
            hook = load(self._hook, str(self._home.hooks))
            if call.kind not in getattr(hook, "dagwarden_events", ("completion",)):
                return
            self._apply(list(hook(self._event(call)) or ()), call)
        except RedisError:
            raise
        except SoftTimeLimitExceeded:
            self._note(f"It did not return within {limit:g} s.")
        except (Exception, SystemExit) as error:  # whatever the user's code raises
            if isinstance(error, SystemExit) and time.monotonic() - began > limit:
                raise  # Celery is ending this process
            log.exception("Hook %s failed", self._hook)
            self._note(f"{type(error).__name__}: {error}"[:500])
        else:
            self._note(None)

    def _event(self, call: StagedCall) -> hooks.Event:
        return hooks.Event(
            id=f"{self._registration.key[:12]}.{call.id}",
            **{call.kind: EVENT_TYPES[call.kind](**call.what)},
            job=call.job_ad,
            dag=call.dag_ad,
            pools=call.pools,
            options=self._registration.settings.hook_options,
        )

    def _apply(self, actions: Sequence[hooks.Action], call: StagedCall) -> None:
        """Check every action before any applies."""
        for action in actions:
            if not isinstance(action, get_args(hooks.Action)):
                raise TypeError(f"It returned {action!r}. Return a list of actions, or None.")
        call_id = "hook-" + hashlib.sha256(self._path.name.encode()).hexdigest()[:24]
        made = (self._record(action, f"{call_id}.{n}", call) for n, action in enumerate(actions))
        texts = {record.id: records.checked(record) for record in made if record}
        with closing(Bindings(self._registration.environment)) as bindings:
            edits = checked(actions, bindings.is_expression)
        if edits and not self._registration.settings.observe:
            with edit_queue.file_in(self._path.parent.parent).changing() as queue:
                queue.add(call_id, edits)
        for record_id, text in texts.items():
            self._inbox.spool_and_send(self._home.spool, self._registration.key, record_id, text)

    def _record(
        self, action: hooks.Action, record_id: str, call: StagedCall
    ) -> records.Reclassification | records.OverrideRecord | None:
        key, now = self._registration.key, time.time()
        if isinstance(action, hooks.Reclassify):
            if call.kind != "completion":
                raise ValueError("Only a completion can be reclassified.")
            cluster = call.what["cluster"]
            return records.Reclassification(
                records.VERSION, key, record_id, now, cluster, action.outcome
            )
        if isinstance(action, hooks.Exclude | hooks.Readmit):
            until = now + action.seconds if isinstance(action, hooks.Exclude) else None
            verb = Action.READMIT if until is None else Action.EXCLUDE
            place, by = Place(action.pool, action.host), f"hook {self._hook}"
            return records.from_override(key, record_id, Override(verb, place, now, until, by))
        return None

    def _note(self, error: str | None) -> None:
        self._service.note_hook(self._registration.key, self._hook, error)
        if error:
            text = f"Hook {self._hook} failed. {error}"
            self._service.announce(event("hook_error", self._registration.cluster, text))
