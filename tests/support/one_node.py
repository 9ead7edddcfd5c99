"""A DAG of one node whose job ends as it is told to, and the policies that it is tried with."""

import re

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE
from tests.support.reference import QUICK_DAGMAN

# Exit code 9 always means a bad pool, so that one failure decides. Each DAG must find it itself.
CERTAIN = "pool_fault_exit_codes = [9]\nshare_exclusions = false\n"
# job.sh FOLDER NAME ENDINGS. It writes down where it ran. On a broken pool it exits with 9.
# Elsewhere its n-th run ends in the n-th way, or the last: a code, a signal's name, `gate`,
# `sinks`, which is a gate and then 9, `slow` and `makes`, which end with 9 too, or `made`.
JOB = """\
#!/bin/sh
pool=$(sed -n 's/^GLIDEIN_Site = "\\(.*\\)"/\\1/p' "$_CONDOR_MACHINE_AD")
if grep -qFxf "$1/broken" "$_CONDOR_MACHINE_AD"; then echo "$2 hole" >> "$1/trace"; exit 9; fi
echo "$2 $pool" >> "$1/trace"
ending=$(echo "$3," | cut -d, -f"$(grep -c "^$2 pool" "$1/trace")")
case ${ending:=${3##*,}} in
    gate) until [ -e "$1/go" ]; do sleep 0.2; done ;;
    sinks) until [ -e "$1/go" ]; do sleep 0.2; done; exit 9 ;;
    slow) sleep 4; exit 9 ;;
    makes) touch made; exit 9 ;;
    made) touch made ;;
    [A-Z]*) kill -"$ending" $$ ;;
    *) exit "$ending" ;;
esac
"""
LIKES_THE_HOLE = f'rank = {POOL_ATTRIBUTE} == "pool0"'
BEGINS_ON_THE_HOLE = (
    f'requirements = ({POOL_ATTRIBUTE} == "pool0") == (isUndefined(LastRemoteHost) && !$(RETRY:0))'
)
# A claim that is used again takes any job, whatever its rank.
RANK_DECIDES = f"{QUICK_DAGMAN}\nCLAIM_WORKLIFE = 0"


class Dag:
    """One node, `a`, in a folder of its own."""

    def __init__(self, ap, name, endings, submit="", lines="", holes=(), queue="queue"):
        self.ap, self.folder = ap, ap.work / name
        ap.write(f"{name}/job.sh", JOB, 0o755)
        ap.write(f"{name}/trace", "")
        ap.write(f"{name}/x.dag", f"JOB a job.sub\n{lines}\n")
        arguments = f"arguments = {self.folder} $(JOB).$(Process).$(RETRY) {endings}"
        ap.write(f"{name}/job.sub", f"executable = job.sh\n{arguments}\n{submit}\n{queue}\n")
        scenario.break_pools(self.folder, holes)

    def submit(self, *options):
        self.cluster = self.ap.submit(*options, "x.dag", cwd=self.folder)
        return self

    def submit_plain(self):
        self.cluster = self.ap.submit_plain("x.dag", cwd=self.folder)
        return self

    def runs(self):
        return [line.split() for line in (self.folder / "trace").read_text().splitlines()]

    def wasted(self):
        return [name for name, where in self.runs() if where == "hole"]

    def parked(self):
        return self.ap.queue(f"DAGManJobId == {self.cluster} && DagwardenParked", "ProcId")

    def ending(self):
        """The exit code, the runs outside the holes, and what DAGMan made of each job."""
        code = self.ap.wait_for_exit(self.cluster)
        said = (self.folder / "x.dag.dagman.out").read_text()
        results = re.findall(r"job proc \S+ (failed with \w+ \d+|completed successfully)", said)
        return code, sorted(name for name, where in self.runs() if where != "hole"), results


# name: the job's endings, its submit lines, further lines of the DAG, and its runs when plain
POLICIES = {
    "nothing": ("3", "", "", 1),
    "signal": ("SEGV", "", "RETRY a 1", 2),
    "max-retries": ("3", "max_retries = 2", "", 3),
    "retries-by-vars": ("3", "", 'VARS a APPEND max_retries="1"', 2),
    "until-code": ("3,4,3", "max_retries = 5\nretry_until = 4", "", 2),
    "until-expression": ("3,5,3", "retry_until = ExitCode == 5", "", 2),
    "success-code": ("0,7,3", "success_exit_code = 7", "", 2),
    "requeues": ("85,85,3", "on_exit_remove = ExitCode != 85", "", 3),
    "forced": ("3", "+OnExitRemove = MY.NumJobStarts > 1", "", 2),
    "both": ("3,4", "max_retries = 4\non_exit_remove = ExitCode == 4", "", 2),
    "empty": ("3", "none =\non_exit_remove = $(none)\nperiodic_hold = $(none)", "", 1),
    "holds": ("4,3", "on_exit_hold = ExitCode == 4\nperiodic_release = NumJobStarts < 2", "", 2),
    "counts": ("3", "on_exit_hold = NumJobStarts > 1 || NumShadowStarts > 1", "", 1),
}
