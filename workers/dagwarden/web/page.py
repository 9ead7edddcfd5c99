"""The status page: one DAG in full, and a list of the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, urlencode

from dagwarden.model import Decision, Restriction
from dagwarden.report.ticket import ticket
from dagwarden.state.registration import Registration
from dagwarden.status import DagReport, PoolReport, Reporter, words
from dagwarden.web.names import telling_names
from dagwarden.web.rendering import TEMPLATES, element_id
from dagwarden.web.timeline import Timeline

MOST_DAGS = 30
FIRST_ROWS, MOST_ROWS = 20, 500  # of pools, and of decisions
Row = TypeVar("Row")


@dataclass(frozen=True)
class Choice:
    """What the reader asks to see, in the page's query string."""

    dag: str = ""  # a key or a cluster id; by default the newest that runs
    find: str = ""  # part of a pool's or a host's name
    all: str = ""
    keep: str = ""  # the ids of the rows that are being read, which stay however far they sink
    place: str = ""  # the id of the one whose ticket is wanted

    @classmethod
    def parse(cls, query: str) -> Self:
        given = parse_qs(query)
        return cls(**{name: given[name][-1] for name in asdict(cls()) if name in given})

    def link(self, **changes: str) -> str:
        values = asdict(replace(self, keep="", **changes))
        return "?" + urlencode({name: value for name, value in values.items() if value})

    def finds(self, *names: str | None) -> bool:
        wanted = self.find.strip().casefold()
        return any(wanted in name.casefold() for name in names if name is not None)

    def finds_in(self, decision: Decision) -> bool:
        """A node only by its whole name, or each digit would find them all."""
        jobs = decision.examples
        is_node = self.find.strip() in (each.node for each in jobs)
        return is_node or self.finds(*decision.place, *(each.host for each in jobs))

    def hosts_of(self, pool: PoolReport) -> list[Restriction]:
        """Those that are sought come first, since only a few are shown."""
        return sorted(pool.shown_hosts, key=lambda each: not self.finds(each.place.host))

    @property
    def most_rows(self) -> int:
        return MOST_ROWS if self.all else FIRST_ROWS

    def shown(self, rows: Sequence[Row], id_of: Callable[[Row], str]) -> dict[str, Row]:
        """By id."""
        kept = set(self.keep.split(",")[:MOST_ROWS])
        sunk = [row for row in rows[self.most_rows :] if self.keep and id_of(row) in kept]
        return {id_of(row): row for row in (*rows[: self.most_rows], *sunk)}


def render(reporter: Reporter, choice: Choice) -> tuple[HTTPStatus, str]:
    known = words.by_interest(reporter.registry.all())
    chosen = _chosen(known, choice.dag)
    listed = known[:MOST_DAGS] + [each for each in chosen if each not in known[:MOST_DAGS]]
    report = reporter.report(chosen, history=True)
    dag = next(iter(report.dags), None)
    html = TEMPLATES.get_template("page.html").render(
        report=report,
        choice=choice,
        dags=listed,
        states=reporter.states(listed),
        names=telling_names({each.dag for each in listed}),
        unlisted=len(known) - len(listed),
        dag=dag,
        **(_details(dag, choice, report.time) if dag else {}),
    )
    return HTTPStatus.NOT_FOUND if choice.dag and not dag else HTTPStatus.OK, html


def ticket_text(reporter: Reporter, choice: Choice) -> str | None:
    """Without stderr, since any user of the access point may ask."""
    chosen = _chosen(words.by_interest(reporter.registry.all()), choice.dag)
    report = reporter.report(chosen, history=True)
    for dag in report.dags:
        for place in {each.place for each in dag.decisions}:
            if element_id(*place) == choice.place:
                return ticket(dag, place, reporter.plan.home.host, report.time)
    return None


def _chosen(known: Sequence[Registration], name: str) -> list[Registration]:
    return [each for each in known if name in ("", each.key, str(each.cluster))][:1]


def _details(dag: DagReport, choice: Choice, now: float) -> dict[str, Any]:
    decisions = [each for each in dag.decisions if choice.finds_in(each)]
    decisions = sorted(decisions, key=lambda decision: decision.time)[::-1]
    decided = {each.place.pool for each in decisions}
    pools = [p for p in dag.pools if p.name in decided or choice.finds(p.name, *_hosts_of(p))]
    steps = {pool.name: pool.timeline for pool in dag.pools}
    return {
        "pools": choice.shown(words.by_concern(pools), lambda pool: element_id("pool", pool.name)),
        "decisions": choice.shown(decisions, lambda d: element_id(d.time, d.state, *d.place)),
        "found": {"pools": len(pools), "decisions": len(decisions)},
        "timeline": Timeline(steps, dag.decisions, dag.step_seconds, dag.started, dag.ended or now),
        "totals": {
            name: sum(getattr(pool, name) for pool in (*dag.pools, dag.unknown))
            for name in ("successes", "failures", "evictions", "refunds")
        },
    }


def _hosts_of(pool: PoolReport) -> list[str | None]:
    return [*(each.place.host for each in pool.shown_hosts), *pool.trusted_hosts]
