"""What was decided outlasts Redis, and is never made again."""

import json
import shutil
import time
from pathlib import Path

import pytest

from dagwarden.model import State
from dagwarden.pipeline.monitor import Monitor
from dagwarden.state import archive, event_file
from dagwarden.store import caps, keys
from tests.integration.test_monitor import GOOD_POOLS, Loop, open_hole
from tests.support import traffic as events
from tests.support.waiting import wait_until

SAMPLE = Path(__file__).parents[1] / "data/record1"


@pytest.fixture
def loop(exhibit, tmp_path):
    return Loop(exhibit, tmp_path)


def shown(loop, traffic):
    return next(each for each in loop.exhibit.status()["dags"] if each["key"] == traffic.key)


def counts(dag):
    return {pool["name"]: (pool["successes"], pool["failures"]) for pool in dag["pools"]}


def restart(loop, lose_redis):
    if lose_redis:
        loop.exhibit.client.flushall()
        loop.exhibit.inbox.take_abandoned()
    loop.monitor = Monitor(loop.exhibit.plan, loop.clock)


def run_until(loop, condition):
    wait_until(lambda: loop.run(seconds=0.5) or condition(), seconds=30, every=0.01)


def settle(loop):
    """Long enough for whatever would be decided, the collector's answer included."""
    witness = loop.follow(share_exclusions=False)
    open_hole(witness)
    loop.run_until_excluded(witness, "hole")
    loop.run(turns=10, seconds=2)


def end(loop, traffic):
    registry = loop.exhibit.registry
    registry.update(registry.get(traffic.key), ended=loop.clock.time(), exit_code=1)


@pytest.mark.parametrize("lose_redis", [True, False])
@pytest.mark.parametrize("is_saved", [True, False])
def test_a_running_dag_decides_nothing_again(loop, lose_redis, is_saved):
    traffic = loop.follow()
    open_hole(traffic)
    loop.run_until_excluded(traffic, "hole")
    loop.run(turns=4 * is_saved, seconds=2)
    before = shown(loop, traffic)

    restart(loop, lose_redis)
    settle(loop)

    after = shown(loop, traffic)
    assert (after["decisions"], counts(after)) == (before["decisions"], counts(before))
    assert loop.states(traffic) == {"hole": State.EXCLUDED}
    traffic.write(10, ["another"], code=1)
    loop.run_until_excluded(traffic, "another")


def test_an_exclusion_that_has_run_out_does_not_come_back_with_the_log(loop):
    traffic = loop.follow(exclusion_seconds=30)
    open_hole(traffic)
    loop.run_until_excluded(traffic, "hole")
    run_until(loop, lambda: loop.states(traffic) == {"hole": State.PROBATION})
    loop.override(traffic, "pool1")
    loop.run(turns=4, seconds=2)
    before = shown(loop, traffic)["decisions"], loop.exhibit.run("events").stdout

    restart(loop, lose_redis=True)
    loop.run(turns=3)
    restart(loop, lose_redis=False)  # in the middle of reading the log again
    settle(loop)

    assert shown(loop, traffic)["decisions"] == before[0]
    assert loop.exhibit.run("events").stdout.startswith(before[1])
    assert loop.states(traffic) == {"hole": State.PROBATION, "pool1": State.EXCLUDED}


def test_an_ended_dag_is_the_same_without_redis_and_without_its_log(loop):
    traffic = loop.follow()
    open_hole(traffic)
    loop.run_until_excluded(traffic, "hole")
    end(loop, traffic)
    run_until(loop, lambda: shown(loop, traffic)["settled"])
    before = shown(loop, traffic)
    traffic.log.unlink()

    restart(loop, lose_redis=True)
    settle(loop)

    assert before["decisions"]
    assert shown(loop, traffic) == before


