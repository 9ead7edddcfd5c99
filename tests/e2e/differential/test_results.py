"""Scripts, retries and aborts give each node and the DAG the result that they had before."""

from tests.e2e.differential.comparison import Case
from tests.e2e.differential.workspace import JOB

MACROS = "$JOB $RETRY $MAX_RETRIES $RETURN $JOBID $PRE_SCRIPT_RETURN"
REMOVED = {"removed.sub": JOB + "hold = true\nperiodic_remove = true\nqueue\n"}
SURROUNDINGS = """\
#!/bin/sh
sed -n 's/^Sig[IB].*\\(.......\\)$/\\1/p' /proc/self/status
env | cut -d= -f1 | grep -v '_CONDOR_ANCESTOR\\|_CONDOR_DAGMAN_CONFIG_FILE\\|_DAGWARDEN_LOG_' | sort
"""


def node(name, end="0", *lines, file="job.sub"):
    own = [line.replace("@", name) for line in lines]
    return "\n".join([f"JOB {name} {file}", f'VARS {name} end="{end}"', *own, ""])


WITHOUT_POST = "".join(
    [
        node("ok"),
        node("fails", "3", "JOB heir job.sub", "PARENT @ CHILD heir"),
        node("spent", "3", "RETRY @ 2"),
        node("recovers", "3,KILL,0", "RETRY @ 2"),
        node("killed", "SEGV", "RETRY @ 1"),
        node("unless", "3,4,3", "RETRY @ 5 UNLESS-EXIT 4"),
        node("unless_not_met", "3", "RETRY @ 1 UNLESS-EXIT 4"),
        node("unless_signal", "3,KILL,0", "RETRY @ 5 UNLESS-EXIT -9"),
        node("our_codes", "213,214,0", "RETRY @ 2"),
        node("removed", "0", "RETRY @ 1", "SCRIPT PRE @ act pre:@ 0", file="removed.sub"),
        node("unless_removed", "0", "RETRY @ 2 UNLESS-EXIT -1002", file="removed.sub"),
        "SCRIPT PRE unless_removed act pre:unless_removed 0\n",
        node("abort_removed", "0", "RETRY @ 2", "ABORT-DAG-ON @ -1002", file="removed.sub"),
        "SCRIPT PRE abort_removed act pre:abort_removed 0\n",
        node("unsubmitted", "0", "RETRY @ 2", "ABORT-DAG-ON @ 1", file="absent.sub"),
    ]
)
WITH_POST = "".join(
    [
        node("forgiven", "3", f"SCRIPT POST @ act post:@ 0 {MACROS}"),
        node("condemned", "0", "RETRY @ 1", f"SCRIPT POST @ ./act post:@ 5 {MACROS}"),
        node("post_killed", "0", "RETRY @ 3 UNLESS-EXIT -15", "SCRIPT POST @ act post:@ 2,TERM"),
        node("post_defers", "2", "RETRY @ 1", "SCRIPT DEFER 7 1 POST @ act post:@ 7,7,1,7,0"),
        node("post_is_absent", "0", "RETRY @ 1", "SCRIPT POST @ absent"),
        node("replaced", "0", "SCRIPT POST @ act first 1", "SCRIPT POST @ act second 0"),
        node("debugged", "0", "SCRIPT DEBUG post.log ALL POST @ act post:@ 0"),
        node("surroundings", "0", "SCRIPT DEBUG env.log STDOUT POST @ surroundings"),
        node("removed", "0", f"SCRIPT POST @ act post:@ 0 {MACROS}", file="removed.sub"),
        node(
            "unsubmitted", "0", "RETRY @ 2", f"SCRIPT POST @ act post:@ 1 {MACROS}", file="absent"
        ),
        node(
            "elsewhere",
            "0",
            'VARS @ up=".."',
            "SCRIPT POST @ ../act post:@ 0",
            file="../job.sub DIR d",
        ),
        node("idle", "0", "RETRY @ 1", f"SCRIPT POST @ act post:@ 1 {MACROS}", file="job.sub NOOP"),
    ]
)
WITH_PRE = "".join(
    [
        node("pre_fails", "0", "RETRY @ 2", "SCRIPT PRE @ act pre:@ 4 $RETRY $max_retries"),
        node(
            "pre_fails_once", "0", "SCRIPT PRE @ act pre:@ 4", "SCRIPT POST @ act post:@ 1 $RETURN"
        ),
        node("pre_and_job", "3", "RETRY @ 2", "SCRIPT PRE @ act pre:@ 213,0"),
        node("pre_unless", "0", "RETRY @ 4 UNLESS-EXIT 6", "SCRIPT PRE @ act pre:@ KILL,6"),
        node("pre_skips", "3", "PRE_SKIP @ 9", "SCRIPT PRE @ act pre:@ 9"),
        node("pre_defers", "0", "SCRIPT DEFER 8 1 PRE @ act pre:@ 8,0"),
    ]
)
ENDING = "FINAL last job.sub\nSCRIPT POST last act post:last 0 $DAG_STATUS $FAILED_COUNT $RETURN\n"
LATER = "JOB later job.sub\nPARENT a CHILD later\n"


def test_nodes_end_as_they_did(start_comparison):
    files = REMOVED | {"surroundings": SURROUNDINGS, "d/keep": ""}
    comparison = start_comparison()
    runs = comparison.check(
        Case("without-post", WITHOUT_POST, 1, files),
        Case("with-post", WITH_POST, 1, files, outputs=("post.log", "env.log")),
        Case("with-pre", WITH_PRE, 1),
        Case("post-after-pre", WITH_PRE, 1, arguments=("-AlwaysRunPost", "x.dag")),
        Case("observed", node("a", "3", "RETRY a 1"), 1, options={"observe": True}),
        Case("abort-on-job", node("a", "3,2", "RETRY a 4", "ABORT-DAG-ON a 2") + LATER, 2),
        Case("abort-on-signal", node("a", "KILL", "ABORT-DAG-ON a -9 RETURN 2") + LATER, 2),
        Case("abort-on-success", node("a", "0", "ABORT-DAG-ON a 0 RETURN 0") + LATER, 0),
        Case("abort-on-post", node("a", "0", "SCRIPT POST a act p 2", "ABORT-DAG-ON a 2"), 2),
        Case(
            "abort-on-pre",
            node(
                "a",
                "0",
                "SCRIPT PRE a act p 0,2",
                "ABORT-DAG-ON a 2 RETURN 1",
                'VARS a end="1"',
                "RETRY a 3",
            ),
            1,
        ),
        Case("final", node("a", "3") + LATER + ENDING, 0),
    )
    for guarded in runs:
        results = {
            record["node"]: (record["job_result"], record["result"])
            for record in guarded["with-post"].records("completion")
        }
        assert results["forgiven"] == (3, 0)
        assert results["condemned"] == (0, 5)
        assert results["removed"] == (-1002, 0)
