"""The DAG language, and files as people and tools save them."""

import sys

from tests.e2e.differential.comparison import Case
from tests.e2e.differential.workspace import JOB

NESTED = """\
JOB top job.sub
SPLICE left parts/piece.dag
SPLICE right piece.dag DIR parts
PARENT top CHILD left right
JOB skipped job.sub DONE
JOB empty nothing.sub NOOP
ENV SET FLAVOUR=mint
NODE_STATUS_FILE x.status
SCRIPT POST ALL_NODES act all $RETURN $JOB $MAX_RETRIES
RETRY ALL_NODES 1
VARS top end="0"
CATEGORY top slow
MAXJOBS slow 1
PRIORITY top 3
DOT x.dot
SET_JOB_ATTR Project = "x"
"""
# Before 25.5, an INCLUDE lets the lines after it reach into the splices.
INCLUDING = """\
JOB a job.sub
SPLICE s piece.dag
INCLUDE more.dag
RETRY ALL_NODES 1
VARS ALL_NODES end="3"
SCRIPT POST b act outer:b 4 $MAX_RETRIES
"""
PIECES = {
    "piece.dag": "JOB p job.sub\n",
    "more.dag": "JOB b job.sub\nSCRIPT POST b act inner:b 0\nRETRY a 7\nJOB c job.sub\n",
}
SPLICED = {
    "parts/piece.dag": 'JOB p job.sub\nVARS p end="1,0"\nRETRY p 1\nSPLICE deep leaf.dag\n',
    "parts/job.sub": "up = ..\n" + JOB + "queue\n",
    "parts/leaf.dag": "JOB q job.sub\n",
    "leaf.dag": 'JOB q job.sub\nVARS q end="2"\n',
}
INLINE = f"""\
SUBMIT-DESCRIPTION shared {{
    {JOB}
    words = described
}}
JOB named shared
JOB overridden shared
VARS overridden words="vars" end="2,0"
RETRY overridden 1
JOB inline {{
    # a comment
    {JOB}
    +Requirements = TARGET.Cpus > 0
}}
"""
UNTIDY = (
    "# a comment that ends in a backslash \\\r\n"
    'job\tnœud\t"my job.sub"  dir  "søme where"\r\n'
    '  Vars nœud up=".." \\\r\n'
    '\twords="one two" end="1,0"\r\n'
    "\r\n"
    "retry nœud \\\r\n 1\r\n"
    "script  post\tnœud ../act post \t $return $job\r\n"
    "Job 100%/b job.sub\r\n"
    "Splice s piece.dag\r\n"
    "parent nœud child 100%/b\r\n"
    "# no final newline"
)
NEW_SYNTAX = f"""\
// a comment
JOB a 'my job.sub' NOOP DIR "some where"
JOB b @=end
    // a comment
    {JOB}
    queue 2
@end DIR .
VARS b words=bare
PRE-SKIP b 4
SCRIPT PRE b act pre 0
INCLUDE "more nodes.dag"
JOB c named
SUBMIT_DESCRIPTION named {{
    {JOB}
}}
JOB unfinished job.sub \\
"""
NEWEST_SYNTAX = """\
JOB a fit.condor.submit
VARS a end="2,3,0"
RETRY a 4 UNLESS_EXIT 3
JOB b job.sub
JOB c job.sub
JOB d job.sub
WEAK PARENT b CHILD c
PARENT b CHILD c CHILD d
TOLERANCE b 50% FAIL-FAST
SCRIPT DEFER -1 5 POST d act post:d 0
NODE-STATUS-FILE x.status
"""
# The sub-DAG's failure shows that its jobs ran, and that its rescue file came back.
FINAL_DAG = "JOB a job.sub\nFINAL end y.dag.condor.sub\nSCRIPT POST end act post 1 $RETURN\n"
OLD_PARSER = f"CONFIG c\nJOB a {{\nup = ..\n{JOB}}} DIR d\n"


def described(name, words):
    return f"SUBMIT-DESCRIPTION {name} {{\n{JOB}words = {words}\n}}\n"


