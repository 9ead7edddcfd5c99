"""Hooks on a real pool: what they are given, what they can do, and how they may fail."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from dagwarden.demo.pool import sites
from tests.support import gated, reference
from tests.support.access_point import DAGWARDEN
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

TEXT = 'say "$(Cluster)" and $$(Memory)'
HOOKS = f"""
import json, os, time
from dataclasses import asdict
from pathlib import Path
from dagwarden.hooks import *

def acts(event):
    if event.completion.node != "first":
        return None
    Path(event.options["work"], "event.json").write_text(json.dumps(asdict(event)))
    return [
        Reclassify("failure"),
        Exclude("pool1", seconds=600),
        SetOnDag({{"Seen": event.job["Colour"]}}),
        SetOnTemplate({{"Later": {TEXT!r}, "RequestMemory": 77}}),
        SetOnJobs({{"Sum": Expression("1 + 2")}}),
    ]

def raises(event):
    raise KeyError("<no such key>")

def hangs(event):
    time.sleep(600)

def swallows(event):
    while True:
        try:
            time.sleep(600)
        except Exception:
            pass

def breaks_the_template(event):
    return [SetOnTemplate({{"Fine": 1}}), SetOnTemplate({{"Bad": Expression("1 +")}})]

def meets(event):
    folder = Path(event.options["work"])
    (folder / f"in.{{event.completion.node}}").touch()
    while not (folder / "in.a").exists() or not (folder / "in.b").exists():
        time.sleep(0.05)
    return [SetOnDag({{f"Met_{{event.completion.node}}": True}})]

def dies_once(event):
    mark = Path(event.options["work"], "died")
    if not mark.exists():
        mark.touch()
        os._exit(1)
    return [SetOnDag({{"Survived": True}})]
