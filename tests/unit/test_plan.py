"""The edits that a queue and a desired state call for. Real ClassAds say which machines exist."""

from dataclasses import replace

import classad2
import htcondor2  # noqa: F401  # it adds stringListMember
import pytest

from dagwarden.config import Settings
from dagwarden.job import expressions
from dagwarden.job.advice import ADVICE_ID, Failure
from dagwarden.job.expressions import KIND, MOVED, PROBE, PROBE_FIRST, SPARED, Naming
from dagwarden.job.second_opinion import ADVICE, ADVICE_UNTIL, IN_DOUBT
from dagwarden.model import EVERYWHERE, Advice, Cause, ParkedJob, Place, Restriction, State
from dagwarden.pipeline.push import advising, placing
from dagwarden.pipeline.push.edit import Edit, Signal
from dagwarden.pipeline.push.plan import plan
from dagwarden.pipeline.push.queue import Group, Queue, Running
from dagwarden.pipeline.push.wanted import Wanted
from dagwarden.store.desired import DesiredState

NOW = 1_800_000_000
MACHINES = [
    {"Site": site, "Machine": f"{site}{n}", "Name": f"slot1@{site}{n}"}
    for site in "AB"
    for n in "12"
]


def has_machine(job, where):
    wanted = f"Wanted = ({job.get('requirements', 'true')}) && ({where})\n"
    ad = classad2.parseOne(wanted, classad2.ParserType.Old)
    return any(ad.update(machine) or ad.eval("Wanted") is True for machine in MACHINES)


def steps(queue, *avoided, now=NOW, exclude=(), **desired):
    naming, settings = Naming("Site", "Machine"), Settings(exclude=exclude)
    state = DesiredState(avoided, **desired)
    return list(plan(queue, Wanted(state, now, "true", naming, settings, has_machine)))


def edits(*arguments, **options):
    return [step for step in steps(*arguments, **options) if isinstance(step, Edit)]


def reached(edit, **ad):
    """The clusters, of the first hundred, whose job the edit is for."""
    jobs = (
        {"ClusterId": n, "ProcId": 0, "JobStatus": 1, "NumShadowStarts": 1} | ad for n in range(100)
    )
    return [
        job["ClusterId"]
        for job in jobs
        if classad2.ExprTree(edit.jobs).eval(classad2.ClassAd(job)) is True
    ]


def restriction(pool, state=State.EXCLUDED, **more):
    return Restriction(Place(pool), state, NOW - 5, None, "", **more)


def idle(*jobs):
    """Each is the fields of a group, with its ad. The first is cluster 1, and so on."""
    groups, ads = [], {}
    for cluster, job in enumerate(jobs, 1):
        ads[cluster, 0] = job.pop("ad", {"clusterid": str(cluster)})
        groups.append(Group([(cluster, 0)], **{"size": 1, "autocluster": cluster} | job))
    return Queue(groups=groups, ads=ads)


def on(site):
    return {"requirements": f'Site == "{site}"'}


def test_a_queue_that_is_as_desired_needs_no_edit():
    assert edits(idle({}, {"ad": on("B")}), restriction("A")) == []


@pytest.mark.parametrize(
    ("avoided", "exclude", "needed"),
    [
        ([restriction("A")], (), expressions.SPARED_ALL),
        ([restriction("A", State.PAUSED)], (), expressions.SPARED_PAUSES),
        ([], ("A",), expressions.SPARED_LIST),
    ],
)
def test_a_job_with_nowhere_else_is_let_off_no_more_than_it_needs(avoided, exclude, needed):
    (edit,) = edits(idle({}, {"ad": on("A")}), *avoided, exclude=exclude)

    assert edit.values == {SPARED: str(needed)} and "AutoClusterId == 2" in edit.jobs
    assert not edits(idle({"ad": on("A"), "spared": needed}), *avoided, exclude=exclude)


def test_a_job_is_no_longer_spared_once_it_has_another_place():
    (edit,) = edits(idle({"spared": expressions.SPARED_ALL}), restriction("A"))

    assert edit.values == {SPARED: "undefined"}


def test_a_restriction_for_another_kind_spares_nobody():
    assert not edits(idle({"ad": on("A"), "kind": "plot"}), restriction("A", kinds=("fit",)))


def test_a_job_that_the_schedd_has_yet_to_group_is_looked_at_again():
    assert Signal.SURVEY_AGAIN in steps(idle({"autocluster": None}), restriction("A"))
    assert Signal.SURVEY_AGAIN not in steps(idle({}), restriction("A"))


def test_a_probe_is_a_new_job_of_the_kind_that_can_run_there():
    probation = restriction("A", State.PROBATION, probes=1, kinds=("fit",))
    unfit = {"kind": "plot"}, {"ad": {"numshadowstarts": "1"}}, {"ad": on("B")}

    (edit,) = edits(idle(*unfit, {"kind": "fit"}, {"kind": "fit"}), probation)

    assert reached(edit) == [4] and edit.values[PROBE] == str(expressions.ticket(probation))


def test_two_probations_take_two_jobs_and_no_more_once_they_have_them():
    both = [
        replace(restriction("A", State.PROBATION, probes=1), place=Place("A", h))
        for h in ("A1", "A2")
    ]

    assert [reached(edit) for edit in edits(idle({}, {}, {}), *both)] == [[1], [2]]
    assert not edits(idle(*({"ticket": expressions.ticket(each)} for each in both), {}), *both)


def test_a_place_that_is_paused_too_gets_no_probe():
    assert not edits(
        idle({}), restriction("A", State.PROBATION, probes=1), restriction("A", State.PAUSED)
    )


