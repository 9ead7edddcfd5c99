"""Each kind of black hole on a real pool, and what looks like one and is not.

The longer runs are soak tests, as are the plain ones, which show that each scenario does harm.
"""

import re
import signal

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

FIRST, LAST, BOTH_ENDS = ("pool0", "pool1"), ("pool8", "pool9"), ("pool0", "pool9")
# The other pools would take the jobs, but the negotiator has yet to offer them any.
ONLY_THE_ENDS = f'NEGOTIATOR_SLOT_CONSTRAINT = member({POOL_ATTRIBUTE}, {{"pool0", "pool9"}})'
# pool0 evicts each job at once. pool1 and pool2 preempt a few early jobs, well into their runs.
EVICTING = f"""\
{QUICK_DAGMAN}
POLLING_INTERVAL = 1
WANT_SUSPEND = false
WANT_VACATE = false
MAXJOBRETIREMENTTIME = 0
ORDINARY = member(SlotID, {{5, 7}}) && time() - JobStart > 4 && \\
    TARGET.ClusterId <= 13 && (TARGET.NumJobStarts ?: 0) < 4
PREEMPT = Activity == "Busy" && ({POOL_ATTRIBUTE} == "pool0" || ($(ORDINARY)) =?= true)
"""
# As a job does that saves its work and exits to be started again. The third run finishes.
REQUEUES = """\
#!/bin/sh
if grep -qFxf "$1" "$_CONDOR_MACHINE_AD"; then exit 1; fi
sleep "$2"
saved="$1.$(sed -n 's/^ClusterId = //p' "$_CONDOR_JOB_AD")"
echo >> "$saved"
[ "$(wc -l < "$saved")" -ge 3 ] || exit 85
"""
# The pools come free one after another, so each by itself gets the whole block of bad nodes.
NODES_WITH_INPUT, BAD_INPUT = 32, range(8, 32)
READS_INPUT = """\
#!/bin/sh
[ "$1" = good ] || exit 1
pool=$(sed -n 's/^GLIDEIN_Site = "pool\\(.*\\)"/\\1/p' "$_CONDOR_MACHINE_AD")
exec sleep $((5 + 6 * pool))
"""


def start(ap, guarded):
    return (ap.submit if guarded else ap.submit_plain)(scenario.DAG)


def ever_restricted(dag):
    return {each["pool"] for each in dag["decisions"]}


def start_beside_busy_pools(start_pool, guarded):
    """Other jobs of the user fill the good pools, until the file `free` is there."""
    ap = start_pool(sites(6, 2), QUICK_DAGMAN)
    ap.write("wait.sh", gated.WAIT, 0o755)
    good = " && ".join(f'{POOL_ATTRIBUTE} != "{pool}"' for pool in FIRST)
    others = f"{gated.waits_for(ap, 'free')}\nrequirements = {good}\nqueue 8\n"
    ap.run("condor_submit", ap.write("others.sub", others))
    wait_until(lambda: len(ap.queue("JobStatus == 2", "ProcId")) == 8, every=0.5)
    shape = {"nodes": 32, "retries": None, "seconds": 3, "bad_pools": FIRST}
    return ap, reference.submit(ap, guarded=guarded, **shape)


@pytest.mark.alone
def test_no_node_is_lost_while_only_the_holes_have_free_slots(start_pool, record_property):
    ap, cluster = start_beside_busy_pools(start_pool, guarded=True)

    def waiting():
        dag = ap.dag_status(cluster)
        assert not (dag["nodes"].get("failed") or dag["failing_everywhere"])
        jobs, paused = dag["jobs"], {pool["name"] for pool in dag["pools"] if pool["paused"]}
        has_all = jobs["parked"] and jobs["parked"] + jobs["idle"] == 32
        return has_all and paused == set(FIRST) and dag

    dag = wait_until(waiting, every=1)
    text = ap.dagwarden("status").stdout
    ap.write("free", "")
    outcome = reference.finish(ap, cluster)

    record_property("wasted", outcome.wasted)
    record_property("status", text)
    assert all("wait" in pause["reason"] for pause in dag["pauses"])
    assert re.search(r"Paused: pool0.* wait", text)
    assert "every pool" not in text + ap.dagwarden("events").stdout
    assert dag["decisions"] == []
    assert outcome.done == 32
    assert outcome.wasted <= 20


