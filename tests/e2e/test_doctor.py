"""`doctor`, on real pools and real Redis servers that each have some fault."""

import os
import re
import signal
import sys
import time

from dagwarden.daemon import children
from dagwarden.demo.pool import sites
from dagwarden.state.home import Home
from dagwarden.store import keys
from tests.support.exhibit import PASSWORD
from tests.support.waiting import wait_until

HARMFUL = """
SCHEDD.MAX_ACCEPTS_PER_CYCLE = 2
SHADOW.SHADOW_WORKLIFE = 2 * 30
UPDATE_COLLECTOR_WITH_TCP = False
COLLECTOR.ABSENT_REQUIREMENTS = OpSys == "LINUX"
"""


class Checkup:
    """What was found: each with its topic and its remedy, by grade."""

    def __init__(self, output, status):
        self.output = output
        found = re.findall(r"^(ok|warn|FAIL) +(.*(?:\n .*)?)", output, re.MULTILINE)
        self.good, self.warnings, self.faults = (
            "\n".join(" ".join(text.split()) for grade, text in found if grade == wanted)
            for wanted in ("ok", "warn", "FAIL")
        )
        assert status == bool(self.faults), output


def doctor(ap, *arguments):
    done = ap.dagwarden("doctor", *arguments, check=False)
    assert done.stderr == ""
    return Checkup(done.stdout, done.returncode)


def doctor_without_htcondor(exhibit, redis_url=None):
    if redis_url:
        exhibit.home.settings.write_text(f'redis_url = "{redis_url}"')
        exhibit.home.settings.chmod(0o600)
    result = exhibit.run("doctor", PATH=str(exhibit.home.root))
    return Checkup(result.stdout, result.exit_code)


def reconfigure(ap, text, daemon, name, value):
    config = ap.pool.folder / "condor_config"
    config.write_text(config.read_text() + text)
    ap.pool.daemon(f"condor_{daemon}").send_signal(signal.SIGHUP)
    asked = ("condor_config_val", f"-{daemon}", name)
    wait_until(lambda: value in ap.run(*asked, check=False).stdout, every=0.5)


def test_a_sound_set_up_passes_untouched_and_each_fault_of_ours_is_named(start_pool):
    ap = start_pool(sites(2, 2))
    ap.write("held.sub", "executable = /bin/true\nhold = true\nqueue\n")
    ap.run("condor_submit", "held.sub")
    queue_log = ap.pool.folder / "spool/job_queue.log"

    fresh = doctor(ap)
    assert fresh.faults == ""
    assert "It is away" in fresh.good
    assert "GLIDEIN_Site is set on 1 machine (4 slots), and names 2 pools" in fresh.good
    assert "You may edit your jobs" in fresh.good
    assert "Dagwarden" not in queue_log.read_text()
    assert os.listdir(ap.home) == []

    ap.dagwarden("up")
    running = doctor(ap)
    assert running.faults == ""
    assert [line for line in running.warnings.splitlines() if "saturated" not in line] == []
    for words in ("append-only file", "evicts no keys", "workers and beat", "Counting keeps up"):
        assert words in running.good

    os.killpg(children.recorded(Home(ap.home, Home.locate().host))["counter"], signal.SIGSTOP)
    redis = ["redis-cli", "-s", socket_of(ap)]
    ap.run(*redis, "xadd", keys.INBOX, f"{round((time.time() - 600) * 1000)}-0", "record", "x")
    sick = doctor(ap, "--pool-attribute", "Nowhere")
    assert "counter (frozen)" in sick.faults
    assert re.search(r"Counting is 1\d min behind", sick.faults)
    assert "No machine has Nowhere" in sick.faults


def socket_of(ap):
    script = "from dagwarden.state.home import Home; print(Home.locate().redis_socket)"
    return ap.run(sys.executable, "-c", script).stdout.strip()


def test_harmful_htcondor_settings_are_named(start_pool):
    ap = start_pool([*sites(1, 2), {}], HARMFUL)

    harmed = doctor(ap)
    assert harmed.faults == ""
    for words in (
        "MAX_ACCEPTS_PER_CYCLE is 2",
        "SHADOW_WORKLIFE is 60 s",
        "UPDATE_COLLECTOR_WITH_TCP is off",
        '(OpSys == "LINUX") && Offline =!= true',
        "GLIDEIN_Site is missing on 1 machine (1 slot)",
    ):
        assert words in harmed.warnings

    advised = 'COLLECTOR.ABSENT_REQUIREMENTS = (OpSys == "LINUX") && Offline =!= true\n'
    reconfigure(ap, advised, "collector", "ABSENT_REQUIREMENTS", "Offline")
    closed = "SCHEDD.DENY_WRITE = *\nSCHEDD.MAX_ACCEPTS_PER_CYCLE = 8\nSCHEDD_INTERVAL = 3600\n"
    reconfigure(ap, closed + "SCHEDD_MIN_INTERVAL = 3600\n", "schedd", "DENY_WRITE", "*")
    # No test can saturate a schedd and leave the others a processor, so its ad only says so.
    ad = ap.run("condor_status", "-schedd", "-long").stdout.strip()
    ap.write("busy.ad", f"{ad}\nRecentDaemonCoreDutyCycle = 0.98\n")

    def once_the_ad_has_stayed():
        ap.run("condor_advertise", "-tcp", "UPDATE_SCHEDD_AD", "busy.ad")
        return "98%" in (checkup := doctor(ap)).output and checkup

    later = wait_until(once_the_ad_has_stayed)
    assert "It is saturated" in later.warnings
    assert "well above the default of 8" in later.warnings
    assert "catches no hibernating machine" in later.good
    assert "ALLOW_WRITE" in later.faults


def test_a_careless_redis_is_told_how_to_mend(exhibit):
    exhibit.client.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lru")

    checkup = doctor_without_htcondor(exhibit, exhibit.plan.redis_url)

    assert "maxmemory-policy noeviction" in checkup.faults
    assert "appendonly yes" in checkup.warnings
    assert "with HTCondor's programs on PATH" in checkup.faults
    assert PASSWORD not in checkup.output


def test_a_narrow_acl_is_told_what_it_lacks(exhibit):
    exhibit.client.execute_command("ACL", "SETUSER", "default", "-info", "-@scripting")

    checkup = doctor_without_htcondor(exhibit, exhibit.plan.redis_url)

    assert "+info" in checkup.warnings
    assert "+@scripting" in checkup.faults


def test_a_wrong_password_is_a_fault_and_is_not_shown(exhibit):
    checkup = doctor_without_htcondor(exhibit, f"{exhibit.redis.url}?password=wrong-4711")

    assert "password in redis_url" in checkup.faults
    assert "4711" not in checkup.output


def test_faults_of_the_state_folder_are_named(exhibit):
    exhibit.register(12)
    exhibit.home.spool.rmdir()
    exhibit.home.spool.touch()

    faults = doctor_without_htcondor(exhibit).faults

    assert "Neither redis-server nor valkey-server" in faults
    assert "leaves 1 DAG unprotected" in faults
    assert f"Cannot write in {exhibit.home.spool}" in faults
    exhibit.home.settings.write_text("\nwokers = 1")
    assert 'toml:2: "wokers" is not a setting' in doctor_without_htcondor(exhibit).faults
