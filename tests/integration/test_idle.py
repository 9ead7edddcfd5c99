"""The service leaves when it has no work, and whatever brings work brings it back."""

import json
import subprocess
import time

import psutil
import pytest

from dagwarden.daemon import idleness
from dagwarden.state import archive
from dagwarden.state.notices import Notice, add
from dagwarden.state.service_plan import supervisor_pid
from dagwarden.state.watch_order import WatchOrder
from dagwarden.store.readings import Summary
from tests.integration.test_monitor import open_hole
from tests.support.clock import ManualClock
from tests.support.waiting import wait_until


def run(rig, *arguments):
    return subprocess.run([*rig.command, *arguments], env=rig.env, capture_output=True, text=True)


def test_it_leaves_after_the_report_and_every_command_still_answers(start_rig):
    rig = start_rig("idle_seconds = 1")
    with idleness.wanted(rig.home):
        rig.dagwarden("up")
        traffic = rig.follow(failing=0)
    open_hole(traffic)
    wait_until(lambda: rig.dag(traffic).decisions)
    processes = rig.processes()
    registration = rig.registry.update(
        rig.registry.get(traffic.key), ended=time.time(), exit_code=0
    )

    wait_until(lambda: not supervisor_pid(rig.home))

    wait_until(
        lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes)
    )
    assert list(rig.folder.glob(f"{registration.dag.name}.dagwarden-report-1.txt"))
    for command in ("status", "status --json", "report 1", "events"):
        done = run(rig, *command.split())
        assert (done.returncode, done.stderr) == (0, ""), command
        assert "hole" in done.stdout
        assert "excluded" in done.stdout.lower()
    explained = run(rig, "explain", "1", "hole")
    assert explained.returncode == 0
    assert "failed at hole" in explained.stdout and "excluded" in explained.stderr
    service = json.loads(rig.dagwarden("status", "--json"))["service"]
    assert (service["away"], service["running"], service["redis_error"]) == (True, False, None)

    traffic = rig.follow()
    assert run(rig, "status").returncode == 1
    subprocess.run([rig.home.revive], check=True)  # as a starting DAGMan does
    traffic.write(3)
    wait_until(lambda: rig.counts(traffic) == traffic.truth)


def test_whoever_comes_as_it_leaves_gets_a_new_one(start_rig):
    rig = start_rig("idle_seconds = 0.01")
    wait_until(lambda: not rig.home.endpoint.exists(), every=0.001)  # it has begun to leave

    with idleness.wanted(rig.home):
        assert not supervisor_pid(rig.home)
        rig.dagwarden("up")
        assert rig.redis.ping()


class Waiting:
    def __init__(self, exhibit, seconds=600):
        self.exhibit, self.home, self.clock = exhibit, exhibit.home, ManualClock()
        self.home.revive.touch()
        self.idleness = idleness.Idleness(self.home, seconds, self.clock)

    def leaves_after(self, seconds):
        assert not self.idleness.may_leave()
        self.clock.advance(seconds)
        return self.idleness.may_leave()


def ended(exhibit):
    registration = exhibit.register(1, ended=time.time())
    return exhibit.registry.folder_of(registration.key), registration.ended


def untold(exhibit):
    folder, when = ended(exhibit)
    archive.save(folder, Summary(), when)
    add(folder, [Notice("ended-1", "ended", when, "It has ended.")])


REASONS = {
    "work": lambda exhibit: exhibit.register(1),
    "watch --all": lambda exhibit: WatchOrder.file(exhibit.home).save(WatchOrder({}, {})),
    "foreground": lambda exhibit: exhibit.home.revive.unlink(),
    "a record": ended,
    "a notice": untold,
}


@pytest.mark.parametrize("reason", REASONS)
def test_it_stays_for(exhibit, reason):
    waiting = Waiting(exhibit)
    REASONS[reason](exhibit)

    assert not waiting.leaves_after(601)


def test_it_stays_for_ever_at_0(exhibit):
    assert not Waiting(exhibit, seconds=0).leaves_after(1e7)


def test_it_stays_during_a_submit_and_for_idle_seconds_after(exhibit):
    waiting = Waiting(exhibit)
    exhibit.register(None)  # a prepared copy is no work

    with idleness.wanted(exhibit.home):
        assert not waiting.leaves_after(601)

    assert not waiting.leaves_after(599)
    assert waiting.leaves_after(2)


def test_it_waits_a_while_for_a_dagman_that_has_started(exhibit):
    waiting = Waiting(exhibit, seconds=1)
    (exhibit.home.spool / "key.running").touch()

    assert not waiting.leaves_after(60)
    assert waiting.leaves_after(70)
