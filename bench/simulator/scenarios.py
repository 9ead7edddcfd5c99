"""The scenarios. Most vary one thing in the real test pool or in a small grid."""

from __future__ import annotations

from dataclasses import replace

from bench.simulator.scenario import SECOND_KIND, Effect, Fault, Scenario

TWO_HOLES = (Fault(pools=2),)
UP_TO_HALF = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
UP_TO_A_TENTH = (0.0, 0.02, 0.1)

REFERENCE = Scenario(
    name="reference",
    pools=10,
    hosts=1,
    slots=2,
    faults=TWO_HOLES,
    nodes=100,
    job_seconds=10.0,
    failure_seconds=(0.05, 0.25),
    negotiation_seconds=2.0,
)
GRID = Scenario(
    name="total holes",
    pools=10,
    hosts=4,
    slots=2,
    faults=TWO_HOLES,
    nodes=600,
    job_seconds=120.0,
    job_spread=0.4,
    failure_seconds=(1.0, 5.0),
    negotiation_seconds=20.0,
)
HEALTHY = replace(GRID, faults=())
SLOW = replace(
    GRID, name="slow holes", nodes=300, job_seconds=1800.0, failure_seconds=(600.0, 605.0)
)
HALF = replace(GRID, name="half-failing holes", faults=(Fault(pools=2, share=0.5),))
LATE = replace(GRID, name="holes open late", faults=(Fault(pools=2, opens=300.0),))
HUGE = replace(
    GRID,
    name="100,000 nodes",
    pools=110,
    hosts=100,
    slots=1,
    faults=(Fault(pools=5), Fault(pools=20, is_one_host=True)),
    nodes=100_000,
    job_seconds=1800.0,
    even_failure_shares=(0.02,),
    negotiation_seconds=60.0,
    submits_per_scan=1000,
    offers=None,  # at 20 a cycle, it would take nine hours to claim these machines
)

# Holes that fail jobs beside pools that run them, and failures that are no pool's fault.
BASIC = (
    REFERENCE,
    replace(
        REFERENCE,
        name="reference, hold loop",
        faults=(Fault(pools=2, effect=Effect.HOLDS_AND_RELEASES),),
    ),
    replace(REFERENCE, name="reference, 1,000 nodes", nodes=1000),
    replace(REFERENCE, name="reference, no RETRY", retries=0),
    replace(REFERENCE, name="reference, 20 nodes, no RETRY", nodes=20, retries=0),
    replace(REFERENCE, name="reference, a kind for each node", has_kind_for_each_node=True),
    replace(
        REFERENCE,
        name="reference, bug everywhere, loaded",
        faults=(),
        poisoned_share=1.0,
        jitter_seconds=1.0,
    ),
    GRID,
    SLOW,
    replace(SLOW, name="slow holes, no RETRY", retries=0),
    HALF,
    replace(HALF, name="half-failing holes, no RETRY", retries=0),
    LATE,
    replace(LATE, name="holes open late, no RETRY", retries=0),
    replace(
        SLOW,
        name="slow holes open late, no RETRY",
        retries=0,
        faults=(Fault(pools=2, opens=2000.0),),
    ),
    replace(GRID, name="holes heal", faults=(Fault(pools=2, heals=300.0),)),
    replace(GRID, name="holes flap", faults=(Fault(pools=2, flaps_every=200.0),)),
    replace(GRID, name="one sick host", faults=(Fault(pools=1, is_one_host=True),)),
    replace(GRID, name="7 of 10 pools bad", nodes=300, faults=(Fault(pools=7),)),
    replace(GRID, name="9 of 10 pools turn bad", faults=(Fault(pools=9, opens=300.0),)),
    replace(HEALTHY, name="bug everywhere", nodes=200, poisoned_share=1.0),
    replace(
        HEALTHY,
        name="bug everywhere, uneven speeds",
        nodes=200,
        poisoned_share=1.0,
        failure_seconds=(20.0, 25.0),
        slowest_pool=3.0,
    ),
    replace(HEALTHY, name="outage everywhere", outage=(300.0, 360.0)),
    replace(HEALTHY, name="30% poisoned nodes", poisoned_share=0.3),
    replace(HEALTHY, name="2% poisoned nodes, no RETRY", poisoned_share=0.02, retries=0),
    replace(HEALTHY, name="broken kind on one pool", pinned_share=0.1),
    replace(HEALTHY, name="10 healthy pools", even_failure_shares=UP_TO_HALF),
    replace(
        HEALTHY,
        name="200 healthy pools",
        pools=200,
        hosts=2,
        slots=1,
        nodes=2000,
        even_failure_shares=UP_TO_HALF,
        submits_per_scan=1000,
        offers=None,
    ),
    HUGE,
)

