"""The status page: one DAG in full, and a list of the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, urlencode

from jinja2 import DictLoader, Environment, StrictUndefined
from markupsafe import Markup

from dagwarden.registry import Registration
from dagwarden.report import DagReport, Reporter, job_words, units, words
from dagwarden.web import timeline

MOST_DAGS = 30
FIRST_ROWS, MOST_ROWS = 20, 500  # of pools, and of decisions
_TEMPLATE_FILES = Path(__file__).parent.glob("templates/*")


def _shown(value: object) -> object:
    """Jinja2 then escapes it. Markup is a macro's output, whose own values came through here."""
    return value if isinstance(value, Markup) else units.plain(value)


TEMPLATES = Environment(
    loader=DictLoader({file.name: file.read_text("utf-8") for file in _TEMPLATE_FILES}),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(words=words, job_words=job_words, units=units)
TEMPLATES.globals.update(WIDTH=timeline.WIDTH, HEIGHT=timeline.HEIGHT)
TEMPLATES.filters["number"] = "{:,}".format


@dataclass(frozen=True)
class Choice:
    """What the reader asks to see, in the page's query string."""

    dag: str = ""  # a key or a cluster id; by default the newest that runs
    find: str = ""  # part of a pool's or a host's name
    all: str = ""

    @classmethod
    def parse(cls, query: str) -> Self:
        given = parse_qs(query)
        return cls(**{name: given[name][-1] for name in asdict(cls()) if name in given})

    def link(self, **changes: str) -> str:
        values = asdict(replace(self, **changes))
        return "?" + urlencode({name: value for name, value in values.items() if value})

    def finds(self, *names: str | None) -> bool:
        wanted = self.find.strip().casefold()
        return any(wanted in name.casefold() for name in names if name is not None)


def render(reporter: Reporter, choice: Choice) -> tuple[HTTPStatus, str]:
    known = words.by_interest(reporter.registry.all())
    chosen = _chosen(known, choice.dag)
    report = reporter.report(chosen, history=True)
    dag = next(iter(report.dags), None)
    html = TEMPLATES.get_template("page.html").render(
        report=report,
        choice=choice,
        dags=known[:MOST_DAGS],
        unlisted=len(known[MOST_DAGS:]),
        dag=dag,
        **(_details(dag, choice, report.time) if dag else {}),
    )
    return HTTPStatus.NOT_FOUND if choice.dag and not dag else HTTPStatus.OK, html


def _chosen(known: Sequence[Registration], name: str) -> list[Registration]:
    return [each for each in known if name in ("", each.key, str(each.cluster))][:1]


def _details(dag: DagReport, choice: Choice, now: float) -> dict[str, Any]:
    pools = [
        pool
        for pool in dag.pools
        if choice.finds(pool.name, *(host.place.host for host in pool.shown_hosts))
    ]
    decisions = [each for each in dag.decisions if choice.finds(*each.place)]
    return {
        "pools": words.by_concern(pools),
        "decisions": sorted(decisions, key=lambda decision: decision.time)[::-1],
        "most": MOST_ROWS if choice.all else FIRST_ROWS,
        "timeline": timeline.Timeline(dag, now),
        "totals": {
            name: sum(getattr(pool, name) for pool in (*dag.pools, dag.unknown))
            for name in ("successes", "failures", "evictions", "refunds")
        },
    }