"""


def configure(ap, hooks, extra=""):
    (ap.home / "hooks").mkdir()
    (ap.home / "hooks/mine.py").write_text(HOOKS)
    ap.configure(f'hooks = {json.dumps(hooks)}\n{extra}\nhook_options.work = "{ap.work}"')


def test_a_hook_gets_both_ads_and_its_actions_apply(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    configure(ap, ["mine:acts"])
    nodes = {"first": f'{gated.on("pool0")}\n+Colour = "red"', "queued": "hold = true", "later": ""}
    cluster = ap.submit(gated.write(ap, nodes, extra="PARENT queued CHILD later"))
    gated.open_gate(ap)

    wait_until(lambda: ap.queue('Sum == 3 && DAGNodeName == "queued"', "ClusterId"))
    reference.wait_for_state(ap, cluster, "pool1", "excluded")
    wait_until(
        lambda: reference.counts(ap.dag_status(cluster), "failures") == {"pool0": 1}, every=1
    )
    assert ap.queue(f"ClusterId == {cluster}", "Seen") == [{"Seen": "red"}]
    ap.run("condor_release", "-all")

    assert ap.wait_for_exit(cluster) == 0
    later = ("-constraint", 'DAGNodeName == "later"', "-af", "Later", "RequestMemory")
    assert ap.run("condor_history", *later).stdout == f"{TEXT} 77\n"
    event = json.loads((ap.work / "event.json").read_text())
    assert (event["job"]["ClusterId"], event["job"]["ExitCode"]) == (
        event["completion"]["cluster"],
        0,
    )
    assert event["dag"]["ClusterId"] == cluster
    assert event["pools"]["pool0"] == {"state": "healthy", "successes": 1, "failures": 0}


def test_hooks_that_raise_hang_or_die_show_in_status_and_hold_up_nothing(start_pool):
    ap = start_pool(sites(1, 1), QUICK_DAGMAN)
    expected = {
        "mine:raises": "KeyError: '<no such key>'",
        "mine:hangs": "did not return within 3 s",
        "mine:swallows": "hung past 3 s",
        "mine:breaks_the_template": "not a ClassAd expression",
        "mine:dies_once": "its worker died",
    }
    configure(ap, list(expected), "hook_seconds = 3")
    cluster = ap.submit(gated.write(ap, {"held": "hold = true"}))
    gated.open_gate(ap)

    def errors():
        found = {hook["name"]: hook["last_error"] for hook in ap.dag_status(cluster)["hooks"]}
        return all(found.values()) and found

    for name, error in wait_until(errors, every=1).items():
        assert expected[name] in error
    wait_until(lambda: ap.queue("Survived", "ClusterId"))
    assert "Fine" not in (ap.work / "gated.dag.dagwarden/template.sub").read_text()
    assert "mine:raises" in ap.dagwarden("status").stdout
    ap.run("condor_release", "-all")
    assert ap.wait_for_exit(cluster) == 0
    dag = reference.settled(ap, cluster)
    assert reference.counts(dag, "successes") == {"pool0": 1}  # the gate ran on the access point
    assert (reference.counts(dag, "failures"), dag["completions"]) == ({}, 2)


def test_hooks_run_side_by_side(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    configure(ap, ["mine:meets"], "hook_seconds = 900")
    cluster = ap.submit(gated.write(ap, {"a": "", "b": "", "held": "hold = true"}))
    gated.open_gate(ap)

    # None of the calls returns until both a's and b's have begun.
    wait_until(lambda: ap.queue("Met_gate && Met_a && Met_b", "ClusterId"), every=1)
    assert ap.dag_status(cluster)["hooks"][0]["failures"] == 0


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(204)
        self.end_headers()


def test_the_shipped_hooks_raise_memory_and_tell_a_webhook(start_pool):
    out_of_memory = "MemoryUsage > RequestMemory"
    policy = (
        f'WANT_HOLD = {out_of_memory}\nWANT_HOLD_REASON = "over its memory"\nPREEMPT = $(WANT_HOLD)'
    )
    quick = "POLLING_INTERVAL = 1\nSTARTER_UPDATE_INTERVAL = 1\nSTARTER_INITIAL_UPDATE_INTERVAL = 1"
    ap = start_pool(sites(2, 1), f"{QUICK_DAGMAN}\n{quick}\nWANT_SUSPEND = false\n{policy}")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        configure(ap, ["more-memory", "webhook"], f'hook_options.webhook_url = "{url}"')
        fill = "import os, time\nheld = b'x' * 70_000_000\n"
        ad = "open(os.environ['_CONDOR_JOB_AD']).read()"
        wait = f"time.sleep(0 if 'RequestMemory = 128' in {ad} else 600)"
        ap.write("hungry.py", f"#!{DAGWARDEN.with_name('python')}\n{fill}{wait}\n", 0o755)
        cluster = ap.submit(gated.write(ap, {"a": "executable = hungry.py\nrequest_memory = 64"}))
        ap.dagwarden("exclude", cluster, "pool1")
        gated.open_gate(ap)

        assert ap.wait_for_exit(cluster, seconds=150) == 0
        wait_until(lambda: server.received)
        server.shutdown()

    assert ap.history('DAGNodeName == "a"', "NumHolds", "RequestMemory") == [
        {"NumHolds": 1, "RequestMemory": 128}
    ]
    assert [(each["dag"], each["pool"]) for each in server.received] == [(cluster, "pool1")]


def test_an_ordinary_post_script_can_ask_for_both_ads(start_pool):
    ap = start_pool(sites(1, 1), QUICK_DAGMAN)
    ap.write("post.sh", f'#!/bin/sh\nexec {DAGWARDEN} ads "$1" > ads.json\n', 0o755)
    ap.write("a.sub", 'executable = /bin/true\n+Colour = "red"\nqueue\n')
    ap.write("a.dag", "JOB a a.sub\nSCRIPT POST a post.sh $JOBID\n")

    cluster = ap.submit_plain("a.dag")

    assert ap.wait_for_exit(cluster) == 0
    ads = json.loads((ap.work / "ads.json").read_text())
    assert (ads["job"]["Colour"], ads["job"]["ExitCode"], ads["dag"]["ClusterId"]) == (
        "red",
        0,
        cluster,
    )
    assert "neither the queue" in ap.dagwarden("ads", "99.0", check=False).stderr
