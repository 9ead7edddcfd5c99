"""The holes that real pools have, with no RETRY, each beside its plain run."""

import time

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.e2e.test_lone_holes import SIGILL
from tests.support import gated, reference, slow_inputs
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.soak,
    pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "plain"]),
]
SILENT = '#!/bin/sh\ngrep -qFxf "$1" "$_CONDOR_MACHINE_AD" && exit 0\nexec sleep "$2"\n'
OUTAGE_SECONDS = 50
LIKES_POOL0 = f'rank = {POOL_ATTRIBUTE} == "pool0"'


def start(start_pool, slots, config="", settings=""):
    """One startd plays all the hosts. A slot is a host of its own, unless it names one."""
    ap = start_pool([{"Host": f"host{n}"} | s for n, s in enumerate(slots)], QUICK_DAGMAN + config)
    ap.configure(f'host_attribute = "Host"\n{settings}')
    return ap


def submit(ap, guarded):
    return (ap.submit if guarded else ap.submit_plain)(scenario.DAG)


def wait_for_nodes(ap, cluster, count):
    """Or until the DAG has ended with fewer."""

    def is_reached():
        has_ended = not ap.queue(f"ClusterId == {cluster}", "ClusterId")
        return has_ended or scenario.outcome(ap.pool, cluster).done >= count

    wait_until(is_reached, 300, every=1)


def starts(ap, cluster):
    """Of each node's job, with those that got no further than the transfer."""
    jobs = ap.history(f"DAGManJobId == {cluster}", "DAGNodeName", "NumShadowStarts")
    return {job["DAGNodeName"]: job["NumShadowStarts"] for job in jobs}


def excluded(dag):
    return {(d["pool"], d["host"]) for d in dag["decisions"] if d["state"] == "excluded"}


def test_ten_sites_each_have_one_old_host(start_pool, guarded, record_property):
    levels = [{"Microarch": "x86_64-v3" if n % 2 else "x86_64-v2"} for n in range(20)]
    ap = start(start_pool, [slot | level for slot, level in zip(sites(10, 2), levels, strict=True)])
    ap.write("wait.sh", gated.WAIT, 0o755)
    later = 'requirements = Microarch == "x86_64-v2" && SlotID > 8'
    others = f"{gated.waits_for(ap, 'free')}\n{later}\nqueue 6\n"
    ap.run("condor_submit", ap.write("others.sub", others))
    wait_until(lambda: len(ap.queue("JobStatus == 2", "ProcId")) == 6, every=1)
    scenario.write(ap.work, nodes=90, retries=None, seconds=8)
    ap.write("job.sh", SIGILL, 0o755)
    ap.write("broken", 'Microarch = "x86_64-v2"\n')
    cluster = submit(ap, guarded)

    wait_for_nodes(ap, cluster, 20)
    ap.write("free", "")

    outcome = reference.finish(ap, cluster)
    record_property("lost, wasted", (90 - outcome.done, outcome.wasted))
    assert (outcome.done == 90) == guarded
    if guarded:
        assert 4 <= outcome.wasted <= 9
        (trait,) = reference.settled(ap, cluster)["traits"]
        assert (trait["attribute"], trait["value"]) == ("Microarch", "x86_64-v2")
        report = " ".join(ap.dagwarden("report", cluster).stdout.split())
        assert "SIGILL" in report and trait["requirements"] in report
        assert "Ticket for" not in report


def test_shared_storage_is_down_for_a_while(start_pool, guarded, record_property):
    ap = start(start_pool, scenario.SLOTS)
    scenario.write(ap.work, nodes=60, retries=None, seconds=10, bad_pools=[])
    job = scenario.JOB.replace("exec sleep", f'echo >> "{ap.work}/started"\nexec sleep')
    ap.write("job.sh", job, 0o755)
    started = ap.write("started", "")
    cluster = submit(ap, guarded)

    wait_until(lambda: len(started.read_text()) >= len(scenario.SLOTS))
    scenario.break_pools(ap.work, {slot[POOL_ATTRIBUTE] for slot in scenario.SLOTS})
    time.sleep(OUTAGE_SECONDS)  # the scenario's own length
    scenario.break_pools(ap.work, [])

    outcome = reference.finish(ap, cluster)
    record_property("lost, wasted", (60 - outcome.done, outcome.wasted))
    assert (outcome.done == 60) == guarded
    if guarded:
        assert 0 < outcome.wasted <= 40
        assert not excluded(reference.settled(ap, cluster))


