"""What an attempt tells of its machine: traits, the lack of a pool, and a transfer that stalls."""

import json
import time

import classad2
import pytest

from dagwarden.condor.log import whole_log
from dagwarden.condor.log.locator import Locator
from dagwarden.condor.log.traits import LONGEST_VALUE, MOST_GPUS, SlotTraits
from dagwarden.condor.transfers import Transfer
from dagwarden.config import Settings
from dagwarden.job import queued
from dagwarden.job.expressions import Naming
from dagwarden.job.terms import Terms
from dagwarden.model import Amendment, Attempt, Trait
from dagwarden.store import records
from tests.support.traffic import event, evicted, exited, held, started, submitted
from tests.unit.test_event_log import KEY, parsed, tracker

DEFAULT = Settings().trait_attributes
OLD_CPU = (Trait("Microarch", "x86_64-v2"),)
NOW = float(int(time.time()))


def start(cluster, *lines, slot="slot1_1@h"):
    told = "".join(f"\n\t{line}" for line in (f"SlotName: {slot}", 'Machine = "host"', *lines))
    return event(1, cluster, f"Job executing on host: <10.0.0.1:1>{told}")


def card(name, model="A40", driver=12.2):
    return f'GPUs_{name} = [ Id = "{name}"; DeviceName = "{model}"; DriverVersion = {driver} ]'


def fed(reader, text):
    for each in parsed(text):
        reader.feed(each)
    return [each for each in reader.take_news() if isinstance(each, Attempt)]


def restarted(reader):
    return tracker({name: state for name, state in reader.take_changes().items() if state})


@pytest.mark.parametrize("value", ['"a \\"b\\""', "12.2", "8.0", "0.0", "-3", "true", "1.5E+30"])
def test_a_value_is_what_string_gives_in_a_classad(value):
    (attempt,) = fed(tracker(traits=["X"]), start(7, f"x = {value}"))
    assert attempt.traits == (("X", classad2.ExprTree(f"string({value})").eval()),)


@pytest.mark.parametrize("value", ["Y + 1", "undefined", '""', f'"{"x" * 101}"', "{ 1 }"])
def test_what_no_exclusion_could_match_is_no_trait(value):
    assert fed(tracker(traits=["X"]), start(7, f"X = {value}"))[0].traits == ()


def test_a_gpu_job_has_its_cards_and_what_they_share():
    text = start(7, card("a"), card("b", driver=13.0))
    (attempt,) = fed(tracker(traits=DEFAULT), text)
    assert attempt.traits == (
        ("GPUs_DeviceName", "A40"),
        ("AssignedGPUs", "a"),
        ("AssignedGPUs", "b"),
    )


def test_a_json_log_gives_the_same_traits(tmp_path):
    props = {"Microarch": "x86_64-v2", "GPUs_a": {"Id": "a", "DeviceName": "A40"}}
    props["GPUs_a"]["DriverVersion"] = 12.2
    ad = {"EventTypeNumber": 1, "Cluster": 7, "Proc": 0, "EventTime": "2026-01-01T00:00:00"}
    (log := tmp_path / "log").write_text(json.dumps(ad | {"ExecuteProps": props}))
    (as_text,) = parsed(start(7, 'Microarch = "x86_64-v2"', card("a")))

    found = [SlotTraits(DEFAULT).of_start(each) for each in (*whole_log.read(log), as_text)]

    assert found[0] == found[1] and len(found[0]) == 4


def test_a_watched_job_is_made_to_log_traits_and_keeps_none_in_its_ad():
    terms = Terms(
        pool_attribute="Site", host_attribute="Host", trait_attributes=("Cpu",), max_refunds=1
    )
    edits = queued.placing({"userlogexecuteeventattrs": '"Mine"'}, terms)
    assert [edits[name] for name in queued.LISTS] == [
        '"Mine,Site,Host,Cpu,AssignedGPUs"',
        '"Site,Host"',
    ]


def test_traits_last_through_a_restart():
    reader = tracker(traits=DEFAULT)
    fed(reader, start(7, 'Microarch = "x86_64-v2"'))
    assert fed(restarted(reader), exited(7, 1))[0].traits == OLD_CPU


