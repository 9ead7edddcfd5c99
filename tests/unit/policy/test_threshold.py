import pytest

from dagwarden.model import State
from tests.unit.policy.story import Story


@pytest.fixture
def story():
    return Story(rule="threshold")


@pytest.mark.parametrize("threshold", [5, 50])
def test_it_takes_so_many_distinct_nodes(threshold):
    story = Story(rule="threshold", threshold_failures=threshold)
    story.fail("bad", 10, node="same")
    story.fail("bad", threshold - 2)
    assert story.state("bad") is State.HEALTHY

    story.fail("bad")
    assert story.state("bad") is State.EXCLUDED


def test_the_failures_must_be_above_the_share(story):
    story.succeed("bad", 6)
    story.fail("bad", 6)
    assert story.state("bad") is State.HEALTHY

    story.fail("bad")
    assert story.state("bad") is State.EXCLUDED


@pytest.mark.parametrize("is_known", [True, False])
def test_the_last_pool_stays_when_all_trip_in_one_tick(story, is_known):
    story.machines.pools, story.machines.is_known = {"a", "b", "c"}, is_known
    story.is_deciding = False
    for pool in "abc":
        story.fail(pool, 5)
    story.is_deciding = True
    story.decide()

    assert len(story.restrictions) == 2


def test_a_failed_probe_does_not_exclude_the_last_pool(story):
    story.fail("bad", 5)
    story.end_exclusion()
    story.machines.pools = {"bad"}
    story.fail("bad")

    assert story.state("bad") is State.HEALTHY


def test_every_exclusion_has_the_same_length(story):
    story.fail("bad", 5)
    for _ in range(3):
        story.end_exclusion()
        story.fail("bad")
        assert story.restriction().until == story.now + 60
