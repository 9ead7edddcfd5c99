"""Our expressions, as HTCondor's own library evaluates them."""

import glob
import re
import time
from dataclasses import replace

import classad2
import htcondor2
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dagwarden.condor.capacity import machine_constraint
from dagwarden.job import avoided, expressions
from dagwarden.model import Place, Restriction, State

NAMING = expressions.Naming("Site", "Machine")
NAMES = st.text(
    st.sampled_from('ab "\\$(),{}#é=|&\t') | st.characters(min_codepoint=32, codec="utf-8"),
    min_size=1,
)


def ad(text):
    return classad2.parseOne(text, classad2.ParserType.Old)


def restriction(pool, host=None, state=State.EXCLUDED, until=None):
    return Restriction(Place(pool, host), state, time.time(), until, "")


def may_run(restrictions, machine, job="", globs=()):
    places = avoided.restricted(restrictions, NAMING, time.time())
    avoid = expressions.avoid(3, places, NAMING.matching(globs, "TARGET."))
    job_ad = ad(f"Requirements = {expressions.CLAUSE}\nDagwardenAvoid = {avoid}\n{job}")
    return job_ad.symmetricMatch(
        classad2.ClassAd({"MyType": "Machine", "Requirements": True, **machine})
    )


@seed(1)
@settings(database=None, deadline=None, max_examples=300)
@given(NAMES)
def test_any_name_is_excluded_and_no_other(name):
    assert not may_run([restriction(name)], {"Site": name})
    assert may_run([restriction(name)], {"Site": name + "x"})
    assert may_run([restriction(name)], {})


@seed(3)
@settings(database=None, deadline=None, max_examples=200)
@given(NAMES)
def test_any_name_can_be_listed_and_matches_no_other(name):
    globs = ["other", glob.escape(name)]
    assert not may_run([], {"Site": name}, globs=globs)
    assert may_run([], {"Site": name + "x"}, globs=globs)
    assert may_run([], {"Site": "x" + name}, globs=globs)


@pytest.mark.parametrize(
    ("pattern", "listed", "others"),
    [
        ("MIT*", ["MIT", "MIT_T2"], ["mit", "SUMMIT"]),
        ("*-CE?", ["SU-CE2"], ["SU-CE", "SU-CE22"]),
        ("*a*b*", ["ab", "1a2b3"], ["ba"]),
        ("wn[1-3].org", ["wn2.org"], ["wn4.org", "wn2xorg"]),
        ("1?", [12, "13"], [1]),
    ],
)
def test_a_glob_lists_the_pools_that_a_shell_would(pattern, listed, others):
    assert not any(may_run([], {"Site": name}, globs=[pattern]) for name in listed)
    assert all(may_run([], {"Site": name}, globs=[pattern]) for name in others)
    assert may_run([], {}, globs=[pattern])


@pytest.mark.parametrize(("spared", "may"), [(1, False), (2, False), (3, False), (4, True)])
def test_only_the_last_sparing_opens_a_listed_pool(spared, may):
    assert may_run([], {"Site": "a"}, f"DagwardenSpared = {spared}", globs=["a"]) == may


@seed(2)
@settings(database=None, deadline=None, max_examples=300)
@given(NAMES)
def test_any_text_comes_through_a_submit_file_unchanged(text):
    submit = htcondor2.Submit(expressions.submit_lines({"Text": expressions.literal(text)}))

    value = submit.expand("MY.Text")

    assert "$$" not in value
    assert ad(f"Text = {value}\n").eval("Text") == text


def test_names_differ_by_case_and_numbers_are_names_too():
    assert may_run([restriction("a")], {"Site": "A"})
    assert not may_run([restriction("12")], {"Site": 12})
    assert may_run([restriction("undefined")], {})


def test_a_host_is_excluded_in_its_own_pool_only():
    sick = [restriction("A", "h")]
    assert not may_run(sick, {"Site": "A", "Machine": "h"})
    assert may_run(sick, {"Site": "A", "Machine": "g"})
    assert may_run(sick, {"Site": "B", "Machine": "h"})


def test_an_exclusion_lapses_inside_the_expression():
    assert not may_run([restriction("A", until=time.time() + 100)], {"Site": "A"})
    assert may_run([restriction("A", until=time.time() - 100)], {"Site": "A"})


def test_a_pause_lapses_inside_the_expression_unless_it_is_renewed():
    pause = Restriction(Place("A"), State.PAUSED, 1000, None, "")

    (lapse,) = re.findall(r"time\(\) < (\d+)", avoided.restricted([pause], NAMING, 1000))

    assert int(lapse) == 1000 + expressions.LEASE_SECONDS
    assert not may_run([pause], {"Site": "A"})


