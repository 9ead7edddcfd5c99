"""From the deciding event to the schedd, and how many calls the schedd gets."""

from __future__ import annotations

import random
import time
from contextlib import closing

from bench import stage
from bench.rows import Row
from dagwarden.demo.pool import sites
from tests.support.rig import Rig
from tests.support.traffic import Traffic

SAMPLES, GAP_SECONDS = 20, 4.0
CALL_SECONDS = 30
COMMITTED = b"\n106"  # ends a transaction in the schedd's log


def measure() -> list[Row]:
    rows = [_latency(jobs) for jobs in (10, 10_000)]
    with stage.rig(sites(2, 1)) as rig:
        traffic = rig.follow(failing=0)
        slow, fast = (_calls(rig, traffic, rate) for rate in (10, 1000))
    name = f"schedd calls in {CALL_SECONDS} s at 1,000 events/s"
    met = abs(fast - slow) <= 0.1 * slow
    return [*rows, Row(name, str(fast), f"at 10 events/s: {slow}", "the same within 10%", met)]


def _latency(jobs: int) -> Row:
    with stage.rig(sites(2, 1), "QUEUE_CLEAN_INTERVAL = 86400") as rig:
        assert rig.pool
        traffic = rig.follow(failing=0, exclusion_seconds=3600)
        rig.submit(f'requirements = TARGET.Never\n+DagwardenDag = "{traffic.key}"', jobs)
        traffic.write(200)
        waits = [_exclude(rig, traffic, f"hole{n}.") for n in range(SAMPLES)]
        began = time.perf_counter()
        rig.pool.run("condor_qedit", "-constraint", "DagwardenDag isnt undefined", "Baseline", "1")
        edit = time.perf_counter() - began
    p95 = stage.percentile(waits, 0.95 - 1e-9)
    return Row(
        f"deciding event to exclusion in the schedd, {jobs:,} idle jobs, p95",
        f"{p95:.2f} s",
        f"one condor_qedit: {edit:.2f} s",
        "under 1 s",
        p95 < 1,
    )


def _exclude(rig: Rig, traffic: Traffic, pool: str) -> float:
    """Watches the schedd's own log, since asking it would slow it down."""
    assert rig.pool
    traffic.write(50)
    time.sleep(GAP_SECONDS + random.random())
    with closing((rig.pool.folder / "spool/job_queue.log").open("rb")) as log:
        log.seek(0, 2)
        written = bytearray()

        def has_committed() -> bool:
            written.extend(log.read())
            edit = written.find(b" DagwardenAvoid ")
            found = written.find(pool.encode(), edit) if edit >= 0 else -1
            return found >= 0 and written.rfind(COMMITTED, found) > 0

        traffic.write(20, [pool], code=1)
        return stage.seconds_until(has_committed, every=0.01)


def _calls(rig: Rig, traffic: Traffic, events_a_second: int) -> int:
    before = 0
    for tick in stage.paced(CALL_SECONDS + 5, 0.2):
        traffic.write(events_a_second // 10)
        if tick == 25:
            before = rig.report().service.count("schedd_calls")
    return rig.report().service.count("schedd_calls") - before