def test_a_failure_before_the_start_has_its_slots_traits_and_no_other_jobs_gpu():
    text = start(7, 'Microarch = "x86_64-v2"', 'AssignedGPUs = "a"')
    text += held(8, 13, 2, "Error from slot1_2@h: no input") + held(9, 13, 2, "Error from s@g: no")
    assert [each.traits for each in fed(tracker(traits=DEFAULT), text)[1:]] == [OLD_CPU, ()]


def test_the_longest_amendment_fits_in_a_record():
    names, value = [f"A{n:063}" for n in range(16)], '\\"' * LONGEST_VALUE
    cards = ",".join([value] * 2 * MOST_GPUS)
    text = start(7, *(f'{name} = "{value}"' for name in names), f'AssignedGPUs = "{cards}"')
    attempt = fed(tracker(traits=names), text + held(7, 3, 0, "x" * 9000))[-1]

    assert len(attempt.traits) == 16 + MOST_GPUS
    assert records.read(records.from_log(KEY, Amendment(attempt, attempt))).attempt == attempt


def test_a_machine_with_no_pool_costs_no_look_up_and_raises_no_alarm():
    reader = tracker()
    (running,) = fed(reader, start(7))
    reader, locator = restarted(reader), Locator({}, Naming("GLIDEIN_Site", "Machine"), time)

    assert locator.question(parsed(exited(7, 1)), reader.unplaced_slot) is None
    (ended,) = fed(reader, exited(7, 1))

    assert [(each.pool, each.host) for each in (running, ended)] == [(None, "host")] * 2
    assert reader.legibility.missing() == []


def stalled(before=""):
    reader = tracker()
    fed(reader, submitted(7, "a", "", NOW - 99) + before)
    reader.settle(NOW)
    reader.take_news()
    reader.note_transfer(Transfer((7, 0), NOW - 30, "slot1@h", "A", "h"))
    return reader


@pytest.mark.parametrize(
    ("sequel", "expected"),
    [
        (started(7, "A", "h", NOW) + exited(7, 0, NOW + 5), [(1, "A", "exit", 5)]),
        (held(7, 13, 2, "no input", NOW), [(1, "A", "hold", 30)]),
        (
            evicted(7, NOW) + started(7, "A", "h", NOW + 9) + exited(7, 0, NOW + 14),
            [(1, "A", "evict", 30), (2, "A", "exit", 5)],
        ),
        (
            started(7, "B", "g", NOW) + exited(7, 0, NOW + 5),
            [(1, "A", "evict", 30), (2, "B", "exit", 5)],
        ),
    ],
    ids=["runs", "fails", "is moved", "vanishes"],
)
def test_a_long_transfer_begins_an_attempt_that_is_counted_once(sequel, expected):
    reader = stalled()
    (running,) = reader.take_news()
    reader = restarted(reader)
    assert (running.pool, running.host, running.started) == ("A", "h", NOW - 30)
    assert (reader.counts.in_state("transferring"), reader.has_idle_jobs) == (1, False)

    reader.note_transfer(Transfer((7, 0), NOW - 30, "slot1@h", "A", "h"))
    ends = [each for each in fed(reader, sequel) if each.ended]

    assert [(e.run, e.pool, e.ending, e.ended - e.started) for e in ends] == expected


def test_a_job_that_was_moved_during_its_transfer_is_watched_until_it_starts_again():
    reader = stalled()
    fed(reader, evicted(7, NOW))
    reader.settle(NOW + 9)
    assert reader.refetching == {(7, 0)}

    fed(reader, started(7, "B", "g", NOW + 9))
    assert not reader.refetching


@pytest.mark.parametrize(
    "since",
    [evicted(7, NOW - 9), started(7, "A", "h", NOW - 9), exited(7, 0, NOW - 9)],
    ids=["evicted", "started", "ended"],
)
def test_word_of_a_transfer_that_the_log_has_overtaken_is_dropped(since):
    assert stalled(since).take_news() == []
