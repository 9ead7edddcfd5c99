"""Every way in on a real schedd: under the site's limits, and then with dagwarden turned off."""

import json
import socket
import sys

import psutil

from dagwarden.daemon import children
from dagwarden.demo.pool import sites
from dagwarden.state.home import Home
from tests.support.access_point import cluster_in

JOB = "executable = /bin/true\nhold = true\nqueue\n"


def test_the_site_has_the_last_word(start_pool, tmp_path):
    (site := tmp_path / "site.toml").write_text("[limits]\nmax_refunds = 3\npage = false\n")
    ap = start_pool(sites(1, 1), f"DAGWARDEN_SITE_SETTINGS = {site}")
    ap.configure("max_refunds = 50")
    beside = ap.write("dagwarden.toml", 'redis_url = "unix:///nowhere"\n')
    ap.write("a.sub", JOB)
    for name in "abcd":
        ap.write(f"{name}.dag", "JOB a a.sub\n")
    # As ~/.condor/user_config could, this hides the site's file from the user's own tools.
    hidden = {"_CONDOR_DAGWARDEN_SITE_SETTINGS": ""}

    plain = cluster_in(ap.run("condor_submit", "a.sub").stdout)
    ways_in = [
        ["submit", "a.dag"],
        ["prepare", "b.dag"],
        ["submit-jobs", "a.sub"],
        ["watch", plain],
    ]
    from_dag = sys.executable, "-c", "import dagwarden; dagwarden.from_dag('c.dag')"
    for done in (*(ap.dagwarden(*way, env=hidden) for way in ways_in), ap.run(*from_dag)):
        assert f"Read settings from {site}, {ap.home}/dagwarden.toml, {beside}." in done.stderr
        assert f"{beside}:1: redis_url is ignored" in done.stderr
        assert "This site limits max_refunds to 3" in done.stderr
        assert "http" not in done.stderr and "None" not in done.stderr
    known = [json.loads(path.read_text()) for path in ap.home.glob("*/dags/*.json")]
    assert [each["settings"]["max_refunds"] for each in known] == [3] * 5
    pids = children.recorded(Home(ap.home, socket.gethostname())).values()
    sockets = [each for each in psutil.net_connections("tcp") if each.pid in pids]
    assert pids and psutil.CONN_LISTEN not in {each.status for each in sockets}
    shown = (
        ap.dagwarden("status").stdout + ap.dagwarden("doctor").stdout + ap.dagwarden("up").stdout
    )
    assert "None" not in shown and "http" not in shown

    ap.dagwarden("down")
    site.write_text("enabled = false\n")
    for way in (["submit", "d.dag"], ["submit-jobs", "a.sub"]):
        done = ap.dagwarden(*way, env=hidden)
        assert "This site has turned dagwarden off" in done.stderr
        (ad,) = ap.queue(f"ClusterId == {cluster_in(done.stdout)}")
        assert "dagwarden" not in ad["Cmd"] and not any("Dagwarden" in name for name in ad)
    assert not ap.status()["service"]["running"]
