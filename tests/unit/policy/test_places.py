"""The narrowest place that explains the failures answers for them: a slot, a host or a trait."""

import pytest

from dagwarden.model import Outcome, Place, State, Trait
from tests.unit.policy.story import GOOD_POOLS

V2, V3 = Trait("Microarch", "x86_64-v2"), Trait("Microarch", "x86_64-v3")
LINUX, NO_AVX = Trait("OpSys", "LINUX"), Trait("has_avx2", "false")
OLD, NEW = (V2, NO_AVX, LINUX), (V3, LINUX)
OLD_CPUS = Place("", None, V2)
SIGILL = -4


def restricted(story):
    return [each.place for each in story.restrictions]


def test_a_hole_among_machines_with_no_pool_is_excluded_by_its_host(story):
    for number in range(16):
        story.start(None, host=f"campus{number}")
    story.park(None, 4, host="sick")
    story.wait(6)

    assert restricted(story) == [Place("", "sick")]


def test_a_bad_slot_beside_good_ones_is_paused_at_its_first_failure_and_excluded_alone(story):
    story.do_well(rounds=4)
    for slot in (1, 2, 3):
        story.start("good0", slot=slot)
    [failure] = story.park("good0", slot=4)
    slot = Place("good0", "host", Trait("Name", failure.slot))
    assert [each.place for each in story.latest.pauses] == [slot]

    story.rerun([failure, *story.park("good0", slot=4)], GOOD_POOLS[1:])
    assert restricted(story) == [slot]


def test_a_bad_gpu_is_told_from_the_others_of_its_slot(story):
    good, bad = Trait("AssignedGPUs", "GPU-0"), Trait("AssignedGPUs", "GPU-1")
    story.keep_busy()
    story.start("site", traits=(good,))
    story.park("site", 5, traits=(bad,))
    story.wait(6)

    assert restricted(story) == [Place("site", "host", bad)]


@pytest.fixture
def grid(story):
    """Ten sites, at each of which a job runs on a new host."""
    sites = [f"site{number}" for number in range(10)]
    for site in (*sites, "bad", "worse"):
        story.machines.hosts_of[site] = set("abcdefgh")
    for site in sites:
        story.start(site, host="new", traits=NEW)
    return sites


def die_on_old_hosts(story, hosts):
    for site, host in hosts:
        story.park(site, host=host, traits=OLD, code=SIGILL, seconds=0.1)
    story.wait(6)


def test_a_trait_that_failures_at_several_sites_share_is_avoided_and_named(story, grid):
    die_on_old_hosts(story, [(site, "old") for site in grid[:4]])

    [decision] = story.decisions
    assert (decision.place, decision.state) == (OLD_CPUS, State.EXCLUDED)
    assert decision.reason == (
        "Jobs die of SIGILL on the 4 hosts with Microarch x86_64-v2, at 4 sites, "
        "and on none of the 10 others."
    )
    assert not story.paused


def test_the_trait_keeps_its_reason_on_probation(story, grid):
    die_on_old_hosts(story, [(site, "old") for site in grid[:4]])
    story.end_exclusion(OLD_CPUS)

    assert story.restriction(OLD_CPUS).state is State.PROBATION
    assert story.restriction(OLD_CPUS).reason == story.decisions[0].reason


def test_a_trait_with_which_the_kind_has_succeeded_is_not_blamed(story, grid):
    story.succeed("site9", host="old", traits=OLD)
    die_on_old_hosts(story, [(site, "old") for site in grid[:4]])

    assert not story.decisions


def test_one_success_with_the_trait_lifts_its_exclusion(story, grid):
    die_on_old_hosts(story, [(site, "old") for site in grid[:4]])
    story.end(story.start("site9", host="old", traits=OLD), Outcome.SUCCESS, code=0)

    assert not story.restrictions


def test_whole_sites_are_narrower_than_a_trait_that_they_share(story, grid):
    die_on_old_hosts(story, [(site, host) for host in "abcd" for site in ("bad", "worse")])

    assert restricted(story) == [Place("bad"), Place("worse")]


def test_a_trait_is_narrower_than_a_site_that_also_works(story, grid):
    die_on_old_hosts(story, [("site0", host) for host in "abcdef"])

    assert restricted(story) == [OLD_CPUS]


def test_a_trait_clears_the_name_of_a_host_that_was_blamed_before_it(story, grid):
    story.do_well(rounds=2, traits=NEW)
    for site in grid[:3]:
        story.rerun(story.park(site, 3, host="old", traits=OLD, code=SIGILL))

    assert (story.decisions[0].place, restricted(story)) == (Place("site0", "old"), [OLD_CPUS])
