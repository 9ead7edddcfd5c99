"""Which jobs are spared, by what partitionable slots could give them, and how a probe gets seen."""

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.e2e.test_exclusions import PREFERS_POOL0, wait_for_template
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

RUNNING = "JobUniverse == 5 && JobStatus == 2"
# pool0 has the more disk, and its GPUs are the faster.
MACHINES = """
NUM_CPUS = 8
MEMORY = 8192
MACHINE_RESOURCE_Seats = 4
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {inventory}
SLOT_TYPE_1 = cpus=5, memory=4096, disk=60%, Seats=3, GPUs=2:Speed>5
SLOT_TYPE_2 = cpus=3, memory=4096, disk=10%, Seats=1, GPUs=1:Speed<5
SLOT_TYPE_1_PARTITIONABLE = true
SLOT_TYPE_2_PARTITIONABLE = true
NUM_SLOTS_TYPE_1 = 1
NUM_SLOTS_TYPE_2 = 1
"""
GPUS = """\
DetectedGPUs = "w1, w2, w3"
w1 = [ Id = "w1"; Speed = 9 ]
w2 = [ Id = "w2"; Speed = 9 ]
w3 = [ Id = "w3"; Speed = 2 ]
"""


@pytest.fixture
def ap(start_pool, tmp_path):
    (inventory := tmp_path / "gpus").write_text(GPUS)
    return start_pool(sites(2, 1), QUICK_DAGMAN + MACHINES.format(inventory=inventory))


def disk_of(ap, pool):
    slot = f'PartitionableSlot && {POOL_ATTRIBUTE} == "{pool}"'
    return int(ap.run("condor_status", "-constraint", slot, "-af", "int(TotalSlotDisk)").stdout)


def occupy(ap, pool, requests):
    job = f"{gated.waits_for(ap, 'leave')}\n{gated.on(pool)}\n{requests}\n+Occupies = true\nqueue\n"
    ap.run("condor_submit", ap.write("occupier.sub", job))
    there = ("-constraint", f'DynamicSlot && {POOL_ATTRIBUTE} == "{pool}"', "-af", "Name")
    wait_until(lambda: ap.run("condor_status", *there).stdout, every=0.5)


def test_a_job_is_spared_by_what_busy_slots_have_in_all(ap):
    small, large = disk_of(ap, "pool1"), disk_of(ap, "pool0")
    waits = f"{gated.waits_for(ap, 'done')}\n{PREFERS_POOL0}"
    only_excluded = {
        "much_disk": f"request_disk = {2 * small}",
        "much_disk_later": f"request_disk = {2 * small}\nmax_materialize = 1\nqueue 1",
        "two_seats": "request_Seats = 2",
        "fast_gpu": "request_GPUs = 1\nrequire_GPUs = Speed > 5",
    }
    either = {
        "some_disk": f"request_disk = {small // 2}",
        "one_seat": "request_Seats = 1",
        "any_gpu": "request_GPUs = 1\nrequire_GPUs = Speed > 1",
    }
    dag = gated.write(ap, {name: f"{waits}\n{v}" for name, v in (either | only_excluded).items()})
    everything = "request_disk = {}\nrequest_Seats = {}\nrequest_GPUs = {}"
    occupy(ap, "pool0", everything.format(large * 9 // 10, 3, 2))
    occupy(ap, "pool1", everything.format(small * 9 // 10, 1, 1))
    cluster = ap.submit(dag)
    ap.dagwarden("exclude", cluster, "pool0")
    wait_for_template(ap, naming="pool0")

    gated.open_gate(ap)

    def spared():
        return {job["DAGNodeName"] for job in ap.queue("DagwardenSpared == 2", "DAGNodeName")}

    wait_until(lambda: spared() == set(only_excluded), seconds=60, every=1)
    wait_until(lambda: ap.dag_status(cluster)["spared"] == len(only_excluded), every=1)
    ap.write("done", "")
    ap.write("leave", "")
    assert ap.wait_for_exit(cluster) == 0
    expected = dict.fromkeys(only_excluded, "pool0") | dict.fromkeys(either, "pool1")
    assert gated.pools_used(ap, cluster) == expected


def test_a_probe_from_far_down_a_long_queue_runs_on_the_repaired_pool(start_pool):
    ap = start_pool(sites(5, 2), QUICK_DAGMAN)  # beside fewer good runs it would only be paused
    ap.configure("exclusion_seconds = 15")
    shape = {"nodes": 60, "seconds": 900, "submit_lines": "priority = 3\n+PreJobPrio1 = 2"}
    cluster = reference.submit(ap, bad_pools=["pool1"], **shape)
    reference.wait_for_state(ap, cluster, "pool1", "excluded")
    scenario.break_pools(ap.work, [])
    reference.wait_for_state(ap, cluster, "pool1", "probation")

    probes = f'{RUNNING} && {gated.WHERE} == "pool1" && DagwardenProbe isnt undefined'
    wait_until(lambda: ap.queue(probes, "ClusterId"), seconds=45, every=0.5)

    reference.wait_for_state(ap, cluster, "pool1", "healthy")
    assert not ap.queue("JobUniverse == 5 && (JobPrio =!= 3 || PreJobPrio1 =!= 2)", "ClusterId")