BUSY = replace(
    REFERENCE,
    name="good pools busy, no RETRY",
    nodes=32,
    retries=0,
    busy_pools=8,
    busy_seconds=(60.0, 120.0),
)
HOLES_FIRST = replace(
    REFERENCE, name="holes get the first jobs", holes_rank_first=True, first_offers=4
)
SECOND_DAG = replace(REFERENCE, name="second DAG after two holes", forewarned_pools=2)
HANGS = replace(GRID, name="jobs hang on a pool", faults=(Fault(pools=1, effect=Effect.HANGS),))
REQUEUES = replace(GRID, name="self-requeue, two holes", nodes=300, job_seconds=360.0, requeues=2)
PILOTS = (300.0, 900.0)  # short, so that hosts change within a run

# Holes that are harder to see, and good pools that look like them.
HARD = (
    BUSY,
    HOLES_FIRST,
    replace(
        REFERENCE,
        name="hole holds its jobs",
        nodes=30,
        faults=(Fault(pools=1, effect=Effect.HOLDS),),
    ),
    HANGS,
    replace(HANGS, name="jobs hang on a pool, vacate_stuck", vacate_stuck=True),
    replace(HEALTHY, name="one pool 3x slower", one_slow_pool=3.0),
    replace(HEALTHY, name="one pool 6x slower", one_slow_pool=6.0),
    replace(
        GRID, name="pool evicts within moments", faults=(Fault(pools=1, effect=Effect.EVICTS),)
    ),
    replace(HEALTHY, name="preemption everywhere", preemption_seconds=600.0),
    replace(HEALTHY, name="one pool evicts all now and then", mass_eviction_seconds=300.0),
    SECOND_DAG,
    replace(HEALTHY, name="second DAG after two false alarms", forewarned_pools=2),
    REQUEUES,
    replace(REQUEUES, name="self-requeue, no hole", faults=()),
    replace(HEALTHY, name="block of nodes with bad input", poisoned_block=range(200, 260)),
    replace(
        GRID,
        name="pool bad for one kind",
        second_kind_share=0.5,
        faults=(Fault(pools=1, kind=SECOND_KIND),),
    ),
    replace(GRID, name="two holes, pilots", pilot_seconds=PILOTS),
    replace(GRID, name="two holes, dependencies", level_width=60),
    replace(
        HEALTHY,
        name="healthy pools, pilots",
        pilot_seconds=PILOTS,
        even_failure_shares=UP_TO_A_TENTH,
    ),
    replace(
        HEALTHY,
        name="healthy pools, dependencies, heavy tails",
        level_width=60,
        job_spread=1.2,
        even_failure_shares=UP_TO_A_TENTH,
    ),
    replace(
        HEALTHY,
        name="bug everywhere, some pools busy",
        nodes=200,
        poisoned_share=1.0,
        busy_pools=5,
        busy_seconds=(300.0, 900.0),
    ),
)

SMALL = replace(REFERENCE, name="60 short jobs, no RETRY", nodes=60, job_seconds=5.0, retries=0)
BUG = replace(SMALL, name="bug in 60 nodes, RETRY 1", faults=(), poisoned_share=1.0, retries=1)
MOSTLY_BAD = replace(SMALL, name="14 bad slots in 7 pools, no RETRY", faults=(Fault(pools=7),))
SMALL_REQUEUES = replace(SMALL, job_seconds=30.0, requeues=2)
DEAD_SLOTS = (Fault(pools=4, is_one_slot=True),)

