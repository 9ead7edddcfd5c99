"""A log that we misread must be loud. No daemon writes one yet, so these are edited by the test."""

import re
import subprocess

import pytest

from dagwarden.demo.pool import sites
from tests.support.waiting import wait_until

CHANGES = {
    "node name": (r"DAGNodeName", "NodeName", "FAIL"),
    "job kind": (r"    dagwarden .*\n", "", "warn"),
    "pool": (r"\t(GLIDEIN_Site|Machine) = ", r"\t\1: ", "FAIL"),
    "event": (r"(?m)^(\d{3}) \(", r"Event \1 of job (", "FAIL"),
}


def said(rig, *command):
    done = subprocess.run([*rig.command, *command], env=rig.env, capture_output=True, text=True)
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("fact", CHANGES)
def test_status_and_doctor_name_what_is_missing_and_the_version(
    start_pool, start_rig, version, fact
):
    rig, (pattern, replacement, grade) = start_rig(pool=start_pool(sites(1, 1)).pool), CHANGES[fact]
    traffic = rig.follow(failing=0)

    traffic.append(re.sub(pattern, replacement, traffic.text(3)))

    wait_until(lambda: rig.dag(traffic).missing_from_log == [fact])
    note = f"The log from HTCondor {'.'.join(map(str, version))} yields no {fact},"
    assert note in said(rig, "status")
    assert re.search(rf"{grade} dags DAG 1: {note}", said(rig, "doctor"))

    traffic.write(1)

    wait_until(lambda: not rig.dag(traffic).missing_from_log)
