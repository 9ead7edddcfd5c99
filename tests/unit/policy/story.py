"""Tells a policy a story in a few lines, and keeps what it answers."""

from itertools import count, cycle

from dagwarden.model import (
    EVERYWHERE,
    Action,
    AnswerPending,
    Attempt,
    Ending,
    Outcome,
    Override,
    Place,
    Removal,
    State,
)
from dagwarden.policy.policy import Policy
from dagwarden.policy.settings import PolicySettings

START = 1_800_000_000.013
GOOD_POOLS = [f"good{n}" for n in range(8)]
BAD = Place("bad")


class FakeMachines:
    """Each pool has the one host "host", unless `hosts_of` says otherwise."""

    def __init__(self):
        self.hosts_of = {}
        self.pools = {*GOOD_POOLS, "bad", "worse"}
        self.slots = None  # the live ones; None: there is always another
        self.slots_of = {}  # by host; else it has no slot but those that jobs have run on
        self.is_known = True
        self.questions = 0
        self.pending = set()  # the pools about which the collector has yet to answer

    def hosts(self, pool):
        self.questions += 1
        if pool in self.pending:
            raise AnswerPending
        return self.hosts_of.get(pool, {"host"}) if self.is_known else None

    def has_pool_besides(self, pools):
        self.questions += 1
        if pools & self.pending:
            raise AnswerPending
        return bool(self.pools - pools) if self.is_known else None

    def has_slot_besides(self, slots, within=EVERYWHERE):
        if within != EVERYWHERE:
            return bool(self.slots_of.get(within, set()) - slots) if self.is_known else None
        return self.slots is None or bool(self.slots - slots)


class Story:
    def __init__(self, **settings):
        self.settings = PolicySettings(**settings)
        self.policy = Policy(self.settings)
        self.machines = FakeMachines()
        self.now = START
        self.latest = None
        self.restrictions = ()
        self.decisions = []
        self.refunds = []
        self.detours = {}
        self.is_deciding, self.has_idle_jobs = True, False
        self._clusters = count(1)

    def attempt(
        self,
        pool,
        host="host",
        node=None,
        kind="fit",
        cluster=None,
        proc=0,
        run=1,
        slot=1,
        traits=(),
    ):
        cluster = cluster or next(self._clusters)
        names = node or f"n{cluster}", kind, pool, host
        return Attempt(
            cluster, proc, run, *names, self.now, slot=f"slot{slot}@{host}.{pool}", traits=traits
        )

    def start(self, pool, **details):
        attempt = self.attempt(pool, **details)
        self.policy.observe(attempt)
        return attempt

    def end(self, attempt, outcome=Outcome.FAILURE, ending=Ending.EXIT, code=1):
        ended = attempt._replace(ended=self.now, outcome=outcome, ending=ending, code=code)
        self.policy.observe(ended)
        self.decide()
        return ended

    def fail(self, pool, times=1, seconds=0.2, ending=Ending.EXIT, code=1, **details):
        return [
            self._run(pool, seconds, Outcome.FAILURE, ending, code, details) for _ in range(times)
        ]

    def park(self, pool, times=1, **details):
        """Fail jobs that stay in the queue."""
        return self.fail(pool, times, ending=Ending.REQUEUE, **details)

    def succeed(self, pool, times=1, seconds=0.2, **details):
        return [
            self._run(pool, seconds, Outcome.SUCCESS, Ending.EXIT, 0, details) for _ in range(times)
        ]

    def post_reverses(self, ended):
        outcome = Outcome.FAILURE if ended.outcome is Outcome.SUCCESS else Outcome.SUCCESS
        self.policy.observe(ended._replace(outcome=outcome, ending=Ending.POST))
        self.decide()

    def remove(self, attempt, by_policy):
        self.policy.observe_removal(Removal(*attempt[:2], attempt.node, self.now, by_policy))
        self.decide()

    def override(self, action, place, until=None):
        self.policy.override(Override(action, place, self.now, until))
        self.decide()

    def keep_busy(self, pools=GOOD_POOLS, **details):
        """Start two jobs on each of these pools."""
        return [self.start(pool, **details) for pool in pools for _ in range(2)]

    def run_well(self, pools=GOOD_POOLS, **details):
        """The same, and let them run long enough to speak against quick failures."""
        jobs = self.keep_busy(pools, **details)
        self.wait(4)
        return jobs

    def do_well(self, pools=GOOD_POOLS, rounds=1, **details):
        for _ in range(rounds):
            jobs = self.keep_busy(pools, **details)
            self.wait(10)
            for job in jobs:
                self.end(job, Outcome.SUCCESS, code=0)

    def rerun(self, failures, pools=GOOD_POOLS):
        """Start their second opinions, and let those run well past quick failures."""
        jobs = [
            self.start(pool, kind=each.kind, slot=9, **again(each))
            for each, pool in zip(failures, cycle(pools))
        ]
        self.wait(8)
        return jobs

    def save_elsewhere(self, failures):
        for job in self.rerun(failures):
            self.end(job, Outcome.SUCCESS, code=0)

    def get_excluded(self, pool="bad"):
        self.keep_busy()
        failures = self.park(pool, 4)
        self.wait_for(lambda: self.state(pool) is State.EXCLUDED)
        assert self.state(pool) is State.EXCLUDED
        return failures

    def end_exclusion(self, place=BAD):
        self.now = self.restriction(place).until
        self.decide()

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + 1)
            self.decide()

    def wait_for(self, has_come, seconds=10):
        for _ in range(10 * seconds):
            if not has_come():
                self.wait(0.1)

    def decide(self):
        if not self.is_deciding:
            return None
        decided = self.policy.decide(self.now, self.machines, has_idle_jobs=self.has_idle_jobs)
        self.latest = decided
        self.restrictions = decided.restrictions
        self.decisions += decided.decisions
        self.refunds += decided.refunds
        self.detours |= decided.detours
        return decided

    def summary(self):
        """The decisions once their costly parts, which may be a second old, are up to date."""
        return Policy.load(self.settings, self.policy.save()).decide(self.now, self.machines)

    def restriction(self, place=BAD):
        return next((each for each in self.restrictions if each.place == place), None)

    def state(self, pool, host=None, trait=None):
        restriction = self.restriction(Place(pool, host, trait))
        return restriction.state if restriction else State.HEALTHY

    @property
    def paused(self):
        return {str(pause.place) for pause in self.latest.pauses}

    def refunded(self, attempts):
        """{True} if all of them are, and {False} if none is."""
        self.wait(1)  # for the costly parts
        return {each.id in {refund.id for refund in self.refunds} for each in attempts}

    def _run(self, pool, seconds, outcome, ending, code, details):
        attempt = self.start(pool, **details)
        self.now += seconds
        return self.end(attempt, outcome, ending, code)


