"""What `dagwarden status` prints for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.text import Text

from dagwarden.model import Restriction
from dagwarden.state.registration import Phase
from dagwarden.status import DagReport, PoolReport, Report, job_words, words
from dagwarden.status.terminal import STYLES, Cell, columns, line
from dagwarden.status.units import counted

HEADS = (
    *("POOL", "STATE", "LEFT", "RUNNING", "OLDEST", "OK", "RUN TIME"),
    *("FAILED", "SHARE", "FAILS IN", "EVICTED", "REFUNDS", "CAUSE"),
)
LESSER = ("SHARE", "REFUNDS", "FAILS IN")  # in the order in which a narrow terminal loses them
ROOM_FOR_CAUSE = 12
MOST_POOLS = 20  # when folded
MOST_HOSTS = 3


def overview(report: Report, *, width: int | None, unlisted: int = 0) -> Iterator[Text]:
    """The DAGs that run in full, or else the first, and a line for each of the others.

    With a `width`, tables are folded to suit a terminal.
    """
    yield from _service(report)
    full = [dag for dag in report.dags if dag.phase is Phase.RUNNING] or report.dags[:1]
    for dag in full:
        yield Text()
        yield from _dag(dag, report, width)
    if others := [dag for dag in report.dags if not any(dag is each for each in full)]:
        yield Text()
        clusters = " and clusters" * any(dag.plain for dag in others)
        yield line((f"Other DAGs{clusters}", "bold"))
        yield from columns([_summary(dag, report.time) for dag in others], set())
    if unlisted:
        yield line((f"  and {unlisted:,} more; --all lists them.", "dim"))
    if not report.dags and report.service.is_sound:
        yield line("No DAG yet. Guard one with: dagwarden submit DAG")
        yield line("For plain jobs: dagwarden submit-jobs FILE")


def _service(report: Report) -> Iterator[Text]:
    service = report.service
    if outage := words.outage(service):
        yield line((outage, "bold red"))
    elif service.away:
        yield line("The service is away, with nothing to do. Your next submit starts it.")
    else:
        waiting = f"; {counted(service.backlog, 'record')} to count" if service.backlog else ""
        where = f" at {report.url}" if report.url else ""
        yield line(("The service is running", "green"), f"{where}{waiting}")
    if report.watches_all:
        yield line("It watches all that you submit, until: dagwarden watch --off")
    if service.spooled and not service.is_sound:
        yield line(f"Kept in the spool until then: {counted(service.spooled, 'record')}.")
    yield from (line((note, "yellow")) for note in words.service_notes(service))


def _dag(dag: DagReport, report: Report, width: int | None) -> Iterator[Text]:
    phase = words.phase(dag, report.time)
    if dag.phase is Phase.RUNNING and not report.service.running:
        phase = "running when last seen"
    yield line((words.title(dag.id, dag.plain), "bold"), f"  {dag.file}  {phase}")
    if report.service.away and dag.ended and not dag.has_counts:
        yield line("  For its counts, run: dagwarden up")
    if not dag.has_counts or dag.phase is Phase.PREPARED:
        return
    yield line("  " + "; ".join(filter(None, (words.progress(dag), words.pool_summary(dag)))))
    if jobs := job_words.jobs(dag):
        yield line(f"  Jobs: {jobs}")
    yield from (line((f"  {note}", "yellow")) for note in words.dag_notes(dag))
    if dag.pools:
        yield from _pools(dag, report.time, width)


def _pools(dag: DagReport, now: float, width: int | None) -> Iterator[Text]:
    pools, folded = words.by_concern(dag.pools), width is not None
    shown = pools[:MOST_POOLS] if folded else pools
    rows: list[Sequence[Cell]] = [[(head, "dim") for head in HEADS]]
    for pool in shown:
        hosts = pool.shown_hosts[: MOST_HOSTS if folded else None]
        rows.append(_pool_row(pool, dag, now))
        rows += [_host_row(host, dag, now) for host in hosts]
        rows += [_padded(f"  {host}", ("trusted", "cyan")) for host in pool.trusted_hosts]
        if hidden := len(pool.shown_hosts) - len(hosts):
            rows.append(_padded((f"  and {hidden:,} more", "dim")))
    yield from _table(rows, _empty_columns(shown), width)
    if rest := pools[len(shown) :]:
        successes, failures = sum(p.successes for p in rest), sum(p.failures for p in rest)
        counts = f"{successes:,} ok, {failures:,} failed"
        yield line((f"  and {len(rest):,} more ({counts}); --all lists them.", "dim"))


def _table(rows: Sequence[Sequence[Cell]], empty: Sequence[str], width: int | None) -> list[Text]:
    for lost in range(len(LESSER) + 1):
        kept = [index for index, head in enumerate(HEADS) if head not in (*empty, *LESSER[:lost])]
        cells = [[row[index] for index in kept] for row in rows]
        lines = list(columns(cells, set(range(2, len(kept) - 1)), cut=width is not None))
        if width is None or lines[0].plain.index(HEADS[-1]) + ROOM_FOR_CAUSE <= width:
            break
    return lines


def _empty_columns(pools: Sequence[PoolReport]) -> list[str]:
    empty = [] if any(pool.running for pool in pools) else ["RUNNING", "OLDEST"]
    return empty if any(pool.evictions for pool in pools) else [*empty, "EVICTED"]


def _pool_row(pool: PoolReport, dag: DagReport, now: float) -> list[Cell]:
    return [
        pool.name,
        (words.state(pool), STYLES[words.state(pool)]),
        words.time_left(pool.restriction, dag, now) or "-",
        f"{pool.running:,}",
        words.oldest(pool, now) or "-",
        f"{pool.successes:,}",
        words.run_time(pool) or "-",
        f"{pool.failures:,}",
        words.share(pool) or "-",
        words.time_to_failure(pool) or "-",
        f"{pool.evictions:,}",
        f"{pool.refunds:,}",
        words.cause(pool),
    ]


def _host_row(host: Restriction, dag: DagReport, now: float) -> list[Cell]:
    state, left = (host.state.value, STYLES[host.state]), words.time_left(host, dag, now) or "-"
    return [*_padded(f"  {host.place.host}", state, left)[:-1], host.reason]


def _padded(*cells: Cell) -> list[Cell]:
    return [*cells, *[""] * (len(HEADS) - len(cells))]


def _summary(dag: DagReport, now: float) -> list[Cell]:
    return [str(dag.id or "-"), dag.file.name, words.phase(dag, now), words.progress(dag) or ""]
