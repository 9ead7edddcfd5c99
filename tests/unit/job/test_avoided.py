"""However much is restricted, what a job carries stays small and keeps its meaning."""

import classad2
import htcondor2  # noqa: F401 (it adds stringListMember)
import pytest

from dagwarden.condor import history
from dagwarden.job import avoided, expressions
from dagwarden.model import EVERYWHERE, GPUS, SLOT, Cause, Place, Restriction, State, Trait

NAMING, NOW = expressions.Naming("Site", "Host"), 4e9


def host(number, state=State.EXCLUDED, **more):
    place = Place(f"site{number % 50}", f"node{number:04}.site{number % 50}.example.edu")
    until = NOW + 60 + 7 * number if state is State.EXCLUDED else None
    return Restriction(place, state, NOW + number, until, "", **more)


def is_avoided(text, place, job=""):
    machine = classad2.ClassAd({"Site": place.pool, "Host": place.host or "any"})
    ad = classad2.parseOne(f"Requirements = {text}\n{job}", classad2.ParserType.Old)
    return machine.matches(ad)


def test_hundreds_of_hosts_with_their_own_ends_are_all_avoided_by_a_few_terms():
    hosts = [host(number) for number in range(300)]

    text = avoided.restricted(hosts, NAMING, NOW)

    assert text.count("stringListMember") == text.count("time() <") == 1
    assert all(is_avoided(text, each.place) for each in hosts)
    assert not is_avoided(text, host(300).place)
    assert not is_avoided(text, Place("site2", hosts[1].place.host))


@pytest.mark.parametrize("state", [State.EXCLUDED, State.PROBATION, State.PAUSED])
def test_the_size_is_bounded_and_the_least_useful_are_left_out(state):
    hosts = [host(number, state, kinds=(f"kind{number % 5}",)) for number in range(4000)]
    pool = Restriction(Place("old"), State.EXCLUDED, 0.0, NOW + 60, "")
    by_hand = host(-1, manual=True)

    kept, left_out = avoided.fit([*hosts, pool, by_hand])

    assert len(avoided.restricted([*hosts, pool, by_hand], NAMING, NOW)) < 21_000
    assert kept[:3] == [by_hand, pool, hosts[-1]]
    assert hosts[0] in left_out and len(kept) + len(left_out) == 4002


def test_among_many_probations_a_probe_still_gets_in():
    hosts = [host(number, State.PROBATION) for number in range(40)]

    text = avoided.restricted(hosts, NAMING, NOW)

    assert is_avoided(text, hosts[3].place)
    assert not is_avoided(text, hosts[3].place, f"DagwardenProbe = {expressions.ticket(hosts[3])}")


MACHINES = {
    "old": {"Site": "A", "Host": "h", "Name": "slot1@h", "Microarch": "x86_64-v2", "Avx": False},
    "dynamic": {"Site": "A", "Host": "h", "Name": "slot2_7@h", "AssignedGPUs": "GPU-1"},
    "partitionable": {"Site": "A", "Host": "h", "Name": "slot2@h", "AssignedGPUs": "GPU-1,GPU-2"},
    "campus": {"Host": "h", "Name": "slot1@h", "Microarch": "x86_64-v2", "Avx": True},
}


def shunned(expression, job=""):
    ad = classad2.parseOne(f"Requirements = {expression}\n{job}", classad2.ParserType.Old)
    return " ".join(name for name, each in MACHINES.items() if classad2.ClassAd(each).matches(ad))


@pytest.mark.parametrize(
    ("place", "machines"),
    [
        (Place("A", "h"), "old dynamic partitionable"),
        (Place("", "h"), "campus"),
        (Place("", None, Trait("Microarch", "x86_64-v2")), "old campus"),
        (Place("", None, Trait("Avx", "false")), "old"),
        (Place("A", "h", Trait(SLOT, "slot1@h")), "old"),
        (Place("A", "h", Trait(SLOT, "slot2@h")), "dynamic partitionable"),
        (Place("A", "h", Trait(GPUS, "GPU-2")), "partitionable"),
    ],
)
def test_each_kind_of_place_takes_in_its_own_machines_and_no_others(place, machines):
    exclusions = [Restriction(place, State.EXCLUDED, NOW, NOW + 60, ""), host(1)]

    assert shunned(avoided.restricted(exclusions, NAMING, NOW)) == machines
    assert shunned(NAMING.at(place, "TARGET.")) == machines
    assert shunned(f"({NAMING.within([place], 'TARGET.')}) is undefined") == ""


@pytest.mark.parametrize(("until", "is_held_back"), [(NOW, True), (1000.0, False)])
def test_an_outage_holds_back_its_kind_but_for_a_probe_and_lapses_by_itself(until, is_held_back):
    outage = Restriction(
        EVERYWHERE, State.PAUSED, 0.0, until, "", kinds=("fit",), cause=Cause.OUTAGE
    )

    text = avoided.restricted([outage], NAMING, NOW)

    assert shunned(text, 'DagwardenKind = "fit"') == " ".join(MACHINES) * is_held_back
    assert not shunned(text, 'DagwardenKind = "plot"')
    assert not shunned(text, f"DagwardenProbe = {expressions.ticket(outage)}")


def test_a_constraint_for_scattered_jobs_has_few_nodes():
    assert history.these([(3 * n, 0) for n in range(1000)]).count("ClusterId") < 50


@pytest.mark.parametrize("depth", [1, history.SEARCH_DEPTH])
def test_a_constraint_for_many_jobs_holds_for_them_and_no_others(monkeypatch, depth):
    monkeypatch.setattr(history, "SEARCH_DEPTH", depth)
    jobs = {
        (cluster, proc) for cluster in range(1, 12, 2) for proc in (0, 1, 2, 5, 9)[: cluster % 6]
    }
    wanted = classad2.ExprTree(history.these(jobs))

    found = {
        (cluster, proc)
        for cluster in range(14)
        for proc in range(11)
        if wanted.eval(classad2.ClassAd({"ClusterId": cluster, "ProcId": proc}))
    }

    assert found == jobs
