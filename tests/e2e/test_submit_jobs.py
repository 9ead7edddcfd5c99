"""`submit-jobs` on a real pool, with condor_submit's own result beside it."""

import json
import re
from urllib.request import urlopen

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import sites
from tests.support import reference
from tests.support.access_point import cluster_in
from tests.support.one_node import BEGINS_ON_THE_HOLE, CERTAIN, POLICIES
from tests.support.plain_jobs import Cluster
from tests.support.waiting import wait_until

OURS = re.compile(
    "Dagwarden.*|DAGManNodes.*|PeriodicRelease|JobMachineAttrs.*|UserLogExecuteEventAttrs"
    "|SubmitEventUserNotes|OnExitRemove|Requirements"
)
OF_ONE_SUBMISSION = re.compile(
    "ClusterId|GlobalJobId|QDate|ServerTime|EnteredCurrentStatus|JobMaterialize.*(File|Date)|JobSet.*"
    "|AutoCluster.*"
)
# With no negotiator, each job stays as it was submitted.
SITE = """\
DAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD
APPEND_REQ_VANILLA = TARGET.Cpus > 0 || MY.Site
SUBMIT_PREVENT_MULTI_QUEUE = false"""
HEAD = "executable = /bin/true\ngetenv = true\n"
# name: the rest of the file, and condor_submit's arguments
FORMS = {
    "several": ("arguments = $(x)\nqueue 2\nqueue x in a, b\n+A = 1\nqueue x matching *.dat", []),
    "items": (
        "log = $(Process).log\r\nqueue arguments, requirements from (\r\na, Cpus > 0\r\nb,\r\n)",
        ["-verbose"],
    ),
    "options": (
        "+Requirements = Cpus > 0 || $(y)\narguments = $(x) $(SUBMIT_FILE)",
        [
            "y=false",
            "-a",
            "priority = 3",
            "-batch-name",
            "b",
            "-terse",
            "-queue",
            "x",
            "in",
            "(c d)",
        ],
    ),
    "late": ("arguments = $(x)\nmax_materialize = 5\nqueue 2 x in a, b", []),
}


