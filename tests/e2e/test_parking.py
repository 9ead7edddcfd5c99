"""The job layer on a real pool: a failed job parks, and is refunded or charged in the queue."""

import re

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import reference
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

# Exit code 9 always means a bad pool, so that one failure decides. Each DAG must find it itself.
CERTAIN = "pool_fault_exit_codes = [9]\nshare_exclusions = false\n"
# job.sh FOLDER NAME ENDINGS. It writes down where it ran. On a broken pool it exits with 9.
# Elsewhere its n-th run ends in the n-th way, or the last: a code, a signal's name, `gate`,
# or `sinks`, which is a gate and then 9.
JOB = """\
#!/bin/sh
pool=$(sed -n 's/^GLIDEIN_Site = "\\(.*\\)"/\\1/p' "$_CONDOR_MACHINE_AD")
if grep -qFxf "$1/broken" "$_CONDOR_MACHINE_AD"; then echo "$2 hole" >> "$1/trace"; exit 9; fi
echo "$2 $pool" >> "$1/trace"
ending=$(echo "$3," | cut -d, -f"$(grep -c "^$2 pool" "$1/trace")")
case ${ending:=${3##*,}} in
    gate) until [ -e "$1/go" ]; do sleep 0.2; done ;;
    sinks) until [ -e "$1/go" ]; do sleep 0.2; done; exit 9 ;;
    [A-Z]*) kill -"$ending" $$ ;;
    *) exit "$ending" ;;
esac
"""
LIKES_THE_HOLE = f'rank = {POOL_ATTRIBUTE} == "pool0"'
# Not until its first refund: a job with retries of its own may run again before the decision.
BEGINS_ON_THE_HOLE = f'requirements = ({POOL_ATTRIBUTE} == "pool0") == !(MY.DagwardenSettled ?: 0)'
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


# name: the job's endings, its submit lines and further lines of the DAG
POLICIES = {
    "nothing": ("3", "", ""),
    "signal": ("SEGV", "", "RETRY a 1"),
    "max-retries": ("3", "max_retries = 2", ""),
    "retries-by-vars": ("3", "", 'VARS a APPEND max_retries="1"'),
    "until-code": ("3,4,3", "max_retries = 5\nretry_until = 4", ""),
    "until-expression": ("3,5,3", "retry_until = ExitCode == 5", ""),
    "success-code": ("0,7,3", "success_exit_code = 7", ""),
    "requeues": ("85,85,3", "on_exit_remove = ExitCode != 85", ""),
    "forced": ("3", "+OnExitRemove = MY.NumJobStarts > 1", ""),
    "both": ("3,4", "max_retries = 4\non_exit_remove = ExitCode == 4", ""),
    "empty": ("3", "none =\non_exit_remove = $(none)\nperiodic_hold = $(none)", ""),
    "holds": ("4,3", "on_exit_hold = ExitCode == 4\nperiodic_release = NumJobStarts < 2", ""),
    "runs-once": ("3", "periodic_remove = JobStatus == 1 && NumJobStarts > 0", ""),
}
SAME = {
    "nothing": (1, 1),
    "signal": (1, 2),
    "max-retries": (1, 3),
    "retries-by-vars": (1, 2),
    "until-code": (1, 2),
    "until-expression": (1, 2),
    "success-code": (1, 2),
    "requeues": (1, 3),
    "forced": (1, 2),
    "both": (1, 2),
    "empty": (1, 1),
    "holds": (1, 2),
    "runs-once": (1, 1),
}


