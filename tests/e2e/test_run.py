"""`dagwarden run` on a real pool, around a loop that submits one cluster for each job."""

import signal
import sys

import pytest

from dagwarden.demo.pool import sites
from tests.support import reference
from tests.support.access_point import cluster_in
from tests.support.one_node import BEGINS_ON_THE_HOLE, CERTAIN, Dag
from tests.support.plain_jobs import Cluster
from tests.support.waiting import wait_until

SITE = 'Colour = "red"\nSUBMIT_ATTRS = Colour\nAPPEND_REQUIREMENTS = (TARGET.Memory > -7)'
BY_THE_BINDINGS = (
    "import htcondor2; htcondor2.Schedd().submit(htcondor2.Submit(open('job.sub').read()))"
)


@pytest.fixture
def ap(start_pool):
    ap = start_pool(sites(3, 2), f"{SITE}\n{reference.QUICK_DAGMAN}\nCLAIM_WORKLIFE = 0")
    ap.configure(CERTAIN)
    return ap


def test_all_that_a_command_submits_is_protected_from_its_start_as_one_workflow(ap):
    lines = {
        "plain": ("0", ""),
        "tool": ("0", "job_machine_attrs = Arch\ngetenv = true"),
        "bindings": ("0", ""),
        "retries": ("3,4,3", "max_retries = 5\nretry_until = 4"),
    }
    plain, *jobs = (
        Cluster(ap, name, endings, f"{BEGINS_ON_THE_HOLE}\n{more}", holes=["pool0"])
        for name, (endings, more) in lines.items()
    )
    nested = 'condor_submit -dry-run - /dev/stdin > "$1/nested" <<< "executable = $0\nqueue"'
    ap.write(
        "tool/job.sh",
        (jobs[0].folder / "job.sh").read_text().replace("sh\n", f"bash\n{nested}\n", 1),
    )
    ap.write("loop.sh", f"""
        cd tool; condor_submit job.sub
        cd ../bindings; {sys.executable} -c "{BY_THE_BINDINGS}"
        cd ../retries; condor_submit job.sub
        echo said >&2; exit 7
    """)  # fmt: skip
    plain.submit_plain()

    done = ap.dagwarden("run", "--", "sh", "loop.sh", check=False)

    assert done.returncode == 7 and done.stderr.endswith("said\n")
    first = cluster_in(done.stdout)
    status = reference.settled(ap, first)
    ads = {ad["ClusterId"]: ad for ad in ap.history(f"ClusterId >= {first}")}
    assert plain.exit_codes() == [9]
    assert [ads[first + n]["ExitCode"] for n in range(3)] == [0, 0, 4]
    assert all(ad["Colour"] == "red" and "> -7" in ad["Requirements"] for ad in ads.values())
    assert "MachineAttrArch0" in ads[first]
    assert (status["state"], status["nodes"]["done"], status["nodes"]["failed"]) == ("failed", 2, 1)
    assert [each["id"] for each in ap.status()["dags"]] == [first]
    assert f"Cluster {first}" in ap.dagwarden("status", first + 2).stdout
    inside = (jobs[0].folder / "nested").read_text()
    assert "Colour" in inside and "DagwardenRun" not in inside and "NodesLog" not in inside


def test_a_command_runs_plain_if_we_cannot_start_and_has_its_own_signals(ap):
    ap.configure("max_refunds = many")

    done = ap.dagwarden("run", "sh", "-c", "env; kill -PIPE $$", check=False)

    assert done.returncode == -signal.SIGPIPE and "SUBMIT_ATTRS" not in done.stdout
    assert "line 1" in done.stderr and "runs plain" in done.stderr
    assert ap.dagwarden("run", "no-such-tool", check=False).returncode == 127


@pytest.mark.soak
def test_a_dag_that_it_submits_is_protected_too(ap):
    plain, dag = (
        Dag(ap, name, "0", BEGINS_ON_THE_HOLE, holes=["pool0"]) for name in ("plain", "run")
    )
    plain.submit_plain()

    said = ap.dagwarden("run", "condor_submit_dag", "x.dag", cwd=dag.folder)

    dag.cluster = cluster_in(said.stdout)
    assert (plain.ending()[0], dag.ending()[0], len(dag.wasted())) == (1, 0, 1)


@pytest.mark.soak
def test_with_the_service_gone_a_job_starts_as_it_is_and_a_hold_is_left_to_the_tool(ap):
    held = Cluster(ap, "held", "0", "transfer_output_files = missing\nshould_transfer_files = yes")
    late = Cluster(ap, "late")
    script = f"""
        cd held; condor_submit job.sub
        until condor_q -hold -af ClusterId | grep -q .; do sleep 1; done
        {sys.executable} -m dagwarden down; cd ../late; condor_submit job.sub
    """

    first = cluster_in(ap.dagwarden("run", "sh", "-c", script).stdout)

    (ad,) = wait_until(lambda: ap.history(f"ClusterId == {first + 1}"), every=1)
    assert ad["ExitCode"] == 0 and len(late.runs()) == 1
    assert len(held.runs()) == 1 and ap.queue("JobStatus == 5 && DagwardenDag isnt undefined")
