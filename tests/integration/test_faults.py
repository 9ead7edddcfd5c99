"""Faults on the real processes. After each, the counters equal the truth."""

import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from dagwarden.daemon import children
from dagwarden.model import State
from dagwarden.store import caps, keys
from dagwarden.store.inbox import Inbox
from dagwarden.store.service_state import ServiceState
from tests.support import load
from tests.support import traffic as events
from tests.support.waiting import wait_until

VICTIMS = ["pool child", "counter", "beat", "supervisor", "redis", "monitor", "pusher", "exporter"]
VICTIMS += ["notifier"]


def kill(rig, victim):
    parts = wait_until(lambda: len(found := rig.parts()) == 8 and found)
    if victim == "pool child":
        pid = wait_until(psutil.Process(parts["counter"]).children)[0].pid
    else:
        pid = parts[victim]
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not children.is_alive(pid))


def stop_redis_for_good(rig):
    """The supervisor is frozen, so Redis stays dead until `thaw`."""
    supervisor = rig.parts()["supervisor"]
    os.kill(supervisor, signal.SIGSTOP)
    kill(rig, "redis")
    return lambda: os.kill(supervisor, signal.SIGCONT)


@pytest.mark.parametrize(
    ("seed", "rounds"), [(1, 1), *(pytest.param(n, 4, marks=pytest.mark.soak) for n in (2, 3, 4))]
)
def test_killing_each_process_in_turn_under_load_loses_and_repeats_nothing(start_rig, seed, rounds):
    rig, order = start_rig(), VICTIMS * rounds
    random.Random(seed).shuffle(order)
    traffic, url = rig.follow(), rig.report().url

    with load.flowing(rig, traffic):
        for victim in order:
            kill(rig, victim)
            load.wait_for_progress(rig, traffic)

    load.assert_counted_once(rig, traffic)
    wait_until(lambda: len(rig.parts()) == 8 and rig.report().service.beat_age < 2)
    assert rig.report().url == url


def test_a_frozen_redis_is_waited_out(start_rig):
    rig = start_rig()
    traffic, redis = rig.follow(), rig.parts()["redis"]

    with load.flowing(rig, traffic):
        load.wait_for_progress(rig, traffic)
        os.kill(redis, signal.SIGSTOP)
        wait_until(lambda: "Timeout" in (rig.home.logs / "monitor.log").read_text())
        os.kill(redis, signal.SIGCONT)
        load.wait_for_progress(rig, traffic)

    load.assert_counted_once(rig, traffic)


