"""Small workflows that are sure to meet a black hole: no job ends well until it has eaten one."""

from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import reference

SLOTS = sites(pools=3, slots_each=1)
HOLE = "pool1"
NODES = 4  # more than the good slots can hold
# So a refund does not depend on how many jobs the hole has had, here or in another DAG.
SETTINGS = "pool_fault_exit_codes = [9]\nshare_exclusions = false\n"
PROGRAM = f"""\
#!/bin/sh
if grep -qx '{POOL_ATTRIBUTE} = "{HOLE}"' "$_CONDOR_MACHINE_AD"; then touch {{eaten}}; exit 9; fi
until [ -e {{eaten}} ]; do sleep 0.2; done
"""


def start(start_pool):
    ap = start_pool(SLOTS, reference.QUICK_DAGMAN)
    ap.configure(SETTINGS)
    return ap


def write(ap, name, more=""):
    """Writes job.sh, job.sub and my.dag, which has no retries. Returns their folder."""
    folder = ap.work / name
    ap.write(f"{name}/job.sh", PROGRAM.format(eaten=folder / "eaten"), 0o755)
    ap.write(f"{name}/job.sub", "executable = job.sh\nqueue\n")
    ap.write(f"{name}/my.dag", "".join(f"JOB n{n} job.sub\n" for n in range(NODES)) + more)
    return folder


def assert_refunded(ap, cluster):
    """The service has followed this workflow, and given back what the hole ate."""
    dag = reference.settled(ap, cluster)
    assert reference.counts(dag, "successes").total() == NODES
    assert set(reference.counts(dag, "refunds")) == {HOLE}
