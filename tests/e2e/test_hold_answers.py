"""How the pusher answers held jobs on a real schedd, given the decisions on them."""

import pytest

from dagwarden import parking
from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from dagwarden.model import DecidedTry, RetryDecision
from dagwarden.pipeline.push.attach import attach
from dagwarden.pipeline.push.parked_jobs import ParkedJobs
from dagwarden.store import dag_state, keys
from dagwarden.store.batch import Batch
from dagwarden.store.records import LATEST_TIME
from tests.e2e.test_pusher import Ticks
from tests.support.waiting import wait_until

REFUND, CHARGE, SUSPECT = RetryDecision.REFUND, RetryDecision.CHARGE, RetryDecision.SUSPECT
# On pool0 it leaves no output and exits with $1. Elsewhere it exits with $2.
JOB = '#!/bin/sh\ngrep -q Site.=..pool0 "$_CONDOR_MACHINE_AD" && exit $1\ntouch out; exit $2\n'
# Its first hold is that of its submission.
FIRST_ON_POOL0 = f'requirements = ({POOL_ATTRIBUTE} == "pool0") == (NumHolds == 1)'
HOLDS = "on_exit_hold = ExitCode != 0"
LOSES_OUTPUT = "should_transfer_files = yes\ntransfer_output_files = out"


class Holds(Ticks):
    """Jobs get their attributes as under `watch`."""

    def __init__(self, ap, exhibit, **settings):
        super().__init__(ap, exhibit, **settings)
        ap.write("job.sh", JOB, 0o755)
        self.state = dag_state.DagState(batch := Batch(exhibit.client), self.key)
        self.send = batch.send
        self.state.open(exhibit.home.id)

    def held_jobs(self, *descriptions):
        """Each is the job's two exit codes, and its submit lines."""
        clusters = [
            self.submit(
                f"executable = job.sh\narguments = {codes}\n{FIRST_ON_POOL0}\n{lines}\n"
                f'hold = true\n+DAGManJobId = {self.cluster}\n+DAGNodeName = "n$(Cluster)"'
            )
            for codes, lines in descriptions
        ]
        self.tick()
        push = self.pusher._pushes[self.key]
        attach(push.registration, push.session.schedd, {})
        self.ap.run("condor_release", *clusters)
        held = "JobStatus == 5 && NumShadowStarts == 1"
        wait_until(lambda: len(self.ap.queue(held)) == len(clusters), every=0.3)
        return clusters

    def decide(self, decisions, codes=(), run=1, restrictions=()):
        tries = {f"{n}.0.{run}": DecidedTry(each, "pool0") for n, each in decisions.items()}
        holds = {f"{n}.0.{run}": code for n, code in dict(codes).items()}
        self.state.publish(dag_state.Publication(retries=tries, holds=holds))
        self.send()
        self.want(*restrictions, has_holds=True, requeued=self.clock.time())

    def job(self, cluster):
        this = f"ClusterId == {cluster}"
        return (self.ap.queue(this) or wait_until(lambda: self.ap.history(this)))[0]

    def refunded(self):
        entries = self.exhibit.client.xrange(keys.INBOX)
        return [text for _, fields in entries for text in fields.values() if '"refund"' in text]


@pytest.fixture
def holds(start_pool, exhibit):
    return Holds(start_pool(sites(2, 3)), exhibit, max_refunds=2, job_fault_exit_codes=(77,))


def test_only_a_refunded_hold_is_released_and_a_charge_may_turn_into_a_refund(holds):
    victim, late, own_fault, by_hand, neutral = holds.held_jobs(
        ("1 0", HOLDS), ("1 0", HOLDS), ("77 0", HOLDS), ("1 0", HOLDS), ("1 0", HOLDS)
    )
    codes = dict.fromkeys([victim, late, own_fault, by_hand], 3) | {neutral: None}
    holds.decide({victim: REFUND, late: CHARGE, own_fault: REFUND, by_hand: REFUND}, codes)
    holds.ap.run("condor_hold", by_hand)

    holds.tick_until(lambda: holds.job(victim)["JobStatus"] == 4)
    assert [holds.job(n)["JobStatus"] for n in (late, own_fault, by_hand, neutral)] == [5] * 4
    holds.decide({late: REFUND}, restrictions=[holds.exclusion("pool0")])
    holds.tick(1)
    assert holds.job(late)["JobStatus"] != 5

    holds.tick(60)
    assert [holds.job(n)["JobStatus"] for n in (own_fault, by_hand, neutral)] == [5] * 3
    assert len(holds.refunded()) == 2