def test_a_dag_that_ended_unseen_is_counted_and_nothing_is_decided_or_shared(loop):
    traffic = loop.follow()
    loop.exhibit.registry.unconfirmed(traffic.key).touch()  # as a monitor does after a gap
    restart(loop, lose_redis=False)
    open_hole(traffic)
    notes = f"dagwarden {traffic.key} 0 work"
    failed = events.started(7, "hole", "h") + events.exited(7, 1)
    traffic.append(events.submitted(7, "saved", notes) + failed)
    traffic.append(events.submitted(8, "saved", notes) + events.started(8, GOOD_POOLS[0], "g"))
    traffic.append(events.exited(8, 0))

    settle(loop)
    end(loop, traffic)
    run_until(loop, lambda: shown(loop, traffic)["settled"])

    dag = shown(loop, traffic)
    assert (dag["decisions"], counts(dag)["hole"]) == ([], (0, 11))
    assert loop.states(loop.follow()) == {}


def test_the_service_asks_whether_a_dag_has_ended_before_it_decides(start_rig):
    """No schedd answers here, which leaves what DAGMan wrote at its end."""
    rig = start_rig()
    ended, running = rig.follow(failing=0), rig.follow(failing=0, share_exclusions=False)
    rig.dagwarden("down")
    metrics = {"dagman_id": "1", "end_time": time.time(), "exitcode": 1}
    Path(f"{rig.registry.get(ended.key).dag}.metrics").write_text(json.dumps(metrics))
    open_hole(ended)
    open_hole(running)

    rig.dagwarden("up")

    wait_until(lambda: rig.dag(running).decisions and rig.counts(ended) == ended.truth)
    rig.dagwarden("down")
    assert not archive.load(rig.registry.folder_of(ended.key)).summary.decisions
    assert not rig.home.shared_exclusions.exists()


def test_a_summary_that_only_redis_has_becomes_a_record(loop):
    dag = loop.exhibit.add_dag(12, ended=time.time(), exit_code=0)
    dag.decide("Bad", "excluded", examples=dag.fail("Bad", 3))
    dag.state.close(3600)
    before = shown(loop, dag)

    loop.run()
    loop.exhibit.client.flushall()

    assert shown(loop, dag) == before


def test_a_full_inbox_loses_no_refund_and_no_override(loop, tmp_path):
    traffic, inbox = loop.follow(), loop.exhibit.inbox
    dag = loop.monitor._dags[traffic.key]
    inbox.send(*["{}"] * caps.INBOX_RECORDS)

    dag.state.send(["a refund"])
    loop.monitor._send()

    assert loop.exhibit.client.xrevrange(keys.INBOX, count=1)[0][1] == {"record": "a refund"}
    with pytest.raises(FileNotFoundError):
        inbox.spool_and_send(tmp_path / "no spool", traffic.key, "id", "an override")


def test_only_the_newest_events_are_kept(exhibit, monkeypatch):
    monkeypatch.setattr(caps, "EVENTS", 3)
    file = event_file.EventFile(exhibit.home.events)

    for number in range(7):
        exhibit.service.announce(json.dumps({"number": number}))
        file.catch_up(exhibit.service)

    assert [event["number"] for _, event in event_file.load(exhibit.home.events)] == [4, 5, 6]


def test_format_1_of_the_record_opens_whole(loop):
    exhibit = loop.exhibit
    ended = exhibit.register(1, ended=archive.load(SAMPLE / "ended").ended, exit_code=1)
    running = exhibit.register(2)
    for each, name in ((ended, "ended"), (running, "running")):
        shutil.copytree(SAMPLE / name, exhibit.registry.folder_of(each.key), dirs_exist_ok=True)
    shutil.copy(SAMPLE / "events.jsonl", exhibit.home.events)

    loop.run(turns=3)

    assert counts(shown(loop, ended))["hole"] == (0, 10)
    for each in (ended, running):
        first = shown(loop, each)["decisions"][0]
        assert (first["pool"], first["state"]) == ("hole", "excluded")
    assert exhibit.client.get(keys.of_dag(running.key, keys.SNAPSHOT))
    assert "excluded   hole" in exhibit.run("events").stdout
