from dataclasses import replace
from itertools import pairwise, product
from statistics import fmean
from unittest.mock import Mock

import classad2
import pytest
from click.testing import CliRunner

from bench.simulator import batch
from bench.simulator.__main__ import main
from bench.simulator.clock import EPOCH
from bench.simulator.run import ALONE, LIMIT, OURS, RULES, SPARK, simulate
from bench.simulator.scenario import SECOND_KIND, Fault
from bench.simulator.scenarios import (
    BUSY,
    GRID,
    HANGS,
    HEALTHY,
    HUGE,
    LONE,
    REFERENCE,
    SCENARIOS,
    SMALL,
)
from bench.simulator.second_opinion import TERMS, Memo
from bench.simulator.service import Service
from bench.simulator.summary import Summary
from bench.simulator.targets import misses, shortfalls
from dagwarden.job import second_opinion
from dagwarden.model import Advice, Decisions, Ending, Outcome, ParkedJob, Place, Restriction, State

BUG = replace(REFERENCE, faults=(), poisoned_share=1.0)
QUIET = replace(REFERENCE, faults=())


def runs(scenario, rule=OURS, seeds=4):
    scenario = SCENARIOS.get(scenario, scenario)
    return [simulate(scenario, RULES[rule], seed) for seed in range(500, 500 + seeds)]


@pytest.mark.parametrize(
    ("rule", "scan_seconds", "wasted", "lost"),
    [("none", 1, 304, 68), ("none", 5, 240, 36), ("stock recipe", 1, 116, 0)],
)
def test_it_agrees_with_the_real_pool_of_23_9(rule, scan_seconds, wasted, lost):
    summary = Summary.of(runs(replace(REFERENCE, scan_seconds=scan_seconds), rule, 20))

    assert summary.waste == pytest.approx(wasted, rel=0.05)
    assert summary.nodes_lost == pytest.approx(lost, rel=0.05)


@pytest.mark.parametrize(
    ("scenario", "rule", "real"),
    [
        (replace(REFERENCE, scan_seconds=1), "none", {"waste": 304, "nodes_lost": 68}),
        (REFERENCE, "none", {"waste": 244, "makespan": 50}),
        (REFERENCE, OURS, {"waste": 4, "nodes_lost": 0}),
        ("reference, hold loop", "none", {"waste": 114, "nodes_lost": 0}),
        (BUG, "none", {"makespan": 39}),
        ("bug in 60 nodes, RETRY 1", OURS, {"attempts": 140}),
    ],
)
def test_it_agrees_with_the_real_pool_of_25_14(scenario, rule, real):
    summary = Summary.of(runs(scenario, rule, 8))

    assert {figure: getattr(summary, figure) for figure in real} == pytest.approx(real, rel=0.05)


def test_its_jobs_decide_as_the_real_expressions_do():
    ad = classad2.ClassAd({"JobStatus": 1})
    for name, text in second_opinion.attributes(TERMS, "0").items():
        ad[name] = classad2.ExprTree(text)
    ad[second_opinion.RESULT], both = 1, (False, True)
    memos = product((2, 10), (-1, 0, 1, 2), (0, 1, 85), both, both, both, ((), (1,)))
    for memo in map(Memo._make, memos):
        ad[second_opinion.MEMO] = {
            **memo._asdict(),
            "own": [0, *memo.own],
            "room": True,
            "began": 5,
        }
        for head_start, is_in_doubt, seconds in product((0, 2), both, (1, 3601)):
            ad[second_opinion.HEAD_START], ad["LastRemoteWallClockTime"] = head_start, seconds
            ad[second_opinion.IN_DOUBT] = 5 * is_in_doubt
            ad["TransferOutputStats"] = {}
            ours = memo.deserves(1, head_start, is_in_doubt, seconds)
            assert ours == ad.eval(second_opinion.AGAIN), (memo, head_start, is_in_doubt, seconds)


@pytest.mark.parametrize("scenario", [each for each in LONE if each.faults], ids=lambda s: s.name)
def test_lone_and_scattered_holes_cost_plain_dagman_nodes_and_ours_none(scenario):
    assert all(result.nodes_lost for result in runs(scenario, "none", 2))
    assert {result.nodes_done for result in runs(scenario, seeds=2)} == {scenario.nodes}


