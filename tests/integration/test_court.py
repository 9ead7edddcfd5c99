"""The court's snapshots, which are all that keeps a DAG's journal short."""

from dagwarden.service import court
from dagwarden.service.keepsakes import Keepsakes

from dagwarden.model import Action, Override, Place
from dagwarden.pipeline.dag_files import Follower
from dagwarden.store import keys, records
from dagwarden.store.batch import Batch
from dagwarden.store.dag_state import Ledger


def test_a_verdict_at_every_sitting_does_not_put_off_the_snapshot_for_ever(
    exhibit, tmp_path, monkeypatch
):
    monkeypatch.setattr(court, "SNAPSHOT_SHARE", 1e9)
    monkeypatch.setattr(court, "MOST_UNSAVED_RECORDS", 2)
    dag, calls = exhibit.add_dag(12).registration, Batch(exhibit.client)
    ledger = Ledger(calls, exhibit.home.id, dag.key)
    sitting = court.Court(dag, ledger, Follower(dag, ledger, None), Keepsakes(dag, tmp_path), None)
    journal = []

    for number in range(4):
        order = Override(Action.EXCLUDE, Place(f"pool{number}"), 100.0)
        exhibit.count(records.from_order(dag.key, f"order{number}", order))
        ledger.fetch_journal()
        calls.send()
        sitting.hear()
        assert sitting.decide(100.0, thorough=True)
        calls.send()
        journal.append(exhibit.client.llen(keys.of_dag(dag.key, "journal")))

    assert journal == [1, 0, 1, 0]
