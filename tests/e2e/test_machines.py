"""What the policy learns of the machines, from a real collector."""

import shlex
import shutil
import time
from contextlib import suppress

from dagwarden.condor.collector import Collector
from dagwarden.condor.machines import MOST_AHEAD, LiveMachines
from dagwarden.demo.pool import AS_ORDINARY_USER, POOL_ATTRIBUTE, sites
from dagwarden.job.expressions import Naming
from dagwarden.model import AnswerPending, Place
from tests.support.waiting import wait_until


def answer(ask, *question):
    while True:
        with suppress(AnswerPending):
            return ask(*question)
        time.sleep(0.01)


def test_a_host_in_no_pool_is_a_place(start_pool):
    ap = start_pool([{POOL_ATTRIBUTE: "pool0", "Host": "glidein"}, {"Host": "campus"}])
    real = shlex.join([*AS_ORDINARY_USER, shutil.which("condor_status")])
    tool = ap.write("tools/condor_status", f'#!/bin/sh\nexec {real} "$@"\n', 0o755)
    collector = Collector(ap.pool.env | {"PATH": f"{tool.parent}:{ap.pool.env['PATH']}"})
    naming = Naming(POOL_ATTRIBUTE, "Host")
    machines = LiveMachines(collector, naming, time)

    assert collector.places_named("campus", naming) == {Place("", "campus")}
    assert answer(machines.has_pool_besides, {"pool0", ""})
    assert answer(machines.hosts, "") == {"campus"}


def test_hosts_that_were_asked_for_ahead_cost_the_decision_no_query(start_pool):
    ap = start_pool([slot | {"Host": f"host{n}"} for n, slot in enumerate(sites(1, 3))])
    real = shlex.join([*AS_ORDINARY_USER, shutil.which("condor_status")])
    script = f'#!/bin/sh\necho >> {ap.work}/asked\nexec {real} "$@"\n'
    spy, asked = ap.write("spies/condor_status", script, 0o755), ap.write("asked", "")
    environment = ap.pool.env | {"PATH": f"{spy.parent}:{ap.pool.env['PATH']}"}
    machines = LiveMachines(Collector(environment), Naming(POOL_ATTRIBUTE, "Host"), time)

    def hosts(pool):
        return answer(machines.hosts, pool)

    for number in [0, 0, *range(3 * MOST_AHEAD)]:
        machines.look_ahead(f"pool{number}")
    wait_until(lambda: len(asked.read_text()) >= MOST_AHEAD)

    assert hosts("pool0") == {"host0", "host1", "host2"}
    assert hosts(f"pool{MOST_AHEAD - 1}") is None
    assert len(asked.read_text()) == MOST_AHEAD
