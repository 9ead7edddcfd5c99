"""A second opinion, from the log to what `status` shows."""

from tests.support import traffic as events
from tests.support.waiting import wait_until
from tests.unit.test_event_log import parked


def test_a_pool_is_in_doubt_until_its_parked_job_succeeds_elsewhere_and_is_refunded(start_rig):
    rig = start_rig()
    traffic = rig.follow(failing=0)
    traffic.write(20, ["pool1", "pool2"])

    def state():
        pools = dag.pools if (dag := rig.dag(traffic)) else ()
        return {p.name: (p.in_doubt, p.refunds) for p in pools if p.in_doubt or p.refunds}

    traffic.append(events.submitted(8, "fit", f"dagwarden {traffic.key} 0 work"))
    traffic.append(events.started(8, "pool0", "h") + parked(8, 1))
    wait_until(lambda: state() == {"pool0": (True, 0)})

    traffic.append(events.started(8, "pool1", "g") + events.exited(8, 0))

    wait_until(lambda: state() == {"pool0": (False, 1)})
