"""`dagwarden worker`."""

from __future__ import annotations

import logging

import click

from dagwarden.config import Site, load_settings
from dagwarden.daemon import control
from dagwarden.errors import SettingsError
from dagwarden.state.home import Home
from dagwarden.state.service_plan import ServicePlan
from dagwarden.store.scripts import COUNT_QUEUE


@click.command("worker")
@click.option("--workers", type=int, help="Counting processes.")
def command(workers: int | None) -> None:
    """Count for a shared Redis, on any host, in the foreground."""
    from dagwarden.pipeline import celery_app

    home = Home.locate()
    settings = Site.find().admit_service(load_settings(home.settings, flags={"workers": workers}))
    if settings.redis_url is None:
        remedy = "Set redis_url to the Redis that the access points use."
        raise SettingsError("A counting worker needs a shared Redis.", remedy, str(home.settings))
    control.check_redis(settings.redis_url)
    logging.basicConfig()
    celery_app.run_worker(
        celery_app.create(ServicePlan(home, settings)), "counter", COUNT_QUEUE, settings.workers
    )
