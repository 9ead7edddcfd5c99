"""The standing list, and overrides that are given before a run or for all DAGs."""

import pytest

from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

RANK = f'rank = {POOL_ATTRIBUTE} == "pool0"'


def write(ap, name, *, fails=False):
    """Two first nodes that would both choose pool0."""
    ap.write(
        f"{name}.sub",
        f"executable = /bin/{'false' if fails else 'true'}\n"
        f"job_machine_attrs = {POOL_ATTRIBUTE}\n{RANK}\nqueue\n",
    )
    return ap.write(f"{name}.dag", f"JOB a {name}.sub\nJOB b {name}.sub\n").name


def used(ap, cluster):
    ap.wait_for_exit(cluster)
    return set(gated.pools_used(ap, cluster).values())


def test_listed_pools_get_no_job_from_the_first_on_unless_it_can_run_nowhere_else(start_pool):
    ap = start_pool(sites(4, 2), QUICK_DAGMAN)
    assert "pool0" in used(ap, ap.submit_plain(write(ap, "plain")))
    ap.configure('exclude = ["*0"]')

    assert used(ap, ap.submit("--exclude", "pool[12]", write(ap, "listed"))) == {"pool3"}

    # A job that is shut out of every pool goes to an excluded one, and not to one on the list.
    nodes = {"free": RANK, "pinned": gated.on("pool0")}
    cluster = ap.submit("--exclude", "pool[12]", gated.write(ap, nodes))
    ap.dagwarden("exclude", cluster, "pool3")
    assert 'exclude "*0"' in ap.dagwarden("readmit", cluster, "pool0").stderr
    gated.open_gate(ap)
    assert ap.wait_for_exit(cluster) == 0
    assert gated.pools_used(ap, cluster) == {"free": "pool3", "pinned": "pool0"}

    assert "matches: x." in ap.dagwarden("prepare", "--exclude", "x", write(ap, "typo")).stderr
    assert "every pool" in ap.dagwarden("prepare", "--exclude", "p*", write(ap, "all")).stderr


def test_overrides_before_a_submit_or_a_rescue_run_and_for_all_dags(start_pool):
    ap = start_pool(sites(2, 2), QUICK_DAGMAN)
    dag = write(ap, "work", fails=True)

    assert "next submit" in ap.dagwarden("exclude", dag, "pool0").stderr
    assert used(ap, first := ap.submit(dag)) == {"pool1"}
    assert reference.settled(ap, first)["decisions"][0]["reason"] == "Excluded by the user."

    ap.dagwarden("readmit", dag, "pool0")
    write(ap, "work")
    assert "pool0" in used(ap, ap.submit(dag))

    running = ap.submit(gated.write(ap, {"a": RANK}))
    assert "1 running" in ap.dagwarden("exclude", "--all", "pool0").stderr
    assert reference.states(ap, running)["pool0"] == "excluded"
    assert used(ap, ap.submit(write(ap, "later"))) == {"pool1"}
    ap.dagwarden("readmit", "--all", "pool0")
    assert reference.states(ap, running).get("pool0", "healthy") == "healthy"
    assert "Excluded" not in ap.dagwarden("prepare", write(ap, "last")).stderr
    assert ap.dagwarden("exclude", "pool0", check=False).returncode == 2


@pytest.mark.soak
def test_an_override_reaches_a_dag_that_was_prepared_before_it(start_pool):
    ap = start_pool(sites(2, 2), QUICK_DAGMAN)
    copy = ap.dagwarden("prepare", write(ap, "work")).stdout.splitlines()[-1]

    ap.dagwarden("exclude", "work.dag", "pool0")

    ap.dagwarden("up")
    cluster = ap.submit_plain(copy)
    assert used(ap, cluster) == {"pool1"}
    wait_until(lambda: reference.states(ap, cluster).get("pool0") == "excluded", every=1)
