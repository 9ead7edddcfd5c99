"""The steps that the ways in have in common."""

from __future__ import annotations

import dataclasses
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dagwarden.condor import tools
from dagwarden.condor.collector import FALLBACK_POOL_ATTRIBUTE, POOL_ATTRIBUTES, Collector
from dagwarden.condor.site_rules import read_site_rules
from dagwarden.config import Settings
from dagwarden.daemon import control
from dagwarden.dag.guard import GuardOptions
from dagwarden.errors import CondorError
from dagwarden.job.terms import SiteRules
from dagwarden.protect.telling import say
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.service_plan import ServicePlan, exporter_url
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.service_state import ServiceState


def with_pool_attribute(settings: Settings) -> Settings:
    if settings.pool_attribute:
        return settings
    try:
        picked = Collector(tools.condor_environment()).pick_pool_attribute()
        why = "picked from the collector"
        if picked == FALLBACK_POOL_ATTRIBUTE:
            why = f"no machine has {' or '.join(POOL_ATTRIBUTES)}"
    except CondorError as error:
        picked, why = FALLBACK_POOL_ATTRIBUTE, f"cannot ask the collector: {error.problem[:-1]}"
    say(f"Pools are told apart by {picked} ({why}; --pool-attribute sets it).")
    return dataclasses.replace(settings, pool_attribute=picked)


def guard_options(home: Home, registration: Registration) -> GuardOptions:
    settings = registration.settings
    return GuardOptions(
        **registration.terms.values(),
        key=registration.key,
        observe=settings.observe,
        post_shim=settings.post_shim,
        spool=str(home.spool),
        endpoint=str(home.endpoint),
        revive=str(home.revive),
    )


def register(
    kind: WorkflowKind, dag: Path, settings: Settings, site: SiteRules | None = None
) -> Registration:
    site = site or read_site_rules(tools.condor_environment())
    for limit in _site_limits(site, settings):
        say(limit)
    return Registration(
        key=uuid.uuid4().hex,
        kind=kind,
        dag=dag,
        settings=settings,
        site=site,
        environment=tools.condor_environment(),
        created=time.time(),
    )


def _site_limits(site: SiteRules, settings: Settings) -> Iterator[str]:
    if settings.observe:
        return
    if site.replaces_requirements:
        yield (
            "This site's job transform drops our clause from Requirements, "
            "so jobs avoid no place and get no second opinion."
        )
    elif not settings.max_refunds:
        return
    elif site.replaces_exit_policy:
        yield "This site's job transform sets OnExitRemove, so jobs get no second opinion."
    elif site.most_starts == 1:
        yield "This site holds or removes a job that starts again, so jobs get no second opinion."
    elif site.most_starts and site.most_starts <= settings.max_refunds:
        yield (
            f"This site holds or removes a job after {site.most_starts} starts, "
            "so second opinions and refunds stay within that."
        )


def announce_start(home: Home, cluster: int, dag: Path) -> None:
    with suppress(RedisError):  # the DAG is submitted, whatever Redis says
        ServiceState(connect(ServicePlan.load(home).redis_url), home.id).announce_start(
            cluster, dag
        )


def bring_up(home: Home, settings: Settings) -> bool:
    """False if it was running already."""
    if control.start(home, settings):
        say(f"Started your service: {exporter_url(home) or 'it has no page'}")
        return True
    if names := control.differences(ServicePlan.load(home).settings, settings):
        advice = "To change that, run `dagwarden down` and `dagwarden up`."
        say(f"The running service keeps its own {', '.join(names)}. {advice}")
    return False