REDEFINED = (
    f"{described('twice', 'earlier')}JOB between twice\n"
    f"{described('twice', 'later')}JOB after twice\n"
)
RESPLICED = f"{described('shared', 'outer')}JOB outer shared\nSPLICE z z.dag\nSPLICE y y.dag\n"
REDEFINING = {
    f"{name}.dag": f"{described('shared', name)}{described('inner', name)}"
    "JOB p shared\nJOB q inner\n"
    for name in "yz"
}
SPECIAL = """\
SERVICE helper waits.sub
PROVISIONER supplier supplier.sub
JOB a job.sub
SCRIPT PRE a wait-for job:helper
SCRIPT POST a wait-for job:supplier
FINAL last job.sub
"""
SPECIAL_FILES = {
    "waits.sub": "end = gate\n" + JOB + "queue\n",
    "supplier.sub": JOB + "+ProvisionerState = 2\nleave_in_queue = false\nend = gate\nqueue\n",
    "wait-for": '#!/bin/sh\nuntil grep -q "$1" trace; do sleep 0.2; done\necho 0 > "$1.open"\n',
}
WRITE_WITH_BINDINGS = """
import sys
from pathlib import Path
import htcondor2
from htcondor2 import dags

job = {"executable": "act", "arguments": "job:$(JOB) $(end)"}
dag = dags.DAG(dagman_config={"DAGMAN_MAX_JOBS_SUBMITTED": 2})
split = dag.layer(name="split", submit_description=htcondor2.Submit(job), vars=[{"end": 0}] * 2)
work = split.child_layer(
    name="work",
    submit_description=htcondor2.Submit(job),
    vars=[{"end": "0"}, {"end": "1,0"}, {"end": "1,9"}],
    retries=2,
    retry_unless_exit=9,
    post=dags.Script("act", ["post", "$RETURN", "$MAX_RETRIES"], retry=True, retry_status=50),
    abort=dags.DAGAbortCondition(77, 1),
)
work.child_layer(name="join", submit_description=htcondor2.Submit(job), noop=True)
dags.write_dag(dag, Path(sys.argv[1]), "x.dag")
"""


def written_by_bindings(access_point):
    folder = access_point.work / "generated"
    access_point.run(sys.executable, "-c", WRITE_WITH_BINDINGS, folder)
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_the_language_keeps_its_meaning(start_comparison, version):
    comparison = start_comparison()
    untidy = PIECES | {"my flow.submit": UNTIDY, "søme where/my job.sub": JOB + "queue"}
    new = {"more nodes.dag": "JOB d job.sub", "some where/keep": ""}
    comparison.check(
        Case("nested", NESTED, 1, SPLICED),
        Case("including", INCLUDING, 1, PIECES),
        Case("inline", INLINE, 0),
        Case("bob's  földer (1)", None, 0, untidy, ("my flow.submit",)),
        Case("special", SPECIAL, 0, SPECIAL_FILES),
        Case("bindings", None, 1, written_by_bindings(comparison.access_point)),
        *([Case("new-syntax", NEW_SYNTAX, 0, new)] if version >= (25, 6) else []),
        *read_its_own_way_by(version),
    )


def read_its_own_way_by(version):
    old = {"c": "DAGMAN_USE_OLD_FILE_PARSER = true\n", "d/keep": ""}
    inner = {"y.dag": 'JOB b job.sub\nVARS b end="3"\nRETRY b 1\n'}
    cases_since = [
        ((23, 0), Case("redefined", REDEFINED, 0)),
        ((24, 1), Case("old-parser", OLD_PARSER, 0, old)),
        ((25, 10), Case("final-dag", FINAL_DAG, 1, inner)),
        ((25, 14), Case("newest", NEWEST_SYNTAX, 1, {"fit.condor.submit": JOB + "queue\n"})),
    ]
    if not (24, 1) <= version < (25, 2):  # there plain DAGMan hangs on a splice's description
        cases_since.append(((23, 0), Case("respliced", RESPLICED, 0, REDEFINING)))
    return [case for since, case in cases_since if version >= since]
