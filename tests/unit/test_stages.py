"""Ingest, decide and push, each by itself: no Redis, and no time but the test's."""

from concurrent.futures import Future
from pathlib import Path
from unittest.mock import Mock

import pytest

from dagwarden.condor.rate_limit import Urgency
from dagwarden.condor.session import Session
from dagwarden.config import Settings
from dagwarden.dag.layout import running_mark
from dagwarden.model import (
    AnswerPending,
    Attempt,
    Ending,
    Outcome,
    Place,
    Restriction,
    State,
)
from dagwarden.pipeline.decide.decider import Decider, amendments
from dagwarden.pipeline.discover.starts import Starts
from dagwarden.pipeline.ingest.log_reader import LogReader
from dagwarden.pipeline.push.reconciler import STRAGGLER_SECONDS, Reconciler
from dagwarden.policy.policy import Policy
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from dagwarden.store import records
from dagwarden.store.desired import DesiredState
from tests.support import rig, traffic
from tests.support.clock import ManualClock

KEY, NOW = "ab" * 16, 1_800_000_000.0


def registration(settings=None, **files):
    settings = Settings(pool_attribute="GLIDEIN_Site", **settings or {})
    kind = WorkflowKind.GUARDED_DAG if "guard" in files else WorkflowKind.WATCHED_DAG
    return Registration(
        key=KEY,
        kind=kind,
        dag=Path("x.dag"),
        settings=settings,
        environment={},
        created=NOW,
        **files,
    )


def read(reader):
    reader.read()
    progress = reader.take_progress()
    return [records.read(text).attempt.ending for text in progress.records], progress


def test_an_eviction_is_sent_once_no_hold_has_followed_it(tmp_path):
    clock, log = ManualClock(), tmp_path / "nodes.log"
    log.write_text(traffic.started(7, "A", "h") + traffic.event(4, 7, "Job was evicted.\n\tx"))
    reader = LogReader(registration(log=log), {}, {}, None, clock)

    assert read(reader)[0] == [Ending.NONE]
    clock.advance(4)
    assert read(reader)[0] == [Ending.EVICT]


class LookupsThatFindPoolA:
    def submit(self, _, question):
        answers = Future()
        answers.set_result(dict.fromkeys(question.slots, ("A", "h")))
        return answers


def test_a_watched_job_that_names_its_host_alone_has_its_pool_looked_up(tmp_path):
    """So a job logs its start if our edit reaches it between its match and its start."""
    log, start = tmp_path / "nodes.log", traffic.started(7, "A", "h")
    log.write_text(start.replace('\tGLIDEIN_Site = "A"\n', "") + traffic.exited(7, 0))
    reader = LogReader(registration(log=log), {}, {}, LookupsThatFindPoolA(), ManualClock())

    reader.read()
    _, progress = read(reader)

    assert [records.read(text).attempt.pool for text in progress.records] == ["A", "A"]


def test_a_new_reader_goes_on_from_the_last_ones_progress(tmp_path):
    clock, log = ManualClock(), tmp_path / "nodes.log"
    log.write_text(traffic.started(7, "A", "h"))
    _, progress = read(LogReader(registration(log=log), {}, {}, None, clock))
    log.write_text(log.read_text() + traffic.exited(7, 0))

    endings, later = read(
        LogReader(registration(log=log), progress.cursors, progress.jobs, None, clock)
    )

    assert endings == [Ending.EXIT]
    assert records.read(later.records[0]).attempt.pool == "A"


class SlowCollector:
    has_other_pools = None  # until it has answered

    def look_ahead(self, pool):
        pass

    def hosts(self, pool):
        raise AnswerPending

    def has_slot_besides(self, slots, within=None):
        raise AnswerPending

    def has_pool_besides(self, pools):
        if self.has_other_pools is None:
            raise AnswerPending
        return self.has_other_pools


def decider(machines=None, **settings):
    dag = registration(settings, guard=Path("x.dag.dagwarden"))
    return Decider(dag, Policy(dag.settings), machines or SlowCollector(), None)


def failure(cluster=7, node="fit", ending=Ending.EXIT):
    attempt = Attempt(cluster, 0, 1, node, "k", "A", "h", NOW - 1, NOW, Outcome.FAILURE, ending, 1)
    return records.AttemptRecord(1, KEY, attempt)


def completion(cluster, **results):
    return records.read(traffic.completion(KEY, cluster, **results))


def test_only_what_overrules_a_job_comes_back_as_an_amendment():
    overruled = [completion(1, result=1, job_result=0), completion(2, result=0, job_result=3)]
    hooks_word = records.Reclassification(1, KEY, "id", NOW, 3, "neutral")
    agreeing = [completion(4), completion(5, result=2, job_result=1), failure()]

    assert amendments([*agreeing, *overruled, hooks_word]) == [*overruled, hooks_word]


@pytest.mark.parametrize(
    ("has_other_pools", "detours"), [(True, {"fit": "A", "plot": "A"}), (False, {})]
)
def test_a_detour_waits_for_the_collector_and_the_advice_does_not(has_other_pools, detours):
    deciding = decider(collector := SlowCollector())
    deciding.consume([failure(), failure(8, "plot", Ending.REQUEUE)])

    first = deciding.decide(NOW)
    collector.has_other_pools = has_other_pools

    assert [job.cluster for each in first.publication.desired.advice for job in each.jobs] == [8]
    assert first.detours == {}
    assert deciding.wants_review(NOW)
    assert deciding.decide(NOW).detours == detours
    assert not deciding.wants_review(NOW)


@pytest.mark.parametrize(("is_repeat", "expected"), [(False, 1), (True, 0)])
def test_records_taken_in_again_call_no_hook_and_announce_nothing(is_repeat, expected):
    deciding = decider(hooks=("mine:hook",))
    refund = records.Refund(1, KEY, "id", NOW, "fit", [7], ["A"])

    deciding.consume([completion(7), refund], is_repeat=is_repeat)

    news = deciding.decide(NOW).publication
    assert (len(news.calls), len(news.events)) == (expected, expected)


def test_a_factorys_old_epoch_asks_for_edits_only_while_stragglers_may_come(tmp_path):
    clock = ManualClock()
    schedd = Mock(values=Mock(return_value=[]))
    reconciler = Reconciler(
        registration(), tmp_path, Session(schedd, clock), Mock(hlen=lambda _: 1), None
    )
    desired = records.encode(
        DesiredState((Restriction(Place("A"), State.EXCLUDED, NOW, None, ""),))
    )

    def asks_for_an_edit(epoch):
        reconciler.take(desired, "1", {epoch})
        if step := reconciler.next_step(Urgency.EXCLUSION):
            step()
        return bool(step)

    assert [asks_for_an_edit("0"), asks_for_an_edit("0")] == [True, True]
    clock.advance(STRAGGLER_SECONDS + 1)
    assert [asks_for_an_edit("0"), asks_for_an_edit("5")] == [False, True]


def test_a_dag_that_ended_long_ago_is_looked_at_only_when_the_spool_tells_of_it(tmp_path):
    home, clock = Home(tmp_path, "ap"), ManualClock()
    home.create()
    registry = Registry(home)
    key, log = rig.register(registry, tmp_path, {}, cluster=1)
    ended = [registry.update(registry.get(key), ended=clock.time())]
    discovery = Starts(registry, home.spool, None, clock)
    log.write_text("It runs again.")
    assert discovery.stirring(ended) == ended

    clock.advance(601)
    assert discovery.stirring(ended) == []

    running_mark(home.spool, key).touch()
    assert discovery.stirring(ended) == ended