def test_with_the_service_down_one_bad_pool_costs_no_node():
    results = runs(replace(SMALL, faults=(Fault(pools=1),)), ALONE)

    assert all(each.wasted_attempts and each.nodes_done == SMALL.nodes for each in results)


def test_a_broken_node_among_sound_ones_costs_one_extra_run_over_all_its_retries():
    for result in runs(replace(QUIET, job_seconds=5.0, poisoned_block=range(30, 60, 10))):
        assert (result.reruns, result.attempts) == (3, 100 + 3 * 3 + 3)


def test_a_cycle_fills_only_as_many_slots_as_the_schedd_offers_jobs():
    one_wave = replace(HEALTHY, nodes=80, job_spread=0.0)
    (limited,), (unlimited,) = (runs(replace(one_wave, offers=n), "none", 1) for n in (20, None))

    assert limited.makespan - unlimited.makespan == pytest.approx(3 * 20, abs=5)


def test_a_node_with_children_keeps_its_claim_for_them():
    chain = replace(HEALTHY, nodes=20, level_width=2, job_spread=0.0, negotiation_seconds=1000.0)

    (result,) = runs(chain, "none", 1)

    assert result.nodes_done == 20
    assert 10 * 120 < result.makespan < 1000 + 10 * 135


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
def test_the_reference_wastes_at_most_5_attempts_and_finishes_every_node(scenario):
    results = runs(scenario, seeds=6)

    assert max(result.wasted_attempts for result in results) <= 5
    assert {result.nodes_done for result in results} == {SCENARIOS[scenario].nodes}


def test_ten_times_the_nodes_waste_at_most_three_times_as_much():
    small, large = (Summary.of(runs(name)) for name in ("reference", "reference, 1,000 nodes"))

    assert small.waste < large.waste <= 3 * small.waste


@pytest.mark.parametrize("scenario", ["reference, bug everywhere, loaded", "bug everywhere"])
def test_a_bug_everywhere_costs_at_most_two_extra_runs_a_slot(scenario):
    shape = SCENARIOS[scenario]
    for ours, plain in zip(runs(scenario, seeds=2), runs(scenario, "none", 2), strict=True):
        assert (ours.exclusions, ours.refunds) == (0, 0)
        assert 0 < ours.attempts - plain.attempts <= 2 * shape.pools * shape.hosts * shape.slots


SLOW_TO_END = pytest.mark.xfail(
    reason="The first failures park, and so give up their claims: see docs/simulation.md.",
    raises=AssertionError,
    strict=True,
)


@pytest.mark.parametrize(
    "scenario",
    ["reference, bug everywhere, loaded", pytest.param("bug everywhere", marks=SLOW_TO_END)],
)
def test_a_bug_everywhere_ends_about_when_it_would_unguarded(scenario):
    for ours, plain in zip(runs(scenario, seeds=2), runs(scenario, "none", 2), strict=True):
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
    ("scenario", "rival"),
    [
        ("outage everywhere", SPARK),  # parked jobs fail too seldom in it to reach the threshold
        pytest.param("30% poisoned nodes", "threshold", marks=pytest.mark.soak),
        pytest.param("10 healthy pools", "threshold", marks=pytest.mark.soak),
        pytest.param("200 healthy pools", "threshold", marks=pytest.mark.soak),
    ],
)
def test_healthy_pools_keep_their_work_where_a_threshold_takes_it(scenario, rival):
    assert Summary.of(runs(scenario, seeds=6)).paused_percent <= 0.5
    assert Summary.of(runs(scenario, rival, 3)).paused_percent > 0.5


@pytest.mark.parametrize(
    ("scenario", "most_waste"),
    [
        ("good pools busy, no RETRY", 20),
        ("holes get the first jobs", 12),
        ("hole holds its jobs", 12),
        ("second DAG after two holes", 4),
        ("an old CPU at each of 10 sites, no RETRY", 9),
        ("outage of 50 s, no RETRY", 40),
        ("silent hole", 30),
    ],
)
def test_a_hard_hole_costs_little_and_no_node(scenario, most_waste):
    summary = Summary.of(runs(scenario, seeds=5))

    assert (summary.nodes_lost, summary.nodes_stranded) == (0, 0)
    assert 0 < summary.most_waste <= most_waste


