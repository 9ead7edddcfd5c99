"""The words of one message, which may tell of several runs. It never quotes a job's stderr."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dagwarden.notify.receivers import Message
from dagwarden.state.notices import Notice
from dagwarden.state.registration import Registration
from dagwarden.status import DagReport, Reporter, words
from dagwarden.status.units import counted

MOST_RUNS, MOST_LINES, LONGEST_LINE = 10, 8, 300
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]")


class Item(NamedTuple):
    registration: Registration
    notices: Sequence[Notice]
    report: str  # where it was left, if it was


def compose(items: Sequence[Item], reporter: Reporter) -> Message:
    items = sorted(items, key=_is_good_news)
    shown, host = items[:MOST_RUNS], reporter.plan.home.host
    dags = reporter.report([each.registration for each in shown]).dags
    parts = [list(_lines(item, dag, host)) for item, dag in zip(shown, dags, strict=True)]
    if rest := len(items) - len(shown):
        parts.append([f"And {rest:,} more, which `dagwarden status` lists."])
    first = items[0].registration
    name = f"{_title(first)} ({first.dag.name[:60]})" if len(items) == 1 else f"{len(items):,} runs"
    subject = f"dagwarden: {name}: {', '.join(_headlines(items, dags))}"
    text = "\n\n".join("\n".join(map(_one_line, lines)) for lines in parts)
    return Message(_one_line(subject), text + "\n")


def _is_good_news(item: Item) -> bool:
    return all(each.exit_code == 0 for each in item.notices)


def _title(registration: Registration) -> str:
    return words.title(registration.cluster, registration.plain)


def _headlines(items: Sequence[Item], dags: Sequence[DagReport]) -> Iterator[str]:
    notices = [each for item in items for each in item.notices]
    kinds = Counter(each.kind for each in notices)
    if kinds["ended"] and len(items) == 1:
        yield words.phase(dags[0], 0) if dags[0].ended else "ended"
    elif kinds["ended"]:
        failed = sum(bool(each.exit_code) for each in notices)
        yield f"{kinds['ended']:,} ended" + f" ({failed:,} failed)" * bool(failed)
    if kinds["failing_everywhere"]:
        yield "jobs fail everywhere"
    if kinds["stuck"]:
        yield "jobs hang"
    if places := {(each.pool, each.host) for each in notices if each.kind == "excluded"}:
        yield f"{counted(len(places), 'place')} excluded"


def _lines(item: Item, dag: DagReport, host: str) -> Iterator[str]:
    """Each begins with our own words: to some mail programs a leading ~ is a command."""
    registration = item.registration
    yield f"{_title(registration)} on {host}: {registration.dag}"
    ends = [each for each in item.notices if each.kind == "ended"]
    if ends:
        yield f"- {_outcome(dag) if dag.ended else ends[-1].text}"
    rest = [each for each in item.notices if each.kind != "ended"]
    rest.sort(key=lambda each: each.kind == "excluded")
    yield from (f"- {each.text[:LONGEST_LINE]}" for each in rest[:MOST_LINES])
    if len(rest) > MOST_LINES:
        yield f"- And {len(rest) - MOST_LINES:,} more."
    if ends and item.report:
        yield f"The report is in {item.report}"
    else:
        yield f"For more, run: dagwarden report {registration.cluster}"


def _outcome(dag: DagReport) -> str:
    parts = words.phase(dag, 0), words.progress(dag), dag.pools and words.pool_summary(dag)
    return " ".join(f"{part[0].upper()}{part[1:]}." for part in parts if part)


def _one_line(text: str) -> str:
    return _NOT_TEXT.sub("\ufffd", text)
