"""Finds the guarded workflows that have started without a word to us, such as a prepared copy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dagwarden.clock import Clock
from dagwarden.condor import dagman
from dagwarden.condor.log import tail
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.session import Session
from dagwarden.condor.tools import Ad
from dagwarden.patience import patiently
from dagwarden.state.registration import Phase, Registration
from dagwarden.state.registry import Registry
from dagwarden.store.service_state import ServiceState

RECENT_SECONDS = 600.0


class Starts:
    def __init__(
        self, registry: Registry, spool: Path, service: ServiceState, clock: Clock
    ) -> None:
        self._registry, self._spool = registry, spool
        self._service, self._clock = service, clock
        self._stamps: dict[str, object] = {}

    def note_end(self, registration: Registration) -> None:
        self._stamps[registration.key] = _stamp_of(registration)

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
            if (each.guard or each.is_a_tools) and each.key not in resting
            if _stamp_of(each) not in ([], [None], self._stamps.get(each.key))
        ]

    def adopt(self, session: Session, registration: Registration) -> None:
        stamp = _stamp_of(registration)
        try:
            ad = _ad_of(registration, session.schedd)
        except OSError:
            return
        self._stamps[registration.key] = stamp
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


def _stamp_of(registration: Registration) -> object:
    try:
        return patiently(
            (registration.key, "stamp"),
            lambda: [tail.stamp(path) for _, path in registration.logs()[:1]],
        )
    except OSError:
        return []


def _ad_of(registration: Registration, schedd: Schedd) -> Ad | None:
    if registration.plain:
        # It may have ended just as another cluster was joining it.
        if registration.ended and not schedd.query(
            f"{registration.jobs} && {dagman.IS_LIVE}", ["ProcId"], 1
        ):
            return None
        cluster = patiently((registration.key, "cluster"), registration.first_cluster)
        return {"ClusterId": cluster, "QDate": registration.created} if cluster else None
    for ad in (each for each in dagman.running(schedd) if "DAGManJobId" not in each):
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
