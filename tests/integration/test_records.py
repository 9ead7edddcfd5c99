"""The public message format, records that break it, and the bounds on what is kept."""

import json
import os
import pickle
import re
import signal
import subprocess
import time
from base64 import b64encode
from pathlib import Path

from dagwarden.daemon import children
from dagwarden.pipeline.ingest.sweeper import Sweeper
from dagwarden.store import caps, dag_state, keys
from dagwarden.store.inbox import Inbox
from tests.support import load
from tests.support import traffic as events
from tests.support.clock import ManualClock
from tests.support.waiting import wait_until

MESSAGES = Path(__file__).parents[2] / "docs/reference/messages.md"


def test_the_documented_redis_cli_producer_works(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    traffic.append(events.started(1042, "pool0", "h") + events.exited(1042, 0))
    (example,) = re.findall(r"```sh\n(redis-cli.*?)```", MESSAGES.read_text(), re.DOTALL)
    env = rig.env | {"SOCKET": str(rig.home.redis_socket), "KEY": traffic.key}
    wait_until(lambda: rig.counts(traffic))

    for _ in range(2):
        subprocess.run(["sh", "-ec", example], env=env, check=True)

    wait_until(lambda: rig.counts(traffic) == {("pool0", "failure"): 1})
    wait_until(lambda: not rig.report().service.backlog)
    assert rig.dag(traffic).completions == 1


def test_bad_records_are_set_aside_with_their_reason_and_block_nothing(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    good = json.loads(events.completion(traffic.key, 1))
    traffic.write(1)
    wait_until(lambda: rig.counts(traffic))
    attempt = [1, 0, 1, "n", "k", "\ud800", "h", 1.0, 2.0, "failure", "exit", 1, 0, ""]
    malformed = [
        b"\xff\xfe", "", "[]", "[" * 10_000, '{"v": 1, "time": NaN}',
        json.dumps(good | {"v": True}),
        json.dumps(good | {"result": "0"}), json.dumps(good | {"id": "../x"}),
        json.dumps(good | {"dag": "x:y"}), json.dumps(good | {"time": 1e300}),
        json.dumps(good | {"type": ["completion"]}),
        json.dumps(good | {"type": "attempt", "attempt": attempt}),
    ]  # fmt: skip
    others = [good | {"v": 2}, good | {"node": "n" * 20_000}, good | {"dag": "0" * 32}]

    for text in [*malformed, *map(json.dumps, others)]:
        rig.redis.xadd(keys.INBOX, {"record": text})
    rig.redis.xadd(keys.INBOX, {"other field": "x"})
    (rig.home.spool / f"{traffic.key}.later.json").write_text(json.dumps(good | {"v": 3}))
    load.complete(rig, traffic, [1, *traffic.write(3)])

    load.assert_counted_once(rig, traffic)
    assert rig.report().service.rejected == {
        "malformed": len(malformed) + 1,
        "future version": 2,
        "oversized": 1,
        "unknown DAG": 1,
    }
    reasons = [fields["reason"] for _, fields in rig.redis.xrange(keys.REJECTS)]
    assert 'malformed: "result" is missing or has a bad value' in reasons
    assert json.loads((rig.home.spool / f"rejected/{traffic.key}.later.json").read_text())["v"] == 3


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_celery_takes_json_only_and_a_bad_message_stops_no_worker(start_rig, tmp_path):
    rig = start_rig()
    traffic, counter = rig.follow(), rig.parts()["counter"]
    pickled = {
        "body": b64encode(pickle.dumps(Touch(tmp_path / "ran"))).decode(),
        "content-type": "application/x-python-serialize",
        "content-encoding": "binary",
        "headers": {"task": "dagwarden.count", "id": "1"},
        "properties": {"body_encoding": "base64", "delivery_tag": "1", "delivery_info": {}},
    }

    rig.redis.lpush(keys.CELERY + "count", json.dumps(pickled))
    wait_until(lambda: "pickle" in (rig.home.logs / "counter.log").read_text())
    assert rig.parts()["counter"] == counter
    rig.redis.lpush(keys.CELERY + "count", "not a message")
    load.complete(rig, traffic, traffic.write(3))

    load.assert_counted_once(rig, traffic)
    assert not (tmp_path / "ran").exists()


def test_a_finished_dag_shrinks_to_a_summary_that_expires(start_rig):
    rig = start_rig()
    traffic, old = rig.follow(), rig.follow()
    for each in (traffic, old):
        load.complete(rig, each, each.write(40))
    load.assert_counted_once(rig, old)

    rig.registry.update(rig.registry.get(traffic.key), ended=time.time(), exit_code=0)

    wait_until(lambda: dag_state.is_closed(rig.redis, traffic.key))
    left = rig.redis.keys(keys.of_dag(traffic.key, "*"))
    assert {name.rpartition(":")[2] for name in left} <= set(keys.SUMMARY_PARTS)
    assert all(0 < rig.redis.ttl(name) <= 7 * 86400 for name in left)
    load.assert_counted_once(rig, traffic)
    assert all(name.startswith("dagwarden:1:") for name in rig.redis.keys("*"))

    rig.dagwarden("down")
    rig.registry.update(rig.registry.get(old.key), ended=time.time() - 8 * 86400)
    rig.dagwarden("up")
    wait_until(lambda: not rig.registry.get(old.key) and not rig.redis.keys(f"*{old.key}*"))
    assert rig.counts(traffic) == traffic.truth


def test_old_ids_and_the_journal_are_trimmed(start_rig):
    rig = start_rig()
    traffic = rig.follow()
    traffic.write(1)
    wait_until(lambda: rig.counts(traffic))
    many = caps.SEEN_IDS + 500
    with rig.redis.pipeline(transaction=False) as batch:
        for cluster in range(many):
            batch.xadd(keys.INBOX, {"record": events.completion(traffic.key, cluster)})
        batch.execute()

    wait_until(lambda: rig.dag(traffic).completions == many)

    wait_until(lambda: rig.redis.zcard(keys.of_dag(traffic.key, "seen")) == caps.SEEN_IDS, 30)
    wait_until(lambda: rig.redis.llen(keys.of_dag(traffic.key, "journal")) < 20)


def test_service_logs_are_capped(tmp_path):
    (log := tmp_path / "monitor.log").write_bytes(b"old" + b"x" * children.LOG_BYTES)

    children.trim_logs(tmp_path)

    assert log.stat().st_size == 0
    assert (tmp_path / "monitor.log.1").read_bytes() == b"x" * children.LOG_BYTES


def test_a_node_that_keeps_asking_counts_once_however_many_others_end_meanwhile(start_rig):
    rig = start_rig()
    traffic, inbox = rig.follow(), Inbox(rig.redis)
    wait_until(lambda: rig.dag(traffic).step_seconds > 1)  # the service has opened it

    def count(*clusters):
        inbox.send(*(events.completion(traffic.key, cluster) for cluster in clusters))
        wait_until(lambda: not inbox.backlog())

    half = caps.SEEN_IDS // 2 + 1
    for first in (2, 2 + half):
        count(1)
        count(*range(first, first + half))
        dag_state.forget_old_ids(rig.redis, traffic.key, spooled=0)
    count(1)

    assert rig.dag(traffic).completions == 1 + 2 * half


def test_past_the_streams_cap_completions_wait_in_the_spool(start_rig):
    rig = start_rig()
    traffic, inbox, counter = rig.follow(), Inbox(rig.redis), rig.parts()["counter"]
    first, *rest = traffic.write(20)
    load.assert_counted_once(rig, traffic, completions=False)
    os.killpg(counter, signal.SIGSTOP)
    for _ in range(caps.INBOX_RECORDS // 5000):
        inbox.send(*[events.completion(traffic.key, first)] * 5000)

    load.complete(rig, traffic, rest)

    assert inbox.backlog() == caps.INBOX_RECORDS
    os.killpg(counter, signal.SIGCONT)
    load.assert_counted_once(rig, traffic)


def test_a_spool_file_stays_until_redis_has_had_time_to_sync_it(exhibit):
    key = exhibit.add_dag(12).key
    file = exhibit.home.spool / f"{key}.7.0.json"
    file.write_text(events.completion(key, 7))
    exhibit.count(file.read_text())
    clock = ManualClock()
    sweeper, kept = Sweeper(exhibit.home.spool, exhibit.client, clock), []

    for clock.elapsed in (0, 2, 4):
        sweeper.sweep({key}, set())
        kept.append(file.exists())

    assert kept == [True, True, False]
