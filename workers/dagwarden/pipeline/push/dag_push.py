"""What the schedd has of one DAG, and the calls that bring it up to date."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Set
from contextlib import suppress
from functools import partial
from pathlib import Path

from dagwarden.clock import Cooldown, Every
from dagwarden.condor import dagman, dagman_end
from dagwarden.condor.log import tail
from dagwarden.condor.tools import Ad
from dagwarden.errors import CondorError, DagwardenError
from dagwarden.job import expressions
from dagwarden.model import Place
from dagwarden.patience import patiently
from dagwarden.pipeline.discover.attach import Attacher
from dagwarden.pipeline.discover.cluster_ends import ClusterEnd
from dagwarden.pipeline.push import dag_ad
from dagwarden.pipeline.push.doubts import Doubts
from dagwarden.pipeline.push.exclusions import Exclusions
from dagwarden.pipeline.push.hook_edits import HookEdits
from dagwarden.pipeline.push.kinds import Kinds
from dagwarden.pipeline.push.parked_jobs import ParkedJobs
from dagwarden.pipeline.push.placement import Placement
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.pipeline.push.vacating import Vacating
from dagwarden.state.registration import Registration
from dagwarden.state.registry import UNCONFIRMED
from dagwarden.store import open_jobs, readings
from dagwarden.store.connection import Client, RedisError
from dagwarden.store.desired import DesiredState
from dagwarden.store.service_state import ServiceState, event

log = logging.getLogger(__name__)


class DagPush:
    def __init__(
        self,
        registration: Registration,
        folder: Path,
        session: ScheddSession,
        client: Client,
        service: ServiceState,
    ) -> None:
        self.registration = registration
        self.session, self._clock = session, session.clock
        self._client = client
        self._service = service
        self._may_edit = not registration.settings.observe
        self._exclusions = Exclusions(registration, folder, self._clock)
        self._kinds = Kinds(registration.key, client, self._clock)
        self._placement = Placement(registration, session)
        self._vacating = Vacating(registration, session, client)
        self._parked = ParkedJobs(registration, session, client)
        self._doubts = Doubts(registration, self._clock)
        self._attacher = Attacher(registration)
        self._hook_edits = HookEdits(registration, folder)
        self._desired, self._desired_text = DesiredState(), ""
        self._unpushed_since: float | None = None
        self._has_new_jobs = registration.guard is None
        self._version = self._version_in_ad = self._status_in_ad = ""
        self._ad_due, self._lease_due = Every(self._clock, 1.0), Every(self._clock, 10.0)
        self._is_in_queue = registration.plain
        self.cluster_end = ClusterEnd(registration, session, self.confirm)
        self._output_stamp: object = None
        self._output_tells = False
        self._noted: dict[str, str | float] = {}
        self._unconfirmed = folder / UNCONFIRMED
        self._cooldowns: dict[str, Cooldown] = defaultdict(partial(Cooldown, self._clock, 1.0, 8.0))
        self.errors: dict[str, str] = {}  # by kind of work

    def isolated(self, kind: str, work: Callable[[], object]) -> object:
        """A fault of this DAG's own stops only this kind of its work, and shows in its status."""
        cooldown, result = self._cooldowns[kind], None
        try:
            if cooldown.is_over:
                result, self.errors[kind] = work(), ""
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
        return result

    @property
    def is_unconfirmed(self) -> bool:
        return os.path.exists(self._unconfirmed)

    def confirm(self) -> None:
        """It still runs, so the monitor may decide for it."""
        with suppress(OSError):
            self._unconfirmed.unlink()

    def confirm_without_schedd(self) -> None:
        dag, cluster = self.registration.dag, self.registration.cluster
        with suppress(OSError):
            has_ended = patiently((self, "end"), lambda: bool(dagman_end.end_of(dag, cluster)))
            if not (has_ended or self.registration.plain):
                self.confirm()

    def take_news(self, desired: str | None, version: str | None, arrivals: Set[str]) -> None:
        """With no desired state in Redis, what the schedd has stays until there is one again."""
        self._version = version or self._version
        if not self._may_edit:
            return
        if desired and (desired != self._desired_text or self._lease_due()):
            self._take_desired(desired)
        if arrivals:
            self._has_new_jobs = self.registration.guard is None
            self._exclusions.note_arrivals(arrivals)
            self._kinds.note_arrivals()
            self._placement.look_soon()
        self.isolated("hooks", self._hook_edits.refresh)
        self.isolated("template", self._write_template)

    def _write_template(self) -> None:
        """Without it new jobs arrive with an old epoch, and are edited in the queue."""
        attributes = {**self._doubts.template, **self._hook_edits.template}
        try:
            patiently((self, "template"), partial(self._exclusions.write_template, attributes))
        except OSError as error:
            raise type(error)(f"Cannot write the template: {error}") from None

    def take_ad(self, ad: Ad) -> None:
        self._is_in_queue = True
        self.confirm()
        self._note(held=int(ad["JobStatus"] == dagman.HELD))
        if not self._output_tells and (progress := dagman.progress_in_ad(ad)):
            self._service.note_progress(self.registration.key, progress)

    @property
    def is_urgent(self) -> bool:
        is_behind = self._exclusions.jobs_are_behind or self._kinds.are_due
        return self._may_edit and (self._has_new_jobs or is_behind)

    def push_exclusions(self) -> None:
        schedd = self.session.schedd
        if self._has_new_jobs:
            self._has_new_jobs = self._attacher.attach(schedd, self._hook_edits.template)
            self._exclusions.note_jobs_behind()
            self._kinds.note_arrivals()
        if self._exclusions.jobs_are_behind:
            logged = open_jobs.most(self._client, self.registration.key)
            self._exclusions.edit_jobs(self.session, logged)
        if self._unpushed_since is not None:
            self._service.note_push_latency(max(self._clock.time() - self._unpushed_since, 0))
            self._unpushed_since = None
        if self._kinds.are_due:
            self._kinds.give(schedd)

    def has_jobs_to_advise(self) -> bool:
        """After the exclusions, or a job could go back to the place that failed it."""
        return self._may_edit and not self._exclusions.jobs_are_behind and self._parked.is_due()

    def advise_parked_jobs(self) -> None:
        self._parked.advise()

    def do_routine(self, is_time_up: Callable[[], bool]) -> None:
        if not self._may_edit:
            return
        if self._is_in_queue:
            self._update_ad()
            self._hook_edits.apply(self.session.schedd, is_time_up)
        if not self._exclusions.jobs_are_behind and (vacated := self._vacating.work()):
            self._announce_vacated(*vacated)
        self._exclusions.edit_more_jobs(is_time_up)
        self._doubts.tell(self.session.schedd)
        self._placement.work(is_time_up, self.session.load.slowdown)

    def report(self) -> None:
        """Tell Redis what `status` shows of all this."""
        cluster, spared = self.registration.cluster, self._placement.spared
        errors = dict(self.errors)
        self._note(progress_error=errors.pop("progress", ""))
        error = " ".join(dict.fromkeys(filter(None, errors.values())))
        if error and not self._noted.get("push_error"):
            self._service.announce(event("push_error", cluster, error))
        if spared and not self._noted.get("spared"):
            text = "Some jobs can run only on excluded places, so they may run there."
            self._service.announce(event("spared", cluster, text))
        self._note(push_error=error, spared=spared, parked=self._parked.count)

    def read_progress(self) -> None:
        if progress := patiently((self, "progress"), self._new_progress):
            self._output_tells = True
            self._service.note_progress(self.registration.key, progress)

    def _new_progress(self) -> dict[str, int]:
        output, before = Path(f"{self.registration.dag}.dagman.out"), self._output_stamp
        stamp = self._output_stamp = tail.stamp(output)
        is_new = stamp and stamp != before and stamp[2] / 1e9 > self.registration.created
        return dagman.progress_in_output(output) if is_new and output.is_file() else {}

    def forget_redis(self) -> None:
        """It may have lost our notes, and jobs may have arrived that it will not tell of."""
        self._noted, self._output_stamp, self._version_in_ad = {}, None, ""
        self._has_new_jobs = self.registration.guard is None
        self._exclusions.note_jobs_behind()
        self._kinds.note_arrivals()
        self._parked.look_soon()

    def _take_desired(self, text: str) -> None:
        desired = DesiredState.from_json(text)
        self._exclusions.want(desired)
        is_news = self._desired_text and desired.decided != self._desired.decided
        if is_news and self._exclusions.jobs_are_behind:
            self._unpushed_since = self._unpushed_since or desired.decided
        self._desired, self._desired_text = desired, text
        for part in (self._kinds, self._placement, self._vacating, self._parked, self._doubts):
            part.want(desired)

    def _announce_vacated(self, place: Place, jobs: int) -> None:
        text = f"Moving {jobs} running job{'s' * (jobs != 1)} elsewhere."
        self._service.announce(event("vacated", self.registration.cluster, text, **place._asdict()))

    def _update_ad(self) -> None:
        if self.registration.plain or self._version == self._version_in_ad or not self._ad_due():
            return
        tallies = readings.tallies(self._client, self.registration.key)
        status = dag_ad.status(tallies, self._desired)
        if status != self._status_in_ad:
            self.session.schedd.edit(
                [f"{self.registration.cluster}.0"], {expressions.STATUS: status}
            )
            self.session.load.note_routine(self.session.schedd.last_seconds)
        self._version_in_ad, self._status_in_ad = self._version, status

    def _note(self, **info: str | float) -> None:
        if changed := {name: v for name, v in info.items() if self._noted.get(name) != v}:
            self._service.note(self.registration.key, **changed)
            self._noted |= changed