@pytest.mark.parametrize("names", [list(POLICIES)[:7], list(POLICIES)[7:]], ids=["one", "two"])
def test_a_jobs_own_policy_gives_the_plain_runs_with_or_without_a_refund(start_pool, names):
    ap = start_pool(sites(1, 16) + sites(4, 4)[4:], QUICK_DAGMAN)
    ap.configure(CERTAIN)
    runs = {}
    for name in names:
        endings, submit, lines = POLICIES[name]
        elsewhere = f'{submit}\nrequirements = {POOL_ATTRIBUTE} != "pool0"'
        hole = f"{submit}\n{BEGINS_ON_THE_HOLE}"
        runs[name] = (
            Dag(ap, f"{name}/plain", endings, elsewhere, lines).submit_plain(),
            Dag(ap, f"{name}/guarded", endings, elsewhere, lines).submit(),
            Dag(ap, f"{name}/refunded", endings, hole, lines, ["pool0"]).submit(),
        )

    for name, (plain, guarded, refunded) in runs.items():
        expected = plain.ending()
        assert (expected[0], len(expected[1])) == SAME[name], name
        assert guarded.ending() == expected, name
        assert refunded.ending() == expected, name
        assert refunded.wasted() == sorted(set(expected[1])), name  # one for each try
        counted = reference.settled(ap, guarded.cluster)
        attempts = reference.counts(counted, "failures") + reference.counts(counted, "successes")
        assert attempts.total() == len(expected[1]), name


def test_what_is_never_refunded_and_what_is_refunded_only_so_often(start_pool):
    ap = start_pool(sites(6, 2), RANK_DECIDES)
    ap.configure(CERTAIN)
    holes = [f"pool{n}" for n in range(5)]
    likes = f'rank = {POOL_ATTRIBUTE} != "pool5"'

    def dag(name, lines="", submit=""):
        return Dag(ap, name, "0", f"{likes}\n{submit}", lines, holes)

    # name: the DAG's exit code, and its runs on the holes
    runs = {
        dag("unless", "RETRY a 3 UNLESS-EXIT 9").submit(): (1, ["a.0.0"]),
        dag("abort", "ABORT-DAG-ON a 9 RETURN 2").submit(): (2, ["a.0.0"]),
        dag("futile", submit="retry_until = 9").submit(): (1, ["a.0.0"]),
        dag("fussy", submit="requirements = MY.NumJobStarts == 0").submit(): (1, ["a.0.0"]),
        dag("off").submit("--max-refunds", "0"): (1, ["a.0.0"]),
        dag("capped", "RETRY a 1").submit("--max-refunds", "1"): (1, ["a.0.0", "a.0.0", "a.0.1"]),
    }

    assert {d.folder.name: (d.ending()[0], d.wasted()) for d in runs} == {
        d.folder.name: expected for d, expected in runs.items()
    }


def test_only_the_victims_of_a_many_job_node_run_again(start_pool):
    ap = start_pool(scenario.SLOTS, QUICK_DAGMAN)
    dag = Dag(ap, "many", "gate", holes=scenario.BAD_POOLS, queue="queue 24").submit()

    wait_until(lambda: set(scenario.BAD_POOLS) <= _restricted(ap, dag.cluster), every=1)
    ap.write("many/go", "")

    code, runs, results = dag.ending()
    assert (code, runs) == (0, sorted(f"a.{proc}.0" for proc in range(24)))
    assert results == ["completed successfully"] * 24
    counted = reference.settled(ap, dag.cluster)
    assert reference.counts(counted, "refunds").total() == len(dag.wasted()) > 0


def _restricted(ap, cluster):
    return {pool for pool, state in reference.states(ap, cluster).items() if state != "healthy"}


def test_an_in_job_retry_avoids_the_pool_that_has_just_failed_it(start_pool):
    ap = start_pool(sites(3, 2), RANK_DECIDES)
    dag = Dag(ap, "ranked", "0", f"max_retries = 5\n{LIKES_THE_HOLE}", holes=["pool0"]).submit()
    alone = f'max_retries = 1\nrequirements = {POOL_ATTRIBUTE} == "pool1"'
    pinned = Dag(ap, "pinned", "3,0", alone).submit()

    assert (dag.ending()[0], dag.wasted()) == (0, ["a.0.0"])
    assert (pinned.ending()[0], pinned.runs()) == (0, [["a.0.0", "pool1"]] * 2)


def test_a_job_that_was_held_for_a_failure_avoids_that_pool_once_released(start_pool):
    ap = start_pool(sites(3, 2), RANK_DECIDES)
    holds = f"on_exit_hold = ExitCode != 0\n{LIKES_THE_HOLE}"
    dag = Dag(ap, "held", "0", holds, holes=["pool0"]).submit()
    (job,) = wait_until(lambda: ap.queue("JobStatus == 5 && DagwardenSettled == 1", "ClusterId"))

    ap.run("condor_release", str(job["ClusterId"]))

    wait_until(lambda: len(dag.runs()) == 2)
    assert dag.wasted() == ["a.0.0"]
    assert dag.ending()[0] == 0


