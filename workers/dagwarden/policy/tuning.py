"""Every number that shapes a decision. The limits on memory stand beside their tables."""

# The score is ln of the odds that a place is worse than its peers, and not just unlucky.
EXCLUSION_BAR = 9.0  # 8,100 to 1: a large DAG puts this question many thousands of times
PAUSE_BAR = 5.0  # 150 to 1: a wrong pause, or probation, costs a few slots for a short while
HEAD_START = 3.0  # for a pool with no success yet, or a place that was excluded lately
SICK = (1.5, 0.5)  # the prior on a bad place, as (failures, good runs): it fails most jobs
SOUND = (0.5, 1.0)  # that on the peers: weak, so that a few results outweigh it
PEER_RESULTS = 200  # count as no more than this, since pools are never quite alike
LEAST_PEER_SHARE = 0.01  # no pool is flawless
LEAST_EXCESS = (
    0.25  # over the peers' share of failures. Below that a place does more good than harm
)
CLEAN_SHARE = 0.1  # peers that fail more than this make one or two failures unremarkable
NORMAL_SHARE = 0.33  # of the peers' runs: jobs that each requeue once reach it, by a margin

# What is compared
WINDOW = 32  # results of each place: enough for a hole that fails half its jobs
PEERS = 16  # working pools: more would cost time and tell little
SEVERAL = 3  # failures, hosts or kinds, which one or two bad nodes cannot account for
MANY = 8  # failures that convict with no witness, and good runs that clear a host
REPEATS = 2  # failures that count from one node or kind: they may share a fault of its own

# Times, in seconds
SPEED_RATIO = 3.5  # between a slow machine and a fast one, so between their times to fail
PATIENCE = 120.0  # the most that a job must run past twice the failures' time, to be a good run
SETTLING = 3.0  # longer than a loaded access point delays an event
WAVE = 0.5  # between the starts of jobs that were matched together
GRACE = 6.0  # for the next job to start, there or on another pool
PUSH = 30.0  # for a pause to reach even a busy schedd, or a POST script to give its word
STUCK_RATIO = 4.0  # to the longest success of the kind. A pause lifts once a slow pool ends a job
VACATE_RATIO = 10.0  # the same before work is thrown away

# Coming back
PASS_RATIO = 1.25  # to the slowest failure: a probe that has run so long has passed
TOTAL_SHARE = 0.8  # a place that failed less could pass one probe by luck
PASSES = 4  # for such a place
QUICKEST_PACE = 4  # exclusions for each doubling of their length: each costs edits of the queue
SUCCESSES_FOR_A_HALVING = 20  # of a readmitted place's back-off


def horizon(slowest_failure: float) -> float:
    """A job elsewhere that has run this long is a good run, even on a slower machine."""
    return min(SPEED_RATIO * slowest_failure + SETTLING, 2 * slowest_failure + PATIENCE)
