"""The monitor's loop and the counting task, step by step on a real Redis, with a manual clock."""

import os
import re

import pytest

from dagwarden.model import Action, Override, Place, State
from dagwarden.pipeline import count
from dagwarden.pipeline.decide import checkpoint
from dagwarden.pipeline.monitor import LATE_BACKLOG, Monitor
from dagwarden.store import caps, dag_state, keys, readings, records
from dagwarden.store.inbox import BATCH
from tests.support import rig
from tests.support.clock import ManualClock
from tests.support.traffic import Traffic, completion
from tests.support.waiting import wait_until

GOOD_POOLS = ["pool1", "pool2", "pool3"]


class Loop:
    def __init__(self, exhibit, folder):
        self.exhibit, self.folder, self.clock = exhibit, folder, ManualClock()
        self.monitor = Monitor(exhibit.plan, self.clock)

    def follow(self, environment=rig.NO_POOL, **settings):
        key, log = rig.register(self.exhibit.registry, self.folder, environment, 1, **settings)
        self.run(turns=3, seconds=6)
        return Traffic(key, log, failing=0)

    def run(self, turns=1, seconds=0.0, counting=True):
        for _ in range(turns):
            self.clock.advance(seconds / turns)
            self.monitor.step()
            while counting and (entries := self.exhibit.inbox.take()):
                self.exhibit.inbox.count(entries)

    def override(self, traffic, pool, until=None):
        override = Override(Action.EXCLUDE, Place(pool), self.clock.time(), until)
        self.exhibit.count(records.encode(records.from_override(traffic.key, pool, override)))

    def states(self, traffic):
        desired = readings.read_dag(self.exhibit.client, traffic.key, history=False).desired
        return {each.place.pool: each.state for each in desired.restrictions}

    def run_until_excluded(self, traffic, pool):
        """The collector is asked in another thread, which no clock hurries."""

        def turn():
            self.run(seconds=0.02)
            return self.states(traffic).get(pool)

        assert wait_until(turn, seconds=20, every=0.01) is State.EXCLUDED


@pytest.fixture
def loop(exhibit, tmp_path):
    return Loop(exhibit, tmp_path)


def open_hole(traffic):
    traffic.write(30, GOOD_POOLS)
    traffic.write(10, ["hole"], code=1)


def test_a_hole_is_excluded_and_comes_on_probation_by_time_alone(loop):
    traffic = loop.follow(exclusion_seconds=400)
    open_hole(traffic)

    loop.run_until_excluded(traffic, "hole")

    (restriction,) = readings.read_dag(
        loop.exhibit.client, traffic.key, history=False
    ).desired.restrictions
    assert loop.exhibit.client.llen(keys.CELERY + loop.exhibit.service.push_queue) == 1
    loop.run(seconds=restriction.until - loop.clock.time() - 0.1)
    assert loop.states(traffic) == {"hole": State.EXCLUDED}
    assert loop.monitor.step() <= 0.1
    loop.run(seconds=0.2)
    assert loop.states(traffic) == {"hole": State.PROBATION}


def test_a_straggler_wakes_the_pusher_once_its_events_have_had_their_decision(loop):
    traffic, queue = loop.follow(), keys.CELERY + loop.exhibit.service.push_queue
    loop.override(traffic, "pool0")
    loop.run(turns=2, seconds=1)
    assert loop.exhibit.client.delete(queue)

    traffic.write(1, GOOD_POOLS)

    loop.run(turns=3, seconds=0.06)
    assert not loop.exhibit.client.exists(queue)
    loop.run(seconds=0.1)
    assert loop.exhibit.client.exists(queue)


