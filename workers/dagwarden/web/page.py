"""The status page: one DAG in full, and a list of the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, urlencode

from dagwarden.model import Decision, Place, Restriction
from dagwarden.report import sections
from dagwarden.report.account import FailedNode
from dagwarden.state.registration import Registration
from dagwarden.status.pool import PoolStatus, by_concern
from dagwarden.status.snapshot import Snapshot
from dagwarden.status.spells import spells
from dagwarden.status.words import job_id
from dagwarden.status.workflow import RunState, WorkflowStatus
from dagwarden.web.names import telling_names
from dagwarden.web.rendering import TEMPLATES, element_id
from dagwarden.web.timeline import Timeline

MOST_DAGS = 30
FIRST_ROWS, MOST_ROWS = 20, 500  # of each list
Row = TypeVar("Row")


@dataclass(frozen=True)
class Choice:
    """What the reader asks to see, in the page's query string."""

    dag: str = ""  # a key or a cluster id; by default the newest that runs
    find: str = ""  # a job's id, or part of a name
    all: str = ""
    keep: str = ""  # the ids of the rows that are being read, which stay however far they sink
    place: str = ""  # the id of the one whose ticket is wanted

    @classmethod
    def parse(cls, query: str) -> Self:
        given = parse_qs(query)
        return cls(**{name: given[name][-1] for name in asdict(cls()) if name in given})

    def among(self, known: Sequence[Registration]) -> list[Registration]:
        named = [each for each in known if self.dag in ("", each.key, str(each.cluster))]
        return (named or [each for each in known if each.has_cluster(self.dag)])[:1]

    def link(self, **changes: str) -> str:
        values = asdict(replace(self, keep="", **changes))
        return "?" + urlencode({name: value for name, value in values.items() if value})

    def finds(self, *names: str | None) -> bool:
        wanted = self.find.strip().casefold()
        return any(wanted in name.casefold() for name in names if name is not None)

    def finds_in(self, decision: Decision) -> bool:
        """A node only by its whole name, or each digit would find them all."""
        jobs = decision.examples
        is_job = any(self.find.strip() == each.node or self._is(job_id(each)) for each in jobs)
        return is_job or self.finds(decision.place.in_full, *(each.host for each in jobs))

    def finds_failed(self, node: FailedNode) -> bool:
        return self._is(node.job) or self.finds(node.node, node.pool, node.host)

    def _is(self, job: str | None) -> bool:
        """A cluster's id finds all its jobs."""
        return job is not None and self.find.strip() in (job, job.partition(".")[0])

    def hosts_of(self, pool: PoolStatus) -> list[Restriction]:
        """Those that are sought come first, since only a few are shown."""
        return sorted(pool.hosts, key=lambda each: not self.finds(each.place.host))

    @property
    def most_rows(self) -> int:
        return MOST_ROWS if self.all else FIRST_ROWS

    def shown(self, rows: Sequence[Row], id_of: Callable[[Row], str]) -> dict[str, Row]:
        """By id."""
        kept = set(self.keep.split(",")[:MOST_ROWS])
        sunk = [row for row in rows[self.most_rows :] if self.keep and id_of(row) in kept]
        return {id_of(row): row for row in (*rows[: self.most_rows], *sunk)}


def listed(known: Sequence[Registration], choice: Choice) -> list[Registration]:
    return [*known[:MOST_DAGS], *(r for r in choice.among(known) if r not in known[:MOST_DAGS])]


def render(
    snapshot: Snapshot,  # of the chosen DAG, if there is one
    choice: Choice,
    known: Sequence[Registration],
    states: Mapping[str, RunState],  # of the listed ones
    failed: Sequence[FailedNode] = (),
) -> str:
    dag, runs = next(iter(snapshot.dags), None), listed(known, choice)
    return TEMPLATES.get_template("page.html").render(
        snapshot=snapshot,
        choice=choice,
        runs=runs,
        states=states,
        names=telling_names({each.dag for each in runs}),
        unlisted=len(known) - len(runs),
        dag=dag,
        **(_details(dag, choice, failed) if dag else {}),
    )


def chosen_place(dag: WorkflowStatus, choice: Choice) -> Place | None:
    places = (each.place for each in dag.decisions)
    return next((p._replace(trait=None) for p in places if element_id(*p) == choice.place), None)


def _details(dag: WorkflowStatus, choice: Choice, failed: Sequence[FailedNode]) -> dict[str, Any]:
    decisions = [each for each in dag.history if choice.finds_in(each)]
    decisions = sorted(decisions, key=lambda decision: decision.time)[::-1]
    nodes = list(filter(choice.finds_failed, failed))
    named = {each.pool for each in nodes}
    named |= {each.place.pool for each in decisions if not each.place.is_trait}
    table = sections.failed_nodes(nodes, dag.plain, dag.run.ended)
    pools = [p for p in dag.shown_pools if p.name in named or choice.finds(p.name, *_hosts_of(p))]
    start, end = dag.run.created, dag.run.ended or dag.now
    return {
        "pools": choice.shown(by_concern(pools), lambda pool: element_id("pool", pool.name)),
        "decisions": choice.shown(decisions, lambda d: element_id(d.time, d.state, *d.place)),
        "failed": table if failed else None,
        "failed_rows": choice.shown(table.all_rows, lambda row: element_id("failed", row[0])),
        "found": {"pools": len(pools), "decisions": len(decisions)},
        "timeline": Timeline(
            dag.shown_pools, spells(dag.decisions, end), dag.step_seconds, start, end
        ),
    }


def _hosts_of(pool: PoolStatus) -> list[str | None]:
    return [*(each.place.host for each in pool.hosts), *pool.trusted_hosts]
