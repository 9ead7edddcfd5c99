"""A steady load on a rig, and the check that all of it was counted once."""

import threading
from contextlib import contextmanager, suppress

from dagwarden.state.service_plan import ServicePlan
from dagwarden.store.connection import RedisError, connect
from dagwarden.store.inbox import Inbox
from tests.support.traffic import completion
from tests.support.waiting import wait_until


def complete(rig, traffic, clusters):
    """What each node's shim does: spool the completion, and send it if Redis will have it."""
    inbox = Inbox(connect(ServicePlan.load(rig.home).redis_url, 0.2))
    for cluster in clusters:
        with suppress(RedisError):
            inbox.spool_and_send(
                rig.home.spool, traffic.key, f"{cluster}.0", completion(traffic.key, cluster)
            )


@contextmanager
def flowing(rig, traffic, tries_at_once=4):
    stop = threading.Event()

    def flow():
        while not stop.wait(0.05):
            complete(rig, traffic, traffic.write(tries_at_once))

    thread = threading.Thread(target=flow)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def wait_for_progress(rig, traffic):
    """Until something that is written after this call has been counted."""
    written = traffic.truth.total()
    wait_until(lambda: rig.counts(traffic).total() > written)


def assert_counted_once(rig, traffic, completions=True):
    def is_at_rest():
        report = rig.report()
        is_quiet = report.dags and not (report.service.backlog or report.service.spooled)
        return is_quiet and rig.counts(traffic).total() >= traffic.truth.total()

    wait_until(is_at_rest)
    assert rig.counts(traffic) == traffic.truth
    if completions:
        assert rig.dag(traffic).completions == traffic.truth.total()
