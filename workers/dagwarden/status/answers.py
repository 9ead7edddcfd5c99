"""The two answers that status, the page, the report and messages lead with, in words."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

from msgspec import Struct

from dagwarden.job.expressions import DAG, SHUNS
from dagwarden.job.second_opinion import PARKED
from dagwarden.model import Place
from dagwarden.status import words
from dagwarden.status.units import counted, listed, moment, some, span
from dagwarden.status.waiting import Reason, Wait
from dagwarden.status.workflow import RunState, WorkflowStatus
from dagwarden.store.failures import Evidence, FailureGroup, Fault

MOST_ITEMS = 3  # of each answer, so that both fit one screen
LONGEST_REASON = 400
OURS = (Reason.OUTAGE, Reason.PAUSE, Reason.PARKED)
TROUBLES = (Reason.HELD, Reason.NO_MATCH)
NO_CLAUSE = {"": "Those that fit refuse by their own START.", "true": "The pool has none."}
FAULTS = {
    Fault.YOURS: "Yours",
    Fault.UNKNOWN: "Not known yet",
    Fault.TRAIT: "A trait's",
    Fault.SITE: "A site's",
}


class Item(Struct):
    tone: str  # a `Fault`, or "ours", "trouble" or "usual"
    summary: str
    details: list[str] = []


class Answer(Struct):
    heading: str
    items: list[Item]


def answers(
    dag: WorkflowStatus, quotes: Mapping[str, str] = MappingProxyType({}), *, whole: bool = False
) -> list[Answer]:
    """`quotes` are lines of stderr, which are for its owner's eyes alone."""
    most = None if whole else MOST_ITEMS
    waiting = [_of_wait(each, dag) for each in dag.waits[:most]]
    if rest := dag.waits[len(waiting) :]:
        jobs = Counter[str]()
        for each in rest:
            jobs[each.reason.replace("_", " ")] += each.group.jobs
        waiting.append(_more(jobs, "jobs", dag))
    if dag.state is RunState.HELD and not dag.plain:
        release = f"To go on: condor_release {dag.run.cluster}"
        waiting.insert(0, Item("trouble", "DAGMan itself is held.", [release]))
    faults = [_of_failures(each, dag, quotes.get(each.run)) for each in dag.failures[:most]]
    if others := dag.failures[len(faults) :]:
        nodes = Counter[str]()
        for group in others:
            nodes[_verdict(group, dag).lower()] += group.nodes
        faults.append(_more(nodes, "failures", dag))
    found = Answer("What is it waiting for?", waiting), Answer("Whose fault?", faults)
    return [each for each in found if each.items]


def lines(answered: Sequence[Answer]) -> Iterator[tuple[str, str]]:
    """As text, each line with its tone."""
    for answer in answered:
        yield answer.heading, "heading"
        for item in answer.items:
            yield f"- {item.summary}", item.tone
            yield from ((f"  {each}", "") for each in item.details)


def _more(counts: Mapping[str, int], what: str, dag: WorkflowStatus) -> Item:
    listed = ", ".join(f"{number:,} {name}" for name, number in counts.items())
    return Item("usual", f"More {what}: {listed}. See: dagwarden status --all {dag.run.cluster}")


def _of_wait(wait: Wait, dag: WorkflowStatus) -> Item:
    group, tone = wait.group, "ours" if wait.reason in OURS else "usual"
    summary, remedy = _cause_and_remedy(wait, dag)
    names = [node if dag.plain else f"{node} (job {job})" for node, job in group.examples]
    age = f"The longest wait is {span(dag.now - group.since)}." if group.since else ""
    who = listed(names)
    who = f"Among them: {who}." if group.jobs > len(names) else f"That is {who}."
    details = [f"{who} {age}".strip()] if names else [age] * bool(age)
    return Item("trouble" if wait.reason in TROUBLES else tone, summary, [*details, remedy])


