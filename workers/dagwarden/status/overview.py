"""What `dagwarden status` prints for people."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from rich.text import Text

from dagwarden.model import Restriction
from dagwarden.status import notes, words
from dagwarden.status.answers import Answer, answers, lines
from dagwarden.status.lines import STYLES, Cell, columns, line
from dagwarden.status.pool import PoolStatus, by_concern, total
from dagwarden.status.snapshot import Snapshot
from dagwarden.status.units import counted
from dagwarden.status.workflow import WorkflowStatus

LESSER = ("Share", "Refunds", "Fails in")  # in the order in which a narrow terminal loses them
ROOM_FOR_CAUSE = 12
MOST_POOLS, MOST_HOSTS = 20, 3  # when folded
Answering = Callable[[WorkflowStatus], Sequence[Answer]]
Row = Mapping[str, Cell]  # by head


def overview(
    snapshot: Snapshot, *, width: int | None = None, unlisted: int = 0, answer: Answering = answers
) -> Iterator[Text]:
    """The DAGs that run in full, or else the first, and a line for each of the others.

    With a `width`, tables are folded to suit a terminal.
    """
    yield from _service(snapshot)
    full = [dag for dag in snapshot.dags if dag.is_running] or snapshot.dags[:1]
    for dag in full:
        yield Text()
        yield from _dag(dag, answer(dag), snapshot.service.away, width)
    if others := [dag for dag in snapshot.dags if dag not in full]:
        clusters = " and clusters" * any(dag.plain for dag in others)
        yield from (Text(), line((f"Other DAGs{clusters}", "bold")))
        yield from columns(list(map(_summary, others)), width=width)
    if unlisted:
        yield line((f"  and {unlisted:,} more; --all lists them.", "dim"))
    if not snapshot.dags and snapshot.service.is_sound:
        yield line("No DAG yet. Guard one with: dagwarden submit DAG")
        yield line("For plain jobs: dagwarden submit-jobs FILE")


def _service(snapshot: Snapshot) -> Iterator[Text]:
    service = snapshot.service
    if problem := notes.unprotected(service):
        yield line((problem, "bold red"))
    elif service.away:
        yield line("The service is away, with nothing to do. Your next submit starts it.")
    else:
        waiting = f"; {counted(service.backlog, 'record')} to count" if service.backlog else ""
        where = f" at {snapshot.url}" if snapshot.url else ""
        yield line(("The service is running", "green"), f"{where}{waiting}")
    if snapshot.watches_all:
        yield line("It watches all that you submit, until: dagwarden watch --off")
    if service.spooled and not service.is_sound:
        yield line(f"Kept in the spool until then: {counted(service.spooled, 'record')}.")
    yield from (line((note, "yellow")) for note in notes.of_service(service))


def _dag(
    dag: WorkflowStatus, answered: Sequence[Answer], is_away: bool, width: int | None
) -> Iterator[Text]:
    run = dag.run
    yield line((words.title(run.cluster, dag.plain), "bold"), f"  {run.dag}  {words.phase(dag)}")
    if is_away and run.ended and not dag.has_counts:
        yield line("  For its counts, run: dagwarden up")
    if not dag.has_counts or run.cluster is None:
        return
    yield line("  " + "; ".join(filter(None, (words.progress(dag), words.pool_summary(dag)))))
    if jobs := words.jobs(dag):
        yield line(f"  Jobs: {jobs}")
    yield from (line((f"  {text}", STYLES.get(tone, ""))) for text, tone in lines(answered))
    yield from (line((f"  {note}", "yellow")) for note in notes.of_workflow(dag))
    pools = by_concern(dag.shown_pools)
    shown = pools[: width and MOST_POOLS]
    if rows := [row for pool in shown for row in _rows(pool, dag, width and MOST_HOSTS)]:
        yield from _table(rows, words.live_heads(dag), width)
    if rest := pools[len(shown) :]:
        counts = f"{total(rest).successes:,} ok, {total(rest).failures:,} failed"
        yield line((f"  and {len(rest):,} more ({counts}); --all lists them.", "dim"))


def _rows(pool: PoolStatus, dag: WorkflowStatus, most_hosts: int | None) -> Iterator[Row]:
    own = _row(pool.name or words.NO_POOL, words.state(pool), pool.restriction, dag)
    yield {**own, **words.live_figures(pool, dag.now), "Cause": pool.cause or ""}
    for host in (hosts := pool.hosts[:most_hosts]):
        yield {**_row(f"  {words.host(host.place)}", host.state, host, dag), "Cause": host.reason}
    yield from (_row(f"  {host}", "trusted", None, dag) for host in pool.trusted_hosts)
    if hidden := len(pool.hosts) - len(hosts):
        yield {"Pool": (f"  and {hidden:,} more", "dim")}


def _row(name: str, state: str, restriction: Restriction | None, dag: WorkflowStatus) -> Row:
    left = words.time_left(restriction, dag) or "-"
    return {"Pool": name, "State": (state or "-", STYLES.get(state, "")), "Left": left}


def _table(rows: Sequence[Row], figures: Sequence[str], width: int | None) -> list[Text]:
    for lost in range(len(LESSER) + 1):
        heads = ["Pool", "State", "Left", *(h for h in figures if h not in LESSER[:lost]), "Cause"]
        cells: list[Sequence[Cell]] = [[(head.upper(), "dim") for head in heads]]
        cells += ([row.get(head, "") for head in heads] for row in rows)
        table = list(columns(cells, range(2, len(heads) - 1), width))
        if width is None or 0 < table[0].plain.find("CAUSE") <= width - ROOM_FOR_CAUSE:
            break
    return table


def _summary(dag: WorkflowStatus) -> list[Cell]:
    return [str(dag.run.cluster or "-"), dag.run.dag.name, words.phase(dag), words.progress(dag)]
