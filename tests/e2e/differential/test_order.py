"""What DAGMan runs next, and what it says of a failure, do not depend on the guard."""

import re

from tests.e2e.differential.comparison import Case
from tests.e2e.differential.test_results import node

ONE_AT_A_TIME = ("-maxjobs", "1", "x.dag")
CHAINS = "".join(map(node, ("a", "aa", "b", "bb"))) + "PARENT a CHILD aa\nPARENT b CHILD bb\n"
OWN_POST = "SCRIPT POST @ act post:@ 3"
HEIR = ("JOB @_heir job.sub", "PARENT @ CHILD @_heir")


def test_the_same_nodes_run_in_the_same_order(start_comparison):
    depth_first = {"c": "DAGMAN_SUBMIT_DEPTH_FIRST = true\n"}
    stop = node("stop", "5", "ABORT-DAG-ON @ 5 RETURN 0")
    slow = {"slow.sub": "executable = /bin/sleep\narguments = 600\nqueue\n"}
    in_turn = "CATEGORY ALL_NODES one\nMAXJOBS one 1\n"
    cases = [
        Case("breadth-first", CHAINS, 0, arguments=ONE_AT_A_TIME),
        Case("depth-first", CHAINS + "CONFIG c\n", 0, depth_first, ONE_AT_A_TIME),
        Case("priority", CHAINS + "PRIORITY aa 5\nPRIORITY a 1\n", 0, arguments=ONE_AT_A_TIME),
        Case("abort-first", node("a", "2", "ABORT-DAG-ON a 2") + node("next") + in_turn, 2),
        Case("abort-well", stop + "JOB slow slow.sub\nFINAL last job.sub NOOP\n", 0, slow),
    ]
    comparison = start_comparison()

    runs = comparison.check(*cases)

    for guarded in runs:
        for case in cases:
            assert guarded[case.name].trace() == comparison.plain[case.name].trace()


def failures(workspace):
    """How each node failed in the end, and DAGMan's last count of nodes in each state."""
    said = (workspace.folder / "x.dag.dagman.out").read_text()
    errors = re.findall(r"Node Name: (\w+)\n(?:.*\n)*?.* Error: .* status (\d+)", said)
    return sorted(errors), re.findall(r"===.*\n\S+ \S+ ([\d ]+)\n", said)[-1].split()


def test_a_failed_node_has_its_true_code_and_futile_descendants(start_comparison, version):
    dag = node("bare", "3", *HEIR) + node("retried", "4", "RETRY @ 1", *HEIR)
    dag += node("by_post", "0", OWN_POST, *HEIR) + node("both", "2", "RETRY @ 1", OWN_POST, *HEIR)
    names = {"with-shim": {}, "without": {"post_shim": False}}
    comparison = start_comparison()

    runs = comparison.check(
        *(Case(name, dag, 1, options=options) for name, options in names.items())
    )

    for name in names:
        errors, counts = failures(comparison.plain[name])
        assert errors == [("bare", "3"), ("both", "3"), ("by_post", "3"), ("retried", "4")]
        assert counts[-2:] == ["4", "4"]
        assert [failures(guarded[name]) for guarded in runs] == [(errors, counts)] * len(runs)


def weak_and_tolerated():
    """Weak children run, and tolerated failures pass."""
    weak = ("JOB @_weak job.sub", "WEAK PARENT @ CHILD @_weak")
    waits = "executable = last\narguments = $(Process)\nqueue 3\n"
    last = "#!/bin/sh\n[ $1 = 2 ] && sleep 3 && exec ./act job:$1 3\nexec ./act job:$1 0\n"
    return (
        Case("weak", node("bare", "3", *weak) + node("by_post", "0", OWN_POST, *weak), 1),
        Case("tolerance", "JOB m m.sub\nTOLERANCE m 1\n", 0, {"m.sub": waits, "last": last}),
    )
