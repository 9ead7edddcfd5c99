"""Which registered DAGs are running: those that have ended, and those submitted without us."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dagwarden.clock import Clock
from dagwarden.condor import dagman, history
from dagwarden.condor.expressions import list_of
from dagwarden.condor.log import tail
from dagwarden.condor.tools import Ad
from dagwarden.dag.layout import running_mark
from dagwarden.errors import CondorError
from dagwarden.pipeline.push.exclusions import remove_template
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.registry import Phase, Registration, Registry
from dagwarden.store.service_state import ServiceState, event

RECENT_SECONDS = 600.0


class Discovery:
    def __init__(
        self, registry: Registry, spool: Path, service: ServiceState, clock: Clock
    ) -> None:
        self._registry, self._spool = registry, spool
        self._service, self._clock = service, clock
        self._stamps: dict[str, object] = {}

    def check_running(self, session: ScheddSession, dags: Sequence[Registration]) -> dict[str, Ad]:
        """The ads of those that still run, by key. One query for them all."""
        clusters = list_of(each.cluster or 0 for each in dags)
        constraint = f"JobUniverse == 7 && member(ClusterId, {clusters})"
        ads = {ad["ClusterId"]: ad for ad in session.schedd.query(constraint, dagman.ATTRIBUTES)}
        ads = {n: ad for n, ad in ads.items() if ad["JobStatus"] != dagman.COMPLETED}
        for ad in ads.values():
            session.name = ad.get("GlobalJobId", "").rsplit("#", 2)[0]
        for registration in dags:
            if registration.cluster not in ads:
                self._end(registration)
        return {each.key: ads[each.cluster] for each in dags if each.cluster in ads}

    def stirring(self, dormant: Sequence[Registration]) -> list[Registration]:
        """Those whose log has changed. So a guarded copy that only lies there costs no query.

        The files of a DAG that ended a while ago are left alone, until the spool tells of it.
        """
        long_ago = self._clock.time() - RECENT_SECONDS
        resting = {each.key for each in dormant if each.ended and each.ended < long_ago}
        with suppress(OSError):
            resting -= {name.partition(".")[0] for name in resting and os.listdir(self._spool)}
        return [
            each
            for each in dormant
            if each.guard and each.key not in resting
            if _stamp_of(each) not in (None, self._stamps.get(each.key))
        ]

    def adopt(self, session: ScheddSession, stirring: Sequence[Registration]) -> None:
        stamps = {each.key: _stamp_of(each) for each in stirring}
        running = dagman.running(session.schedd)
        self._stamps |= stamps
        for registration in stirring:
            ad = next((ad for ad in running if _runs(ad, registration)), None)
            # `submit` may have recorded it while we asked.
            if ad and self._registry.get(registration.key) == registration:
                self._registry.update(
                    registration, cluster=ad["ClusterId"], ended=None, exit_code=None
                )
                self._service.announce_start(ad["ClusterId"], registration.dag)

    def _end(self, registration: Registration) -> None:
        assert registration.phase is Phase.RUNNING and registration.cluster
        job = registration.cluster, 0
        try:
            wanted = ["ExitCode", *dagman.NODE_COUNTS.values()]
            ads = history.find(registration.environment, [job], registration.created, wanted)
        except CondorError:
            ads = {}
        exit_code = ads.get(job, {}).get("ExitCode")
        if progress := dagman.progress_in_ad(ads.get(job, {})):
            self._service.note_progress(registration.key, progress)
        remove_template(registration)
        with suppress(OSError):
            running_mark(self._spool, registration.key).unlink()
        self._stamps[registration.key] = _stamp_of(registration)
        self._registry.update(registration, ended=self._clock.time(), exit_code=exit_code)
        how = "" if exit_code is None else f" with exit code {exit_code}"
        text = f"{registration.dag} has ended{how}."
        self._service.announce(event("ended", registration.cluster, text, exit_code=exit_code))


def _stamp_of(registration: Registration) -> object:
    try:
        return next((tail.stamp(path) for _, path in registration.logs()), None)
    except OSError:
        return None


def _runs(ad: Ad, registration: Registration) -> bool:
    """Whether this DAGMan job runs the guarded copy, by itself or through our wrapper."""
    assert registration.guard
    files = [Path(ad.get("Iwd", ""), ad.get("Cmd", "")).resolve(), *dagman.files_of(ad)]
    copy, guard = registration.copy and registration.copy.resolve(), registration.guard.resolve()
    is_ours = any(path == copy or path.is_relative_to(guard) for path in files)
    return is_ours and "DAGManJobId" not in ad
