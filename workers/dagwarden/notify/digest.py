"""The words of one message, which may tell of several runs. It never quotes a job's stderr."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dagwarden.notify.receivers import Message
from dagwarden.state.notices import Notice
from dagwarden.state.registration import Registration
from dagwarden.status import words
from dagwarden.status.answers import answers, lines
from dagwarden.status.units import counted, plain
from dagwarden.status.workflow import WorkflowStatus

MOST_RUNS, MOST_LINES, LONGEST_LINE = 10, 8, 600
HEADLINES = {
    "stalled": "stalled",
    "outage": "jobs held back",
    "trait": "jobs need other machines",
    "silence": "jobs end too quickly",
    "failing_everywhere": "jobs fail everywhere",
    "stuck": "jobs hang",
}


class Item(NamedTuple):
    registration: Registration
    notices: Sequence[Notice]
    report: str  # where it was left, if it was


def compose(
    items: Sequence[Item], status_of: Callable[[Registration], WorkflowStatus], host: str
) -> Message:
    items = sorted(items, key=_is_good_news)
    dags = [status_of(each.registration) for each in items[:MOST_RUNS]]
    parts = [list(_lines(item, dag, host)) for item, dag in zip(items, dags, strict=False)]
    if rest := len(items) - len(dags):
        parts.append([f"And {rest:,} more, which `dagwarden status` lists."])
    first = items[0].registration
    name = f"{_title(first)} ({first.dag.name[:60]})" if len(items) == 1 else f"{len(items):,} runs"
    subject = f"dagwarden: {name}: {', '.join(_headlines(items, dags))}"
    text = "\n\n".join("\n".join(map(plain, part)) for part in parts)
    return Message(plain(subject), text + "\n")


def _is_good_news(item: Item) -> bool:
    return all(each.exit_code == 0 for each in item.notices)


def _title(registration: Registration) -> str:
    return words.title(registration.cluster, registration.plain)


def _headlines(items: Sequence[Item], dags: Sequence[WorkflowStatus]) -> Iterator[str]:
    notices = [each for item in items for each in item.notices]
    kinds = Counter[str](each.kind for each in notices)
    if kinds["ended"] and len(items) == 1:
        yield words.phase(dags[0]) if dags[0].run.ended else "ended"
    elif kinds["ended"]:
        failed = sum(bool(each.exit_code) for each in notices)
        yield f"{kinds['ended']:,} ended" + f" ({failed:,} failed)" * bool(failed)
    yield from (headline for kind, headline in HEADLINES.items() if kinds[kind])
    if places := {(each.pool, each.host) for each in notices if each.kind == "excluded"}:
        yield f"{counted(len(places), 'place')} excluded"


def _lines(item: Item, dag: WorkflowStatus, host: str) -> Iterator[str]:
    """Each begins with our own words: to some mail programs a leading ~ is a command."""
    registration = item.registration
    yield f"{_title(registration)} on {host}: {registration.dag}"
    ends = [each for each in item.notices if each.kind == "ended"]
    if ends:
        yield f"- {_outcome(dag) if dag.run.ended else ends[-1].text}"
    rest = [each for each in item.notices if each.kind != "ended"]
    rest.sort(key=lambda each: each.kind == "excluded")
    yield from (f"- {each.text[:LONGEST_LINE]}" for each in rest[:MOST_LINES])
    if len(rest) > MOST_LINES:
        yield f"- And {len(rest) - MOST_LINES:,} more."
    if not _is_good_news(item):
        yield from (text[:LONGEST_LINE] for text, _ in lines(answers(dag)))
    if ends and item.report:
        yield f"The report is in {item.report}"
    else:
        yield f"For more, run: dagwarden report {registration.cluster}"


def _outcome(dag: WorkflowStatus) -> str:
    parts = words.phase(dag), words.progress(dag), dag.pools and words.pool_summary(dag)
    return " ".join(f"{part[0].upper()}{part[1:]}." for part in parts if part)
