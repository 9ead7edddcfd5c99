"""Names that running DAGs, shared Redis servers and scripts hold. Only a migration changes one."""

import json
from pathlib import Path

import msgspec
import pytest

from dagwarden.job import expressions
from dagwarden.model import Action, Override, Place
from dagwarden.pipeline import celery_app
from dagwarden.pipeline.decide import checkpoint
from dagwarden.pipeline.push import template
from dagwarden.state import edit_queue
from dagwarden.state.home import Home
from dagwarden.store import keys, records, scripts, service_state
from dagwarden.store.desired import DesiredState

KEY = "ab" * 16
ATTEMPT = [7, 0, 1, "fit", "k", "A", "h", 1.0, 2.0, "failure", "exit", 1, 0, "", "slot1@h"]
ATTEMPT += [[["Microarch", "x86_64-v2"]]]
SPOOLED = {"id": "x", "time": 1.0}
RECORDS = {
    "attempt": {"attempt": ATTEMPT, "was": ATTEMPT},
    "removal": {"removal": [7, 0, "fit", 2.0, True]},
    "completion": SPOOLED
    | {"node": "fit", "cluster": 7, "proc": 0, "retry": 0}
    | {"job_result": 1, "result": 1},
    "refund": SPOOLED | {"node": "fit", "clusters": [7], "pools": ["A"]},
    "order": SPOOLED | {"action": "trust", "pool": "A", "host": None, "until": 9.0, "by": "me"},
    "reclassify": SPOOLED | {"cluster": 7, "outcome": "neutral"},
}


def test_redis_keys():
    shared = [keys.INBOX, keys.WAKE_FLAG, keys.REJECTS, keys.TOTALS, keys.CELERY]
    assert shared == [
        f"dagwarden:1:{n}" for n in ("inbox", "awake", "rejects", "totals", "celery:")
    ]
    assert keys.GROUP == "counters"
    assert keys.of_dag("K", "part") == "dagwarden:1:dag:K:part"
    assert keys.of_access_point("H", "part") == "dagwarden:1:ap:H:part"
    assert (
        " ".join(keys.SUMMARY_PARTS) == "info counts timeline cursors desired decisions hooks queue"
    )
    assert " ".join(keys.WORKING_PARTS) == "home version seen jobs arrivals journal snapshot"
    assert " ".join(keys.ACCESS_POINT_PARTS) == "metrics events calls dirty"


def test_celery_tasks_and_queues():
    tasks = scripts.COUNT_TASK, service_state.PUSH_TASK, service_state.DISPATCH_TASK
    assert [*tasks, celery_app.HOOK_TASK] == [
        f"dagwarden.{name}" for name in ("count", "push", "dispatch", "hook")
    ]
    service = service_state.ServiceState(None, "H")
    assert (scripts.COUNT_QUEUE, service.push_queue, service.hook_queue) == (
        "count",
        "push-H",
        "hooks-H",
    )


def test_files():
    home = Home(Path("/h"), "ap")
    paths = home.dags, home.spool, home.redis_data, home.endpoint, home.revive, home.plan
    assert [str(path) for path in (*paths, home.lock, home.processes, home.url)] == [
        f"/h/ap/{name}"
        for name in (
            *("dags", "spool", "redis", "endpoint", "revive", "service.json"),
            *("supervisor.lock", "processes.json", "url"),
        )
    ]
    of_a_dag = (
        checkpoint.RECORDS_FILE,
        checkpoint.EVIDENCE_FILE,
        edit_queue.file_in(Path()).path.name,
    )
    assert of_a_dag == ("kept.jsonl", "evidence.json", "edits.json")
    assert str(home.shared_exclusions) == "/h/ap/exclusions.json"
    assert template.TEMPLATE == "template.sub"


@pytest.mark.parametrize("name", ["Dag", "Avoid", "Detour", "Kind", "Probe", "Spared", "Status"])
def test_job_attributes(name):
    assert getattr(expressions, name.upper()) == f"Dagwarden{name}"


@pytest.mark.parametrize("kind", RECORDS)
def test_each_record_is_read_and_written_with_its_released_keys(kind):
    released = {"v": 1, "type": kind, "dag": KEY} | RECORDS[kind]

    assert json.loads(records.encode(records.read(json.dumps(released)))) == released


def test_a_completion_from_an_earlier_shim_is_read():
    released = {"v": 1, "type": "completion", "dag": KEY} | RECORDS["completion"]

    assert records.read(json.dumps(released | {"has_retry": True})) == records.read(
        json.dumps(released)
    )


@pytest.mark.parametrize("defaults", [[()], ["", ()]], ids=["traits", "slot"])
def test_an_attempt_that_was_stored_without_its_later_fields_is_read(defaults):
    stored = ATTEMPT[: -len(defaults)]
    released = {"v": 1, "type": "attempt", "dag": KEY, "attempt": stored}

    assert list(records.read(json.dumps(released)).attempt) == stored + defaults


def test_an_override_that_vacates_says_so_when_it_is_read_again():
    override = Override(Action.EXCLUDE, Place("A"), 1.0, vacate=True)

    assert records.read(records.encode(records.from_override(KEY, "x", override))).override.vacate


@pytest.mark.parametrize(
    ("stored", "names"),
    [
        (
            DesiredState,
            "restrictions trusted in_doubt failing_everywhere detours_until overrides decided "
            "pauses advice own_results clean_pools silences",
        ),
        (template.Pushed, "epoch places own_results listed"),
        (edit_queue.EditQueue, "calls template waiting"),
        (edit_queue.Edit, "on values job release"),
        (checkpoint.Heading, "format pool host rule key created"),
    ],
)
def test_json_keys(stored, names):
    assert [field.encode_name for field in msgspec.structs.fields(stored)] == names.split()
