"""The job layer on a real pool: which failed jobs run again, where, and how they end."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from dagwarden.demo import scenario
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import reference
from tests.support.one_node import (
    BEGINS_ON_THE_HOLE,
    CERTAIN,
    LIKES_THE_HOLE,
    POLICIES,
    RANK_DECIDES,
    Dag,
)
from tests.support.plain_jobs import Cluster
from tests.support.profiles import OSPOOL
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

# Moves files for store:// URLs, in a folder that takes each name once. pool0 cannot download.
PLUGIN = """\
#!/bin/sh
if [ "$1" = -classad ]; then
    echo 'MultipleFileSupport = true'; echo 'PluginType = "FileTransfer"'
    echo 'SupportedMethods = "store"'
    exit
fi
url=$(sed -n 's/.*Url = "\\([^"]*\\)".*/\\1/p' "$2")
file=$(sed -n 's/.*LocalFileName = "\\([^"]*\\)".*/\\1/p' "$2")
if [ "$5" = -upload ]; then
    [ ! -e "${url#store://}" ] && cp "$file" "${url#store://}"
else
    ! grep -q 'Site = "pool0"' "$_CONDOR_MACHINE_AD" && cp "${url#store://}" "$file"
fi && ok=true || ok=false
echo "[TransferUrl = \\"$url\\"; TransferProtocol = \\"store\\"; TransferFileName = \\"$file\\";
TransferSuccess = $ok; TransferError = \\"refused\\"; TransferTotalBytes = 1]" > "$4"
$ok
"""
TRANSFERS = "should_transfer_files = yes"
IN_A_TERMINAL = "import pty, sys; pty.spawn([sys.executable, *sys.argv[1:]])"
MAILER = '#!/bin/sh\ncat >> "$0.sent"\n'


def program(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)
    return folder / name


@pytest.mark.parametrize(
    "names",
    [pytest.param(list(POLICIES)[:7], marks=pytest.mark.soak), list(POLICIES)[7:]],
    ids=["one", "two"],
)
def test_a_jobs_own_policy_ends_it_as_plain_after_two_extra_runs_at_most(start_pool, names):
    ap = start_pool(sites(1, 4) + sites(4, 4)[4:], QUICK_DAGMAN)
    ap.configure(CERTAIN)
    runs = {}
    for name in names:
        endings, submit, lines, _ = POLICIES[name]
        elsewhere = f'{submit}\nrequirements = {POOL_ATTRIBUTE} != "pool0"'
        hole = f"{submit}\n{BEGINS_ON_THE_HOLE}"
        runs[name] = (
            Dag(ap, f"{name}/plain", endings, elsewhere, lines).submit_plain(),
            Dag(ap, f"{name}/off", endings, elsewhere, lines).submit("--max-refunds", "0"),
            Dag(ap, f"{name}/hole", endings, hole, lines, ["pool0"]).submit(),
        )

    for name, (plain, off, hole) in runs.items():
        code, plain_runs, results = plain.ending()
        assert (code, len(plain_runs)) == (1, POLICIES[name][3]), name
        assert off.ending() == (code, plain_runs, results), name
        ended = hole.ending()
        assert (ended[0], ended[2], hole.wasted()) == (code, results, ["a.0.0"]), name
        assert len(plain_runs) <= len(ended[1]) <= len(plain_runs) + 2, name
        counted = reference.settled(ap, hole.cluster)
        attempts = reference.counts(counted, "failures") + reference.counts(counted, "successes")
        assert attempts.total() == len(hole.runs()), name


def test_a_final_result_is_final_and_a_job_that_must_run_once_does(start_pool, tmp_path):
    plugin = program(tmp_path, "plugin", PLUGIN)
    plugins = f"ENABLE_URL_TRANSFERS = true\nFILETRANSFER_PLUGINS = {plugin}"
    ap = start_pool(sites(4, 2), f"{QUICK_DAGMAN}\n{plugins}")
    ap.configure("job_fault_exit_codes = [5]\nlong_run_seconds = 2")
    uploads = f'{TRANSFERS}\noutput = o\ntransfer_output_remaps = "made = store://{tmp_path}/made"'
    # name: the job's endings, its submit lines, and further lines of the DAG
    once = {
        "unless": ("9", "", "RETRY a 3 UNLESS-EXIT 9"),
        "abort": ("9", "", "ABORT-DAG-ON a 9 RETURN 1"),
        "futile": ("9", "retry_until = 9", ""),
        "success": ("9", "success_exit_code = 9", ""),
        "job-fault": ("5", "", ""),
        "no-retries": ("9", "max_retries = 0", ""),
        "fussy": ("9", "requirements = MY.NumJobStarts == 0", ""),
        "removes": ("9", "periodic_remove = JobStatus == 1 && NumJobStarts > 0", ""),
        "holds": ("9", "periodic_hold = NumJobStarts > 1", ""),
        "uploaded": ("makes", uploads, ""),
        "long": ("slow", "", ""),
    }
    dags = {name: Dag(ap, name, *how).submit() for name, how in once.items()}
    off = Dag(ap, "off", "9").submit("--max-refunds", "0")
    other = Dag(ap, "other", "9,0").submit()

    for name, dag in (dags | {"off": off}).items():
        assert dag.ending()[:2] == (1, ["a.0.0"]), name
    assert (tmp_path / "made").exists()
    assert other.ending()[:2] == (0, ["a.0.0"] * 2)
    assert len({pool for _, pool in other.runs()}) == 2


def test_a_long_run_gets_its_second_opinion_if_its_place_is_in_doubt(start_pool):
    ap = start_pool(sites(2, 1), f"{RANK_DECIDES}\nSHADOW_DEBUG = D_FULLDEBUG")
    ap.configure("long_run_seconds = 1")
    dag = Dag(ap, "long", "sinks,0", LIKES_THE_HOLE).submit()
    wait_until(lambda: ap.queue("JobUniverse == 5 && time() - JobCurrentStartDate > 2", "ProcId"))

    ap.dagwarden("exclude", dag.cluster, "pool0")
    wait_until(lambda: "Retrieved updated attr" in (ap.pool.folder / "log/ShadowLog").read_text())
    ap.write("long/go", "")

    assert dag.ending()[0] == 0
    assert [pool for _, pool in dag.runs()] == ["pool0", "pool1"]


def test_a_held_job_is_released_to_another_place_which_is_known_by_any_name(
    start_pool, tmp_path, version
):
    if version < (24,):
        pytest.skip("before 24, a failed transfer wedges its slot for over a minute")
    plugin = program(tmp_path, "plugin", PLUGIN)
    config = f"{OSPOOL.config}\nENABLE_URL_TRANSFERS = true\nFILETRANSFER_PLUGINS = {plugin}"
    ap = start_pool(sites(3, 1), f"{RANK_DECIDES}\n{config}")
    common = f"{OSPOOL.submit}\n{TRANSFERS}"
    downloads = f"{common}\n{BEGINS_ON_THE_HOLE}\ntransfer_input_files = store://{plugin}"
    victim = Cluster(ap, "victim", "0", downloads).submit()
    absent = Cluster(ap, "absent", "0", f"{common}\ntransfer_input_files = in\nhold = true")
    ap.write("absent/in", "")
    absent.submit()
    (absent.folder / "in").unlink()
    ap.run("condor_release", absent.id)
    makes = f"{common}\ntransfer_output_files = made\nhold = $(Process) == 6"
    some = Cluster(ap, "some", "$(end)", makes, f"queue end in {'made ' * 6}0")
    some.submit()

    assert victim.exit_codes() == [0]
    status = victim.settled()
    assert (
        reference.counts(status, "failures") == reference.counts(status, "refunds") == {"pool0": 1}
    )
    assert some.exit_codes(6) == [0] * 6
    wait_until(lambda: reference.counts(ap.dag_status(some.id), "successes").total() == 6, every=1)
    ap.run("condor_release", some.id)
    stays = "JobStatus == 5 && NumShadowStarts > 0 && !DagwardenAgain"
    wait_until(lambda: len(ap.queue(stays, "ClusterId")) == 2, every=1)
    held = {job["ClusterId"]: job["NumShadowStarts"] for job in ap.queue(stays)}
    assert held == {absent.id: 1, some.id: 2}


def test_a_failed_jobs_record_is_htcondors_own_and_its_rerun_asks_for_no_less(
    start_pool, tmp_path, version
):
    mailer = program(tmp_path, "mail", MAILER)
    ap = start_pool(sites(3, 1), f"SENDMAIL = {mailer}\nMAIL = {mailer}")
    lines = [
        "log = job.log\nnotification = always\nnotify_user = me@example.org",
        "request_memory = ifthenelse(isUndefined(MemoryUsage), 768, 3 * MemoryUsage)",
        "request_disk = ifthenelse(NumJobCompletions == 0, 9000, DiskUsage)",
        "requirements = " + " && ".join(f'TARGET.Name != "slot{n}@elsewhere"' for n in range(20)),
        # Plain, it is judged while the job is still on its machine, and after its first start.
        "on_exit_remove = RemoteHost isnt undefined && JobStatus != 1 && NumJobStarts == 1",
    ]
    job = Cluster(ap, "job", "slow", "\n".join(lines)).submit()
    wait_until(lambda: job.runs())

    watch = Path(shutil.which("condor_watch_q")).resolve()
    if version >= (24,):  # 23's Python tools import the old bindings, which are not installed
        (tmp_path / "htcondor_cli").symlink_to(next(watch.parents[1].glob("lib/**/htcondor_cli")))
        tool = "-c", "from htcondor_cli.cli import main; main()", "job", "status", job.id
        said = ap.run(sys.executable, *tool, env={"PYTHONPATH": str(tmp_path)})
        assert "Job" in said.stdout + said.stderr and "rror" not in said.stderr
    assert "Requirements" in ap.run("condor_q", "-better-analyze", job.id).stdout
    assert job.exit_codes() == [9]

    (ad,) = ap.history(job.jobs)
    log = (log_file := job.folder / "job.log").read_text()
    assert ad["NumJobStarts"] == len({pool for _, pool in job.runs()}) == 3
    assert ad["CommittedTime"] > 0
    assert max(map(len, log.splitlines())) <= 300
    usage = log.partition("Job terminated.")[2]
    assert re.search(r"Memory \(MB\) +: +\d* +768 ", usage)
    assert re.search(r"Disk \(KB\) +: +\d* +9000 ", usage)
    sent = wait_until(lambda: (path := tmp_path / "mail.sent").exists() and path.read_text())
    assert sent.count("exited normally with status 9") == 1
    if version >= (24,):
        shown = ap.run(
            sys.executable, "-c", IN_A_TERMINAL, watch, "-files", log_file, "-exit", "all,done"
        )
        assert "1 completed" in shown.stdout


def test_a_job_with_no_other_place_does_not_wait_for_one(start_pool):
    ap = start_pool(sites(1, 1) + sites(2, 1)[1:], QUICK_DAGMAN)
    ap.configure("park_seconds = 3600")
    pinned = Dag(ap, "pinned", "3", f'requirements = {POOL_ATTRIBUTE} == "pool1"').submit()

    assert pinned.ending()[0] == 1
    assert pinned.runs() == [["a.0.0", "pool1"]] * 3


def test_only_the_victims_of_a_many_job_node_run_again(start_pool):
    ap = start_pool(scenario.SLOTS, QUICK_DAGMAN)
    dag = Dag(ap, "many", "gate", holes=scenario.BAD_POOLS, queue="queue 24").submit()

    wait_until(lambda: len(dag.runs()) >= 20, every=1)
    ap.write("many/go", "")

    code, runs, results = dag.ending()
    assert (code, runs) == (0, sorted(f"a.{proc}.0" for proc in range(24)))
    assert results == ["completed successfully"] * 24
    counted = reference.settled(ap, dag.cluster)
    assert reference.counts(counted, "refunds").total() == len(dag.wasted()) > 0


def test_refunds_go_past_the_jobs_own_runs_and_stop_at_max_refunds(start_pool):
    ap = start_pool(sites(6, 2), RANK_DECIDES)
    ap.configure(CERTAIN)
    holes, likes = [f"pool{n}" for n in range(5)], f'rank = {POOL_ATTRIBUTE} != "pool5"'

    saved = Dag(ap, "saved", "0", likes, "", holes).submit()
    capped = Dag(ap, "capped", "0", likes, "RETRY a 1", holes).submit("--max-refunds", "1")

    assert (saved.ending()[0], saved.wasted()) == (0, ["a.0.0"] * 5)
    assert (capped.ending()[0], capped.wasted()) == (1, ["a.0.0", "a.0.0", "a.0.1"])


def test_with_no_word_from_the_service_a_parked_job_waits_for_park_seconds(start_pool):
    ap = start_pool(sites(1, 1), QUICK_DAGMAN)
    ap.configure("park_seconds = 20\nmax_refunds = 1")
    dag = Dag(ap, "alone", "3", "hold = true").submit()
    wait_until(lambda: ap.queue("JobStatus == 5", "ClusterId"))
    ap.dagwarden("down")
    ap.run("condor_release", "-all")

    wait_until(dag.parked)
    ap.pool.daemon("condor_schedd").kill()

    wait_until(lambda: len(dag.runs()) == 2, 400)
    (job,) = wait_until(lambda: ap.history("JobUniverse == 5 && JobStatus == 4"), every=1)[:1]
    assert (job["ExitCode"], job["NumJobStarts"]) == (3, 2)
    assert job["JobCurrentStartDate"] - job["JobStartDate"] >= 20


def test_watch_gives_a_second_opinion_to_a_job_that_was_running_already(start_pool):
    ap = start_pool(sites(3, 1), f"{RANK_DECIDES}\nSHADOW_DEBUG = D_FULLDEBUG")
    ap.configure(CERTAIN)
    dag = Dag(ap, "running", "sinks,0", LIKES_THE_HOLE).submit_plain()
    wait_until(dag.runs)

    ap.dagwarden("watch", dag.cluster)
    wait_until(lambda: "Retrieved updated attr" in (ap.pool.folder / "log/ShadowLog").read_text())
    ap.write("running/go", "")

    assert dag.ending() == (0, ["a.0.0", "a.0.0"], ["completed successfully"])
    assert [where == "pool0" for _, where in dag.runs()] == [True, False]
