"""One DAG with each kind of ending, whose log is kept from each version in tests/data/logs.

To add a version, run tests/e2e/test_log_format.py on its daemons with SAVE_LOG_IN=tests/data/logs.
"""

import re
import time
from collections import defaultdict

from dagwarden.condor.log import tail
from dagwarden.condor.log.attempts import Tracker
from dagwarden.condor.log.locator import Locator
from dagwarden.config import Settings
from dagwarden.demo.pool import POOL_ATTRIBUTE
from dagwarden.job.expressions import Naming
from dagwarden.model import ACCESS_POINT, Attempt

ODD_NAME = "né;e]"
HOG = "TARGET.IsHog =?= true && TARGET.RequestMemory < 200"
CONFIG = f"PREEMPT = {HOG}\nWANT_HOLD = {HOG}\nWANT_HOLD_SUBCODE = 102\nPOLLING_INTERVAL = 1\n"
POOL = 'the "A" pool'
SLOTS = [{POOL_ATTRIBUTE: POOL}] * 4


def shell(script):
    return f"executable = /bin/sh\narguments = \"-c '{script}'\"\n"


NODES = {
    ODD_NAME: shell("exit 0"),
    "twin": shell("exit 0") + 'batch_name = x\\"; DAGNodeName = \\"y\n',
    "fails": shell("exit 3") + "request_memory = 10\n",
    "killed": shell("kill -9 $$"),
    "requeued": shell("exit 4") + "max_retries = 1\n",
    "held": shell("exit 5") + "on_exit_hold = true\nperiodic_remove = JobStatus == 5\n",
    "local": shell("exit 0") + "universe = local\n",
}
ENDINGS = {
    ODD_NAME: [(POOL, "exit", 0, "success")],
    "twin": [(POOL, "exit", 0, "success")],
    "fails": [(POOL, "exit", 3, "failure")],
    "killed": [(POOL, "exit", -9, "failure")],
    "requeued": [(POOL, "requeue", 4, "failure"), (POOL, "exit", 4, "failure")],
    "held": [(POOL, "hold", 3, "failure")],
    "local": [(ACCESS_POINT, "exit", 0, "success")],
    "inner": [(ACCESS_POINT, "exit", 0, "success")],
}
# 23 has no retry_request_memory.
GROWING_ENDINGS = {"grows": [(POOL, "evict", 21, "neutral"), (POOL, "exit", 0, "success")]}
GROWING = {
    "grows": shell("grep -q ^RequestMemory.=.300 $_CONDOR_JOB_AD || exec sleep 600")
    + "MY.IsHog = true\nrequest_memory = 100\nretry_request_memory = 300\n"
}


def attempts_in(log):
    """For each node, how its attempts ended; the nodes' kinds; and what the log does not tell."""
    locator = Locator({}, Naming(POOL_ATTRIBUTE, "Machine"), time)
    tracker = Tracker(Settings(), locator, key=re.search(r"dagwarden (\w+)", log.read_text())[1])
    for event in tail.read(log, tail.Cursor(), time.time()).events:
        tracker.feed(event)
    endings, kinds = defaultdict(list), {}
    for each in tracker.take_news():
        if isinstance(each, Attempt) and each.ended:
            endings[each.node].append(
                (each.pool or each.host, each.ending, each.code, each.outcome)
            )
            kinds[each.node] = each.kind
    return endings, kinds, tracker.legibility.missing()


def assert_is_read_rightly(log, version):
    endings, kinds, missing = attempts_in(log)
    assert endings == ENDINGS | (GROWING_ENDINGS if version >= (25,) else {})
    assert kinds[ODD_NAME] == kinds["twin"] != kinds["fails"]
    assert missing == []


def write(ap, version):
    nodes = NODES | (GROWING if version >= (25,) else {})
    lines = ["SUBDAG EXTERNAL inner inner.dag"]
    for number, (name, submit) in enumerate(nodes.items()):
        ap.write(f"{number}.sub", f"{submit}queue\n")
        lines.append(f"JOB {name} {number}.sub")
    ap.write("inner.dag", "JOB deep 0.sub\n")
    return ap.write("sample.dag", "\n".join(lines) + "\n").name
