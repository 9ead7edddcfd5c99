"""Logs from each version's daemons, whichever version the other tests run on."""

import json
from pathlib import Path

import pytest

from dagwarden.condor.log import whole_log
from tests.support import sample_log

SAMPLES = Path(__file__).parents[1] / "data/logs"


@pytest.mark.parametrize("version", [(23, 9, 6), (25, 14, 1)], ids=str)
def test_each_versions_log_gives_the_same_attempts(version):
    sample_log.assert_is_read_rightly(SAMPLES / f"{'.'.join(map(str, version))}.log", version)


def test_a_transfer_shadows_events_are_no_attempts(tmp_path):
    text = (SAMPLES / "25.14.1.log").read_text()
    of_job = [block for block in text.split("...\n") if "(005.000.000)" in block]
    shadows = [block.replace("(005.000.", "(005.-1000.") + "...\n" for block in of_job[1:3]]
    (log := tmp_path / "nodes.log").write_text(text + "".join(shadows))

    assert [block[:3] for block in shadows] == ["001", "005"]
    sample_log.assert_is_read_rightly(log, (25, 14, 1))
    assert all(event.proc == 0 for event in whole_log.read(log))


def test_a_json_log_names_the_node_in_its_structured_notes(tmp_path):
    event = {"EventTypeNumber": 0, "EventTime": "2026-01-01T00:00:00", "Cluster": 7, "Proc": 0}
    event["StructuredNotes"] = {"DAGNodeName": "fit", "JobBatchName": "x.dag+1"}
    (log := tmp_path / "job.log").write_text(json.dumps(event) + "\n")

    assert [event.node for event in whole_log.read(log)] == ["fit"]
