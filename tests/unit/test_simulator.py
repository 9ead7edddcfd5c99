from dataclasses import replace
from statistics import fmean
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from bench.simulator import batch
from bench.simulator.__main__ import main
from bench.simulator.run import LIMIT, OURS, RULES, simulate
from bench.simulator.scenarios import HUGE, REFERENCE, SCENARIOS
from bench.simulator.summary import Summary, misses


def runs(scenario, rule=OURS, seeds=4):
    scenario = SCENARIOS.get(scenario, scenario)
    return [simulate(scenario, RULES[rule], seed) for seed in range(500, 500 + seeds)]


@pytest.mark.parametrize(
    ("rule", "scan_seconds", "wasted", "lost"),
    [("none", 1, 304, 68), ("none", 5, 240, 36), ("stock recipe", 1, 116, 0)],
)
def test_it_agrees_with_the_real_pool(rule, scan_seconds, wasted, lost):
    summary = Summary.of(runs(replace(REFERENCE, scan_seconds=scan_seconds), rule, 20))

    assert summary.waste == pytest.approx(wasted, rel=0.05)
    assert summary.nodes_lost == pytest.approx(lost, rel=0.05)


@pytest.mark.parametrize("rule", RULES)
def test_a_seed_fixes_the_run(rule):
    first, other = runs(REFERENCE, rule, 2)

    assert runs(REFERENCE, rule, 1) == [first] != [other]


@pytest.mark.parametrize(
    "scenario",
    [
        "reference",
        "reference, hold loop",
        "reference, no RETRY",
        "reference, 20 nodes, no RETRY",
        "reference, a kind for each node",
    ],
)
def test_the_reference_wastes_at_most_20_attempts_and_finishes_every_node(scenario):
    results = runs(scenario, seeds=20)

    assert max(result.wasted_attempts for result in results) <= 20
    assert {result.nodes_done for result in results} == {SCENARIOS[scenario].nodes}


def test_ten_times_the_nodes_waste_at_most_three_times_as_much():
    small, large = (Summary.of(runs(name)) for name in ("reference", "reference, 1,000 nodes"))

    assert small.waste < large.waste <= 3 * small.waste


@pytest.mark.parametrize("scenario", ["reference, bug everywhere, loaded", "bug everywhere"])
def test_a_bug_everywhere_runs_as_it_would_unguarded(scenario):
    for ours, plain in zip(runs(scenario), runs(scenario, "none"), strict=True):
        assert (ours.exclusions, ours.refunds, ours.attempts) == (0, 0, plain.attempts)
        assert ours.makespan <= plain.makespan + 30


@pytest.mark.parametrize(
    "scenario",
    [
        "total holes",
        "slow holes",
        "half-failing holes",
        "holes open late",
        "one sick host",
        "7 of 10 pools bad",
    ],
)
def test_bad_places_cost_no_node_and_no_healthy_slot_time(scenario):
    ours, plain = Summary.of(runs(scenario, seeds=2)), Summary.of(runs(scenario, "none", 2))

    assert (ours.nodes_lost, ours.blocked_percent) == (0, 0)
    assert ours.waste < 0.7 * plain.waste


@pytest.mark.parametrize(
    "scenario",
    ["outage everywhere", "30% poisoned nodes", "10 healthy pools", "200 healthy pools"],
)
def test_healthy_pools_keep_their_work_where_a_threshold_takes_it(scenario):
    assert Summary.of(runs(scenario, seeds=6)).blocked_percent <= 0.5
    assert Summary.of(runs(scenario, "threshold", 3)).blocked_percent > 0.5


def test_a_wave_of_broken_retries_on_a_large_grid_is_no_fault_of_the_pools():
    scenario = replace(HUGE, pools=40, hosts=50, nodes=4000, faults=(), poisoned_share=0.3)

    assert Summary.of(runs(scenario, seeds=1)).blocked_percent <= 0.5


def test_a_repaired_pool_returns_to_full_use():
    healed, broken = (Summary.of(runs(name)) for name in ("holes heal", "total holes"))

    assert healed.makespan < 0.95 * broken.makespan


def test_envoy_ejects_one_pool_in_ten_and_spark_both_holes():
    plain, envoy, spark, limit = (runs("total holes", r) for r in ("none", "Envoy", "Spark", LIMIT))
    waste = [fmean(r.wasted_attempts for r in results) for results in (limit, spark, envoy, plain)]

    assert 0 == waste[0] < waste[1] < 50 < 500 < waste[2] < waste[3]


def test_a_missed_target_is_named():
    good = Summary.of(runs(REFERENCE, seeds=1))
    bad = replace(good, waste=99, blocked_percent=1, nodes_lost=2)

    assert misses({OURS: good, "rival": bad}) == []
    assert len(misses({OURS: bad, "rival": good, LIMIT: good})) == 3


def test_the_command_prints_the_table(tmp_path):
    done = CliRunner().invoke(main, ["--seeds", "2", "--scenario", "reference", "--runs", tmp_path])

    header, _, row = done.stdout.splitlines()
    assert header == f"| scenario | {' | '.join(RULES)} |"
    assert row.startswith("| reference | 240 / 0% / 36 |")


def test_a_kept_run_is_used_again_until_the_code_behind_it_changes(tmp_path, monkeypatch):
    policy = tmp_path / "policy.py"
    monkeypatch.setattr(batch, "POLICY", [policy])
    workers = Mock(map=Mock(side_effect=map))

    def seeds_run(rule, count):
        results = batch.Batch(workers, tmp_path).results(REFERENCE, rule, range(500, 500 + count))
        assert results == runs(REFERENCE, rule, count)
        return workers.map.call_args.args[1]

    policy.write_text("old")
    assert (seeds_run(OURS, 1), seeds_run("none", 1)) == ([500], [500])
    assert seeds_run(OURS, 2) == [501]
    policy.write_text("new")
    assert (seeds_run(OURS, 2), seeds_run("none", 1)) == ([500, 501], [])
