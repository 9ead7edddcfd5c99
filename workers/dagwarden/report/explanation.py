"""What `dagwarden explain` tells of one place: a text for its site, and the rest for the user."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dagwarden.model import Place
from dagwarden.report import quoting
from dagwarden.report.grounds import Grounds
from dagwarden.report.job_runs import JobRuns
from dagwarden.report.ticket import NOT_DUE, ticket
from dagwarden.state.stderr_samples import StderrSample
from dagwarden.status import notes, words
from dagwarden.status.units import moment, plain
from dagwarden.status.workflow import WorkflowStatus

MOST_DECISIONS = 10


class Explanation(NamedTuple):
    text: str
    aside: str  # beside a ticket, what is not to be sent


def explanation(
    dag: WorkflowStatus,
    place: Place,
    logged: JobRuns,
    samples: Sequence[StderrSample],
    access_point: str,
) -> Explanation:
    traits = (each for each in dag.traits if each.trait == place.trait or not place.is_trait)
    ours = [note for each in traits for note in notes.of_trait(each, dag)]
    ours += (*quoting.gap(samples, place), *_history(dag, place))
    if place.is_trait:  # no site can mend it
        return Explanation(_joined(*ours, *quoting.of_place(samples, place)), "")
    case = Grounds(dag, logged).against(place)
    text = ticket(dag, case, access_point, quoting.of_place(samples, place, case.excused))
    if not case.is_due:
        return Explanation(f"{NOT_DUE}\n\n{text}\n\n{_joined(*ours)}", "")
    advice = "Check the text above for secrets before you send it."
    return Explanation(text, _joined("", "---- For you, not for the site ----", advice, *ours))


def _history(dag: WorkflowStatus, place: Place) -> Iterator[str]:
    def bears(other: Place) -> bool:
        if place.is_trait or other.is_trait:
            return other == place
        return other.pool == place.pool and (not place.host or other.host in (None, place.host))

    decisions = [each for each in dag.history if bears(each.place)]
    if not decisions:
        yield "No decision has gone against it."
    for each in decisions[-MOST_DECISIONS:]:
        yield f"{moment(each.time)}  {each.place.in_full} {words.new_state(each)}. {each.reason}"
        if numbers := words.numbers(each):
            yield "    " + "; ".join(f"{name}: {value}" for name, value in numbers)
    for now in [each for each in dag.desired.avoided if bears(each.place)][:MOST_DECISIONS]:
        jobs = f", only for {words.kinds(now, dag)}" if now.kinds else ""
        when = "At the end" if dag.run.ended else "Now"
        yield f"{when}, {now.place.in_full}: {words.STATES[now.state]}{jobs}. {now.reason}"


def _joined(*lines: str) -> str:
    return "\n".join(map(plain, lines))
