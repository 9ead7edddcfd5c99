"""One real DAG whose nodes fail in each way, followed on the page and then reported."""

import json
import re

from playwright.sync_api import expect

from dagwarden.demo.pool import sites
from tests.support import gated, reference
from tests.support.access_point import cluster_in
from tests.support.browser import chromium, copied, open_page
from tests.support.waiting import wait_until

SETTINGS = 'rule = "threshold"\nthreshold_failures = 1000\n'  # only our own order excludes
RULES = """
JOB unready gated-fine.sub
SCRIPT PRE unready /bin/false
SCRIPT POST checked /bin/false
SCRIPT POST forgiven /bin/true
SCRIPT POST scripted run.sh $RETURN
RETRY bug 1
RETRY mended 1
SUBDAG EXTERNAL sub inner.dag
PARENT gate CHILD sub
"""
RUN = '#!/bin/sh\n[ "$1" = kill ] && kill -9 $$\necho "no such thing as $1" >&2\nexit "$1"\n'


def job(result, pool="pool0"):
    return f"executable = run.sh\narguments = {result}\nerror = $(Cluster).err\n{gated.on(pool)}"


def write(ap):
    ap.write("run.sh", RUN, 0o755)
    ap.write("inner.dag", "JOB deep inner.sub\n")
    ap.write("inner.sub", f"{job(9)}\nqueue\n")
    results = {"fine": 0, "bug": 3, "killed": "kill", "checked": 0, "forgiven": 2, "scripted": 5}
    nodes = {name: job(result) for name, result in results.items()}
    nodes |= {"mended": job("$INT(left)") + "\nleft = 1 - $(RETRY)", "victim": job(127, "pool1")}
    nodes["last"] = f"{gated.waits_for(ap, 'done')}\n{gated.on('pool0')}"
    return gated.write(ap, nodes, extra=RULES)


def test_the_page_follows_a_dag_and_the_report_tells_how_each_node_failed(start_pool):
    ap = start_pool(sites(2, 3), reference.QUICK_DAGMAN)
    ap.configure(SETTINGS)
    submitted = ap.dagwarden("submit", "--max-refunds", "1", write(ap))
    cluster, address = cluster_in(submitted.stdout), re.findall(r"http\S+", submitted.stderr)[-1]
    held, other = (ap.submit(gated.write(ap, {}, name)) for name in ("held", "other"))

    with chromium() as browser:
        page = open_page(browser, address)
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"DAG {cluster} · running")
        check_the_page_across_a_restart(ap, page, held, other)
        gated.open_gate(ap)
        expect(page.locator("tr.pool", has_text="pool1")).to_contain_text("exit 127")
        ap.dagwarden("exclude", cluster, "pool1")
        ap.write("done", "")
        assert ap.wait_for_exit(cluster) == 1
        left = ap.work / f"gated.dag.dagwarden-report-{cluster}.txt"
        wait_until(left.exists)
        ap.dagwarden("down")

        account = json.loads(
            ap.dagwarden("report", "gated.dag", "--json", "--html", "r.html").stdout
        )
        check_the_account(account)
        assert ap.dagwarden("report", cluster).stdout == left.read_text()
        page = open_page(browser, (ap.work / "r.html").as_uri())
        page.get_by_role("button", name="Copy ticket").click()
        expect(page.locator("output")).to_have_text("Copied")
        assert copied(page) == account["tickets"][0]["text"] + "\n"
        expect(page.locator(".chart path.failure[d^=M]")).to_have_count(2)
        assert (page.asked, page.errors) == ([page.url], [])


def check_the_page_across_a_restart(ap, page, held, other):
    ap.run("condor_hold", held)
    expect(page.get_by_role("link", name="held.dag")).to_contain_text(f"DAG {held} · held")
    ap.dagwarden("down")
    expect(page.get_by_role("alert")).to_be_visible()
    wait_until(lambda: ap.queue(f"DAGManJobId == {other}", "ClusterId"), every=1)
    ap.run("condor_rm", other)
    ap.wait_for_exit(other)
    assert ap.dagwarden("report", other).stdout.startswith(f"DAG {other}: removed after")
    ap.dagwarden("up")
    expect(page.locator("#health")).to_contain_text("Service running")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.get_by_role("link", name="other.dag")).to_contain_text("removed")


def check_the_account(account):
    failed = {
        each["node"].rpartition("+")[2]: (each["exit_code"], each["signal"], each["pool"])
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
        "deep": (9, None, "pool0"),
    }
    causes = {each["node"]: each["cause"] for each in account["failed_nodes"]}
    assert causes["unready"].startswith("PRE Script failed with status 1")
    assert (account["state"], account["nodes"]["failed"]) == ("failed", 7)
    assert "  > no such thing as 127" in account["tickets"][0]["text"]
