from dagwarden.model import Action, Place, State
from tests.unit.policy.story import BAD


def test_a_manual_exclusion_outlasts_any_success(story):
    story.override(Action.EXCLUDE, BAD)
    story.succeed("bad", 30)
    story.now += 86400
    story.decide()

    restriction = story.restriction()
    assert (restriction.state, restriction.until, restriction.manual) == (
        State.EXCLUDED,
        None,
        True,
    )
    assert [decision.reason for decision in story.decisions] == ["Excluded by the user."]


def test_a_manual_exclusion_with_an_end_needs_no_probation(story):
    host = Place("site", "a")
    story.override(Action.EXCLUDE, host, until=story.now + 10)
    story.end_exclusion(host)

    assert [decision.state for decision in story.decisions] == [State.EXCLUDED, State.HEALTHY]


def test_readmission_wipes_the_evidence_and_the_back_off(story):
    story.get_excluded()
    story.override(Action.READMIT, BAD)
    story.fail("bad", 2)
    assert story.state("bad") is State.HEALTHY

    story.fail("bad")
    assert story.restriction().until == story.now + 60


def test_trust_covers_a_pool_and_its_hosts_until_readmit_ends_it(story):
    story.machines.hosts_of["bad"] = {"a", "b"}
    story.run_well()
    story.fail("bad", 4, host="a")
    story.override(Action.TRUST, BAD)
    failures = story.park("bad", 10, host="a") + story.park("bad", 10, host="b")
    assert not story.restrictions
    assert set(story.latest.trusted) == {BAD}
    assert story.refunded(failures) == {False}

    story.override(Action.READMIT, BAD)
    story.fail("bad", 4, host="a")
    assert set(story.latest.trusted) == set()
    assert story.state("bad", "a") is State.EXCLUDED


def test_a_trusted_hosts_failures_do_not_count_against_its_pool(story):
    story.override(Action.TRUST, Place("bad", "host"))
    story.keep_busy()
    story.fail("bad", 10)

    assert not story.restrictions


def test_an_exclusion_ends_trust(story):
    story.override(Action.TRUST, BAD)
    story.override(Action.EXCLUDE, BAD)

    assert set(story.latest.trusted) == set()
    assert story.state("bad") is State.EXCLUDED
