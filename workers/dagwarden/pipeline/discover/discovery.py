"""Which registered DAGs are running: those that have ended, and those submitted without us."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dagwarden.clock import Clock
from dagwarden.condor import dagman, history
from dagwarden.condor.log import tail
from dagwarden.condor.tools import Ad
from dagwarden.dag.layout import running_mark
from dagwarden.errors import CondorError
from dagwarden.job.expressions import list_of
from dagwarden.patience import patiently
from dagwarden.pipeline.discover.cluster_ends import Ending
from dagwarden.pipeline.push.exclusions import remove_template
from dagwarden.pipeline.push.session import ScheddSession
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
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
        queued = {ad["ClusterId"]: ad for ad in session.schedd.query(constraint, dagman.ATTRIBUTES)}
        ads = {n: ad for n, ad in queued.items() if ad["JobStatus"] != dagman.COMPLETED}
        for ad in ads.values():
            session.take_name(ad)
        for registration in dags:
            if registration.cluster not in ads:
                self._end_dag(registration, queued.get(registration.cluster))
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
            if each.guard and each.key not in resting and not (each.plain and each.ended)
            if _stamp_of(each) not in ([], [None], self._stamps.get(each.key))
        ]

    def adopt(self, session: ScheddSession, stirring: Sequence[Registration]) -> None:
        stamps = {each.key: _stamp_of(each) for each in stirring}
        running = [] if all(each.plain for each in stirring) else dagman.running(session.schedd)
        for registration in stirring:
            try:
                ad = _ad_of(registration, running)
            except OSError:
                continue
            self._stamps[registration.key] = stamps[registration.key]
            # `submit` may have recorded it while we asked.
            if ad and self._registry.get(registration.key) == registration:
                # The time for which a copy only lay there is no part of its run.
                began = ad["QDate"] if registration.phase is Phase.PREPARED else 0
                self._registry.update(
                    registration,
                    cluster=ad["ClusterId"],
                    created=max(registration.created, began),
                    ended=None,
                    exit_code=None,
                    removed=False,
                )
                self._service.announce_start(ad["ClusterId"], registration.dag)

    def _end_dag(self, registration: Registration, ad: Ad | None) -> None:
        """A DAGMan job that has completed may have left the queue, or not."""
        ad = ad or _from_history(registration)
        if progress := dagman.progress_in_ad(ad):
            self._service.note_progress(registration.key, progress)
        ended = ad.get("EnteredCurrentStatus") or _last_written(registration)
        removed = ad.get("JobStatus") == dagman.REMOVED
        self.end(registration, Ending(ended, ad.get("ExitCode"), removed))

    def end(self, registration: Registration, ending: Ending) -> None:
        ended, exit_code, removed = ending
        assert registration.phase is Phase.RUNNING
        registration.in_guard("template", lambda _: remove_template(registration))
        with suppress(OSError):
            running_mark(self._spool, registration.key).unlink()
        self._stamps[registration.key] = _stamp_of(registration)
        # HTCondor has whole seconds.
        ended = max(ended or self._clock.time(), registration.created)
        self._registry.update(registration, ended=ended, exit_code=exit_code, removed=removed)
        how = "" if exit_code is None else f" with exit code {exit_code}"
        if registration.plain and exit_code is not None:
            how = f", and {'not ' * bool(exit_code)}every job succeeded"
        text = f"{registration.dag} {'was removed' if removed else f'has ended{how}'}."
        self._service.announce(
            event("ended", registration.cluster, text, exit_code=exit_code, removed=removed)
        )


def _from_history(registration: Registration) -> Ad:
    job = registration.cluster or 0, 0
    try:
        ads = history.find(registration.environment, [job], registration.created, dagman.OUTCOME)
    except CondorError:
        return {}
    return ads.get(job, {})


def _last_written(registration: Registration) -> float | None:
    """DAGMan's last sign of life, for a site that keeps no history."""
    try:
        output = f"{registration.dag}.dagman.out"
        written = patiently(output, partial(os.path.getmtime, output))
    except OSError:
        return None
    return written if written > registration.created else None


def _stamp_of(registration: Registration) -> object:
    try:
        return patiently(
            (registration.key, "stamp"),
            lambda: [tail.stamp(path) for _, path in registration.logs()[:1]],
        )
    except OSError:
        return []


def _ad_of(registration: Registration, running: Sequence[Ad]) -> Ad | None:
    if registration.plain:  # `submit-jobs` may have been killed
        cluster = patiently((registration.key, "cluster"), registration.first_cluster)
        return {"ClusterId": cluster, "QDate": registration.created} if cluster else None
    for ad in (each for each in running if "DAGManJobId" not in each):
        with suppress(TimeoutError, RuntimeError):  # that job's files hang, or their links loop
            if patiently((registration.key, ad["ClusterId"]), partial(_runs, ad, registration)):
                return ad
    return None


def _runs(ad: Ad, registration: Registration) -> bool:
    """Whether this DAGMan job runs the guarded copy, by itself or through our wrapper."""
    assert registration.guard
    files = [Path(ad.get("Iwd", ""), ad.get("Cmd", "")).resolve(), *dagman.files_of(ad)]
    copy, guard = registration.copy and registration.copy.resolve(), registration.guard.resolve()
    return any(path == copy or path.is_relative_to(guard) for path in files)