def test_a_full_redis_still_drains_and_the_rest_waits_in_the_log_and_the_spool(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    load.complete(rig, traffic, traffic.write(5))
    load.assert_counted_once(rig, traffic)
    counter = rig.parts()["counter"]
    os.killpg(counter, signal.SIGSTOP)
    load.complete(rig, traffic, traffic.write(50))
    wait_until(lambda: rig.report().service.backlog >= 150)

    rig.redis.config_set("maxmemory", 1)
    os.killpg(counter, signal.SIGCONT)
    load.complete(rig, traffic, traffic.write(20))

    wait_until(lambda: rig.redis.xlen(keys.INBOX) == 0)
    wait_until(lambda: "maxmemory" in (rig.home.logs / "monitor.log").read_text())
    assert rig.redis.hget(keys.of_dag(traffic.key, "counts"), "completions\t") == "55"
    rig.redis.config_set("maxmemory", 0)
    load.assert_counted_once(rig, traffic)


def test_the_last_writes_of_redis_may_be_lost(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    load.complete(rig, traffic, traffic.write(30))
    load.assert_counted_once(rig, traffic)
    (aof,) = rig.home.redis_data.glob("*/*.incr.aof")
    synced = aof.stat().st_size
    load.complete(rig, traffic, traffic.write(30))
    wait_until(lambda: rig.counts(traffic) == traffic.truth, every=0.01)

    thaw = stop_redis_for_good(rig)
    os.truncate(aof, synced + 1001)  # in the middle of a command, as a power cut leaves it
    thaw()

    load.assert_counted_once(rig, traffic)


@pytest.mark.parametrize("loss", ["deleted", "corrupted", "flushed"])
def test_when_redis_loses_everything_counts_and_orders_come_back(start_rig, loss):
    rig = start_rig()
    traffic = rig.follow()
    traffic.write(500)
    rig.dagwarden("exclude", "1", "pool4", "--for", "1h")
    load.assert_counted_once(rig, traffic, completions=False)

    if loss == "flushed":
        rig.redis.flushall()
    else:
        thaw = stop_redis_for_good(rig)
        if loss == "deleted":
            shutil.rmtree(rig.home.redis_data / "appendonlydir")
        else:
            next(rig.home.redis_data.glob("*/*.incr.aof")).write_text("not a command\n")
        thaw()
    traffic.write(10)

    load.assert_counted_once(rig, traffic, completions=False)
    wait_until(lambda: rig.dag(traffic).pools[4].state is State.EXCLUDED)


def test_a_post_that_runs_twice_counts_once(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    clusters = traffic.write(20)
    load.complete(rig, traffic, clusters)
    load.assert_counted_once(rig, traffic)

    load.complete(rig, traffic, clusters)

    load.assert_counted_once(rig, traffic)


def test_a_post_overrules_its_job_once_whichever_way_we_hear_of_it(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    traffic.append(events.started(7, "pool0", "h") + events.exited(7, 0))
    wait_until(lambda: rig.counts(traffic) == {("pool0", "success"): 1})

    rig.redis.xadd(keys.INBOX, {"record": events.completion(traffic.key, 7, 1, job_result=0)})
    wait_until(lambda: rig.counts(traffic) == {("pool0", "failure"): 1})
    kill(rig, "monitor")
    traffic.append(events.posted(7, 1))
    traffic.truth["pool0", "failure"] += 1
    traffic.write(1)

    load.assert_counted_once(rig, traffic, completions=False)


def test_a_log_that_is_cut_truncated_or_replaced_counts_each_attempt_once(start_rig):
    rig = start_rig()
    traffic = rig.follow()

    def then_more():
        traffic.write(7)
        load.assert_counted_once(rig, traffic, completions=False)

    then_more()
    traffic.append(events.exited(5, 0)[:50])  # a writer died
    then_more()
    shutil.copy(traffic.log, traffic.log.with_suffix(".new")).replace(traffic.log)
    then_more()
    os.truncate(traffic.log, traffic.log.stat().st_size // 2)
    then_more()
    traffic.log.write_text(traffic.log.read_text()[3000:])
    then_more()
    traffic.log.unlink()
    then_more()


def test_two_beats_and_a_dead_worker_pile_up_no_messages(start_rig):
    rig = start_rig()
    service = ServiceState(rig.redis, rig.home.id)
    second_beat = (
        "from dagwarden.pipeline.celery_app import *; from dagwarden.state.home import Home;"
        "plan = ServicePlan.load(Home.locate());"
        "service = ServiceState(connect(plan.redis_url), plan.home.id);"
        "run_beat(create(plan), service, [(service.push_queue, PUSH_TASK)])"
    )
    traffic, stopped = rig.follow(), [rig.parts()[name] for name in ("pusher", "counter")]

    def beats():
        return rig.redis.info("commandstats")["cmdstat_llen"]["calls"]

    with subprocess.Popen([sys.executable, "-c", second_beat], env=rig.env) as beat:
        try:
            for pid in stopped:
                os.killpg(pid, signal.SIGSTOP)
            with load.flowing(rig, traffic):
                before = beats()
                wait_until(lambda: beats() > before + 12)
            assert rig.redis.llen(keys.CELERY + service.push_queue) == 1
            assert 1 <= rig.redis.llen(keys.CELERY + "count") <= caps.WAKE_UPS
            for pid in stopped:
                os.killpg(pid, signal.SIGCONT)
            load.assert_counted_once(rig, traffic)
        finally:
            beat.kill()
    assert len(rig.redis.xinfo_consumers(keys.INBOX, keys.GROUP)) == 1


# The machine's clock is not ours to set, so the service's processes read theirs through this.
STEPPED_CLOCK = """
import time
real = time.time
def stepped():
    with open({path!r}) as file:
        return real() + float(file.read() or 0)
time.time = stepped
"""


@pytest.mark.parametrize("step", [-7200, 7200])
def test_a_clock_step_stops_neither_counting_nor_the_beat(start_rig, tmp_path, step):
    (offset := tmp_path / "offset").write_text("0")
    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK.format(path=str(offset)))
    rig = start_rig(env={"PYTHONPATH": str(tmp_path)})
    traffic = rig.follow()

    def last_beat():
        return float(rig.redis.hget(keys.of_access_point(rig.home.id, "metrics"), "beat"))

    with load.flowing(rig, traffic):
        load.wait_for_progress(rig, traffic)
        before = last_beat()
        offset.write_text(str(step))
        after = wait_until(lambda: abs(last_beat() - before) > 7000 and last_beat())
        wait_until(lambda: last_beat() > after + 1)
        load.wait_for_progress(rig, traffic)

    load.assert_counted_once(rig, traffic)
    assert not rig.dag(traffic).decisions


def test_a_batch_that_two_workers_hold_in_part_is_counted_once(start_rig):
    rig = start_rig()
    traffic, inbox = rig.follow(), Inbox(rig.redis)
    traffic.write(1)
    wait_until(lambda: rig.counts(traffic) and not rig.redis.exists(keys.WAKE_FLAG))
    os.killpg(rig.parts()["counter"], signal.SIGSTOP)
    traffic.write(10)
    wait_until(lambda: inbox.backlog() == 20)
    entries = inbox.take()

    counted = [inbox.count(some) for some in (entries[5:12], entries, entries)]

    assert counted == [7, 13, 0]
    assert rig.counts(traffic) == traffic.truth