def test_a_probe_stands_first_in_a_long_queue_until_another_takes_over():
    probation, many = restriction("A", State.PROBATION, probes=1), placing.SHORT_QUEUE + 1
    until = NOW + placing.FIRST_SECONDS
    assert edits(idle({}), probation)[0].values[PROBE_FIRST] == "undefined"
    assert edits(idle({"size": many}), probation)[0].values[PROBE_FIRST] == str(until)
    queue = idle({"ticket": expressions.ticket(probation), "first_until": until}, {"size": many})

    assert not edits(queue, probation, now=until - 1)
    withdrawal, handing = edits(queue, probation, now=until)
    assert withdrawal.values[PROBE] == "undefined" and reached(handing) == [2]


def parked(cluster, ago=10, **advised):
    numbers = cluster, 0, 1, 1, NOW - ago - 1, NOW - ago, 0, 0, 0
    return Failure(*numbers, "slot1@A1", "A", "A1", "", "")._replace(**advised)


def advice_for(*clusters):
    return (Advice("fit", tuple(ParkedJob(n, 0, 1, 0) for n in clusters), (), (), False),)


def after(job, edit):
    told = edit.values
    return job._replace(
        advised=1, advice_id=int(told[ADVICE_ID]), advice_until=int(told[ADVICE_UNTIL])
    )


def test_jobs_that_failed_alike_are_advised_in_one_edit_once_the_policy_has_heard_of_them():
    queue = Queue(parked=[parked(n) for n in (1, 2, 3, 4)], unread={(2, 0)})

    (edit,) = edits(queue, advice=advice_for(1, 2, 3))

    assert reached(edit) == [1, 3] and edit.values[SPARED] == "undefined"
    assert reached(edit, NumShadowStarts=2) == reached(edit, JobStatus=2) == []


def test_advice_is_renewed_before_it_lapses_and_not_sooner():
    (first,) = edits(Queue(parked=[parked(1)]), advice=advice_for(1))
    queue = Queue(parked=[after(parked(1), first)])

    assert not edits(queue, advice=advice_for(1), now=NOW + 5)
    (renewal,) = edits(queue, advice=advice_for(1), now=NOW + Settings().park_seconds // 2)
    assert int(renewal.values[ADVICE_UNTIL]) > int(first.values[ADVICE_UNTIL])
    assert SPARED not in renewal.values


def test_a_parked_job_with_no_other_pool_shuns_only_its_host_after_a_moment():
    (first,) = edits(Queue(parked=[parked(1, ago=0)]), advice=advice_for(1))
    queue = Queue(parked=[after(parked(1, ago=0), first)], ads={(1, 0): on("A")})
    assert not edits(queue, advice=advice_for(1))

    (edit,) = edits(queue, advice=advice_for(1), now=NOW + advising.PAUSE_SECONDS + 1)

    job = classad2.ClassAd({"MachineAttrSite0": "A", "MachineAttrMachine0": "A1"})
    job["Requirements"] = classad2.ExprTree(f"!({edit.values[ADVICE]})")
    matched = [
        m["Machine"]
        for m in MACHINES
        if job.symmetricMatch(classad2.ClassAd(m | {"Requirements": True}))
    ]
    assert matched == ["A2", "B1", "B2"]


def test_only_jobs_that_ran_there_before_and_can_run_elsewhere_are_moved():
    there = Running((1, 0), NOW - 9, {Place("A")}, "fit")
    staying = [{"places": {Place("B")}}, {"started": NOW}, {"kind": "plot"}, {}]
    jobs = [there, *(there._replace(id=(n, 0), **each) for n, each in enumerate(staying, 2))]
    ads = {job.id: {} for job in jobs} | {(5, 0): on("A")}

    (edit,) = edits(Queue(movable=jobs, ads=ads), restriction("A", vacate=True, kinds=("fit",)))

    assert reached(edit, JobStatus=2, JobCurrentStartDate=NOW - 9) == [1]
    assert edit.vacate == (Place("A"), 1) and edit.values[MOVED] == str(NOW)
    assert not reached(edit, JobStatus=2, JobCurrentStartDate=NOW)


def test_a_job_is_moved_once_unless_the_user_asks():
    moved = Queue(movable=[Running((1, 0), NOW - 9, {Place("A")}, "fit", True)], ads={(1, 0): {}})

    assert not edits(moved, restriction("A", State.PAUSED, vacate=True, cause=Cause.HANG))
    assert edits(moved, restriction("A", vacate=True, manual=True))


def test_an_outage_lets_nobody_off_and_is_probed_by_a_parked_job_if_no_other_is_left():
    outage = Restriction(EVERYWHERE, State.PAUSED, NOW, NOW + 60, "", 1, cause=Cause.OUTAGE)
    failed = {"numshadowstarts": "1"}

    (by_new,) = edits(idle({"ad": failed}, {}), outage)
    (by_parked,) = edits(idle({"ad": failed}), outage)

    assert (reached(by_new), reached(by_parked)) == ([2], [1])
    assert by_new.values[PROBE] == by_parked.values[PROBE] == str(expressions.ticket(outage))


def test_running_jobs_hear_of_a_doubt_and_queued_ones_get_their_kinds():
    queue = Queue(undoubted=[(7, 0)], kinds={(1, 0): "fit", (2, 0): "plot", (3, 0): "fit"})

    doubt, *kinds = edits(queue)

    assert doubt.forward and IN_DOUBT in doubt.values and reached(doubt, JobStatus=2) == [7]
    assert [(e.values[KIND], reached(e)) for e in kinds] == [('"fit"', [1, 3]), ('"plot"', [2])]