# Holes that no statistics can convict in time: lone, scattered, or most of the machines.
LONE = (
    SMALL,
    replace(
        SMALL,
        name="first node on a hole, no RETRY",
        nodes=7,
        has_root=True,
        faults=(Fault(pools=1),),
        holes_rank_first=True,
    ),
    replace(
        SMALL,
        name="one dead slot, no RETRY",
        pools=5,
        slots=4,
        faults=(Fault(pools=1, is_one_slot=True),),
    ),
    replace(
        SMALL,
        name="a bad host at each of 8 sites, no RETRY",
        pools=8,
        hosts=3,
        slots=1,
        nodes=48,
        faults=(Fault(pools=8, is_one_host=True),),
    ),
    replace(
        SMALL,
        name="4 bad slots, the others busy, no RETRY",
        faults=DEAD_SLOTS,
        busy_pools=10,
        busy_seconds=(40.0, 40.0),
    ),
    MOSTLY_BAD,
    replace(
        SMALL,
        name="14 bad slots in 10 pools, no RETRY",
        faults=(Fault(pools=4), Fault(pools=6, is_one_slot=True)),
    ),
    replace(
        SMALL,
        name="two pools break at once, no RETRY",
        nodes=200,
        faults=(Fault(pools=2, opens=20.0, is_punctual=True),),
    ),
    replace(
        SMALL, name="20 of 60 nodes broken, no RETRY", faults=(), poisoned_block=range(0, 60, 3)
    ),
    BUG,
    replace(SMALL_REQUEUES, name="self-requeue, 4 bad slots, no RETRY", faults=DEAD_SLOTS),
    replace(
        SMALL_REQUEUES, name="self-requeue, 6 of 10 pools bad, no RETRY", faults=(Fault(pools=6),)
    ),
)

HOUR = 3600.0
LONG = replace(
    GRID,
    name="long jobs, a start an hour",
    pools=4,
    hosts=1,
    slots=1,
    nodes=100,
    retries=0,
    job_seconds=11 * HOUR,
    job_spread=0.05,
    failure_seconds=(600.0, 620.0),
    pilot_seconds=(2 * HOUR, 6 * HOUR),  # so a host is seldom seen twice
    scan_seconds=60.0,
    negotiation_seconds=60.0,
)
OLD_HOSTS = Fault(pools=4, is_one_host=True, is_old=True)
OLD_CPUS = replace(
    SMALL,
    name="an old CPU at each of 10 sites, no RETRY",
    hosts=2,
    slots=1,
    nodes=90,
    faults=(OLD_HOSTS, replace(OLD_HOSTS, pools=6, is_late=True)),
    busy_seconds=(15.0, 30.0),
)
OUTAGE = replace(
    SMALL, name="outage of 50 s, no RETRY", faults=(), job_seconds=10.0, outage=(8.0, 58.0)
)
SILENT = replace(
    SMALL,
    name="silent hole",
    nodes=120,
    job_seconds=20.0,
    faults=(Fault(pools=1, effect=Effect.SILENT),),
)
NOT_HUNG = replace(
    HEALTHY,
    name="big inputs, vacate_stuck",
    big_block=range(100, 104),
    big_factor=40.0,
    vacate_stuck=True,
)

# The time scales and the machines of real pools.
REAL = (
    LONG,
    replace(
        LONG,
        name="long jobs, evicted after hours",
        faults=(Fault(pools=2, effect=Effect.EVICTS),),
        failure_seconds=(600.0, 10 * HOUR),
    ),
    replace(
        LONG, name="long jobs, healthy pools", faults=(), retries=3, preemption_seconds=99 * HOUR
    ),
    OLD_CPUS,
    replace(
        GRID,
        name="old CPUs among pilots, no RETRY",
        retries=0,
        pilot_seconds=PILOTS,
        faults=(replace(OLD_HOSTS, pools=6),),
    ),
    replace(
        GRID,
        name="a hole among machines with no pool, no RETRY",
        retries=0,
        unnamed_pools=3,
        faults=(Fault(pools=1, is_one_host=True),),
    ),
    replace(
        GRID,
        name="one bad slot of a host's eight, no RETRY",
        hosts=1,
        slots=8,
        retries=0,
        faults=(Fault(pools=1, is_one_slot=True),),
    ),
    OUTAGE,
    SILENT,
    replace(
        GRID,
        name="transfers stall on a host, vacate_stuck",
        faults=(Fault(pools=1, is_one_host=True, effect=Effect.HANGS),),
        vacate_stuck=True,
    ),
    NOT_HUNG,
)
SCENARIOS = {scenario.name: scenario for scenario in (*BASIC, *HARD, *LONE, *REAL)}
