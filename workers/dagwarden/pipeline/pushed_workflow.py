"""One workflow in the beat task's care. It joins its stages, and keeps its faults to itself."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Set
from functools import partial
from pathlib import Path

from dagwarden.clock import Cooldown
from dagwarden.condor.rate_limit import Urgency
from dagwarden.condor.session import Session
from dagwarden.errors import CondorError, DagwardenError
from dagwarden.patience import patiently
from dagwarden.pipeline.discover.attach import Attacher
from dagwarden.pipeline.discover.ends import ClusterEnd, DagEnd
from dagwarden.pipeline.push.reconciler import Reconciler, Step
from dagwarden.state.registration import Registration
from dagwarden.store.connection import Client, RedisError
from dagwarden.store.service_state import ServiceState, event

log = logging.getLogger(__name__)


class PushedWorkflow:
    def __init__(
        self,
        registration: Registration,
        folder: Path,
        session: Session,
        client: Client,
        service: ServiceState,
    ) -> None:
        self.registration, self.session, self._service = registration, session, service
        self.end = (ClusterEnd if registration.plain else DagEnd)(
            registration, folder, session, service
        )
        self._reconciler = Reconciler(registration, folder, session, client, service)
        self._attacher, self._has_new_jobs = Attacher(registration), registration.is_attached
        self._has_just_attached = False
        self._noted: dict[str, str | int] = {}
        self._cooldowns: dict[str, Cooldown] = defaultdict(
            partial(Cooldown, session.clock, 1.0, 8.0)
        )
        self.errors: dict[str, str] = {}  # by kind of work

    def take_news(self, desired: str | None, version: str | None, arrivals: Set[str]) -> None:
        if not self.registration.settings.observe:
            self._has_new_jobs |= bool(arrivals) and self.registration.is_attached
            self._isolated("news", partial(self._reconciler.take, desired, version, arrivals))
            self._isolated("hooks", self._reconciler.hook_edits.refresh)
            self._isolated("template", self._write_template)

    def next_step(self, urgency: Urgency) -> Step | None:
        kind = f"own {urgency.name}"
        if self.registration.settings.observe or not self._cooldowns[kind].is_over:
            return None
        may_attach = self._has_new_jobs and urgency is Urgency.WAITING
        # In turns, so that a stream of new jobs leaves room for those that have failed.
        step = (
            None
            if may_attach and not self._has_just_attached
            else self._reconciler.next_step(urgency)
        )
        if may_attach:
            self._has_just_attached, step = not step, step or self._attach
        return step and partial(self._isolated, kind, step)

    def report(self) -> None:
        """Tell Redis what `status` shows of all this."""
        self._isolated("progress", self.end.read_progress)
        errors, cluster, spared = (
            dict(self.errors),
            self.registration.cluster,
            self._reconciler.spared,
        )
        notes: dict[str, str | int] = {"progress_error": errors.pop("progress", "")}
        error = " ".join(dict.fromkeys(filter(None, errors.values())))
        if error and not self._noted.get("push_error"):
            self._service.announce(event("push_error", cluster, error))
        if spared and not self._noted.get("spared"):
            text = "Some jobs can run only on excluded places, so they may run there."
            self._service.announce(event("spared", cluster, text))
        notes |= {"push_error": error, "spared": spared}
        if notes != self._noted:
            self._service.note(self.registration.key, **notes)
            self._noted = notes

    def forget_redis(self) -> None:
        """It may have lost our notes, and jobs may have arrived that it will not tell of."""
        self._noted, self._has_new_jobs = {}, self.registration.is_attached
        self.end.forget()
        self._reconciler.forget()

    def _attach(self) -> None:
        reconciler = self._reconciler
        extra = reconciler.attributes | reconciler.template.exclusions
        self._has_new_jobs = self._attacher.attach(self.session.schedd, extra)
        reconciler.note_new_jobs()

    def _write_template(self) -> None:
        """Without it new jobs arrive with an old epoch, and are edited in the queue."""
        write = partial(self._reconciler.template.write, self._reconciler.attributes)
        try:
            if self._reconciler.template.lacks(self._reconciler.attributes):
                patiently((self, "template"), write)
        except OSError as error:
            raise type(error)(f"Cannot write the template: {error}") from None

    def _isolated(self, kind: str, work: Callable[[], object]) -> None:
        """A fault of this workflow's own stops only this kind of its work, and shows in status."""
        cooldown = self._cooldowns[kind]
        try:
            if cooldown.is_over:
                work()
                self.errors[kind] = ""
                cooldown.succeed()
        except (RedisError, CondorError):
            raise
        except BlockingIOError:
            pass  # its file system is slow
        except Exception as error:
            is_expected = isinstance(error, OSError | DagwardenError)
            problem = str(error) if is_expected else f"dagwarden failed: {error!r}. See pusher.log."
            if problem != self.errors.get(kind):
                log.warning("%s: %s", self.registration.dag, problem, exc_info=not is_expected)
            self.errors[kind] = problem
            cooldown.fail()