def _cause_and_remedy(wait: Wait, dag: WorkflowStatus) -> tuple[str, str]:
    group, cluster = wait.group, dag.run.cluster
    jobs, job = counted(group.jobs, "job"), group.examples[0][1] if group.examples else cluster
    analyze = f"condor_q -better-analyze {job}"
    match wait.reason:
        case Reason.OUTAGE:
            return _outage(dag, group.jobs)
        case Reason.PAUSE:
            places = [f"{r.place.in_full} ({words.STATES[r.state]})" for r in dag.kept_off]
            said = f"dagwarden keeps {jobs} off {some(places, 3)}, and no other machine has come."
            return said, f"To let them run there: {_lifting(dag.kept_off[0].place, dag)}"
        case Reason.PARKED:
            where = some([pool.name for pool in dag.pools if pool.in_doubt])
            parked = f'{PARKED} && {DAG} == "{dag.run.key}"'
            return (
                f"dagwarden has parked {jobs} that failed{where and f' on {where}'}, for a second"
                f" opinion elsewhere. It waits {span(dag.run.settings.max_wait_seconds)} at most.",
                f"To stop waiting: condor_qedit -constraint '{parked}' {SHUNS} false",
            )
        case Reason.HELD:
            code, half = wait.code.removesuffix(".0"), LONGEST_REASON // 2
            is_long = len(why := group.reason) > LONGEST_REASON
            why = f"{why[:half]} … {why[-half:]}" if is_long else why
            remedy = f"Once the cause is mended: condor_release {job}. To give up: condor_rm {job}"
            return f"{jobs} held with code {code}: {why}", remedy
        case Reason.NO_MATCH:
            said = NO_CLAUSE.get(group.reason, f"This clause rules out the last: {group.reason}")
            return f"No machine matches {jobs}. {said}", f"See: {analyze}"
        case Reason.TRANSFER:
            return f"{jobs} transferring input.", f"See: condor_q -io {job}"
        case Reason.TURN:
            return f"{jobs} waiting for a turn on a machine.", f"See: {analyze}"
        case Reason.THROTTLE:
            ready = counted(group.jobs, "job" if dag.plain else "node")
            look = f"condor_q -factory {cluster}"
            look = look if dag.plain else f"tail {shlex.quote(f'{dag.run.dag}.dagman.out')}"
            return f"{ready} throttled by {group.reason}.", f"See: {look}"


def _outage(dag: WorkflowStatus, jobs: int) -> tuple[str, str]:
    outage = dag.outage
    assert outage
    held = words.kinds(outage, dag) if outage.kinds else "all jobs"
    said = f"dagwarden is holding back {held}. {outage.reason}"
    if outage.probes:
        said += f" {counted(outage.probes, 'probe job')} may start now."
    if outage.until:
        said += f" The wait ends in {span(outage.until - dag.now)} at the latest,"
        said += f" at {moment(outage.until)}."
    said += f" {jobs:,} {'is' if jobs == 1 else 'are'} waiting." * bool(jobs)
    pool = max(dag.pools, key=lambda each: each.successes).name if dag.pools else "POOL"
    return said, f"To end it now: {_lifting(Place(pool), dag)}"


def _lifting(place: Place, dag: WorkflowStatus) -> str:
    names = [str(place)] if place.is_trait else [place.pool or place.host or ""]
    names += ["--host", place.host] if place.pool and place.host else []
    return shlex.join(["dagwarden", "trust", str(dag.run.cluster), *names])


def _of_failures(group: FailureGroup, dag: WorkflowStatus, quote: str | None) -> Item:
    fault, nodes = group.evidence.fault, counted(group.nodes, "job" if dag.plain else "node")
    named = ", ".join(group.examples[:3]) + f" and {group.nodes - 3:,} more" * (group.nodes > 3)
    details = [_evidence(group), *[group.reason] * bool(group.reason)]
    details += [f"> {quote}"] if quote else []
    if group.stderr_file and not group.stderr_gap:
        details.append(f"Stderr: {group.stderr_file}")
    elif not (quote or group.saved) and group.stderr_gap:
        details.append(group.stderr_gap)
    how = f" ({group.ending})" if group.ending else ""
    return Item(fault, f"{_verdict(group, dag)}: {nodes} failed{how}: {named}.", details)


def _verdict(group: FailureGroup, dag: WorkflowStatus) -> str:
    verdict = FAULTS[group.evidence.fault]
    return verdict.removesuffix(" yet") if dag.run.ended or group.saved else verdict


def _evidence(group: FailureGroup) -> str:
    they = "It" if group.nodes == 1 else "They"
    where = listed([*group.places, *[f"{group.more_places:,} more"] * bool(group.more_places)])
    beside = "where others succeed" if group.others_succeed else "and no job has succeeded yet"
    who = they if group.saved == group.nodes else f"{group.saved:,} of them"
    saved = f" {who} then succeeded elsewhere." if group.saved else ""
    again = f" A second opinion is to come for {group.pending:,}." if group.pending else ""
    return {
        Evidence.ALIKE: f"{they} failed alike at {where}, {beside}.",
        Evidence.NO_MACHINE: "That was on the access point, so no site had a part in it.",
        Evidence.NAMED_CODE: "That code points to the job or the access point, and to no site.",
        Evidence.ONE_PLACE: f"{they} failed at {where}, which is too little to tell.{again}",
        Evidence.OUTAGE: f"{they} failed at {where}. Such jobs used to work: is it an outage?",
        Evidence.PASSING: f"{they} failed at {where} and then succeeded, as others did there.",
        Evidence.TRAIT: f"{they} failed on machines with {where}, at any site.{saved}{again}",
        Evidence.PLACE: f"{they} failed at {where}.{saved or ' Jobs do better elsewhere.'}{again}",
    }[group.evidence]
