"""Real DAGs, seen through every command, the page, the metrics and the report.

They run side by side through one restart, since most of their time is spent waiting for HTCondor.
"""

import json
import re
import subprocess
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import expect

from dagwarden.demo.pool import AS_ORDINARY_USER, sites
from tests.support import gated, reference
from tests.support.access_point import DAGWARDEN, cluster_in
from tests.support.browser import chromium, copied, open_page
from tests.support.sketch import Samples
from tests.support.waiting import wait_until

ONLY_BY_ORDER = 'rule = "threshold"\nthreshold_failures = 1000\n'
AT_THE_SECOND_FAILURE = 'rule = "threshold"\nthreshold_failures = 2\nexclusion_seconds = 900\n'
RULES = """
JOB unready gated-fine.sub
SCRIPT PRE unready /bin/false
SCRIPT POST checked /bin/false
SCRIPT POST forgiven /bin/true
SCRIPT POST scripted run.sh $RETURN
RETRY bug 1
RETRY mended 1
RETRY saved 1
SUBDAG EXTERNAL sub inner.dag
PARENT gate CHILD sub
"""
RUN = '#!/bin/sh\n[ "$1" = kill ] && kill -9 $$\necho "no such thing as $1" >&2\nexit "$1"\n'


def job(result, pool="pool0"):
    return f"executable = run.sh\narguments = {result}\nerror = $(Cluster).err\n{gated.on(pool)}"


def write_failures(ap):
    """Its nodes fail in each way."""
    ap.write("run.sh", RUN, 0o755)
    ap.write("inner.dag", "JOB deep inner.sub\n")
    ap.write("inner.sub", f"{job(9)}\nqueue\n")
    results = {"fine": 0, "bug": 3, "killed": "kill", "checked": 0, "forgiven": 2, "scripted": 5}
    nodes = {name: job(result) for name, result in results.items()}
    nodes |= {"mended": job("$INT(left)") + "\nleft = 1 - $(RETRY)", "victim": job(127, "pool1")}
    nodes["saved"] = (
        job("$INT(code)", "pool$INT(left)") + "\nleft = 1 - $(RETRY)\ncode = 127 * ($(left))"
    )
    nodes["last"] = f"{gated.waits_for(ap, 'done')}\n{gated.on('pool0')}"
    return gated.write(ap, nodes, extra=RULES)


def write_hole(ap):
    failing = f"executable = /bin/false\n{gated.on('pool1')}"
    last = f"{gated.waits_for(ap, 'hole.done')}\n{gated.on('pool0')}"
    nodes = {"bad1": failing, "bad2": failing, "good": gated.on("pool0"), "last": last}
    return gated.write(ap, nodes, "hole")


def write_waiting(ap):
    nodes = {
        "hangs": f"{gated.waits_for(ap, 'never')}\n{gated.on('pool0')}",
        "waits": gated.on("nowhere"),
        "early": f"hold = true\n{gated.on('nowhere')}",
    }
    return gated.write(ap, nodes, "waiting")


def follow(ap, stack, *arguments):
    """A command that goes on running, and the file that it prints to."""
    printed = ap.work / f"{arguments[0]}.txt"
    env = ap.pool.env | {"DAGWARDEN_HOME": str(ap.home)}
    with printed.open("w") as output:
        command = [*AS_ORDINARY_USER, DAGWARDEN, *map(str, arguments)]
        process = stack.enter_context(subprocess.Popen(command, env=env, stdout=output))
    stack.callback(process.kill)
    return process, printed