def test_a_silent_collector_holds_up_no_other_dag(loop, tmp_path, monkeypatch):
    monkeypatch.setattr("dagwarden.pipeline.monitor.COLLECTOR_SECONDS", 600)
    asked, answer = tmp_path / "asked", tmp_path / "answer"
    wait = f"touch {asked}; until [ -e {answer} ]; do sleep 0.05; done"
    (tmp_path / "condor_status").write_text(f"#!/bin/sh\n{wait}\n")
    (tmp_path / "condor_status").chmod(0o755)
    stalled = loop.follow(rig.NO_POOL | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    other = loop.follow()

    try:
        stalled.write(30, GOOD_POOLS)
        # Only the collector knows whether one host is all of its pool.
        stalled.append(re.sub(r"host\d+", "host", stalled.text(10, ["hole"], code=1)))
        loop.run(turns=5, seconds=0.1)
        wait_until(asked.exists)
        open_hole(other)
        loop.run_until_excluded(other, "hole")
        assert loop.states(stalled) == {}
    finally:
        answer.touch()

    loop.run_until_excluded(stalled, "hole")


@pytest.mark.parametrize(("waiting", "seconds"), [(1, 1), (LATE_BACKLOG + 1, 0)])
def test_no_decision_is_made_while_counting_is_late(loop, waiting, seconds):
    traffic = loop.follow()
    loop.override(traffic, "pool0", until=loop.clock.time() + 5)
    loop.run(seconds=1)
    loop.exhibit.inbox.send(*[completion(traffic.key, 1)] * waiting)
    loop.run(seconds=1, counting=False)

    loop.run(seconds=5 + seconds, counting=False)

    assert loop.states(traffic) == {"pool0": State.EXCLUDED}
    loop.run(turns=2, seconds=1)
    assert loop.states(traffic) == {}


def test_a_post_scripts_result_amends_the_count(loop):
    traffic = loop.follow()
    (cluster,) = traffic.write(1, ["pool0"])
    loop.exhibit.count(completion(traffic.key, cluster + 1, result=1, job_result=0))
    loop.run(seconds=1)
    traffic.append(traffic.text(1, ["pool0"]).rpartition("016 (")[0])  # no POST event yet

    loop.run(turns=4, seconds=2)

    numbers = readings.tallies(loop.exhibit.client, traffic.key)["pool0"].numbers
    assert (numbers["success"], numbers["failure"]) == (1, 1)


def test_an_ended_dag_lingers_for_its_last_records_and_is_forgotten_after_keep_days(loop):
    traffic, registry = loop.follow(), loop.exhibit.registry
    registry.update(registry.get(traffic.key), ended=loop.clock.time(), exit_code=0)

    loop.run(seconds=6)
    assert not dag_state.is_closed(loop.exhibit.client, traffic.key)
    loop.run(seconds=4)
    assert dag_state.is_closed(loop.exhibit.client, traffic.key)
    loop.run(seconds=6.9 * 86400)
    assert registry.get(traffic.key)
    loop.run(seconds=0.2 * 86400)
    assert not registry.get(traffic.key)


def test_a_decision_at_every_review_does_not_put_off_the_snapshot_for_ever(loop, monkeypatch):
    monkeypatch.setattr(checkpoint, "MOST_UNSAVED_RECORDS", 2)
    traffic, journal = loop.follow(), []

    for number in range(4):
        loop.override(traffic, f"pool{number}")
        loop.run(seconds=1)
        assert f"pool{number}" in loop.states(traffic)
        journal.append(loop.exhibit.client.llen(keys.of_dag(traffic.key, "journal")))

    assert journal == [1, 0, 1, 0]


def test_records_that_a_full_journal_drops_are_counted_and_shown(exhibit):
    dag = exhibit.add_dag(12)
    exhibit.client.rpush(keys.of_dag(dag.key, "journal"), *["[]"] * (caps.JOURNAL_BATCHES - 1))

    dag.succeed("Good", 2)
    dag.succeed("Good", 3)

    (shown,) = exhibit.status()["dags"]
    assert (shown["dropped_records"], shown["pools"][0]["successes"]) == (3, 5)
    assert "3 records went into the counts but into no decision" in exhibit.run("status").stdout
    assert exhibit.metrics().value("dropped_records_total") == 3


def test_a_counting_task_hands_over_when_its_shift_is_up(exhibit):
    dag, clock = exhibit.add_dag(12), ManualClock()
    exhibit.inbox.send(*(completion(dag.key, cluster) for cluster in range(5 * BATCH)))
    exhibit.client.delete(keys.CELERY + "count")
    count_batch = exhibit.inbox.count

    def slowly(entries):
        clock.advance(0.6 * count.SHIFT_SECONDS)
        exhibit.client.delete(keys.CELERY + "count")
        return count_batch(entries)

    exhibit.inbox.count = slowly

    assert count.drain(exhibit.inbox, clock) == 3 * BATCH
    assert count.drain(exhibit.inbox, ManualClock()) == 2 * BATCH
    assert exhibit.status()["dags"][0]["completions"] == 5 * BATCH


def test_a_hole_that_one_dag_finds_is_on_probation_for_running_and_later_ones(loop):
    first, running, alone = loop.follow(), loop.follow(), loop.follow(share_exclusions=False)
    open_hole(first)
    loop.run_until_excluded(first, "hole")
    loop.run(turns=2, seconds=1)
    assert (loop.states(running), loop.states(alone)) == ({"hole": State.PROBATION}, {})

    loop.exhibit.registry.remove(first.key)
    loop.exhibit.client.delete(*loop.exhibit.client.keys(keys.of_dag("*", "*")))
    loop.monitor = Monitor(loop.exhibit.plan, loop.clock)

    assert loop.states(loop.follow()) == {"hole": State.PROBATION}


def test_dags_hear_of_a_hole_and_are_saved_one_a_turn(loop, monkeypatch):
    finder, *others = [loop.follow() for _ in range(4)]
    saved, save = [], checkpoint.Checkpoint.save

    def noting(*arguments):
        saved.append(loop.clock.monotonic())
        return save(*arguments)

    monkeypatch.setattr(checkpoint.Checkpoint, "save", noting)
    open_hole(finder)
    loop.run_until_excluded(finder, "hole")
    assert sum(bool(loop.states(each)) for each in others) <= 1
    loop.run(turns=10, seconds=2)

    assert [loop.states(each) for each in others] == [{"hole": State.PROBATION}] * 3
    assert len(set(saved)) == len(saved) >= 4
