"""A hole that lets jobs exit with 0, so that only the user's own POST script can tell."""

from collections import Counter

from dagwarden.demo import scenario
from dagwarden.demo.pool import sites
from tests.support import reference
from tests.support.reference import QUICK_DAGMAN

JOB = """\
#!/bin/sh
if grep -qFxf "$1/broken" "$_CONDOR_MACHINE_AD"; then made=bad; else made=good; sleep 6; fi
echo $made > "$1/$2.made"
echo "$2 $3 $made" >> "$1/trace"
"""
CHECK = '#!/bin/sh\ngrep -q good "$1.made" || exit 3\n'
NODES = [f"n{number}" for number in range(24)]


def test_it_costs_no_node_with_no_retry_line_and_no_job_sees_a_retry(start_pool):
    ap = start_pool(sites(5, 2), QUICK_DAGMAN)
    ap.write("job.sh", JOB, 0o755)
    ap.write("check.sh", CHECK, 0o755)
    ap.write("job.sub", f"executable = job.sh\narguments = {ap.work} $(JOB) $(RETRY)\nqueue\n")
    lines = [f"JOB {node} job.sub" for node in NODES] + ["SCRIPT POST ALL_NODES check.sh $JOB"]
    ap.write("x.dag", "\n".join(lines) + "\n")
    scenario.break_pools(ap.work, ["pool1"])
    cluster = ap.submit("x.dag")

    assert ap.wait_for_exit(cluster) == 0

    runs = [line.split() for line in (ap.work / "trace").read_text().splitlines()]
    assert Counter(node for node, _, made in runs if made == "good") == Counter(NODES)
    assert {retry for _, retry, _ in runs} == {"0"}
    wasted = {"pool1": len(runs) - len(NODES)}
    dag = reference.settled(ap, cluster)
    assert reference.counts(dag, "failures") == reference.counts(dag, "refunds") == wasted
