"""A suspect pool, from the log to the retry decision that the shim reads."""

import json
import time

from dagwarden.store import keys
from dagwarden.store.inbox import Inbox
from tests.support import traffic as events
from tests.support.waiting import wait_until


def test_a_suspect_shows_until_the_node_says_that_it_has_another_try(start_rig):
    rig = start_rig()
    traffic = rig.follow(failing=0)
    notes, earlier = f"dagwarden {traffic.key} 0 work", time.time() - 60
    traffic.append(events.submitted(8, "runs", notes, earlier))
    traffic.append(events.started(8, "pool0", "h", earlier))
    traffic.append(events.submitted(9, "ran", notes, earlier))
    traffic.append(events.started(9, "pool0", "h", earlier) + events.exited(9, 0, earlier))
    traffic.write(200, ["pool1", "pool2", "pool3"])

    def state():
        letter_and_pool = rig.redis.hget(keys.of_dag(traffic.key, "rulings"), str(cluster))
        return letter_and_pool, [pool.name for pool in rig.dag(traffic).pools if pool.is_suspect]

    (cluster,) = traffic.write(1, ["pool0"], code=1)
    wait_until(lambda: state() == ("dpool0", ["pool0"]))

    record = json.loads(events.completion(traffic.key, cluster, result=1))
    Inbox(rig.redis).send(json.dumps(record | {"has_retry": True}))

    wait_until(lambda: state() == ("cpool0", []))
