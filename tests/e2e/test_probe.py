"""The shipped snippet and a copy of the probe, on a real startd with a partitionable slot."""

import json
import subprocess
from pathlib import Path

import classad2
import pytest

from tests.support.access_point import DAGWARDEN, cluster_in
from tests.support.waiting import wait_until

SNIPPET = Path(__file__).parents[2] / "deploy/htcondor/99-dagwarden-probe.conf"
SITE = """
NUM_CPUS = 3
MEMORY = 3072
SLOT_TYPE_1 = 100%
SLOT_TYPE_1_PARTITIONABLE = true
START = TARGET.Group =?= "physics" || TARGET.Group =?= "biology"
STARTD_DEBUG = D_CRON
STARTD_CRON_JOBLIST = SITE
STARTD_CRON_SITE_MODE = OneShot
STARTD_CRON_SITE_EXECUTABLE = /bin/echo
STARTD_CRON_SITE_ARGS = SiteCronRan = true
DAGWARDEN_PROBE_PERIOD = 1
UPDATE_INTERVAL = 1
NEGOTIATOR_INTERVAL = 1
"""
JOB = """#!/bin/sh
touch "$1/started.$2.$3"
until [ -e "$1/go.$2" ]; do sleep 0.1; done
"""
RUNNING = 2


class Machine:
    """An execute machine whose one check fails while the file `sick` exists."""

    def __init__(self, start_pool, folder, config="", installed=True):
        self.sick, self.runs = folder / "sick", folder / "runs"
        self.checks, self.program = folder / "health checks", folder / "dagwarden-probe"
        self.runs.touch()
        self.write_checks(f"disk 30s command echo >> {self.runs}; ! cat {self.sick} 2>/dev/null")
        if installed:
            self.install()
        paths = f"DAGWARDEN_PROBE_PROGRAM = {self.program}\nDAGWARDEN_PROBE_CHECKS = {self.checks}"
        self.ap = start_pool([{}], f"{SITE}\n{paths}\n{config}\ninclude : {SNIPPET}")
        self.ap.write("job.sh", JOB, 0o755)

    def install(self):
        script = subprocess.check_output([DAGWARDEN, "probe", "--print-script"])
        draft = self.program.with_suffix(".new")
        draft.write_bytes(script)
        draft.chmod(0o755)
        draft.rename(self.program)

    def write_checks(self, text):
        self.checks.with_suffix(".new").write_text(text)
        self.checks.with_suffix(".new").rename(self.checks)

    def submit(self, group, count=1):
        """Each job runs until the file go.CLUSTER exists."""
        self.ap.write(
            "job.sub",
            f"executable = job.sh\narguments = {self.ap.work} $(Cluster) $(Process)\n"
            f'+Group = "{group}"\nrequest_disk = 1M\nqueue {count}\n',
        )
        return cluster_in(self.ap.run("condor_submit", "job.sub").stdout)

    def started(self, cluster):
        """Asks the jobs themselves, since the schedd's NumJobStarts lags."""
        return len(list(self.ap.work.glob(f"started.{cluster}.*")))

    def wait_for_refusal(self, cluster):
        """Wait until the negotiator has offered the job anew and found no slot that takes it."""
        this, reason = f"ClusterId == {cluster}", "LastRejMatchReason"
        self.ap.run("condor_qedit", cluster, reason, '"not offered yet"')
        wait_until(lambda: "no match" in self.ap.queue(this, reason)[0][reason], 60)
        assert not self.started(cluster)

    def slots(self):
        """The collector's ads."""
        return json.loads(self.ap.run("condor_status", "-json").stdout.strip() or "[]")

    def wait_for(self, attribute, value):
        wait_until(lambda: {slot.get(attribute) for slot in self.slots()} == {value}, 60)

    def willing(self, **changes):
        """What START, in the collector's ad, says to a job that the site accepts."""
        ad = classad2.parseOne(self.ap.run("condor_status", "-long").stdout)
        ad.update({"Requirements": classad2.ExprTree("START"), **changes})
        return ad.symmetricMatch(classad2.ClassAd({"Group": "physics", "Requirements": True}))

    def log_count(self, text):
        return (self.ap.pool.folder / "log/StartLog").read_text().count(text)

    def updates_after_more_runs(self):
        """Runs never overlap, so when the second has begun the startd has read the first."""
        runs = self.runs.stat().st_size
        wait_until(lambda: self.runs.stat().st_size >= runs + 2, 60)
        return self.log_count("'DAGWARDEN_PROBE' requested update")


@pytest.fixture
def start_machine(start_pool, tmp_path):
    return lambda *config, **options: Machine(start_pool, tmp_path, *config, **options)