@pytest.mark.parametrize(
    "scenario",
    [
        "jobs hang on a pool, vacate_stuck",
        "pool evicts within moments",
        "self-requeue, two holes",
        "pool bad for one kind",
        "long jobs, a start an hour",
        "old CPUs among pilots, no RETRY",
        "a hole among machines with no pool, no RETRY",
        "one bad slot of a host's eight, no RETRY",
        "transfers stall on a host, vacate_stuck",
    ],
)
def test_each_kind_of_hole_is_excluded_and_no_other_place(scenario):
    [result] = runs(scenario, seeds=1)

    assert result.nodes_done == SCENARIOS[scenario].nodes
    assert result.exclusions > result.false_exclusions == 0
    assert Summary.of([result]).blocked_percent <= 0.5


@pytest.mark.parametrize(
    "scenario",
    [
        "one pool 6x slower",
        "preemption everywhere",
        "one pool evicts all now and then",
        "self-requeue, no hole",
        "block of nodes with bad input",
        "big inputs, vacate_stuck",
    ],
)
def test_what_only_looks_like_a_hole_is_not_blamed(scenario):
    summary = Summary.of(runs(scenario, seeds=1))

    assert (summary.exclusions, summary.refunds) == (0, 0)
    assert summary.paused_percent < 0.1


@pytest.mark.parametrize(
    ("scenario", "seed"),
    [("10 healthy pools", 1), ("healthy pools, pilots", 2), ("healthy pools, pilots", 11)],
)
def test_a_run_of_bad_luck_where_one_job_in_ten_fails_anywhere_excludes_nothing(scenario, seed):
    result = simulate(SCENARIOS[scenario], RULES[OURS], seed)

    assert result.reruns > 50
    assert result.exclusions == 0


def test_a_hole_beside_two_long_jobs_does_not_use_up_a_parked_jobs_refunds():
    assert simulate(SCENARIOS["long jobs, a start an hour"], RULES[OURS], 67).nodes_lost == 0


def test_the_slow_successes_at_a_workflows_end_do_not_make_a_pool_look_bad():
    result = simulate(SCENARIOS["200 healthy pools"], RULES[OURS], 3)

    assert result.reruns > 500
    assert result.exclusions == 0


@pytest.mark.soak
def test_a_wave_of_broken_retries_on_a_large_grid_is_no_fault_of_the_pools():
    scenario = replace(HUGE, pools=40, hosts=50, nodes=4000, faults=(), poisoned_share=0.3)

    assert Summary.of(runs(scenario, seeds=1)).blocked_percent <= 0.5


def test_a_repaired_pool_returns_to_full_use():
    healed, broken = (Summary.of(runs(name, seeds=2)) for name in ("holes heal", "total holes"))

    assert healed.return_seconds > 0 < healed.refunds
    assert healed.makespan < 0.95 * broken.makespan


def test_envoy_ejects_one_pool_in_ten_and_spark_both_holes():
    plain, envoy, spark, limit = (runs("total holes", r) for r in ("none", "Envoy", "Spark", LIMIT))
    waste = [fmean(r.wasted_attempts for r in results) for results in (limit, spark, envoy, plain)]

    assert 0 == waste[0] < waste[1] < 50 < 500 < waste[2] < waste[3]


