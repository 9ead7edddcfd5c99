"""What the guard cannot protect, as notices for the user."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dagwarden.dag.guard import dagman_jobs
from dagwarden.dag.guard.copier import is_filtered, submit_file_of
from dagwarden.dag.guard.plan import Plan
from dagwarden.dag.guard.scripts import ScriptWriter
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import Scope
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.dag.parse.syntax import shown
from dagwarden.dag.parse.workflow import NESTED, Node
from dagwarden.parking import FIRST_VERSION, RUN_COUNTERS

MOST_OF_A_KIND = 5
MOST_FILES_READ = 1000
LOG_SAMPLE_BYTES = 1 << 20
_CANNOT_PARK = re.compile(
    rb"(?im)^[ \t]*(universe\s*=\s*(grid|parallel|vm)\b|(\+|MY\.)?requirements\s*=.*(%s).*)"
    % "|".join(RUN_COUNTERS).encode()
)


def obstacle(invocation: Invocation, settings: DagmanSettings, scope: Scope) -> str | None:
    """Why this DAGMan has to run the user's own files, unguarded."""
    if invocation.has("-dumprescue") or settings.writes_full_rescue:
        return "a full rescue DAG would hold the guard's lines in place of yours"
    if not settings.is_known:
        return "condor_config_val cannot read HTCondor's or the DAG's configuration"
    if invocation.has("-valgrind"):
        return "-valgrind is meant for DAGMan itself"
    log = settings.nodes_log(invocation.dags[0], invocation.cwd)
    if invocation.is_recovering and not scope.started.exists() and _is_from_plain_run(log):
        return "it recovers an unguarded run, whose log lacks the POST events that we add"
    return None


def _is_from_plain_run(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            sample = file.read(LOG_SAMPLE_BYTES)
    except OSError:
        return False
    return bool(sample) and b"\n    dagwarden " not in sample


def gaps(plan: Plan) -> list[str]:
    if reason := obstacle(plan.invocation, plan.settings, plan.scope):
        return [f"The whole DAG runs unguarded, because {reason}."]
    if _replaces_launcher(plan.invocation):
        return ["The whole DAG runs unguarded, because you set its `executable`. Use -dagman."]
    notices = _some(iter(plan.workflow.notes))
    nodes = [node for node in plan.workflow.nodes.values() if not (node.noop or node.done)]
    if not plan.invocation.may_run_elsewhere:
        notices += _some(_missing_files(nodes))
    texts = _descriptions(nodes)
    notices += _some(_special_nodes(nodes, plan.script_writer())) + _some(_own_dagmans(texts))
    if plan.manifest.max_refunds and not plan.manifest.observe:
        notices += _some(_jobs_that_cannot_park(texts, plan.settings.version))
    return notices


def _replaces_launcher(invocation: Invocation) -> bool:
    lines = [os.fsencode(value or "") for flag, value in invocation.options if flag == "-append"]
    if inserted := invocation.value("-insert_sub_file"):
        lines.append(_text_at(invocation.cwd / inserted))
    return bool(re.search(rb"(?im)^\s*executable\s*=", b"\n".join(lines)))


def _some(notices: Iterator[str]) -> list[str]:
    first = [notice for _, notice in zip(range(MOST_OF_A_KIND), notices, strict=False)]
    more = sum(1 for _ in notices)
    return [*first, f"There are {more:,} more like the last."] if more else first


def _missing_files(nodes: list[Node]) -> Iterator[str]:
    """No refusal, since an earlier node may write the file, and DAGMan runs the others anyway."""
    seen = set()
    for node in nodes:
        named = (node.file, node.directory, node.source)
        if node.pre or node.description or named in seen or b"|" in node.source:
            continue
        seen.add(named)
        if not os.path.exists(submit_file_of(node).removesuffix(NESTED)):
            yield (
                f"{_about(node)} names {shown(node.source)}, which does not exist. "
                "The node fails unless something writes that file first. Check the node's DIR."
            )


def _special_nodes(nodes: list[Node], scripts: ScriptWriter) -> Iterator[str]:
    for node in nodes:
        if not node.is_dag and not is_filtered(node):
            yield f"{_about(node)} takes its submit file from a command, so it avoids no pool."
        elif scripts.max_refunds and scripts.wraps(node) and not scripts.extra_retries(node):
            is_final = node.kind == b"FINAL"
            why = "DAGMan does not retry it" if is_final else "that would upset depth-first order"
            yield f"{_about(node)} gets no refund when only its POST script fails: {why}."


def _own_dagmans(texts: dict[Node, bytes]) -> Iterator[str]:
    for node, text in texts.items():
        folder = os.path.join(node.file.run_folder, node.directory)
        if why := dagman_jobs.why_unguarded(text, b" ".join(node.variables), folder):
            yield (
                f"{_about(node)} seems to start a DAG {why}, so that DAG's jobs are not guarded. "
                "Make it a SUBDAG EXTERNAL, or run `dagwarden watch --all`."
            )


def _jobs_that_cannot_park(texts: dict[Node, bytes], version: tuple[int, ...]) -> Iterator[str]:
    """As far as their text shows it. The job's own ad has the last word."""
    if version < FIRST_VERSION:
        needed, local = (".".join(map(str, numbers)) for numbers in (FIRST_VERSION, version))
        yield f"Jobs avoid excluded pools, but their refunds need HTCondor {needed}, not {local}."
        return
    for node, text in texts.items():
        if found := _CANNOT_PARK.search(text):
            line = shown(found[0].strip())
            yield f"{_about(node)} avoids excluded pools, but `{line}` rules out refunds."


def _descriptions(nodes: list[Node]) -> dict[Node, bytes]:
    """Each submit description, by the first node that uses it."""
    firsts: dict[object, Node] = {}
    for node in filter(is_filtered, nodes):
        firsts.setdefault(node.description or (node.file, node.directory, node.source), node)
        if len(firsts) == MOST_FILES_READ:
            break
    return {node: _text_of(node) for node in firsts.values()}


def _text_of(node: Node) -> bytes:
    if node.description:
        return node.description.text
    return _text_at(Path(os.fsdecode(submit_file_of(node))))


def _text_at(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else b""
    return b""


def _about(node: Node) -> str:
    return f'{node.file.place(node.first)}: node "{shown(node.name)}"'
