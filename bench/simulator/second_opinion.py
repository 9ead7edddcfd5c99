"""What a failed job decides from its own ad, as the expressions of `dagwarden.job` have it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bench.simulator.guard import Guard, JobControl
from bench.simulator.machines import Machines
from bench.simulator.scenario import Effect
from bench.simulator.world import End, Job, Run, Slot, World
from dagwarden.job.second_opinion import ADVICE_SECONDS, RELEASE_SECONDS, HeadStart
from dagwarden.job.terms import Terms
from dagwarden.model import HOLD_RESULTS, OwnResult
from dagwarden.policy.settings import PolicySettings

FAILURE_CODE, REQUEUE_CODE = 1, 85  # a hole's failures look just like a job's own
TRANSFER_HOLD = 12
TERMS = Terms(pool_attribute="Site", host_attribute="Host", max_refunds=PolicySettings.max_refunds)

SlotTest = Callable[[Slot], bool]


class Memo(NamedTuple):
    """Fixed at a start."""

    extra: int = 0
    had: int = 0
    last: int = 0
    requeues: bool = False
    works: bool = False
    probe: bool = False
    own: tuple[int, ...] = ()

    def deserves(self, result: int, head_start: int, is_in_doubt: bool, seconds: float) -> bool:
        """Whether a run that ends so is given back."""
        is_alike, is_in_doubt = self.last in (0, result), is_in_doubt or self.probe
        had = self.had + (0 if is_in_doubt else head_start)
        is_open = had <= (0 if self.works and is_alike else 1) or (self.requeues and not is_alike)
        is_cheap = seconds <= TERMS.long_run_seconds or is_in_doubt
        has_room = self.extra < TERMS.max_refunds
        return result not in (0, *self.own) and has_room and is_open and is_cheap


@dataclass(slots=True)
class Ad:
    memo: Memo
    runs: tuple[Run, ...] = ()  # the latest two, the newest first
    ended: float = 0.0
    exit: int = 0  # its latest result, which an eviction leaves as it is
    is_again: bool = False
    # The service's edits
    refunds: int = 0
    works: SlotTest = lambda _: False
    is_probe: bool = False
    is_in_doubt: bool = False


class SecondOpinions(Guard):
    """By itself, this is dagwarden with its service down."""

    has_post_script = True

    def __init__(self, world: World, machines: Machines, jobs: JobControl) -> None:
        super().__init__(world, machines, jobs)
        self.ads: dict[int, Ad] = {}  # by cluster, while it is in the queue
        self.own_results: tuple[OwnResult, ...] = ()

    def submitted(self, job: Job) -> None:
        self.ads[job.cluster] = Ad(Memo())

    def started(self, run: Run) -> None:
        job, ad = run.job, self.ads[run.job.cluster]
        if ad.is_again and run.has_failed and not (ad.runs[0].is_wasted or run.is_wasted):
            self.result.rerun_seconds += run.seconds
        extra, works = ad.memo.extra + ad.is_again, ad.works(run.slot)
        own = tuple(result for kind, result in self.own_results if kind == job.node.kind)
        requeues = ad.exit == REQUEUE_CODE
        ad.memo = Memo(extra, extra - ad.refunds, ad.exit, requeues, works, ad.is_probe, own)
        ad.runs, ad.is_in_doubt, job.shuns = (run, *ad.runs[:1]), False, None

    def reruns(self, run: Run) -> bool:
        ad = self.ads[run.job.cluster]
        head_start = HeadStart.RETRIED if run.job.node.failed_tries else HeadStart.NONE
        ad.is_again = ad.memo.deserves(result_of(run), head_start, ad.is_in_doubt, run.seconds)
        return ad.is_again

    def ended(self, run: Run) -> None:
        ad, now = self.ads[run.job.cluster], self.clock.now
        ad.ended, ad.exit = now, result_of(run) or ad.exit
        if run.is_last:
            del self.ads[run.job.cluster]
        elif ad.exit:
            pools = {each.slot.site for each in ad.runs}
            deadline = now + RELEASE_SECONDS * (run.end is End.HOLD) + TERMS.park_seconds
            run.job.shuns = lambda slot: (
                self.clock.now < (deadline if slot.site in pools else now + ADVICE_SECONDS)
            )


def result_of(run: Run) -> int:
    if run.end is End.HOLD and run.slot.fault and run.slot.fault.effect is Effect.HOLDS:
        return HOLD_RESULTS + TRANSFER_HOLD
    return REQUEUE_CODE if run.end is End.OWN_REQUEUE else FAILURE_CODE * run.has_failed