def test_periodic_remove_waits_for_the_decision_on_a_hold(holds):
    removes = f"{HOLDS}\nperiodic_remove = JobStatus == 5 && HoldReasonCode == 3"
    victim, guilty = holds.held_jobs(("1 0", removes), ("1 0", removes))
    holds.decide({victim: SUSPECT, guilty: CHARGE}, {victim: 3, guilty: 3})

    holds.tick_until(lambda: holds.job(guilty)["JobStatus"] == 3)
    assert holds.job(victim)["JobStatus"] == 5
    holds.decide({victim: REFUND})

    holds.tick_until(lambda: holds.job(victim)["JobStatus"] == 4)


def test_no_job_is_answered_while_its_stderr_is_being_read(holds):
    (job,) = holds.held_jobs(("1 3", "on_exit_hold = ExitCode == 1"))
    holds.state.hold_back({f"{job}.0.1": LATEST_TIME, f"{job}.0.2": LATEST_TIME})
    holds.decide({job: REFUND}, {job: 3})
    holds.tick(2)
    assert holds.job(job)["JobStatus"] == 5

    holds.state.hold_back({f"{job}.0.2": LATEST_TIME})
    holds.send()
    holds.tick_until(lambda: holds.ap.queue(parking.PARKED))
    holds.decide({job: CHARGE}, run=2)
    holds.tick(2)
    assert not holds.job(job)["IsNoopJob"]

    holds.state.hold_back({f"{job}.0.2": holds.clock.time() + 1})  # as a dead monitor leaves it
    holds.send()
    holds.tick_until(lambda: holds.job(job)["JobStatus"] == 4)
    assert holds.job(job)["NumJobStarts"] == 2


def test_a_refunded_hold_buys_no_run_after_a_later_failure(holds):
    released_by_us, by_the_user = holds.held_jobs(
        ("0 3", f"{LOSES_OUTPUT}\nmax_retries = 0"), ("1 3", "on_exit_hold = ExitCode == 1")
    )
    holds.tick_until(lambda: holds.job(by_the_user)[parking.SETTLED] == 1)
    holds.ap.run("condor_release", by_the_user)
    both = released_by_us, by_the_user
    holds.decide(dict.fromkeys(both, REFUND), {released_by_us: 12, by_the_user: 3})

    holds.tick_until(lambda: len(holds.ap.queue(parking.PARKED)) == 2)
    holds.tick(30)
    holds.decide(dict.fromkeys(both, CHARGE), run=2)

    holds.tick_until(lambda: all(holds.job(n)["JobStatus"] == 4 for n in both))
    assert [(holds.job(n)["NumJobStarts"], holds.job(n)["ExitCode"]) for n in both] == [(2, 3)] * 2
    assert len(holds.refunded()) == 1


def test_holds_are_released_within_max_refunds(holds):
    (job,) = holds.held_jobs(("1 1", HOLDS))

    for run in (1, 2, 3):
        holds.tick_until(lambda n=run: holds.jobs(f"JobStatus == 5 && NumShadowStarts == {n}"))
        holds.decide({job: REFUND}, {job: 3}, run)

    holds.tick_until(lambda: holds.job(job).get(parking.HOLD_STAYS) == 3)
    assert (holds.job(job)["JobStatus"], len(holds.refunded())) == (5, 2)


def test_no_job_is_released_before_it_has_the_exclusion_behind_its_refund(holds, monkeypatch):
    (job,) = holds.held_jobs(("1 0", HOLDS))
    holds.decide({job: SUSPECT}, {job: 3})
    answer = ParkedJobs.answer

    def decided_meanwhile(self):
        holds.decide({job: REFUND}, restrictions=[holds.exclusion("pool0")])
        return answer(self)

    with monkeypatch.context() as patch:
        patch.setattr(ParkedJobs, "answer", decided_meanwhile)
        holds.tick(2)

    assert holds.job(job)["JobStatus"] == 5
    holds.tick()
    assert holds.job(job)["JobStatus"] != 5
    assert "pool0" in holds.job(job)["DagwardenAvoid"]