@pytest.mark.parametrize(
    ("scenario", "figure", "at_least"),
    [
        ("good pools busy, no RETRY", "nodes_lost", 32),
        ("holes get the first jobs", "nodes_lost", 30),
        ("hole holds its jobs", "nodes_stranded", 4),
        ("jobs hang on a pool", "nodes_stranded", 8),
        ("jobs hang on a pool, vacate_stuck", "nodes_stranded", 8),
        ("pool evicts within moments", "waste", 100),
        ("second DAG after two holes", "nodes_lost", 30),
        ("self-requeue, two holes", "nodes_lost", 30),
        ("pool bad for one kind", "waste", 30),
        ("two holes, pilots", "nodes_lost", 100),
        ("two holes, dependencies", "nodes_lost", 100),
        ("an old CPU at each of 10 sites, no RETRY", "nodes_lost", 24),
        ("silent hole", "waste", 100),
    ],
)
def test_plain_dagman_suffers_where_the_all_knowing_rule_does_not(scenario, figure, at_least):
    plain, limit = (Summary.of(runs(scenario, rule, 2)) for rule in ("none", LIMIT))

    assert getattr(plain, figure) >= at_least
    assert (getattr(limit, figure), limit.blocked_percent) == (0, 0)


@pytest.mark.parametrize(
    ("scenario", "figure", "times"),
    [
        ("one pool 3x slower", "makespan", 1.1),
        ("one pool 6x slower", "makespan", 1.3),
        ("preemption everywhere", "attempts", 1.15),
        ("one pool evicts all now and then", "attempts", 1.02),
        ("second DAG after two false alarms", "attempts", 1),
        ("self-requeue, no hole", "attempts", 1.5),
        ("block of nodes with bad input", "attempts", 1.25),
        ("healthy pools, pilots", "attempts", 1.02),
        ("healthy pools, dependencies, heavy tails", "makespan", 3),
        ("bug everywhere, some pools busy", "attempts", 1.3),
    ],
)
def test_trouble_that_is_no_pools_fault_costs_work_but_is_not_waste(scenario, figure, times):
    troubled, calm = runs(scenario, "none", 3), runs(HEALTHY, "none", 3)

    assert {(r.wasted_attempts, r.nodes_lost, r.nodes_stranded) for r in troubled} == {(0, 0, 0)}
    assert sum(getattr(r, figure) for r in troubled) >= times * sum(
        getattr(r, figure) for r in calm
    )


class Scripted:
    """A policy that restricts places from one time to another, and may refund every run."""

    next_review = 0.0

    def __init__(self, restrictions=(), span=(0, 1e6), refunds=False):
        paused = tuple(each for each in restrictions if each.state is State.PAUSED)
        self.closed = tuple(each for each in restrictions if each not in paused), paused
        self.span, self.refunds = span, refunds
        self.seen, self.warnings, self.idle, self.parked = [], [], [], {}

    def observe(self, attempt):
        self.seen.append(attempt)
        if self.refunds and attempt.ending is Ending.REQUEUE:
            self.parked[attempt.cluster] = ParkedJob(*attempt.id, attempt.run)

    def forewarn(self, place, now):
        self.warnings.append((place.pool, len(self.seen)))

    def wants_review(self, now):
        return True

    def decide(self, now, machines, *, has_idle_jobs):
        self.next_review = now + 1
        self.idle.append(has_idle_jobs)
        is_on = self.span[0] <= now - EPOCH < self.span[1]
        restrictions, pauses = self.closed if is_on else ((), ())
        advice = Advice("common", tuple(self.parked.values()), (), (), False)
        return Decisions(restrictions, pauses=pauses, advice=(advice,) * self.refunds)

    def run(self, scenario):
        rule = type("Rule", (Service,), {"make_policy": lambda *_: self})
        return simulate(SCENARIOS.get(scenario, scenario), rule, 500)

    def pools(self, outcome):
        return {attempt.pool for attempt in self.seen if attempt.outcome is outcome}


def restricted(pool, state=State.EXCLUDED, since=0.0, **more):
    return Restriction(Place(pool), state, EPOCH + since, None, "", **more)


@pytest.mark.parametrize("state", [State.EXCLUDED, State.PAUSED, State.PROBATION])
def test_a_closed_healthy_pool_costs_its_share_of_slot_time(state):
    policy = Scripted([restricted("pool0", state)])

    result = policy.run(replace(QUIET, nodes=1000))

    assert "pool0" not in policy.pools(Outcome.RUNNING)
    assert Summary.of([result]).blocked_percent == pytest.approx(10, abs=0.5)