def test_a_site_exits_with_0_at_once(start_pool, guarded, record_property):
    ap = start(start_pool, scenario.SLOTS)
    scenario.write(ap.work, nodes=120, retries=None, seconds=20, bad_pools=["pool3"])
    ap.write("job.sh", SILENT, 0o755)
    cluster = submit(ap, guarded)

    outcome = reference.finish(ap, cluster)

    record_property("eaten", eaten := outcome.successes["pool3"])
    assert (eaten <= 30) == guarded
    assert list(starts(ap, cluster).values()) == [1] * 120
    if guarded:
        (silence,) = reference.settled(ap, cluster)["silences"]
        assert (silence["pool"], silence["successes"]) == ("pool3", eaten)
        for command in ("status", "report"):
            said = ap.dagwarden(command, cluster).stdout
            assert "pool3" in said and silence["nodes"][0] in said


def test_a_hole_among_machines_with_no_pool(start_pool, guarded, record_property):
    campus = [{"Host": f"campus{n // 2}"} for n in range(8)]
    ap = start(start_pool, sites(3, 2) + campus)
    scenario.write(ap.work, nodes=60, retries=None, seconds=5)
    ap.write("broken", 'Host = "campus1"\n')
    cluster = submit(ap, guarded)
    if guarded:
        ap.dagwarden("exclude", cluster, "campus3")

    outcome = reference.finish(ap, cluster)

    record_property("lost, wasted", (60 - outcome.done, outcome.wasted))
    assert (outcome.done == 60) == guarded
    if guarded:
        assert 0 < outcome.wasted <= 5
        dag = reference.assert_counts_equal_history(ap, cluster)
        assert {(pool or None, host) for pool, host in excluded(dag)} == {
            (None, "campus1"),
            (None, "campus3"),
        }
        assert dag["missing_from_log"] == []


def test_one_bad_slot_among_good_ones_on_a_host(start_pool, guarded, record_property):
    ap = start(start_pool, [slot | {"Host": f"host{n // 4}"} for n, slot in enumerate(sites(3, 4))])
    scenario.write(ap.work, nodes=60, retries=None, seconds=5)
    ap.write("broken", "SlotID = 6\n")
    cluster = submit(ap, guarded)

    outcome = reference.finish(ap, cluster)

    record_property("lost, wasted", (60 - outcome.done, outcome.wasted))
    assert (outcome.done == 60) == guarded
    if guarded:
        assert 0 < outcome.wasted <= 4
        assert outcome.successes["pool1"] >= 10  # its other three slots have gone on working


def test_input_transfers_to_one_site_never_end(start_pool, guarded, tmp_path, record_property):
    slots = [slot | (slow_inputs.NEVER if n < 2 else {}) for n, slot in enumerate(sites(4, 2))]
    ap = start(start_pool, slots, slow_inputs.config(tmp_path), "vacate_stuck = true")
    lines = f"{slow_inputs.submit_lines()}\n{LIKES_POOL0}"
    scenario.write(ap.work, nodes=24, retries=None, seconds=2, bad_pools=[], submit_lines=lines)
    cluster = submit(ap, guarded)

    if guarded:
        assert ap.wait_for_exit(cluster) == 0
        moved = [count for count in starts(ap, cluster).values() if count > 1]
        record_property("stuck for good, moved", (0, len(moved)))
        assert moved == [2, 2]
        assert excluded(reference.settled(ap, cluster)) == {("pool0", None)}
    else:
        wait_for_nodes(ap, cluster, 22)
        stuck = ap.queue("TransferringInput && NumJobStarts == 0", "ClusterId")
        record_property("stuck for good, moved", (len(stuck), 0))
        assert len(stuck) == 2


def test_healthy_jobs_with_big_inputs(start_pool, guarded, tmp_path, record_property):
    """Two fetch for long and two compute for long, all on one site, which so looks hung."""
    slots = sites(1, 4) + sites(4, 2)[2:]
    ap = start(start_pool, slots, slow_inputs.config(tmp_path), "vacate_stuck = true")
    lines = f"{slow_inputs.submit_lines('$(fetch:0)')}\n{LIKES_POOL0}"
    scenario.write(
        ap.work, nodes=28, retries=None, seconds="$(work:2)", bad_pools=[], submit_lines=lines
    )
    big = "".join(f'VARS node{n} {"fetch" if n < 2 else "work"}="70"\n' for n in range(4))
    ap.write(scenario.DAG, (ap.work / scenario.DAG).read_text() + big)
    cluster = submit(ap, guarded)

    assert ap.wait_for_exit(cluster) == 0

    moves = [count - 1 for count in starts(ap, cluster).values()]
    record_property("moves", sum(moves))
    assert max(moves) == guarded
    if guarded:
        assert not excluded(reference.settled(ap, cluster))
        assert "Ticket for" not in ap.dagwarden("report", cluster).stdout
