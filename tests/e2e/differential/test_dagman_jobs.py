"""Sub-workflows that are a JOB whose program is DAGMan, as Pegasus writes them."""

import shutil

from dagwarden.dag.layout import unguarded_dags
from tests.e2e.differential.comparison import Case
from tests.e2e.differential.workspace import JOB, Workspace

DAGMAN_JOB = """\
universe = scheduler
+OtherJobRemoveRequirements = "DAGManJobId =?= $(cluster)"
remove_kill_sig = SIGUSR1
on_exit_remove = (ExitSignal =?= 11 || (ExitCode =!= UNDEFINED && ExitCode >=0 && ExitCode <= 2))
environment = "_CONDOR_DAGMAN_LOG=$(JOB).dagman.out _CONDOR_MAX_DAGMAN_LOG=0 CONDOR_CONFIG=$ENV(CONDOR_CONFIG)"
error = $(JOB).lib.err
"""  # noqa: E501 (a submit command is one line)
FLAGS = "-p 0 -f -l . -AllowVersionMismatch -AutoRescue 1"
# `planned` fails once and is rescued. `wrapped` has all from VARS; `bare`, no lock or PATH.
DAG = f"""\
JOB planned planned.sub
SCRIPT PRE planned /bin/cp planner.txt in/inner.dag
RETRY planned 1
JOB wrapped wrapped.sub DIR out
VARS wrapped APPEND program="mine" flags="{FLAGS} -Lockfile w.lock -Dag ../in/w.dag"
JOB bare bare.sub
JOB report report.sub
"""


def files():
    dagman = shutil.which("condor_dagman")
    return {
        "planned.sub": f"{DAGMAN_JOB}executable = {dagman}\ninitialdir = in\ngetenv = true\n"
        f'arguments = " {FLAGS} -Lockfile inner.dag.lock -Dag inner.dag "\n'
        "transfer_executable = false\nqueue\n",
        "planner.txt": 'JOB a job.sub\nJOB b job.sub\nVARS b end="3,0"\n',
        "in/job.sub": "up = ..\n" + JOB + "queue\n",
        "out/wrapped.sub": f"{DAGMAN_JOB}executable = $(program)\narguments = $(flags)\n"
        "initialdir = ../in\ngetenv = true\nqueue\n",
        "out/mine": '#!/bin/sh\n../act mine 0 >/dev/null 2>&1\nexec condor_dagman "$@"\n',
        "in/w.dag": 'JOB c job.sub\nVARS c end="4"\n',
        "bare.sub": "include : bare.txt\nqueue\n",
        "bare.txt": f"{DAGMAN_JOB}executable = {dagman}\n"
        f"arguments = {FLAGS} -UseDagDir -Dag in/d.dag\n",
        "in/d.dag": "JOB d job.sub\n",
        "report.sub": "universe = scheduler\n" + JOB + "words = -dag x.dag\nqueue\n",
    }


def lost_files():
    """The wrapper writes the DAG, over one that an earlier run has left."""
    return {
        "x.dag": "JOB s s.sub\n",
        "s.sub": f"{DAGMAN_JOB}executable = mine\ngetenv = true\n"
        f"arguments = {FLAGS} -Lockfile y.lock -Dag y.dag\nqueue\n",
        "mine": '#!/bin/sh\ncp new.txt y.dag && exec condor_dagman "$@"\n',
        "y.dag": "JOB old job.sub\n",
        "new.txt": "JOB new job.sub\n",
    }


def test_the_jobs_of_a_dagman_that_is_a_job_are_guarded(start_comparison):
    comparison = start_comparison()
    lost = Workspace(comparison.access_point, "lost", lost_files())
    lost.submit("x.dag")
    runs = comparison.check(Case("jobs", DAG, 1, files()))

    for guarded in (each["jobs"] for each in runs):
        assert sorted(ad["DAGNodeName"] for ad in comparison.jobs_of(guarded)) == list("abbcd")
        assert guarded.trace("job:report") == ["job:report . -dag x.dag"]
        assert guarded.calls("mine") == 1
        assert guarded.statements("in/inner.dag.rescue001") == ["#   b,<ENDLIST>", "DONE a"]
        assert unguarded_dags(guarded.folder / "x.dag.dagwarden") == []
    assert lost.trace() == ["job:new ."]
    (notice,) = unguarded_dags(lost.folder / "x.dag.dagwarden")
    assert notice.startswith(f"{lost.folder}/y.dag runs unguarded. {lost.folder}/mine: ")
    assert "without the wrapper" in (lost.folder / "s.lib.err").read_text()
