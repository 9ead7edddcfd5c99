from dagwarden.model import Action, Place, RetryDecision, State
from tests.unit.policy.story import BAD


def test_an_ordered_exclusion_outlasts_any_success(story):
    story.order(Action.EXCLUDE, BAD)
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


def test_an_ordered_exclusion_with_an_end_needs_no_probation(story):
    host = Place("site", "a")
    story.order(Action.EXCLUDE, host, until=story.now + 10)
    story.serve_time(host)

    assert [decision.state for decision in story.decisions] == [State.EXCLUDED, State.HEALTHY]


def test_readmission_wipes_the_evidence_and_the_back_off(story):
    story.convict()
    story.order(Action.READMIT, BAD)
    story.fail("bad", 2)
    assert story.state("bad") is State.HEALTHY

    story.fail("bad")
    assert story.restriction().until == story.now + 60


def test_trust_covers_a_pool_and_its_hosts_until_readmit_ends_it(story):
    story.fleet.hosts_of["bad"] = {"a", "b"}
    story.keep_busy()
    story.fail("bad", 4, host="a")
    story.order(Action.TRUST, BAD)
    failures = story.fail("bad", 10, host="a") + story.fail("bad", 10, host="b")
    assert not story.restrictions
    assert set(story.latest.trusted) == {BAD}
    assert story.rulings(failures) == {RetryDecision.CHARGE}

    story.order(Action.READMIT, BAD)
    story.fail("bad", 4, host="a")
    assert set(story.latest.trusted) == set()
    assert story.state("bad", "a") is State.EXCLUDED


def test_a_trusted_hosts_failures_do_not_count_against_its_pool(story):
    story.order(Action.TRUST, Place("bad", "host"))
    story.keep_busy()
    story.fail("bad", 10)

    assert not story.restrictions


def test_an_exclusion_ends_trust(story):
    story.order(Action.TRUST, BAD)
    story.order(Action.EXCLUDE, BAD)

    assert set(story.latest.trusted) == set()
    assert story.state("bad") is State.EXCLUDED
