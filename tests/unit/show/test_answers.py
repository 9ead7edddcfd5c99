"""Whose fault a failure is, and what the jobs wait for: from attempts to the lines of status."""

import time

import pytest

from dagwarden.condor.mismatch import clauses
from dagwarden.model import Attempt, Cause, Decision, Ending, Outcome, Place, State, Trait
from dagwarden.pipeline.diagnose.cases import Cases
from dagwarden.pipeline.diagnose.verdicts import grouped, masked
from dagwarden.state.stderr_samples import StderrSample
from dagwarden.status.answers import answers, lines
from dagwarden.store import failures, queue
from dagwarden.store.records import encode
from tests.support.sketch import Sketch

OLD = Trait("Microarch", "x86_64-v2")


class Workflow:
    def __init__(self):
        self.cases, self.sketch, self._runs = Cases(), Sketch(), 0
        self.dag = self.sketch.add_dag()

    def run(self, node, pool, code=1, line=None, ending=Ending.EXIT, **how):
        self._runs = now = self._runs + 1
        outcome = Outcome.FAILURE if code else Outcome.SUCCESS
        where = pool, how.pop("host", f"{pool}-1"), now, now + 0.5
        attempt = Attempt(now, 0, 1, node, "kind", *where, outcome, ending, code, **how)
        self.cases.take_attempt(attempt, None)
        if line:
            sample = StderrSample(attempt, Place(pool), f"starting\n{line}\n", file=f"/{node}.err")
            self.cases.take_stderr(sample)
        return attempt

    def fail_twice(self, node, line=None, code=1):
        self.run(node, "A", code, line, Ending.REQUEUE)
        self.run(node, "B", code, line)

    def text(self, *, is_outage=False, public=False):
        groups, quotes = grouped(self.cases, is_outage)
        self.dag.note(**{failures.FIELD: encode(groups)})
        answered = answers(self.dag.status(), {} if public else quotes)
        return "\n".join(text for text, _ in lines(answered))


@pytest.fixture
def work():
    return Workflow()


def test_a_first_failure_is_quoted_before_its_second_opinion(work):
    work.run("fit1", "A", line="NameError: fitt", ending=Ending.REQUEUE)

    assert work.text().splitlines() == [
        "Whose fault?",
        "- Not known yet: 1 node failed (exit 1): fit1.",
        "  It failed at A-1 in A, which is too little to tell. A second opinion is to come for 1.",
        "  > NameError: fitt",
        "  Stderr: /fit1.err",
    ]


def test_a_job_that_fails_alike_where_others_succeed_is_its_owners_fault(work):
    work.run("good", "B", 0)
    work.fail_twice("fit1", "NameError: fitt")

    assert "- Yours: 1 node failed" in work.text()
    assert "failed alike at B and A, where others succeed" in work.text()


def test_a_broken_job_is_its_owners_even_if_its_last_run_was_on_a_hole(work):
    work.run("good", "A", 0)
    work.fail_twice("fit1")
    work.cases.take_decisions([Decision(0, Place("B"), State.EXCLUDED, 9, "")])

    assert "- Yours: 1 node failed" in work.text()


def test_a_job_that_has_met_only_holes_is_not_blamed(work):
    work.run("good", "C", 0)
    work.fail_twice("fit1")

    assert "Not known yet" in work.text() and "Yours" not in work.text()


def test_a_job_that_succeeds_elsewhere_blames_the_site(work):
    work.run("fit1", "A", line="no /scratch", ending=Ending.REQUEUE)
    work.run("fit1", "B", 0)

    assert "- A site's: 1 node failed" in work.text()
    assert "It failed at A. It then succeeded elsewhere." in work.text()
    assert "Stderr:" not in work.text()  # the good run has overwritten it


def test_a_slot_that_works_a_moment_later_is_not_blamed(work):
    work.run("fit1", "A", ending=Ending.REQUEUE)
    work.run("fit1", "B", 0)
    work.run("fit2", "A", 0)

    assert "- Not known: 1 node failed" in work.text()


def test_failures_on_an_excluded_trait_are_the_traits(work):
    for pool in "ABC":
        work.run(f"fit{pool}", pool, -4, ending=Ending.REQUEUE, traits=(OLD,))
    excluded = Decision(0, Place("", None, OLD), State.EXCLUDED, 9, "", cause=Cause.FAILURES)
    work.cases.take_decisions([excluded])

    assert "- A trait's: 3 nodes failed" in work.text() and "Microarch x86_64-v2" in work.text()


