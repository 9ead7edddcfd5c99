"""Runs every check, each under its topic."""

from __future__ import annotations

from collections.abc import Iterator

from dagwarden.condor import tools
from dagwarden.condor.collector import Collector
from dagwarden.condor.schedd import Schedd
from dagwarden.config import Choice, Settings, Site, choose
from dagwarden.doctor import pool, service, store, tuning
from dagwarden.doctor.finding import Finding, Grade, fail, of_error
from dagwarden.errors import DagwardenError
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan, supervisor_pid
from dagwarden.status.snapshot import StatusReader

Findings = Iterator[tuple[str, Finding]]  # each with its topic


def examine(home: Home, pool_attribute: str | None) -> Findings:
    if obstacle := (site := Site.find()).obstacle:
        yield "site", fail(obstacle, "Work goes in plain, unprotected. Ask the site's admin.")
        return
    try:
        choice = choose(home.settings, site, flags={"pool_attribute": pool_attribute})
        settings = choice.settings
        plan = ServicePlan.load(home) if supervisor_pid(home) else ServicePlan(home, settings)
    except DagwardenError as error:
        yield "settings", of_error(error)
        settings = Settings()
    else:
        yield from _ours(choice, plan)
    yield from _htcondor(settings)


def _ours(choice: Choice, plan: ServicePlan) -> Findings:
    reader = StatusReader(plan)
    snapshot = reader.snapshot(reader.registry.running())
    yield from _under("settings", service.check_settings(choice, plan, snapshot))
    yield from _under("python", service.check_python())
    yield from _under("redis", store.check(plan))
    yield from _under("service", service.check_processes(plan, snapshot))
    yield from _under("spool", service.check_spool(plan, snapshot))
    yield from _under("dags", service.check_dags(snapshot))


def _htcondor(settings: Settings) -> Findings:
    environment = tools.condor_environment()
    collector = Collector(environment)
    schedd = Schedd(environment, settings.schedd_seconds)
    has_schedd = False
    for topic, finding in _under("schedd", pool.check_schedd(schedd)):
        has_schedd |= finding.grade is Grade.OK
        yield topic, finding
    # DAGs are protected without the collector too, only less well.
    machines = pool.check_machines(collector, settings.pool_attribute)
    yield from _under("machines", machines, Grade.WARN)
    if has_schedd:
        yield from _under("tuning", tuning.check_schedd(environment, collector), Grade.WARN)
        yield from _under("tuning", tuning.check_collector(environment, collector), Grade.WARN)


def _under(topic: str, check: Iterator[Finding], on_error: Grade = Grade.FAIL) -> Findings:
    """A check that cannot go on says why, and the next one still runs."""
    try:
        yield from ((topic, finding) for finding in check)
    except DagwardenError as error:
        yield topic, of_error(error, on_error)