def test_a_short_pause_costs_the_wait_for_the_next_cycle_too():
    seldom = replace(QUIET, nodes=1000, negotiation_seconds=100.0)
    policy = Scripted([restricted("pool0", State.PAUSED)], span=(110, 121))

    result = policy.run(seldom)

    starts = sorted({a.started for a in policy.seen if a.pool == "pool0"})
    gap = max(later - earlier for earlier, later in pairwise(starts)) - seldom.job_seconds
    assert gap > 20
    assert result.blocked_seconds == pytest.approx(2 * gap, abs=2)


def test_a_restriction_for_one_kind_leaves_the_pool_to_the_other():
    policy = Scripted([restricted("pool0", kinds=(SECOND_KIND,))])

    policy.run(replace(QUIET, second_kind_share=0.5))

    assert {attempt.kind for attempt in policy.seen if attempt.pool == "pool0"} == {"common"}


def test_closing_a_pool_that_is_bad_for_one_kind_costs_the_other_kinds_slot_time():
    (hole,) = {a.pool for a in seen("pool bad for one kind") if a.outcome is Outcome.FAILURE}
    for_all, for_one = (
        Scripted([restricted(hole, kinds=kinds)]).run("pool bad for one kind")
        for kinds in ((), (SECOND_KIND,))
    )

    assert for_all.wasted_attempts == for_one.wasted_attempts == for_one.blocked_seconds == 0
    assert Summary.of([for_all]).blocked_percent > 5


def seen(scenario):
    policy = Scripted()
    policy.run(scenario)
    return policy.seen


def test_jobs_with_nowhere_else_to_run_are_spared():
    policy = Scripted([restricted(f"pool{n}", State.PAUSED) for n in range(10)])

    assert policy.run(QUIET).nodes_done == QUIET.nodes


def test_vacating_moves_the_jobs_that_hang():
    (hole,) = {a.pool for a in seen(HANGS)} - {a.pool for a in seen(HANGS) if a.ended}
    policy = Scripted([restricted(hole, since=500, vacate=True)], span=(500, 1e6))

    assert policy.run(HANGS).nodes_done == HANGS.nodes
    assert [a.pool for a in policy.seen if a.ending is Ending.EVICT] == [hole] * 8


def test_a_job_that_a_machine_has_held_releases_itself():
    policy = Scripted()

    result = policy.run("hole holds its jobs")

    assert (result.nodes_done, result.reruns) == (30, 0)
    assert sum(each.ending is Ending.HOLD for each in policy.seen) == result.wasted_attempts > 0


@pytest.mark.parametrize(("refunds", "extra"), [(False, 2), (True, 10)])
def test_a_broken_job_runs_twice_more_by_itself_and_refunds_end_at_the_limit(refunds, extra):
    result = Scripted(refunds=refunds).run(replace(BUG, nodes=5))

    assert (result.reruns, result.attempts, result.nodes_lost) == (5 * extra, 5 * (4 + extra), 0)


@pytest.mark.parametrize(("is_advised", "seconds"), [(False, (10, 13)), (True, (0, 4))])
def test_a_parked_job_waits_10_seconds_for_advice_and_then_goes_elsewhere(is_advised, seconds):
    policy = Scripted(refunds=is_advised)

    policy.run(replace(BUG, nodes=1, retries=0))

    first, second, third, *_ = (each for each in policy.seen if each.ended)
    assert seconds[0] <= second.started - first.ended <= seconds[1]
    assert len({first.pool, second.pool, third.pool}) == 3


def test_a_job_that_requeues_itself_runs_no_more_often_for_us():
    result = Scripted().run(replace(QUIET, requeues=2, nodes=5))

    assert (result.nodes_done, result.attempts) == (5, 15)


def test_the_policy_is_forewarned_of_the_holes_and_told_of_idle_jobs():
    policy = Scripted()

    policy.run("second DAG after two holes")

    assert set(policy.warnings) == {(pool, 0) for pool in policy.pools(Outcome.FAILURE)}
    assert (policy.idle[0], any(policy.idle), policy.idle[-1]) == (False, True, False)


def test_pilots_bring_new_hosts():
    assert len({(a.pool, a.host) for a in seen("healthy pools, pilots")}) > 2 * 40


