"""What a service of each released format left behind opens whole."""

import json
import shutil
from pathlib import Path

from dagwarden.model import State
from tests.support import traffic as events
from tests.support.waiting import wait_until

FORMAT1 = Path(__file__).parents[1] / "data/format1"
KEY = next(FORMAT1.glob("state/dags/*.json")).stem


def restore_redis(rig):
    text = (FORMAT1 / "redis.json").read_text().replace("@HOME_ID@", rig.home.id)
    redis = rig.redis
    for name, stored in json.loads(text).items():
        write = {
            "string": redis.set,
            "hash": lambda name, fields: redis.hset(name, mapping=fields),
            "list": lambda name, items: redis.rpush(name, *items),
            "zset": redis.zadd,
        }
        write[stored["type"]](name, stored["value"])


def restore_files(rig):
    shutil.copytree(FORMAT1 / "guard", rig.folder / "guard")
    shutil.copytree(FORMAT1 / "state", rig.home.state, dirs_exist_ok=True)
    registration = rig.home.dags / f"{KEY}.json"
    registration.write_text(registration.read_text().replace("@FOLDER@", str(rig.folder)))


def test_a_dag_that_format_1_was_following_is_taken_up_where_it_stood(start_rig):
    rig = start_rig((FORMAT1 / "dagwarden.toml").read_text())
    restore_redis(rig)
    rig.dagwarden("down")
    restore_files(rig)
    traffic = events.Traffic(KEY, rig.folder / "guard/root/nodes.log")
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