def test_failures_a_black_hole_and_waiting_jobs_are_seen_everywhere(start_pool):
    ap = start_pool(sites(2, 5), reference.QUICK_DAGMAN)
    for name in ("gated", "waiting"):
        gated.open_gate(ap, name)
    ap.configure(ONLY_BY_ORDER)
    submitted = ap.dagwarden("submit", "--max-refunds", "1", write_failures(ap))
    failures, address = cluster_in(submitted.stdout), re.findall(r"http\S+", submitted.stderr)[-1]
    waiting, other = ap.submit(write_waiting(ap)), ap.submit(gated.write(ap, {}, "other"))
    ap.configure(AT_THE_SECOND_FAILURE)
    hole = ap.submit("--max-refunds", "0", write_hole(ap))

    with ExitStack() as stack:
        browser = stack.enter_context(chromium())
        _, events = follow(ap, stack, "events", "--follow")
        watch, frames = follow(ap, stack, "status", hole, "--watch")
        newest, page = open_page(browser, address.partition("/?")[0]), open_page(browser, address)
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"DAG {failures} · running")
        gated.open_gate(ap, "hole")

        check_held_and_running_jobs(ap, waiting)
        wait_until(lambda: re.search(r"excluded +pool1 for 15 min", events.read_text()))
        check_the_black_hole(ap, hole, newest)
        expect(page.locator("tr.pool", has_text="pool1")).to_contain_text("exit 127")
        wait_until(lambda: "no such thing" in ap.dagwarden("explain", failures, "pool1").stdout)
        wait_until(lambda: "succeeded on" in ap.dagwarden("explain", failures, "pool1").stdout)
        ap.dagwarden("exclude", failures, "pool1")
        check_across_a_restart(ap, page, waiting, other)
        for name in ("done", "hole.done"):
            ap.write(name, "")
        check_a_removal_and_a_held_dag(ap, page, waiting)

        assert watch.wait() == 0
        check_the_holes_end(ap, hole, frames.read_text().rpartition("The service is running")[2])
        assert ap.wait_for_exit(failures) == 1
        left = ap.work / f"gated.dag.dagwarden-report-{failures}.txt"
        wait_until(left.exists)
        expect(page.locator("#failed tbody th")).to_have_count(8)
        expect(page.locator("#failed tr", has_text="sub+deep")).to_contain_text("exit 9")
        wait_until(lambda: all(dag["settled"] for dag in ap.status()["dags"]), every=0.5)
        ap.dagwarden("down")

        down = ap.dagwarden("status", hole).stdout
        assert down.startswith("The service is away") and "3 of 5 nodes done, 2 failed" in down
        assert ap.dagwarden("report", failures).stdout == left.read_text()
        check_the_report(ap, browser)


def wait_for_jobs(ap, cluster, running, idle, holds):
    def shown():
        dag = ap.dag_status(cluster)
        held = {hold["code"]: hold["jobs"] for hold in dag["holds"]}
        pools = {pool["name"]: pool["running"] for pool in dag["pools"]}
        return pools.get("pool0"), dag["jobs"]["idle"], held

    wait_until(lambda: shown() == (running, idle, holds), every=0.5)


def check_held_and_running_jobs(ap, cluster):
    wait_for_jobs(ap, cluster, 1, 1, {15: 1})
    ap.run("condor_hold", "-constraint", 'DAGNodeName == "hangs"')
    wait_for_jobs(ap, cluster, 0, 1, {1: 1, 15: 1})
    text = ap.dagwarden("status", cluster).stdout
    assert "Jobs: 1 idle, 2 held" in text
    assert "queued" not in text


def check_the_black_hole(ap, cluster, page):
    expect(page.locator("tr.pool", has_text="pool1")).to_contain_text("excluded")
    expect(page.locator("#health")).to_contain_text("Service running")
    assert page.errors == []
    url, status = page.url.partition("/?")[0], ap.dagwarden("status", "hole.dag").stdout
    page.close()
    assert status.startswith(f"The service is running at {url}")
    assert re.search(r"pool1 +excluded +1\d min .* 0 +- +2 +100% .* exit 1", status)
    check_explanation(ap, cluster)
    metrics = Samples(build_opener(ProxyHandler({})).open(f"{url}/metrics").read().decode())
    assert metrics.value("attempts_total", dag=str(cluster), pool="pool1", outcome="failure") == 2
    assert metrics.value("pool_state", dag=str(cluster), pool="pool1", state="excluded") == 1