@pytest.mark.parametrize(
    ("scenario", "worse", "words"),
    [
        (GRID, {"nodes_lost": 1}, ["nodes lost, not 0"]),
        (BUG, {"reruns": 41}, ["reruns, over 40"]),
        (HEALTHY, {"reruns": 61, "nodes_broken": 60}, ["reruns, over 60"]),
        (REFERENCE, {"most_waste": 6}, ["over 5"]),
        (GRID, {"waste": 11}, ["over Spark's"]),
        (GRID, {"bad_slots": 6}, ["for each bad slot"]),
        (GRID, {"bad_slots": 6, "wasted_probes": 1, "blocked_percent": 1}, []),
        (SCENARIOS["holes heal"], {"waste": 21}, []),
        (HEALTHY, {"blocked_percent": 0.1}, ["slot time"]),
        (HEALTHY, {"false_runs": 0.01}, ["false exclusion"]),
        (BUSY, {"nodes_lost": 1}, ["nodes lost, not 0"]),
        (BUSY, {"nodes_stranded": 1}, ["stranded, not 0"]),
        (BUSY, {"most_waste": 21}, ["over 20"]),
        (SCENARIOS["holes get the first jobs"], {"most_waste": 13}, ["over 12"]),
        (SCENARIOS["second DAG after two holes"], {"most_waste": 5}, ["over 4"]),
    ],
)
def test_a_missed_target_is_named(scenario, worse, words):
    good = replace(Summary.of(runs(REFERENCE, LIMIT, 1)), waste=10, bad_slots=16)

    missed = misses(scenario, {OURS: replace(good, **worse), SPARK: good})

    assert all(word in miss for word, miss in zip(words, missed, strict=True))


def test_a_shortfall_is_named():
    good = Summary.of(runs(REFERENCE, seeds=1))
    bad = replace(good, waste=99, blocked_percent=1, nodes_lost=2)

    assert shortfalls({OURS: good, "rival": bad}) == []
    assert len(shortfalls({OURS: bad, "rival": good, LIMIT: good})) == 3


def test_the_command_prints_the_table(tmp_path):
    done = CliRunner().invoke(main, ["--seeds", "2", "--scenario", "reference", "--runs", tmp_path])

    header, _, row, *rest = done.stdout.splitlines()
    assert header == f"| scenario | {' | '.join(RULES)} |"
    assert row.startswith("| reference | 240 / 0% / 36 |")
    assert "| false refunds |" in rest[-3]


def test_the_command_prints_a_line_for_the_rules_that_were_asked_for(tmp_path):
    options = ["--seeds", "2", "--scenario", "reference", "--rule", "none", "--compact"]

    done = CliRunner().invoke(main, [*options, "--runs", tmp_path])

    (line,) = done.stdout.splitlines()
    assert line.startswith("reference (2 seeds): waste 240  most 240  bad-slots 4.0  lost 36")
    assert len(list(tmp_path.iterdir())) == 1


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
    assert seeds_run(ALONE, 1) == [500]
    policy.write_text("new")
    assert seeds_run(ALONE, 1) == []
    assert (seeds_run(OURS, 2), seeds_run("none", 1)) == ([500, 501], [])


def test_a_success_on_a_half_failing_pool_does_not_make_a_second_failure_there_final():
    assert [run.nodes_lost for run in runs("half-failing holes, no RETRY", seeds=5)] == [0] * 5


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param("old CPUs among pilots, no RETRY", 36, id="three untried bad hosts in a row"),
        pytest.param("old CPUs among pilots, no RETRY", 2013, id="a bad host in a working pool"),
        pytest.param("long jobs, a start an hour", 2013, id="back at the same hole after its wait"),
    ],
)
def test_a_job_that_meets_only_holes_is_not_lost(name, seed):
    assert simulate(SCENARIOS[name], Service, seed).nodes_lost == 0


def test_the_slow_successes_that_end_a_workflow_do_not_convict_an_unlucky_host():
    assert simulate(SCENARIOS["200 healthy pools"], Service, 3014).exclusions == 0
