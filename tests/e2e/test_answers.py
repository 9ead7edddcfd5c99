"""What a user with a stuck or failed workflow is told, on a real pool."""

import re
import shlex
from urllib.request import ProxyHandler, build_opener

from dagwarden.demo.pool import sites
from tests.support import gated, reference
from tests.support.access_point import DAGWARDEN
from tests.support.receivers import Mailer
from tests.support.waiting import wait_until

SECRET = "token-4711"
BUG = f'#!/bin/sh\necho starting >&2\necho "cannot parse $1.csv with {SECRET}" >&2\nexit 1\n'


def write(ap, name, nodes, *lines):
    """`nodes` gives each node's submit lines."""
    ap.write("bug.sh", BUG, 0o755)
    ap.write("wait.sh", gated.WAIT, 0o755)
    for node, text in nodes.items():
        ap.write(f"{node}.sub", f"error = {node}.err\n{text}\nqueue\n")
    jobs = (f"JOB {node} {node}.sub" for node in nodes)
    return ap.write(f"{name}.dag", "\n".join((*jobs, *lines)) + "\n").name


def keep_busy(ap, pool):
    """Until the file `free` exists."""
    ap.write("wait.sh", gated.WAIT, 0o755)
    ap.write("busy.sub", f"{gated.waits_for(ap, 'free')}\n{gated.on(pool)}\nqueue\n")
    ap.run("condor_submit", "busy.sub")
    wait_until(lambda: ap.queue("JobStatus == 2", "ClusterId"))


def status_with(ap, cluster, *texts):
    def shown():
        status = ap.dagwarden("status", cluster).stdout
        return all(text in status for text in texts) and status

    return wait_until(shown, every=1)


def follow_remedy(ap, status, lead):
    program, *arguments = shlex.split(re.search(f"{lead}: (.*)", status)[1])
    ap.run(DAGWARDEN if program == "dagwarden" else program, *arguments)


def test_each_wait_has_its_cause_and_a_stall_is_told_once(start_pool, tmp_path):
    ap, mailer = start_pool(sites(2, 2), reference.QUICK_DAGMAN), Mailer(tmp_path / "mail")
    ap.pool.env["_CONDOR_SENDMAIL"] = str(mailer.program)
    ap.configure('notify = ["me@example.org"]\nstall_seconds = 1\n')
    no_output = "executable = bug.sh\narguments = fit7\nshould_transfer_files = yes\n"
    held = ap.submit(write(ap, "held", {"fit7": no_output + "transfer_output_files = out"}))
    ap.configure("")
    huge = ap.submit(write(ap, "huge", {"big": "executable = /bin/true\nrequest_memory = 900000"}))
    slow = dict.fromkeys(("a", "b", "c"), gated.waits_for(ap, "never"))
    throttled = ap.submit("-maxjobs", "1", write(ap, "slow", slow))

    status_with(ap, throttled, "2 nodes throttled by -MaxJobs limit (1)")
    clause = "TARGET.Memory >= RequestMemory, with RequestMemory = 900000"
    status = status_with(ap, huge, "No machine matches 1 job.", clause, "big (job ")
    follow_remedy(ap, status, "See")

    quote = f"> cannot parse fit7.csv with {SECRET}"
    status = status_with(ap, held, "1 job held with code 12", "fit7 (job ", "Yours: 1 node", quote)
    assert f"Stderr: {ap.work}/fit7.err" in status and "condor_release" in status
    assert quote in ap.dagwarden("report", held).stdout
    assert "Ticket for" not in ap.dagwarden("report", held).stdout

    def stalls():
        return [each.get_content() for each in mailer.letters() if "stalled" in each["Subject"]]

    (letter,) = wait_until(stalls)
    assert "fit7" in letter
    fetch, address = build_opener(ProxyHandler({})).open, ap.status()["url"]
    page = fetch(f"{address}/?dag={ap.dag_status(held)['key']}").read().decode()
    assert f"{ap.work}/fit7.err" in page
    public = page, fetch(f"{address}/metrics").read().decode(), *map(str, mailer.letters())
    assert not any(SECRET in each for each in public)

    ap.run("condor_rm", held)
    reference.settled(ap, held)
    assert len(stalls()) == 1


def test_a_typo_on_the_only_free_site_is_quoted_while_the_jobs_wait_for_us(start_pool):
    ap = start_pool(sites(2, 1), reference.QUICK_DAGMAN)
    keep_busy(ap, "pool0")
    nodes = {f"fit{n}": f"executable = bug.sh\narguments = in{n}" for n in range(3)}
    cluster = ap.submit(write(ap, "typo", nodes))

    status = status_with(ap, cluster, "dagwarden has parked", "Not known yet: ", "> cannot parse")
    assert status.partition("What is it waiting for?")[2].lstrip().startswith("- dagwarden ")
    assert "A second opinion is to come" in status

    ap.write("free", "")
    assert ap.wait_for_exit(cluster) == 1
    reference.settled(ap, cluster)
    status = ap.dagwarden("status", cluster).stdout
    assert "Yours: 3 nodes failed (exit 1)" in status and "waiting for" not in status
    assert re.search(r"failed alike at pool\d and pool\d", status)


def test_the_commands_that_end_our_waits_do(start_pool):
    ap = start_pool(sites(2, 1), reference.QUICK_DAGMAN)
    keep_busy(ap, "pool0")
    once = (
        "executable = /bin/sh\narguments = \"-c 'mkdir " + f"{ap.work}/tried && exit 1; exit 0'\""
    )
    nodes = {"first": once, "later": "executable = /bin/true"}
    cluster = ap.submit(write(ap, "flaky", nodes, "SCRIPT PRE later wait.sh go"))
    status_with(ap, cluster, "Paused: pool1")
    ap.write("go", "")

    status = status_with(ap, cluster, "dagwarden keeps 1 job off pool1", "has parked 1 job")
    follow_remedy(ap, status, "To let them run there")
    follow_remedy(ap, status, "To stop waiting")

    assert ap.wait_for_exit(cluster, seconds=100) == 0
