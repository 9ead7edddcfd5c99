"""One real DAG with a black hole, seen through every command, the page and the metrics."""

import json
import re
import subprocess
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import expect

from dagwarden.demo.pool import AS_ORDINARY_USER, sites
from tests.support import gated, reference
from tests.support.access_point import DAGWARDEN
from tests.support.browser import chromium, open_page
from tests.support.exhibit import Samples
from tests.support.waiting import wait_until

SETTINGS = 'rule = "threshold"\nthreshold_failures = 2\nexclusion_seconds = 900\n'


def follow(ap, stack, *arguments):
    """A command that goes on running, and the file that it prints to."""
    printed = ap.work / f"{arguments[0]}.txt"
    env = ap.pool.env | {"DAGWARDEN_HOME": str(ap.home)}
    with printed.open("w") as output:
        command = [*AS_ORDINARY_USER, DAGWARDEN, *map(str, arguments)]
        process = stack.enter_context(subprocess.Popen(command, env=env, stdout=output))
    stack.callback(process.kill)
    return process, printed


def test_a_black_hole_is_seen_everywhere(start_pool):
    ap = start_pool(sites(2, 2), reference.QUICK_DAGMAN)
    ap.configure(SETTINGS)
    failing = f"executable = /bin/false\n{gated.on('pool1')}"
    last = f"{gated.waits_for(ap, 'done')}\n{gated.on('pool0')}"
    nodes = {"bad1": failing, "bad2": failing, "good": gated.on("pool0"), "last": last}
    cluster = ap.submit("--max-refunds", "0", gated.write(ap, nodes))
    url = ap.status()["url"]

    with ExitStack() as stack:
        _, events = follow(ap, stack, "events", "--follow")
        watch, frames = follow(ap, stack, "status", cluster, "--watch")
        page = open_page(stack.enter_context(chromium()), url)
        gated.open_gate(ap)

        wait_until(lambda: re.search(r"excluded +pool1 for 15 min", events.read_text()))
        expect(page.locator("tr.pool", has_text="pool1")).to_contain_text("excluded")
        expect(page.locator("#health")).to_contain_text("Service running")
        assert page.errors == []
        status = ap.dagwarden("status", "gated.dag").stdout
        assert status.startswith(f"The service is running at {url}")
        assert re.search(r"pool1 +excluded +1\d min .* 0 +- +2 +100% .* exit 1", status)
        check_explanation(ap, cluster)
        metrics = Samples(build_opener(ProxyHandler({})).open(f"{url}/metrics").read().decode())
        assert metrics.value("attempts_total", pool="pool1", outcome="failure") == 2
        assert metrics.value("pool_state", dag=str(cluster), pool="pool1", state="excluded") == 1

        ap.write("done", "")
        assert watch.wait() == 0
        last_frame = frames.read_text().rpartition("The service is running")[2]
        assert re.search(r"exit code 1\n +3 of 5 nodes done, 2 failed", last_frame)
        assert re.search(r"pool0 +healthy +- +2 +[\d.]+ (s|min) +0 ", last_frame)

    told = map(json.loads, ap.dagwarden("events", cluster, "--json").stdout.splitlines())
    kinds = [event["type"] for event in told]
    assert (kinds[0], kinds.count("excluded"), kinds[-1]) == ("started", 1, "ended")
    ap.dagwarden("down")
    down = ap.dagwarden("status", check=False)
    assert (down.returncode, down.stdout[:19]) == (0, "The service is away")
    assert "3 of 5 nodes done, 2 failed" in down.stdout


def check_explanation(ap, cluster):
    def failed_jobs():
        jobs = ap.history(
            f"DAGManJobId == {cluster} && ExitCode == 1", "ClusterId", "LastRemoteHost"
        )
        return len(jobs) == 2 and jobs

    paragraph = ap.dagwarden("explain", cluster, "pool1").stdout.partition("\n")[0]
    for job in wait_until(failed_jobs, every=0.5):
        assert f"{job['ClusterId']}.0 on {job['LastRemoteHost'].rpartition('@')[2]}" in paragraph