def test_clusters_of_one_file_are_one_workflow_while_it_runs(start_pool):
    ap = start_pool(sites(3, 2), "CLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)
    loop = Cluster(ap, "loop", "gate", 'rank = GLIDEIN_Site == "pool0"', holes=["pool0"])
    first = loop.submit().id
    reference.wait_for_state(ap, first, "pool0", "excluded")

    later = [loop.submit().id for _ in range(2)]
    other = loop.submit("--exclude", "pool0").id
    loop.let_go()

    assert reference.settled(ap, first)["nodes"]["done"] == 3
    assert [where for _, where in loop.runs()].count("hole") == 1
    assert sorted(each["id"] for each in ap.status()["dags"]) == [first, other]
    assert f"Cluster {first}" in ap.dagwarden("status", later[-1]).stdout


def test_two_black_holes_cost_none_of_100_jobs_and_the_plain_run_loses_some(
    start_pool, record_property
):
    ap = start_pool(scenario.SLOTS)
    scenario.write(ap.work, seconds=4, submit_lines="log = mine.log")
    text = (ap.work / "job.sub").read_text().replace("queue", "queue 100")
    ap.write("job.sub", text)

    def ends(cluster):
        wait_until(lambda: not ap.queue(f"ClusterId == {cluster}", "ProcId"), 400, every=2)
        return [job["ExitCode"] for job in ap.history(f"ClusterId == {cluster}", "ExitCode")]

    cluster = cluster_in(ap.dagwarden("submit-jobs", "job.sub").stdout)

    assert ends(cluster) == [0] * 100
    status, log = reference.settled(ap, cluster), (ap.work / "mine.log").read_text()
    wasted = log.count("terminated and was requeued")
    assert log.count("Job terminated.") == 100
    assert reference.ever_excluded(status) == set(scenario.BAD_POOLS)
    assert reference.counts(status, "failures") == reference.counts(status, "refunds")
    assert reference.counts(status, "failures").total() == wasted > 0
    assert status["nodes"] == {"total": 100, "done": 100, "failed": 0, "queued": 0, "removed": 0}
    assert (status["exit_code"], status["completions"], status["missing_from_log"]) == (0, 100, [])
    said = ap.dagwarden("status").stdout
    assert re.search(rf"Cluster {cluster} .*job.sub  succeeded.*\n  100 of 100 jobs done", said)
    events = ap.dagwarden("events").stdout
    assert re.search(rf"Cluster {cluster}  refund +Job {cluster}\.\d+ got back", events)
    metrics = urlopen(ap.status()["url"] + "/metrics").read().decode()
    assert f'dagwarden_nodes{{dag="{cluster}",state="done"}} 100.0' in metrics
    page = urlopen(f"{ap.status()['url']}/?dag={cluster}").read().decode()
    assert f"Cluster {cluster}" in page and "100 of 100 jobs done" in page
    assert (ap.work / "job.sub").read_text() == text

    lost = 100 - ends(cluster_in(ap.run("condor_submit", "job.sub").stdout)).count(0)
    record_property("wasted", wasted)
    record_property("lost in the plain run", lost)
    assert lost > 0


def test_each_form_of_submit_file_gives_condor_submits_own_jobs_and_words(start_pool):
    ap = start_pool(sites(1, 1), SITE)
    ap.write("one.dat", "")

    def jobs_of(cluster):
        wait_until(lambda: ap.queue(f"ClusterId == {cluster} && ProcId + 1 == TotalSubmitProcs"))
        ads = sorted(ap.queue(f"ClusterId == {cluster}"), key=lambda ad: ad["ProcId"])
        return [{n: v for n, v in ad.items() if not OF_ONE_SUBMISSION.fullmatch(n)} for ad in ads]

    def theirs(jobs):
        return [{n: v for n, v in ad.items() if not OURS.fullmatch(n)} for ad in jobs]

    def words(said):
        return re.sub(r"\d+", "N", said)

    for number, (name, (rest, arguments)) in enumerate(FORMS.items()):
        ap.write(f"{name}.sub", HEAD + rest)
        plain = ap.run("condor_submit", f"{name}.sub", *arguments)
        guarded = ap.dagwarden("submit-jobs", f"{name}.sub", *arguments)
        before, after = jobs_of(2 * number + 1), jobs_of(2 * number + 2)

        assert theirs(after) == theirs(before), name
        assert words(plain.stderr) in words(guarded.stderr)
        assert guarded.stderr.count("WARNING") == plain.stderr.count("WARNING")
        assert "-verbose" in arguments or words(guarded.stdout) == words(plain.stdout)
        assert f"Guarding {len(before)} jobs." in guarded.stderr
        for plain_job, job in zip(before, after, strict=True):
            assert "DagwardenAvoid" in job["Requirements"], name
            assert ("MY.Site" in job["Requirements"]) == ("MY.Site" in plain_job["Requirements"])

    ap.write("bad.sub", f"{HEAD}what\nqueue")
    plain = ap.run("condor_submit", "bad.sub", check=False)
    guarded = ap.dagwarden("submit-jobs", "bad.sub", check=False)
    assert guarded.returncode == 1 and plain.stderr in guarded.stderr
    ap.write("marked.sub", f"\ufeff{HEAD}queue")
    assert "byte order mark" in ap.dagwarden("submit-jobs", "marked.sub", check=False).stderr
    later = ap.write("later.sub", f"{HEAD}queue\nperiodic_remove = NumJobStarts > 0\nqueue")
    said = ap.dagwarden("submit-jobs", later, "-dry-run", "-").stdout
    assert re.search("PeriodicRemove ?=.*DagwardenPeriodicRemove", said)
    ap.configure('hooks = ["webhook"]')
    assert "needs the option" in ap.dagwarden("submit-jobs", "late.sub", check=False).stderr
    assert [each["id"] for each in ap.status()["dags"]] == [2, 4, 6, 8]


def test_late_jobs_keep_their_own_results_and_the_standing_list_binds_the_first(start_pool):
    ap = start_pool(sites(3, 1), "CLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)
    lines = f"{BEGINS_ON_THE_HOLE}\nmax_materialize = 1\nmax_retries = 1\nlog = x\nlog_xml = true"
    hole = Cluster(ap, "hole", "3", lines, holes=["pool0"]).submit()
    likes = 'rank = GLIDEIN_Site != "pool1"\nmax_idle = 2'
    listed = Cluster(ap, "listed", "$(code)", likes, "queue code in 0, 5, 0")
    listed.submit("--exclude", "pool0", "--exclude", "*2")

    assert hole.exit_codes() == [3]
    first, *others = (where for _, where in hole.runs())
    assert first == "hole" not in others and 2 < len(others) <= 4
    assert (hole.folder / "x").read_text().count("<c>") > 3
    assert listed.exit_codes(3) == [0, 5, 0]
    assert {tuple(run) for run in listed.runs()} == {(proc, "pool1") for proc in "012"}
    status = listed.settled()
    assert (status["state"], status["exit_code"], status["exclude"]) == (
        "failed",
        1,
        ["pool0", "*2"],
    )
    assert (status["nodes"]["done"], status["nodes"]["failed"]) == (2, 1)
    (failed,) = json.loads(ap.dagwarden("report", listed.id, "--json").stdout)["failed_nodes"]
    assert (failed["node"], failed["pool"]) == (f"{listed.id}.1", "pool1")


def test_a_success_exit_code_is_the_only_success_whether_guarded_or_watched(start_pool):
    ap = start_pool(sites(1, 4))
    lines = "success_exit_code = 7\nmax_retries = 0\nhold = true"
    guarded, watched = (
        Cluster(ap, name, "$(code)", lines, "queue code in 7, 0") for name in ("guarded", "watched")
    )
    guarded.submit()
    ap.dagwarden("watch", watched.submit_plain().id)
    ap.run("condor_release", "-all")

    for jobs in (guarded, watched):
        assert jobs.exit_codes(2) == [7, 0] and len(jobs.runs()) == 2
        status = jobs.settled()
        (pool,) = status["pools"]
        assert (pool["successes"], pool["failures"], pool["cause"]) == (1, 1, "exit 0")
        assert (status["nodes"]["done"], status["nodes"]["failed"]) == (1, 1)
        (failed,) = json.loads(ap.dagwarden("report", jobs.id, "--json").stdout)["failed_nodes"]
        assert (failed["node"], failed["exit_code"]) == (f"{jobs.id}.1", 0)


def test_jobs_run_on_when_the_service_and_its_files_are_gone(start_pool):
    ap = start_pool(sites(1, 1))
    jobs = Cluster(ap, "jobs", "0", "hold = true", "queue 2").submit()
    ap.dagwarden("down")
    ap.run("rm", "-r", ap.home)

    ap.run("condor_release", jobs.id)

    assert jobs.exit_codes(2) == [0, 0]


@pytest.mark.soak
def test_the_users_own_policy_ends_a_job_as_it_does_without_us(start_pool):
    ap = start_pool(sites(2, 4))
    pairs = {
        name: [Cluster(ap, f"{name}-{way}", endings, submit) for way in ("plain", "guarded")]
        for name, (endings, submit, dag_lines, _) in POLICIES.items()
        if not dag_lines
    }
    for plain, guarded in pairs.values():
        plain.submit_plain(), guarded.submit()

    for name, (plain, guarded) in pairs.items():
        assert guarded.exit_codes() == plain.exit_codes(), name
        assert 0 <= len(guarded.runs()) - len(plain.runs()) <= 2, name