def check_explanation(ap, cluster):
    def failed_jobs():
        jobs = ap.history(
            f"DAGManJobId == {cluster} && ExitCode == 1", "ClusterId", "LastRemoteHost"
        )
        return len(jobs) == 2 and jobs

    text = ap.dagwarden("explain", cluster, "pool1").stdout
    assert text.startswith("No ticket is due.")  # two jobs, which have run nowhere else
    for job in wait_until(failed_jobs, every=0.5):
        assert f"{job['ClusterId']}.0 on {job['LastRemoteHost'].rpartition('@')[2]}" in text


def check_across_a_restart(ap, page, waiting, other):
    ap.dagwarden("down")
    expect(page.get_by_role("alert")).to_be_visible()
    ap.run("condor_release", "-constraint", 'DAGNodeName == "early"')
    wait_until(lambda: ap.queue(f"DAGManJobId == {other}", "ClusterId"), every=1)
    ap.run("condor_rm", other)
    ap.wait_for_exit(other)
    assert ap.dagwarden("report", other).stdout.startswith(f"DAG {other}: removed after")

    ap.dagwarden("up")

    expect(page.locator("#health")).to_contain_text("Service running")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.get_by_role("link", name="other.dag")).to_contain_text("removed")
    wait_for_jobs(ap, waiting, 0, 2, {1: 1})


def check_a_removal_and_a_held_dag(ap, page, waiting):
    ap.run("condor_rm", "-constraint", 'DAGNodeName == "hangs"')
    wait_for_jobs(ap, waiting, 0, 2, {})
    ap.run("condor_hold", waiting)
    expect(page.get_by_role("link", name="waiting.dag")).to_contain_text(f"DAG {waiting} · held")
    ap.run("condor_rm", waiting)


def check_the_holes_end(ap, cluster, last_frame):
    assert re.search(r"exit code 1\n +3 of 5 nodes done, 2 failed", last_frame)
    assert re.search(r"pool0 +healthy +- +2 +[\d.]+ (s|min) +0 ", last_frame)
    told = map(json.loads, ap.dagwarden("events", cluster, "--json").stdout.splitlines())
    kinds = [event["type"] for event in told]
    assert (kinds[0], kinds.count("excluded"), kinds[-1]) == ("started", 1, "ended")


def check_the_report(ap, browser):
    account = json.loads(ap.dagwarden("report", "gated.dag", "--json", "--html", "r.html").stdout)
    check_the_account(account)
    page = open_page(browser, (ap.work / "r.html").as_uri())
    page.get_by_role("button", name="Copy ticket").click()
    expect(page.locator("output")).to_have_text("Copied")
    assert copied(page) == account["tickets"][0]["text"] + "\n"
    expect(page.locator(".chart path.failure[d^=M]")).to_have_count(2)
    assert (page.asked, page.errors) == ([page.url], [])


def check_the_account(account):
    failed = {
        each["node"]: (each["exit_code"], each["signal"], each["pool"])
        for each in account["failed_nodes"]
    }
    assert failed == {
        "bug": (3, None, "pool0"),
        "killed": (None, 9, "pool0"),
        "checked": (0, None, "pool0"),
        "scripted": (5, None, "pool0"),
        "victim": (127, None, "pool1"),
        "unready": (None, None, None),
        "sub": (1, None, None),
        "sub+deep": (9, None, "pool0"),
    }
    causes = {each["node"]: each["cause"] for each in account["failed_nodes"]}
    assert causes["unready"].startswith("PRE Script failed with status 1")
    assert (account["state"], account["nodes"]["failed"]) == ("failed", 7)
    (ticket,) = account["tickets"]
    assert ticket["text"].startswith("A job failed at pool1") and "victim" not in ticket["text"]
    assert "  > no such thing as 127" in ticket["text"]
