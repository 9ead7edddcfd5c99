"""What a service of each released format left behind opens whole."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from dagwarden.dag.layout import read_manifest
from dagwarden.model import Place, State
from dagwarden.pipeline.decide.sharing import SharedExclusions
from dagwarden.policy.policy import Policy
from dagwarden.store import keys
from tests.support import traffic as events
from tests.support.waiting import wait_until

FORMAT1 = Path(__file__).parents[1] / "data/format1"
FORMAT2 = FORMAT1.with_name("format2")  # of the guard folder


def key_of(sample):
    return next(sample.glob("state/dags/*.json")).stem


def restore_redis(rig, sample):
    text = (sample / "redis.json").read_text().replace("@HOME_ID@", rig.home.id)
    redis = rig.redis
    for name, stored in json.loads(text).items():
        write = {
            "string": redis.set,
            "hash": lambda name, fields: redis.hset(name, mapping=fields),
            "list": lambda name, items: redis.rpush(name, *items),
            "zset": redis.zadd,
        }
        write[stored["type"]](name, stored["value"])


def restore_files(rig, sample):
    shutil.copytree(sample / "guard", rig.folder / "guard")
    shutil.copytree(sample / "state", rig.home.state, dirs_exist_ok=True)
    for file in (rig.home.dags / f"{key_of(sample)}.json", rig.folder / "guard/guard.json"):
        text = file.read_text().replace("@FOLDER@", str(rig.folder))
        file.write_text(text.replace("@STATE@", str(rig.home.state)))


def test_a_dag_that_format_1_was_following_is_taken_up_where_it_stood(start_rig):
    rig = start_rig((FORMAT1 / "dagwarden.toml").read_text())
    restore_redis(rig, FORMAT1)
    rig.dagwarden("down")
    restore_files(rig, FORMAT1)
    traffic = events.Traffic(key_of(FORMAT1), rig.folder / "guard/root/nodes.log")
    traffic.append(events.exited(2000001, 0))  # a job that had started on pool0

    rig.dagwarden("up")
    rig.dagwarden("trust", "1", "pool0")

    wait_until(lambda: not rig.report().service.spooled)
    dag = rig.dag(traffic)
    assert dag.completions == 23
    assert {pool.name: (pool.successes, pool.failures) for pool in dag.pools} == {
        "hole": (0, 8),
        "pool0": (7, 0),
        "pool1": (4, 0),
        "pool2": (4, 0),
    }
    assert [pool.name for pool in dag.pools if pool.trusted] == ["pool0", "pool1"]
    assert dag.pools[3].state is State.EXCLUDED
    assert (dag.decisions[0].place.pool, dag.decisions[0].state) == ("hole", State.EXCLUDED)
    assert "Traceback" not in (rig.home.logs / "monitor.log").read_text()


def test_a_dag_with_a_guard_of_format_2_is_taken_up_where_it_stood(start_rig):
    rig, key = start_rig((FORMAT2 / "dagwarden.toml").read_text()), key_of(FORMAT2)
    restore_redis(rig, FORMAT2)
    snapshot = rig.redis.get(keys.of_dag(key, "judge"))
    rig.dagwarden("down")
    restore_files(rig, FORMAT2)
    guard, registration = rig.folder / "guard", rig.registry.get(key)
    assert (read_manifest(guard)["format"], read_manifest(guard)["key"]) == (2, key)
    Policy.load(registration.settings, snapshot)
    told = SharedExclusions(rig.home.shared_exclusions).told_to(replace(registration, key=""), 0)
    assert [entry.place for entry in told] == [Place("pool1")]
    traffic = events.Traffic(key, guard / "root/nodes.log")
    traffic.append(events.exited(15, 0))  # a job that had started on pool0

    rig.dagwarden("up")
    rig.dagwarden("trust", "1", "pool2")

    counts = {("pool0", "success"): 7, ("pool1", "failure"): 4}
    counts |= {("pool2", "success"): 6, ("pool2", "failure"): 2}
    wait_until(lambda: rig.counts(traffic) == counts)
    dag = rig.dag(traffic)
    assert sorted(pool.name for pool in dag.pools if pool.trusted) == ["pool0", "pool2"]
    assert [pool.name for pool in dag.pools if pool.state is not State.HEALTHY] == ["pool1"]
    assert {name.rpartition(":")[2] for name in rig.redis.keys(keys.of_dag(key, "*"))} <= {
        *keys.SUMMARY_PARTS,
        *keys.WORKING_PARTS,
    }
    assert "Traceback" not in (rig.home.logs / "monitor.log").read_text()