def test_a_failing_check_stops_new_jobs_and_a_passing_one_resumes_them(start_machine):
    machine = start_machine()
    machine.wait_for("DagwardenProbeFault", False)
    first = machine.submit("biology")
    wait_until(lambda: machine.started(first), 60)

    machine.sick.write_text('say "no"\nSTART = true\n- update:true\nC:\\')
    machine.wait_for("DagwardenProbeFault", True)
    # The left side of the site's `||`, which a START without parentheses would let in.
    # Two jobs, since the schedd rests the one that it tries on the old claim.
    second = machine.submit("physics", count=2)
    machine.wait_for_refusal(second)

    slots = machine.slots()
    assert sorted(slot["SlotType"] for slot in slots) == ["Dynamic", "Partitionable"]
    assert {slot["DagwardenProbeMessage"] for slot in slots} == {
        "disk: exit code 1 (say 'no' START = true - update:true C:/)"
    }
    assert machine.ap.queue(f"ClusterId == {first}", "JobStatus") == [{"JobStatus": RUNNING}]

    # The schedd could now hand this claim the next job without asking the negotiator.
    machine.ap.write(f"go.{first}", "")
    wait_until(lambda: [slot["SlotType"] for slot in machine.slots()] == ["Partitionable"], 60)
    assert not machine.started(second)

    machine.sick.unlink()
    outsider = machine.submit("chemistry")
    wait_until(lambda: machine.started(second), 60)
    machine.wait_for_refusal(outsider)
    assert all(slot["SiteCronRan"] for slot in machine.slots())


def test_the_startd_refuses_jobs_without_waiting_for_a_routine_update(start_machine):
    """23.9.6 answers the probe's request with the daemon's ad alone; slot ads stay stale."""
    machine = start_machine("UPDATE_INTERVAL = 3600")
    wait_until(lambda: machine.log_count("requested update"), 60)
    machine.ap.run("condor_reconfig", "-daemon", "startd")  # This does send the slots' ads.
    machine.wait_for("DagwardenProbeFault", False)

    machine.sick.touch()
    daemon_ad = ["-any", "-constraint", 'MyType == "StartD"', "-af", "DagwardenProbeFailed"]
    wait_until(lambda: "disk" in machine.ap.run("condor_status", *daemon_ad).stdout, 60)

    cluster = machine.submit("physics")
    refusal = "claiming protocol failed"
    # On a busy machine the reconfig's last update can come late, and tell the negotiator after all.
    wait_until(
        lambda: machine.log_count(refusal) or machine.started(cluster) or not machine.willing(), 60
    )
    assert not machine.started(cluster)


def test_one_probe_serves_all_slots_and_asks_for_updates_on_changes_alone(start_machine):
    machine = start_machine("STARTD_CRON_AUTOPUBLISH = Always")
    cluster = machine.submit("physics", count=2)
    wait_until(lambda: machine.started(cluster) == 2, 60)
    assert machine.updates_after_more_runs() == 1

    machine.sick.write_text("first words")
    assert machine.updates_after_more_runs() == 2
    machine.sick.write_text("other words")
    machine.ap.run("condor_reconfig", "-daemon", "startd")
    machine.wait_for("DagwardenProbeMessage", "disk: exit code 1 (other words)")
    assert machine.updates_after_more_runs() == 2
    assert len(machine.slots()) == 3
    assert machine.log_count("Creating Startd Cron job 'DAGWARDEN_PROBE'") == 1
    assert machine.runs.stat().st_size <= machine.log_count("job DAGWARDEN_PROBE started")


def test_a_restarted_startd_is_told_to_publish_the_same_result_again(start_machine):
    machine = start_machine("MASTER_BACKOFF_CONSTANT = 1\nMASTER_BACKOFF_CEILING = 1")
    assert machine.updates_after_more_runs() == 1

    machine.ap.pool.daemon("condor_startd").kill()

    wait_until(lambda: machine.log_count("Creating Startd Cron job 'DAGWARDEN_PROBE'") == 2, 60)
    assert machine.updates_after_more_runs() == 2


@pytest.mark.parametrize("fail_open", [False, True])
def test_unknown_health_closes_the_machine_unless_the_admin_says_otherwise(
    start_machine, fail_open
):
    setting = "DAGWARDEN_PROBE_FAIL_OPEN = true" if fail_open else ""
    machine = start_machine(setting, installed=False)
    assert "DagwardenProbeFault" not in machine.slots()[0]
    assert machine.willing() == fail_open

    machine.sick.touch()
    machine.install()
    machine.wait_for("DagwardenProbeFailed", "disk")
    assert not machine.willing()

    machine.write_checks("home 10s mnout /home")
    machine.wait_for("DagwardenProbeBroken", True)
    assert "checks:1: unknown kind 'mnout'" in machine.slots()[0]["DagwardenProbeMessage"]
    assert machine.willing() == fail_open


def test_a_dead_probes_last_result_lapses_but_not_in_a_hibernating_machines_ad(start_machine):
    machine = start_machine("DAGWARDEN_PROBE_MAX_AGE = 3")
    wait_until(machine.willing, 60)

    machine.program.unlink()
    wait_until(lambda: not machine.willing(), 60)

    assert machine.slots()[0]["DagwardenProbeFault"] is False
    assert machine.willing(Offline=True)
    updates = machine.log_count("requested update")
    machine.install()
    assert machine.updates_after_more_runs() > updates
    wait_until(machine.willing, 60)
