"""Running the reference scenario and its variations, and checking our counts against the truth."""

from collections import Counter

from dagwarden.demo import scenario
from tests.support.waiting import wait_until

QUICK_DAGMAN = "DAGMAN_USER_LOG_SCAN_INTERVAL = 1"


def submit(ap, *options, guarded=True, folder="", **shape):
    work = ap.work / folder
    scenario.write(work, **shape)
    return (ap.submit if guarded else ap.submit_plain)(*options, scenario.DAG, cwd=work)


def finish(ap, cluster, seconds=400):
    ap.wait_for_exit(cluster, seconds)
    return scenario.outcome(ap.pool, cluster)


def counts(dag, name):
    found = Counter({pool["name"]: pool[name] for pool in dag["pools"]})
    found[None] = dag["unknown"].get(name, 0)
    return +found


def settled(ap, cluster):
    """The DAG's status, once it has ended and all its records are counted."""

    return wait_until(lambda: (dag := ap.dag_status(cluster)) and dag["settled"] and dag, every=1)


def assert_counts_equal_history(ap, cluster):
    truth, dag = scenario.outcome(ap.pool, cluster), settled(ap, cluster)
    assert counts(dag, "successes") == truth.successes
    assert counts(dag, "failures") == truth.failures
    return dag


def states(ap, cluster):
    dag = ap.dag_status(cluster) or {"pools": []}
    return {pool["name"]: pool["state"] for pool in dag["pools"]}


def wait_for_state(ap, cluster, pool, state):
    wait_until(lambda: states(ap, cluster).get(pool) == state, every=0.5)


def ever_excluded(dag):
    return {each["pool"] for each in dag["decisions"] if each["state"] == "excluded"}


def from_exclusion(dag):
    """Its decisions, less the probation that may come before a place's first exclusion."""
    first, *later = dag["decisions"]
    leads_on = later and all(first.get(name) == later[0].get(name) for name in ("pool", "host"))
    return later if leads_on and first["state"] == "probation" else [first, *later]