def again(attempt):
    """The details of the same job's next run."""
    return {
        "node": attempt.node,
        "cluster": attempt.cluster,
        "proc": attempt.proc,
        "run": attempt.run + 1,
    }


def random_events(story, random, count):
    """Calls of every sort, as (method, argument), on pools that fail from never to always."""
    shares = {"a": 0, "b": 0, "c": 0.05, "d": 0.5, "e": 1, "f": 1, None: 0.5}
    story.machines.hosts_of = {"d": {"x", "y", "z"}, "e": {"x", "y", "z"}}
    running, exited = [], []
    for _ in range(count):
        story.now += random.choices([0.05, 2, 40, -100], [200, 30, 4, 0.3])[0]
        roll, pool = random.random(), random.choice(list(shares))
        if roll < 0.47 or not running:
            details = {"host": random.choice("xyz"), "kind": random.choice("kkkl")}
            running.append(story.attempt(pool, node=f"n{random.randrange(400)}", **details))
            yield "observe", running[-1]
        elif roll < 0.93:
            job = running.pop(random.randrange(len(running)))
            outcome = Outcome.FAILURE if random.random() < shares[job.pool] else Outcome.SUCCESS
            ending = random.choice(
                [
                    Ending.EXIT,
                    Ending.REQUEUE if outcome is Outcome.FAILURE else Ending.EXIT,
                    Ending.HOLD,
                ]
            )
            if job.pool == "c" and random.random() < 0.7:
                yield (
                    "observe",
                    job._replace(ended=story.now, outcome=Outcome.NEUTRAL, ending=Ending.EVICT),
                )
                continue
            exited.append(job._replace(ended=story.now, outcome=outcome, ending=ending))
            yield "observe", exited[-1]
        elif roll < 0.96 and exited:
            job = exited.pop()
            outcome = Outcome.FAILURE if job.outcome is Outcome.SUCCESS else Outcome.SUCCESS
            yield "observe", job._replace(outcome=outcome, ending=Ending.POST)
        elif roll < 0.99 and exited:
            job = exited.pop()
            yield "observe_removal", Removal(*job[:2], job.node, story.now, random.random() < 0.7)
        else:
            place = Place(pool or "a", random.choice([None, "x"]))
            yield (
                "override",
                Override(random.choice(list(Action)), place, story.now, story.now + 30),
            )
