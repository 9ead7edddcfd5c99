"""The site's settings file and a remote schedd, with HTCondor's configuration and no daemons."""

import os
import socket
import subprocess

import htcondor2
import pytest

import dagwarden
from dagwarden.condor import tools
from dagwarden.config import Site, choose
from dagwarden.daemon import control
from dagwarden.state.home import Home
from tests.support.access_point import DAGWARDEN

ELSEWHERE = "203.0.113.7"  # an address for documentation; nothing is sent to it
OFF = "site.toml:1: This site has turned dagwarden off."


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The programs that submit are stand-ins, which print their arguments and exit with 3."""
    (tmp_path / "condor_config").write_text(f"DAGWARDEN_SITE_SETTINGS = {tmp_path}/site.toml\n")
    (tmp_path / "site.toml").touch()
    for name in ("bin", "work"):
        (tmp_path / name).mkdir()
    for name in ("condor_submit", "condor_submit_dag"):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@"\nexit 3\n')
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "work/x.dag").write_text("JOB a a.sub\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CONDOR_CONFIG", str(tmp_path / "condor_config"))
    monkeypatch.setenv("DAGWARDEN_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    yield Home.locate()
    control.stop(Home.locate())


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site.toml"


@pytest.fixture(params=["off", "remote"])
def reason(request, site, tmp_path, monkeypatch):
    (tmp_path / "work/dagwarden.toml").write_text("enabled = true\n")
    if request.param == "off":
        site.write_text("enabled = false\n")
        return OFF
    monkeypatch.setenv("_CONDOR_SCHEDD_HOST", ELSEWHERE)
    return f"The schedd is remote (SCHEDD_HOST is {ELSEWHERE})"


def run(line):
    return subprocess.run([DAGWARDEN, *line.split()], capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize(
    ("line", "printed", "status"),
    [
        ("submit --max-refunds 5 x.dag -maxidle 2", "condor_submit_dag x.dag -maxidle 2\n", 3),
        ("submit-jobs --observe a.sub n=1 -name s", "condor_submit a.sub n=1 -name s\n", 3),
        ("prepare x.dag", "{work}/x.dag\n", 0),
        ("watch 12", "", 0),
        ("watch --all", "", 0),
    ],
)
def test_each_command_stands_aside_and_says_why(reason, home, line, printed, status):
    done = run(line)

    assert (done.stdout, done.returncode) == (printed.format(work=os.getcwd()), status)
    assert reason in done.stderr
    assert sorted(os.listdir()) == ["dagwarden.toml", "x.dag"] and not home.root.exists()


def test_from_dag_and_doctor_do_too(reason, home, capfd):
    given = dagwarden.from_dag("x.dag", {"force": True})

    assert dict(given) == dict(htcondor2.Submit.from_dag("x.dag", {"force": True}))
    assert reason in capfd.readouterr().err and not home.root.exists()
    assert reason in " ".join(run("doctor").stdout.split())


@pytest.mark.parametrize("line", ["up", "up --foreground", "supervise", "worker"])
def test_no_service_starts_where_the_site_has_said_no(site, line):
    site.write_text("enabled = false\n")
    assert OFF in run(line).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "site.toml: No such file or directory. Check DAGWARDEN_SITE_SETTINGS"),
        ("enabled = no", "site.toml: This is not valid TOML"),
        ('enabled = "false"', "site.toml:1: enabled has a bad value. Write true or false."),
        ("enable = false", 'site.toml:1: "enable" is not a setting.'),
        ("[limits]\nport = 1", "site.toml:1: limits has a bad value."),
        ("workers = 1\n[limits]\nworkers = 0", "site.toml:3: workers cannot be 0."),
    ],
)
def test_a_site_file_that_cannot_be_followed_turns_us_off(site, text, said):
    site.write_text(text) if text else site.unlink()
    assert said in Site.find().obstacle


def test_the_site_gives_defaults_and_limits_that_no_file_or_flag_passes(site, home):
    site.write_text(
        "keep_days = 2\npark_seconds = 30\n[limits]\nmax_refunds = 3\nworkers = 1\npage = false"
    )
    assert choose(home.settings, Site.find()).warnings == []  # the user has asked for nothing
    home.create()
    home.settings.write_text("park_seconds = 40\nworkers = 8\npage = true\n[limits]\nworkers = 8")

    choice = choose(home.settings, Site.find(), flags={"max_refunds": 50})

    got = choice.settings
    assert (got.keep_days, got.park_seconds) == (2, 40)
    assert (got.max_refunds, got.workers, got.page) == (3, 1, False)
    places = {each.place.removeprefix(f"{home.settings}:") for each in choice.warnings}
    assert places == {"--max-refunds", "2", "3", "4"}
    assert choose(home.settings, Site.find(), flags={"max_refunds": 0}).settings.max_refunds == 0


@pytest.mark.parametrize(
    "name", ["$(FULL_HOSTNAME)", f"me@{socket.gethostname()}", "localhost:9618", "<127.0.0.1:1>"]
)
def test_a_schedd_host_that_is_this_machine_is_no_obstacle(name, monkeypatch):
    monkeypatch.setenv("_CONDOR_SCHEDD_HOST", name)
    monkeypatch.setattr(tools, "daemon_setting", lambda *_: None)  # no schedd is there to ask
    assert Site.find().obstacle is None