def test_a_charged_job_does_not_wait_for_a_quiet_schedds_scan(start_pool):
    """By itself this schedd scans its queue once an hour."""
    ap = start_pool(sites(2, 1), QUICK_DAGMAN + "\nSCHEDD_INTERVAL = 3600\nSCHEDD_MIN_INTERVAL = 5")
    ap.write("quiet/hold.sh", f"#!/bin/sh\ntouch {ap.work}/disturbed\n", 0o755)
    dag = Dag(ap, "quiet", "3", lines="SCRIPT HOLD a hold.sh").submit()

    assert dag.ending() == (1, ["a.0.0"], ["failed with status 3"])
    assert not (ap.work / "disturbed").exists()
    (job,) = ap.history(f"DAGManJobId == {dag.cluster}")
    assert (job["ExitCode"], job["NumJobStarts"], job.get("NumHolds", 0)) == (3, 1, 0)
    wait_until(lambda: not ap.queue("true", "ClusterId"))


def test_without_the_service_a_parked_job_frees_itself_and_later_ones_do_not_park(
    start_pool, version
):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    ap.configure("park_seconds = 20\n")
    dag = Dag(ap, "alone", "3", "if ! $(RETRY)\nhold = true\nendif", "RETRY a 1").submit()
    wait_until(lambda: ap.queue("JobStatus == 5", "ClusterId"))
    ap.dagwarden("down")
    ap.run("condor_release", "-all")

    wait_until(dag.parked)
    if version < (24, 10):  # it sees a cool-down's end after 20 minutes, or when its queue changes
        wait_until(lambda: not dag.parked())
        ap.write("other.sub", "executable = /bin/true\nqueue\n")
        ap.run("condor_submit", "other.sub")

    assert dag.ending() == (1, ["a.0.0", "a.0.0", "a.0.1"], ["failed with status 3"] * 2)


def test_a_job_that_was_submitted_or_parked_while_the_service_was_down_is_refunded(start_pool):
    ap = start_pool(sites(2, 2), RANK_DECIDES)
    ap.configure(CERTAIN)
    held = f"{LIKES_THE_HOLE}\nhold = true"
    early = Dag(ap, "early", "0", held, holes=["pool0"]).submit()
    late = Dag(ap, "late", "0", held, "SCRIPT PRE a wait.sh", ["pool0"])
    ap.write("late/wait.sh", "#!/bin/sh\nuntil [ -e open ]; do sleep 0.2; done\n", 0o755)
    late.submit()
    wait_until(lambda: ap.queue("JobStatus == 5", "ClusterId"))
    wait_until(lambda: (late.folder / "x.dag.dagman.out").exists())
    ap.dagwarden("down")
    ap.run("condor_release", "-all")
    wait_until(early.parked)
    ap.write("late/open", "")
    wait_until(lambda: ap.queue("JobStatus == 5 && DagwardenSettled is undefined", "ClusterId"))

    ap.dagwarden("up")
    wait_until(lambda: ap.queue("JobStatus == 5 && DagwardenSettled == 0", "ClusterId"))
    ap.run("condor_release", "-all")

    for dag in (early, late):
        assert dag.ending() == (0, ["a.0.0"], ["completed successfully"])
        assert dag.wasted() == ["a.0.0"]


def test_watch_refunds_a_job_that_was_running_already(start_pool):
    ap = start_pool(sites(3, 1), f"{RANK_DECIDES}\nSHADOW_DEBUG = D_FULLDEBUG")
    ap.configure(CERTAIN)
    dag = Dag(ap, "running", "sinks,0", LIKES_THE_HOLE).submit_plain()
    wait_until(dag.runs)

    ap.dagwarden("watch", dag.cluster)
    wait_until(lambda: "Retrieved updated attr" in (ap.pool.folder / "log/ShadowLog").read_text())
    ap.write("running/go", "")

    assert dag.ending() == (0, ["a.0.0", "a.0.0"], ["completed successfully"])
    assert [where == "pool0" for _, where in dag.runs()] == [True, False]