@pytest.mark.soak
def test_plain_holes_beside_busy_pools_take_every_node(start_pool, record_property):
    ap, cluster = start_beside_busy_pools(start_pool, guarded=False)

    outcome = reference.finish(ap, cluster)

    record_property("wasted", outcome.wasted)
    assert outcome.done == 0


def run_reference(start_pool, holes, nodes, guarded=True):
    ap = start_pool(scenario.SLOTS, ONLY_THE_ENDS if holes == BOTH_ENDS else "")
    cluster = reference.submit(ap, guarded=guarded, nodes=nodes, bad_pools=holes)
    if holes == BOTH_ENDS:
        let_the_peers_start_late(ap, nodes)
    return ap, cluster, reference.finish(ap, cluster)


def let_the_peers_start_late(ap, nodes):
    """Once every node is submitted, and a hole has failed one."""
    log, config = ap.work / f"{scenario.DAG}.nodes.log", ap.pool.folder / "condor_config"
    wait_until(log.exists)
    wait_until(lambda: log.read_text().count("Job submitted") >= nodes)
    wait_until(lambda: "(return value 1)" in log.read_text())
    config.write_text(config.read_text().replace(ONLY_THE_ENDS, ""))
    ap.pool.daemon("condor_negotiator").send_signal(signal.SIGHUP)


@pytest.mark.alone
@pytest.mark.parametrize(
    ("holes", "nodes"),
    [
        pytest.param(BOTH_ENDS, 32, id="both ends"),
        pytest.param(FIRST, 100, id="first", marks=pytest.mark.soak),
        pytest.param(LAST, 100, id="last", marks=pytest.mark.soak),
    ],
)
def test_two_holes_waste_little_wherever_they_stand_and_neither_is_the_others_peer(
    start_pool, record_property, holes, nodes
):
    ap, cluster, outcome = run_reference(start_pool, holes, nodes)

    record_property("wasted", outcome.wasted)
    assert outcome.done == nodes
    assert 0 < outcome.wasted <= 12
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert ever_restricted(dag) == set(holes)  # with little waste, probation may be all it needs
    for hole in holes:
        told = [each["numbers"] for each in dag["decisions"] if each["pool"] == hole]
        numbers = [each for each in told if "failures_elsewhere" in each][-1]
        assert numbers["failures_elsewhere"] == 0 < numbers["good_runs_elsewhere"]
        paragraph = ap.dagwarden("explain", cluster, hole).stdout.partition("\n")[0]
        record_property("explain", paragraph)
        assert f"failed at {hole} " in paragraph and "then succeeded elsewhere" in paragraph
        assert f"against 0 of {nodes} (0%) at " in paragraph


@pytest.mark.soak
@pytest.mark.parametrize("holes", [BOTH_ENDS, FIRST, LAST], ids=["both ends", "first", "last"])
def test_plain_holes_at_either_end_take_nodes(start_pool, record_property, holes):
    *_, outcome = run_reference(start_pool, holes, 100, guarded=False)

    record_property("wasted", outcome.wasted)
    record_property("lost", 100 - outcome.done)
    assert outcome.done < 100
    assert outcome.wasted > 100


def run_beside_an_evicting_pool(start_pool, guarded, nodes=16):
    """Also gives the evictions and the lost connections, by the log's own text."""
    ap = start_pool(sites(1, 2) + sites(5, 2), EVICTING)
    cluster = reference.submit(ap, guarded=guarded, nodes=nodes, seconds=8, bad_pools=())
    assert ap.wait_for_exit(cluster) == 0
    log = (ap.work / f"{scenario.DAG}.nodes.log").read_text()
    lost = log.count("reconnection failed")  # a kill can race a start, and is then logged as both
    return ap, cluster, lost, log.count("was evicted") - lost