def test_a_job_that_is_spared_the_pauses_still_avoids_the_exclusions():
    avoided = [restriction("A", state=State.PAUSED), restriction("B")]
    job = f"DagwardenSpared = {expressions.SPARED_PAUSES}"
    assert may_run(avoided, {"Site": "A"}, job)
    assert not may_run(avoided, {"Site": "B"}, job)


@pytest.mark.parametrize("state", [State.EXCLUDED, State.PROBATION, State.PAUSED])
def test_a_restriction_for_some_kinds_binds_those_and_jobs_of_no_known_kind(state):
    avoided = [replace(restriction("A", state=state), kinds=("fit", "plot")), restriction("B")]

    assert may_run(avoided, {"Site": "A"}, 'DagwardenKind = "merge"')
    assert not may_run(avoided, {"Site": "A"}, 'DagwardenKind = "plot"')
    assert not may_run(avoided, {"Site": "A"})
    assert not may_run(avoided, {"Site": "B"}, 'DagwardenKind = "merge"')


def test_exclusions_that_end_together_share_a_term_and_lapse_only_a_little_late():
    ends = [1_000_000 + 3600 + n for n in range(30)]
    many = [Restriction(Place(f"p{end}"), State.EXCLUDED, end - 3600, end, "") for end in ends]

    lapses = re.findall(r"time\(\) < (\d+)", avoided.restricted(many, NAMING, 0))

    assert len(lapses) <= 2
    assert all(min(ends) < int(lapse) <= max(ends) + 5 + 3600 / 8 for lapse in lapses)


def test_a_ticket_opens_its_own_probation_even_to_a_job_on_a_detour():
    first, second = (restriction(pool, state=State.PROBATION) for pool in "AB")
    job = f'DagwardenProbe = {expressions.ticket(first)}\nDagwardenDetour = TARGET.Site == "A"'
    assert not may_run([first], {"Site": "A"})
    assert may_run([first, second], {"Site": "A"}, job)
    assert not may_run([first, second], {"Site": "B"}, job)


@pytest.mark.parametrize(("seconds_left", "goes_first"), [(100, True), (-100, False)])
def test_a_probe_goes_first_to_its_place_only_and_that_lapses_by_itself(seconds_left, goes_first):
    probation = restriction("A", state=State.PROBATION)
    values = expressions.probe(probation, "7", int(time.time()) + seconds_left)
    job = "JobStatus = 1\n" + "".join(f"{name} = {value}\n" for name, value in values.items())

    assert may_run([probation], {"Site": "A"}, job)
    assert may_run([probation], {"Site": "B"}, job) is not goes_first
    assert may_run([], {"Site": "B"}, job)
    assert ad(job).eval("PreJobPrio1") == (expressions.HIGHEST_PRIORITY if goes_first else 7)


def test_a_thousand_hosts_fit_in_one_argument_for_the_collector():
    hosts = [Place("A", f"glidein-{n}.worker.a-long-domain.example.org") for n in range(1000)]
    within = NAMING.within([*hosts, Place("B")])

    assert len(within) < 64 * 1024
    for site, inside in ("A", True), ("B", True), ("C", False):
        machine = f'Site = "{site}"\nMachine = "{hosts[-1].host}"\nResult = {within}\n'
        assert ad(machine).eval("Result") is inside
    assert ad(f"Result = {within}\n").eval("Result") is False


def test_a_probation_lease_never_runs_out_while_renewed_and_is_renewed_seldom():
    ends = {now: expressions.lease_end(0, now) for now in range(0, 86400, 10)}
    assert all(60 <= end - now <= 4000 for now, end in ends.items())
    assert len(set(ends.values())) < 30


def test_a_thousand_exclusions_still_evaluate():
    many = [restriction("A", f"host{n}") for n in range(1000)]
    assert not may_run(many, {"Site": "A", "Machine": "host0"})
    assert may_run(many, {"Site": "A", "Machine": "other"})


@pytest.mark.parametrize(
    ("machine", "matches"),
    [
        ({"Memory": 0, "TotalSlotMemory": 4096, "Site": "MY.Want"}, True),
        ({"Memory": 1024, "Site": "MY.Want"}, False),
        ({"Memory": 4096, "Site": "other"}, False),
    ],
)
def test_the_collector_is_asked_for_what_the_job_needs_of_an_idle_machine(machine, matches):
    job = {
        "requirements": "TARGET.Memory >= RequestMemory && Site == MY.Want && "
        + expressions.CLAUSE,
        "requestmemory": "ifThenElse(MY.MemoryUsage =!= undefined, MemoryUsage, 2e3)",
        "want": '"MY.Want"',
        "dagwardenavoid": "true",
    }
    constraint = classad2.ExprTree(machine_constraint(job))

    assert classad2.ClassAd({**machine, "Result": constraint}).eval("Result") is matches
