"""From a log, through the real rule and Redis, to what the user reads of a trait or a silence."""

import json
import time

import pytest

from tests.integration.test_monitor import Loop
from tests.support.traffic import exited, started, submitted
from tests.support.waiting import wait_until


@pytest.fixture
def loop(exhibit, tmp_path):
    return Loop(exhibit, tmp_path)


def run(traffic, cluster, pool, host, code=0, seconds=0, microarch="x86_64-v3"):
    began = time.time() - seconds
    start = started(cluster, pool, host, began)
    start = start.replace("\tMachine", f'\tMicroarch = "{microarch}"\n\tMachine')
    submit = submitted(cluster, f"n{cluster}", f"dagwarden {traffic.key} 0 work", began)
    traffic.append(submit + start + exited(cluster, code))


def status_once(loop, words):
    def shown():
        loop.run(seconds=1)
        return words in (text := loop.exhibit.run("status").stdout) and text

    return wait_until(shown, seconds=60, every=0.01)


def test_old_hosts_at_several_sites_get_a_requirements_line_and_no_ticket(loop):
    traffic = loop.follow()
    for n in range(100, 160):
        run(traffic, n, f"site{n % 5}", f"new{n % 10}")
        if n >= 150:
            run(traffic, n + 100, f"site{n % 5}", f"old{n % 5}", 132, microarch="x86_64-v2")

    text = status_once(loop, 'requirements = string(TARGET.Microarch) =!= "x86_64-v2"')

    assert "Jobs exit with 132 on the " in text
    account = json.loads(loop.exhibit.run("report", 1, "--json").stdout)
    assert ([each["value"] for each in account["traits"]], account["tickets"]) == (
        ["x86_64-v2"],
        [],
    )


def test_a_silent_site_is_named_with_its_nodes(loop):
    traffic = loop.follow()
    for n in range(100, 130):
        run(traffic, n, f"site{n % 3}", f"h{n}", seconds=60)
    for n in range(200, 208):
        run(traffic, n, "mute", f"m{n}")

    text = status_once(loop, "that ran on mute")

    assert "Check 8 nodes that ran on mute: n200, n201" in text
    assert "silence    mute: " in loop.exhibit.run("events").stdout