@pytest.mark.soak
def test_a_pool_that_evicts_at_once_is_excluded_and_ordinary_preemption_blames_nobody(
    start_pool, record_property, version
):
    ap, cluster, lost, evictions = run_beside_an_evicting_pool(start_pool, guarded=True)

    dag = reference.settled(ap, cluster)
    counted = reference.counts(dag, "evictions")
    record_property("evictions", dict(counted))
    # Without vacate codes, a lost connection cannot be told from an eviction just before it.
    assert evictions - lost * (version < (24,)) <= counted.total() <= evictions
    assert counted["pool1"] + counted["pool2"] > 0
    assert reference.counts(dag, "failures").total() == lost
    assert reference.ever_excluded(dag) == ever_restricted(dag) == {"pool0"}
    assert "got evicted at pool0" in ap.dagwarden("explain", cluster, "pool0").stdout
    replayed = ap.dagwarden("replay", f"{scenario.DAG}.nodes.log").stdout
    assert f"{lost} failed, {counted.total()} evicted" in replayed
    assert "pool0: excluded" in replayed


@pytest.mark.soak
def test_plain_a_pool_that_evicts_goes_on_taking_jobs(start_pool, record_property):
    *_, plain = run_beside_an_evicting_pool(start_pool, guarded=False, nodes=56)
    *_, guarded = run_beside_an_evicting_pool(start_pool, guarded=True, nodes=56)

    record_property("evictions, plain and guarded", (plain, guarded))
    assert guarded < plain


def run_jobs_that_requeue(start_pool, guarded):
    ap = start_pool(sites(5, 2), QUICK_DAGMAN)
    shape = {"nodes": 16, "retries": None, "seconds": 2, "bad_pools": ["pool0"]}
    scenario.write(ap.work, submit_lines="on_exit_remove = ExitCode =!= 85", **shape)
    ap.write("job.sh", REQUEUES, 0o755)
    cluster = start(ap, guarded)
    return ap, cluster, reference.finish(ap, cluster)


@pytest.mark.soak
def test_a_hole_is_found_among_jobs_that_requeue_themselves_everywhere(start_pool, record_property):
    ap, cluster, outcome = run_jobs_that_requeue(start_pool, guarded=True)

    record_property("wasted", outcome.failures["pool0"])
    assert outcome.done == 16
    assert ever_restricted(reference.settled(ap, cluster)) == {"pool0"}
    assert "every pool" not in ap.dagwarden("events").stdout


@pytest.mark.soak
def test_plain_a_hole_takes_jobs_that_requeue_themselves(start_pool, record_property):
    *_, outcome = run_jobs_that_requeue(start_pool, guarded=False)

    record_property("lost", 16 - outcome.done)
    assert outcome.done < 16


def run_with_bad_input(start_pool, guarded):
    ap = start_pool(sites(4, 2), QUICK_DAGMAN)
    scenario.write(ap.work, nodes=NODES_WITH_INPUT, retries=None, bad_pools=())
    ap.write("job.sh", READS_INPUT, 0o755)
    where = f"job_machine_attrs = {POOL_ATTRIBUTE}"
    ap.write("job.sub", f"executable = job.sh\narguments = $(given)\n{where}\nqueue\n")
    inputs = [
        f'VARS node{n} given="{"bad" if n in BAD_INPUT else "good"}"\n'
        for n in range(NODES_WITH_INPUT)
    ]
    ap.write(scenario.DAG, (ap.work / scenario.DAG).read_text() + "".join(inputs))
    cluster = start(ap, guarded)
    return ap, cluster, reference.finish(ap, cluster)


@pytest.mark.soak
def test_a_block_of_nodes_with_bad_input_convicts_one_pool_at_most(start_pool, record_property):
    ap, cluster, outcome = run_with_bad_input(start_pool, guarded=True)

    excluded = reference.ever_excluded(reference.settled(ap, cluster))
    record_property("failures", outcome.wasted)
    record_property("excluded", sorted(excluded))
    assert outcome.done == NODES_WITH_INPUT - len(BAD_INPUT)
    assert len(excluded) <= 1


@pytest.mark.soak
def test_plain_the_same_nodes_fail_of_their_bad_input(start_pool):
    *_, outcome = run_with_bad_input(start_pool, guarded=False)

    assert (outcome.done, outcome.wasted) == (NODES_WITH_INPUT - len(BAD_INPUT), len(BAD_INPUT))
