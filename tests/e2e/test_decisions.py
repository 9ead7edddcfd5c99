"""What the default rule decides on a real pool, with default settings."""

import json
from collections import Counter

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until


def successes_on(ap, cluster, pool):
    return scenario.outcome(ap.pool, cluster).successes[pool]


@pytest.mark.soak
def test_a_repaired_pool_returns_to_full_use_by_way_of_probation(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    cluster = reference.submit(ap, nodes=130, seconds=5, bad_pools=["pool1"])
    reference.wait_for_state(ap, cluster, "pool1", "excluded")

    scenario.break_pools(ap.work, [])

    reference.wait_for_state(ap, cluster, "pool1", "healthy")
    busy = (
        f'JobStatus == 2 && MachineAttr{POOL_ATTRIBUTE}0 == "pool1" && DagwardenProbe is undefined'
    )
    wait_until(lambda: len(ap.queue(busy, "ClusterId")) == 2, every=1)
    decisions = reference.from_exclusion(ap.dag_status(cluster))
    assert [each["state"] for each in decisions] == ["excluded", "probation", "healthy"]
    assert successes_on(ap, cluster, "pool1") > 0


@pytest.mark.soak
def test_a_pool_that_is_still_broken_gets_a_few_jobs_and_a_longer_exclusion(start_pool):
    slots = [slot | {"Host": f"host{number}"} for number, slot in enumerate(sites(3, 4))]
    ap = start_pool(slots, QUICK_DAGMAN)
    ap.configure('host_attribute = "Host"')
    cluster = reference.submit(ap, nodes=100, seconds=8, bad_pools=["pool1"])

    def exclusions():
        decisions = ap.dag_status(cluster)["decisions"]
        found = [d for d in decisions if (d["state"], d["host"]) == ("excluded", None)]
        return found if len(found) >= 2 else None

    first, second, *_ = wait_until(exclusions, every=1)

    assert [round(each["until"] - each["time"]) for each in (first, second)] == [60, 240]
    let_in = f"ExitCode == 1 && JobCurrentStartDate >= {int(first['until'])}"
    runs = ("condor_history", "-epochs", "-constraint", let_in, "-af", scenario.WHERE)
    assert 1 <= wait_until(lambda: ap.run(*runs).stdout.count("pool1")) <= 4


def test_with_the_service_dead_an_exclusion_lapses_by_itself(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    cluster = reference.submit(ap, nodes=70, seconds=8, bad_pools=["pool1"])
    reference.wait_for_state(ap, cluster, "pool1", "excluded")
    until = reference.from_exclusion(ap.dag_status(cluster))[0]["until"]
    wait_until(lambda: ap.queue("DagwardenAvoid > 0", "ClusterId"))

    ap.dagwarden("down")
    scenario.break_pools(ap.work, [])

    there = f'ExitCode == 0 && MachineAttr{POOL_ATTRIBUTE}0 == "pool1"'
    late = f"{there} && JobCurrentStartDate > {int(until) - 50}"
    jobs = wait_until(lambda: ap.history(late, "JobCurrentStartDate"), every=2)
    assert min(job["JobCurrentStartDate"] for job in jobs) >= int(until)


def test_one_sick_host_is_excluded_and_its_pool_stays_in_use(start_pool):
    slots = [{POOL_ATTRIBUTE: p, "Host": f"{p}{n}"} for p in "ab" for n in range(3) for _ in "12"]
    ap = start_pool(slots, QUICK_DAGMAN)
    ap.configure('host_attribute = "Host"')
    # Ranked first, it gets more than the one or two jobs that would pass for bad nodes.
    rank = f'rank = (Host == "a1") + ({POOL_ATTRIBUTE} == "a")'
    scenario.write(ap.work, nodes=40, seconds=3, retries=None, submit_lines=rank)
    ap.write("broken", 'Host = "a1"\n')

    cluster = ap.submit(scenario.DAG)
    outcome = reference.finish(ap, cluster)

    assert outcome.done == 40
    assert outcome.successes["a"] > 8
    dag = reference.settled(ap, cluster)
    assert {(each["pool"], each["host"]) for each in dag["decisions"]} == {("a", "a1")}
    assert reference.from_exclusion(dag)[0]["state"] == "excluded"


def test_a_retry_avoids_its_last_pool_where_it_has_another(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    rank = f'rank = {POOL_ATTRIBUTE} == "pool0"'
    ap.write("job.sub", f"executable = /bin/false\n{rank}\nrequirements = $(needs)\nqueue\n")
    for name, needs in ("free", "true"), ("pinned", f'{POOL_ATTRIBUTE} == \\"pool0\\"'):
        ap.write(f"{name}.dag", f'JOB a job.sub\nVARS a needs="{needs}"\nRETRY a 1\n')
    tries = {}

    for name in ("free", "pinned"):
        tries[name] = reference.finish(ap, ap.submit("--max-refunds", "0", f"{name}.dag")).failures

    assert tries == {"free": Counter(pool0=1, pool1=1), "pinned": Counter(pool0=2)}


@pytest.mark.soak
def test_a_rescue_run_starts_with_the_decisions_of_the_run_before(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    ap.configure("exclusion_seconds = 600")
    first = reference.submit(ap, nodes=32, seconds=3, bad_pools=["pool1"])
    reference.wait_for_state(ap, first, "pool1", "excluded")
    ap.run("condor_rm", first)
    ap.wait_for_exit(first)

    second = ap.submit(scenario.DAG)
    outcome = reference.finish(ap, second)

    assert outcome.done > 0
    assert outcome.wasted == 0
    assert reference.states(ap, second)["pool1"] == "excluded"


def test_the_threshold_rule_never_excludes_the_last_pool(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    shape = {"nodes": 24, "retries": 0, "bad_pools": ["pool0", "pool1"]}
    cluster = reference.submit(ap, "--rule", "threshold", "--max-refunds", "0", **shape)

    assert reference.finish(ap, cluster).wasted == 24

    assert len(reference.ever_excluded(reference.settled(ap, cluster))) == 1


def test_observing_reports_the_decision_and_changes_nothing(start_pool):
    ap = start_pool(sites(3, 2), QUICK_DAGMAN)
    cluster = reference.submit(ap, "--observe", nodes=20, seconds=6, retries=1, bad_pools=["pool1"])

    outcome = reference.finish(ap, cluster)

    assert outcome.done < 10  # as without dagwarden
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert reference.ever_excluded(dag) == {"pool1"}
    assert not reference.counts(dag, "refunds")
    assert not ap.history(
        "DagwardenAvoid isnt undefined || DagwardenStatus isnt undefined", "ClusterId"
    )
    replayed = json.loads(ap.dagwarden("replay", "--json", f"{scenario.DAG}.nodes.log").stdout)
    assert {each["pool"] for each in replayed["decisions"]} == {"pool1"}
    assert {
        p["name"]: p["failures"] for p in replayed["pools"] if p["failures"]
    } == outcome.failures


@pytest.mark.soak
def test_ten_times_the_nodes_waste_at_most_three_times_as_many(start_pool, record_property):
    ap = start_pool(scenario.SLOTS)
    ap.configure("share_exclusions = false")
    wasted = {}
    for nodes in (100, 1000):
        cluster = reference.submit(ap, folder=str(nodes), nodes=nodes)
        outcome = reference.finish(ap, cluster, seconds=1500)
        assert outcome.done == nodes
        wasted[nodes] = outcome.wasted
    record_property("wasted", wasted)
    assert wasted[1000] <= 3 * wasted[100]
