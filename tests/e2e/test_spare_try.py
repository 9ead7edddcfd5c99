"""The node layer with no service: the spare try of a node that has a POST script of its own."""

from dagwarden.demo.pool import sites
from tests.e2e.differential.workspace import JOB, QUICK, Workspace, exit_codes


def node(endings, *lines, file="job.sub"):
    """Its POST script ends in these ways."""
    own = [f"SCRIPT POST a act post {endings} $RETRY $MAX_RETRIES", 'VARS a words="$(RETRY)"']
    return "\n".join([f"JOB a {file}", *own, *lines, ""])


FILES = {
    "inner.dag": node("1,0"),
    "once.sub": f"{JOB}max_retries = 0\nqueue\n",
    "removed.sub": f"{JOB}hold = true\nperiodic_remove = true\nqueue\n",
}
# name: the DAG and the guard's options; then its exit code, and the runs of the job and the POST
CASES = {
    "no-retry-line": (node("1,0"), {}, (0, 2, 2)),
    "own-fault": (node("1", "RETRY a 1"), {}, (1, 3, 3)),
    "switched-off": (node("1", "RETRY a 1"), {"max_refunds": 0}, (1, 2, 2)),
    "observed": (node("1", "RETRY a 1"), {"observe": True}, (1, 2, 2)),
    "no-shim": (node("1,0"), {"post_shim": False}, (1, 1, 1)),
    "unless-exit": (node("4,0", "RETRY a 2 UNLESS-EXIT 4"), {}, (1, 1, 1)),
    "abort": (node("2,0", "ABORT-DAG-ON a 2"), {}, (2, 1, 1)),
    "job-fault": (node("1,0", 'VARS a end="5"'), {"job_fault_exit_codes": [5]}, (1, 1, 1)),
    "runs-once": (node("1,0", file="once.sub"), {}, (1, 1, 1)),
    "removed": (node("1,0", file="removed.sub"), {}, (1, 0, 1)),
    "failed-pre": (node("0", "SCRIPT PRE a act pre 1,0"), {}, (1, 0, 0)),
    "sub-dag": ("SUBDAG EXTERNAL s inner.dag\n", {}, (0, 2, 2)),
    "copy-handed-over": (node("1,0"), {"hand_over_copy": True}, (0, 2, 2)),
}


def test_it_comes_at_once_unless_the_result_is_final_and_nothing_sees_its_number(start_pool):
    ap = start_pool(sites(2, 4), QUICK)
    runs = {name: Workspace(ap, name, {"x.dag": case[0], **FILES}) for name, case in CASES.items()}
    clusters = {name: each.submit("x.dag", **CASES[name][1]) for name, each in runs.items()}

    ended = exit_codes(ap)

    seen = {
        n: (ended[clusters[n]], each.calls("job:a"), each.calls("post")) for n, each in runs.items()
    }
    assert seen == {name: case[2] for name, case in CASES.items()}
    assert runs["own-fault"].trace("post") == ["post . 0 1", "post . 1 1", "post . 1 1"]
    assert runs["own-fault"].trace("job") == ["job:a . 0", "job:a . 1", "job:a . 1"]
    said = (runs["own-fault"].folder / "x.dag.dagman.out").read_text()
    assert "Running PRE" not in said and "0 total POST script deferrals" in said
    copy = runs["switched-off"].folder / "x.dag.dagwarden/root/copy/x.dag"
    assert [line for line in copy.read_text().splitlines() if "RETRY a" in line] == ["RETRY a 1"]
