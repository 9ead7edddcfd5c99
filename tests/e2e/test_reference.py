"""The reference scenario, with default settings and DAGMan's default log scan.

Nodes and waste are counted from HTCondor's history, and never from our counters.
"""

import json
from urllib.request import urlopen

import psutil
import pytest

from dagwarden.demo import scenario
from dagwarden.files import locked
from tests.support import reference
from tests.support.waiting import wait_until

# What a black hole eats before its decision depends on how the processor is shared.
pytestmark = pytest.mark.alone


def _watch(ap, **shape):
    """The user attaches before the first job is submitted."""
    ap.dagwarden("up")
    cluster = reference.submit(ap, guarded=False, **shape)
    ap.dagwarden("watch", cluster)
    return cluster


def _restricted(ap):
    return "".join(path.read_text() for path in ap.home.glob("*/dags/*/pushed.json"))


@pytest.fixture
def start(start_pool, tmp_path_factory):
    """Runs may overlap once their decisions are in, since from then on their jobs only sleep."""

    def start(*options, watch=False, **shape):
        with locked(tmp_path_factory.getbasetemp().parent / "reference.lock"):
            ap = start_pool(scenario.SLOTS)
            cluster = (_watch if watch else reference.submit)(ap, *options, **shape)
            for pool in scenario.BAD_POOLS:
                wait_until(lambda pool=pool: pool in _restricted(ap), every=0.2)
        return ap, cluster

    return start


def test_two_black_holes_cost_no_node_and_few_attempts(start, record_property):
    ap, cluster = start()

    outcome = reference.finish(ap, cluster)

    record_property("wasted", outcome.wasted)
    assert outcome.done == 100
    assert 0 < outcome.wasted <= 5
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert dag["exit_code"] == 0
    assert dag["completions"] == 100
    assert reference.ever_excluded(dag) == set(scenario.BAD_POOLS)
    assert_several_workers_count(ap)
    assert_metrics_agree(ap, outcome)
    assert_the_dags_ad_agrees(ap, cluster, outcome)


def assert_several_workers_count(ap):
    processes = json.loads(next(ap.home.glob("*/processes.json")).read_text())
    assert len(psutil.Process(processes["parts"]["counter"][0]).children()) >= 2


def assert_metrics_agree(ap, outcome):
    page = urlopen(ap.status()["url"] + "/metrics").read().decode()
    lines = [line for line in page.splitlines() if line.startswith("dagwarden_attempts_total")]
    for pool in scenario.BAD_POOLS:
        (line,) = (each for each in lines if f'"{pool}"' in each and '"failure"' in each)
        assert float(line.split()[-1]) == outcome.failures[pool]


def assert_the_dags_ad_agrees(ap, cluster, outcome):
    (ad,) = ap.history(f"ClusterId == {cluster}", "DagwardenStatus")
    pools = ad["DagwardenStatus"]["Pools"]
    assert {
        pool["Name"]: pool["Successes"] for pool in pools if pool["Successes"]
    } == outcome.successes
    assert {
        pool["Name"]: pool["Failures"] for pool in pools if pool["Failures"]
    } == outcome.failures


@pytest.mark.parametrize(
    "way", ["--post-shim", pytest.param("--no-post-shim", marks=pytest.mark.soak)]
)
def test_with_no_retry_line_no_node_is_lost(start, way):
    ap, cluster = start(way, retries=None)

    outcome = reference.finish(ap, cluster)

    assert outcome.done == 100
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert outcome.wasted > 0
    assert reference.counts(dag, "refunds") == outcome.failures


def test_watch_loses_no_job_that_it_reached_before_its_start(start, record_property):
    """Nothing can reach a job that starts, and fails, in the moment after DAGMan submits it."""
    ap, cluster = start(retries=None, watch=True)

    outcome = reference.finish(ap, cluster)

    ours = f"DAGManJobId == {cluster}"
    reached = ap.history(f"{ours} && MATCH_EXP_DagwardenStart isnt undefined", "ExitCode")
    late = f"{ours} && ExitCode != 0 && (NumJobStarts > 1 || JobStartDate - QDate > 5)"
    record_property("reached, done", (len(reached), outcome.done))
    assert [job["ExitCode"] for job in reached] == [0] * len(reached)
    assert not ap.history(late, "ClusterId")
    dag = reference.assert_counts_equal_history(ap, cluster)
    assert reference.counts(dag, "refunds").total() == outcome.wasted - (100 - outcome.done) > 0


@pytest.mark.soak
def test_a_hold_and_release_loop_is_stopped(start, record_property):
    loop = "on_exit_hold = ExitCode != 0\nperiodic_release = true"
    ap, cluster = start(submit_lines=loop)

    outcome = reference.finish(ap, cluster)

    record_property("wasted", outcome.wasted)
    assert outcome.done == 100
    assert 0 < outcome.wasted <= 20
    dag = reference.settled(ap, cluster)
    assert reference.counts(dag, "failures").total() == outcome.wasted
    assert reference.ever_excluded(dag) == set(scenario.BAD_POOLS)