def test_in_an_outage_nobody_is_blamed(work):
    work.run("good", "A", 0)
    work.fail_twice("fit1")

    assert "Not known yet" in work.text(is_outage=True)


def test_lines_that_differ_in_names_and_numbers_are_one_group_and_others_are_not(work):
    work.fail_twice("fit1", "cannot open /data/run_17.h5 at line 3")
    work.fail_twice("fit2", "cannot open 'other input' at line 408")
    work.fail_twice("fit3", "out of memory")

    assert "2 nodes failed (exit 1): fit1, fit2." in work.text()
    assert "1 node failed (exit 1): fit3." in work.text()


def test_a_nodes_own_name_is_masked():
    assert masked("alpha has no input", "alpha") == masked("beta has no input", "beta")


def test_an_attempt_that_comes_again_changes_nothing(work):
    attempt, before = work.run("fit1", "A"), work.text()

    assert not work.cases.take_attempt(attempt, None)
    assert work.text() == before


def test_a_node_that_failed_without_a_job_is_named_with_dagmans_words(work):
    work.fail_twice("sub+deep")
    work.cases.take_failed_nodes({"early": "PRE Script failed with status 1", "sub": "failed"})

    assert "1 node failed: early.\n  That was on the access point" in work.text()
    assert "PRE Script failed with status 1" in work.text()
    assert "sub+deep" in work.text() and ": sub." not in work.text()


def test_only_the_owner_is_shown_stderr(work):
    work.fail_twice("fit1", "token 4711 refused")

    assert "refused" in work.text()
    shown = work.text(public=True), work.sketch.page(), str(work.sketch.json())
    assert all("/fit1.err" in each and "refused" not in each for each in shown)


def test_the_failures_of_100000_nodes_fit_one_screen(work):
    for number in range(100_000):
        work.run(f"fit{number}", "A", 1 + number % 50, "no input" * (number < 50))

    text = work.text()
    assert len(text.splitlines()) <= 15
    assert "2,000 nodes failed" in text and "More failures: 94,000 not known yet" in text


def test_our_own_causes_come_first_each_with_its_way_out(work):
    work.dag.jobs("idle", jobs=40, ago=90)
    work.dag.jobs("held", "12.2", reason="No output")
    work.dag.jobs("parked", jobs=2, ago=30)
    work.dag.pause("A")

    first, second, third = answers(work.dag.status())[0].items
    assert first.summary.startswith("dagwarden keeps 40 jobs off A (paused)")
    assert first.details[0] == "Among them: fit1 (job 7.0). The longest wait is 90 s."
    assert first.details[1].endswith("dagwarden trust 12 A")
    assert second.summary.startswith("dagwarden has parked 2 jobs")
    assert third.summary == "1 job held with code 12.2: No output"


def test_while_jobs_run_elsewhere_a_pause_is_not_what_the_others_wait_for(work):
    work.dag.jobs("idle", jobs=40)
    work.dag.jobs("running", "B")
    work.dag.pause("A")

    assert "40 jobs waiting for a turn" in work.text() and "dagwarden" not in work.text()


def test_jobs_that_fit_nowhere_are_not_also_waiting_their_turn(work):
    work.dag.jobs("idle", jobs=40)
    unmatched = queue.JobGroup(15, time.time(), "TARGET.HasGPU", (("big", "9.0"),))
    work.dag.note(**{queue.UNMATCHED: encode([unmatched])})

    waiting = [(each["cause"], each["jobs"]) for each in work.sketch.json()["dags"][0]["waiting"]]
    assert waiting == [("no_match", 15), ("turn", 25)]


@pytest.mark.parametrize(
    ("expression", "terms"),
    [
        ("((A && (B))) && C", ["A", "B", "C"]),
        ("(A || B) && C", ["A || B", "C"]),
        ("A && B || C", ["A && B || C"]),
        ("A && B ? C : D", ["A && B ? C : D"]),
        ('X =?= "a && (b" && f(A && B)', ['X =?= "a && (b"', "f(A && B)"]),
    ],
)
def test_requirements_split_into_the_terms_that_must_all_hold(expression, terms):
    assert list(clauses(expression)) == terms
